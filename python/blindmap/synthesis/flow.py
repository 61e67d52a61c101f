"""Every synthesis step that this machine can run. One's failure stops only those that need it."""

from collections.abc import Callable, Collection
from pathlib import Path

from blindmap.budget.count import count_budget
from blindmap.budget.result import HlsBudget
from blindmap.deployments.outputs import retire_reports
from blindmap.errors import CheckFailed, InputError, MissingToolError
from blindmap.files import Outputs, atomic_folder, sole_use, write_text
from blindmap.firmware.unrolled.netlist import IN_DEPLOYMENT, Netlist
from blindmap.progress import log, step
from blindmap.synthesis import vitis_vivado
from blindmap.synthesis.deployed import Deployed
from blindmap.synthesis.netlist import compare_netlist
from blindmap.synthesis.open_flow import OpenFlow, require_possible, why_impossible
from blindmap.synthesis.results import Step, Synthesis
from blindmap.synthesis.routing import Routed
from blindmap.tool_reports import Report
from blindmap.tool_reports.files import FAILURE_MARK
from blindmap.toolchain.yosys import NETLIST, UNKNOWN_FABRIC

CHOICES = ("yosys", "netlist", "route", "hls", "cosim", "implement")
"""The steps that run by default. `board` runs only on request."""
# Further off, the cause is seldom the cut, and each try costs minutes.
NEAR_MISS, MOST_RECUTS = 0.8, 2
_VENDOR_CHOICES = {"hls", "cosim", "implement"}
_NO_VITIS, _NO_VIVADO = "Neither vitis_hls nor vitis-run is on PATH.", "vivado is not on PATH."
_UNASKED = "It was not asked for."
# A step is skipped if one of these has failed.
_NEEDS = {
    "yosys": ("retarget",),
    "netlist": ("retarget",),
    **dict.fromkeys(("route", "board"), ("retarget", "yosys", "netlist")),
}

Plan = list[tuple[Step, Callable[[], list[Report]]]]


def require_tools(only: Collection[str]) -> None:
    """A step that is asked for by name must be able to run."""
    advice = "Source the vendor's settings64.sh first."
    if {"hls", "cosim"} & set(only) and not vitis_vivado.find_hls():
        raise MissingToolError(f"{_NO_VITIS} {advice}")
    if "implement" in only and not vitis_vivado.find_vivado():
        raise MissingToolError(f"{_NO_VIVADO} {advice}")


def synthesise(
    design: Deployed,
    only: Collection[str],
    timeout: float,
    seed: int | None = None,
    board: bool = False,
    force: bool = False,
) -> Synthesis:
    """Works in the deployment's synth/, and updates its report after each step. `timeout` is for each.

    HLS is started on a project that is over its budget only with `force`.
    If a pipeline that was cut here narrowly misses its clock, it is cut again by what routing has shown.
    """
    misses: list[Routed] = []
    while True:
        synthesis = _synthesise_once(design, only, timeout, seed, board, force, misses)
        routed, is_ours = synthesis.routed, design.is_unrolled and "retarget" in synthesis.steps
        is_near = routed and NEAR_MISS * routed.clock_mhz <= routed.fmax_mhz and not routed.timing_met
        if not (routed and is_near and is_ours) or len(misses) == MOST_RECUTS:
            return synthesis
        log.info("It reaches only %.1f MHz. Cutting the pipeline again.", routed.fmax_mhz)
        misses.append(routed)


def _synthesise_once(
    design: Deployed,
    only: Collection[str],
    timeout: float,
    seed: int | None,
    board: bool,
    force: bool,
    misses: list[Routed],
) -> Synthesis:
    work, is_ecp5 = design.folder / "synth", design.target.fabric == "ecp5"
    more = {"board"} if board else set()
    # A netlist for an AMD part is not the one that Vivado will route, so it runs only on request.
    chosen = set(only or set(CHOICES) - (set() if is_ecp5 else {"netlist"})) | more
    require_possible(set(only) | more, design)
    if is_ecp5 and _VENDOR_CHOICES & set(only):
        raise InputError(f"Vitis and Vivado do not build for {design.target.part}. Choose another --target.")
    if {"hls", "cosim"} & set(only) and not vitis_vivado.find_hls(design.hls_backend):
        raise MissingToolError(f"{_NO_VITIS} vivado_hls cannot build a project of hls4ml's Vitis back end.")
    if seed is not None and not (is_ecp5 and chosen & {"route", "board"}):
        raise InputError("--seed is nextpnr's, and nothing is routed here. Give --target ecp5_85.")
    synthesis = Synthesis(design.folder, design.target, {}, misses=misses)
    plan = _open_plan(OpenFlow(design, synthesis, 1 if seed is None else seed, timeout), chosen)
    if not is_ecp5:
        synthesis.budget = count_budget(design.folder / "hls", design.target, design.graph)
        plan += _vendor_plan(design, chosen, timeout, None if force else synthesis.budget)
    for each, _ in plan:
        synthesis.steps[each.name], each.status = each, "skipped" if each.reason else "unfinished"

    # hls/ and rtl/ are only read, so they may have been edited.
    outputs = Outputs(design.folder, ("summary.json", "report.html", "synth"))
    with sole_use(design.folder):
        _require_sound_edit(design)
        with outputs.amending():
            synthesis.publish()
            with atomic_folder(work) as fresh:
                if not is_ecp5:
                    vitis_vivado.write_vivado_project(design.rtl, "clk", design.target, fresh / "vivado_rtl")
            retire_reports(work)
            for each, action in plan:
                if each.status == "skipped":
                    continue
                if unmet := _unmet_need(each, synthesis):
                    each.status, each.reason = "skipped", unmet
                else:
                    with Outputs(work).collecting():
                        _run(each, action, work)
                synthesis.publish()
    return synthesis


def _require_sound_edit(design: Deployed) -> None:
    """An edited netlist is simulated as it is. If it still agrees, it is refused as any edited result is."""
    edited = Outputs(design.folder / "synth").edited()
    if design.graph and f"{IN_DEPLOYMENT.name}/{NETLIST}" in edited:
        facts = compare_netlist(design, Netlist.open(design.graph, design.folder / IN_DEPLOYMENT))
        if "failure" in facts:
            file = design.folder / IN_DEPLOYMENT / NETLIST
            raise CheckFailed(f"{file} was edited, and {facts['failure']} Give --force to make it again.")


def _open_plan(flow: OpenFlow, chosen: set[str]) -> Plan:
    """Steps that cannot apply to this design and part are not listed."""
    plan: Plan = []
    if flow.retargets:
        plan.append((Step("retarget", "rtl", "blindmap's RTL, made again for this part"), flow.retarget))
    unmapped = None if flow.design.target.fabric else UNKNOWN_FABRIC
    reason = unmapped if "yosys" in chosen else _UNASKED
    plan.append((Step("yosys", "rtl", "Yosys on blindmap's RTL", reason=reason), flow.estimate))
    for name, title, action in (
        ("netlist", "Yosys's netlist under Verilator", flow.netlist),
        ("route", "nextpnr on blindmap's RTL", flow.route),
    ):
        if not why_impossible(name, flow.design):
            plan.append((Step(name, "rtl", title, reason=None if name in chosen else _UNASKED), action))
    if "board" in chosen:
        plan.append((Step("board", "board", "nextpnr on the ULX3S design"), flow.board))
    return plan


def _vendor_plan(design: Deployed, chosen: set[str], timeout: float, budget: HlsBudget | None) -> Plan:
    work = design.folder / "synth"
    vitis_command, vivado_command = (
        vitis_vivado.find_hls(design.hls_backend) or [],
        vitis_vivado.find_vivado() or [],
    )
    vitis = vitis_vivado.Vitis(vitis_vivado.Tool(vitis_command, work / "vitis", timeout), design)

    def synthesise_hls() -> list[Report]:
        if budget and budget.excesses:
            reasons = " ".join(map(str, budget.excesses))
            raise CheckFailed(
                f"It was not started, since it is over budget. {reasons} --force starts it anyway."
            )
        return vitis.synthesise()

    def implement_hls() -> list[Report]:
        vitis_vivado.write_vivado_project(vitis.verilog(), "ap_clk", design.target, work / "vivado_hls")
        return vitis_vivado.implement(vitis_vivado.Tool(vivado_command, work / "vivado_hls", timeout))

    def why_skipped(*choices: str, vitis: bool = False, vivado: bool = False) -> str | None:
        if vitis and not design.hls_top:
            return "The project has no project.tcl of hls4ml's. Run Vitis on it with its own scripts."
        if vitis and not vitis_command:
            return _NO_VITIS
        if vivado and not vivado_command:
            return _NO_VIVADO
        return None if chosen & set(choices) else _UNASKED

    return [
        (
            Step(
                "implement_rtl",
                "rtl",
                "Vivado on blindmap's RTL",
                reason=why_skipped("implement", vivado=True),
            ),
            lambda: vitis_vivado.implement(vitis_vivado.Tool(vivado_command, work / "vivado_rtl", timeout)),
        ),
        (
            Step("hls", "hls", "Vitis HLS C synthesis", reason=why_skipped("hls", "cosim", vitis=True)),
            synthesise_hls,
        ),
        (
            Step("cosim", "hls", "Vitis HLS co-simulation", reason=why_skipped("cosim", vitis=True)),
            vitis.cosimulate,
        ),
        (
            Step(
                "implement_hls",
                "hls",
                "Vivado on Vitis's RTL",
                reason=why_skipped("implement", vitis=True, vivado=True),
            ),
            implement_hls,
        ),
    ]


def _unmet_need(each: Step, synthesis: Synthesis) -> str | None:
    if each.design == "hls" and each.name != "hls" and not synthesis.steps["hls"].reports:
        return "It needs C synthesis."
    needed = (synthesis.steps.get(name) for name in _NEEDS.get(each.name, ()))
    return next((f"The step {s.name} failed." for s in needed if s and s.status == "failed"), None)


def _run(each: Step, action: Callable[[], list[Report]], work: Path) -> None:
    try:
        with step(f"Running {each.title}"):
            each.reports = action()
    except CheckFailed as error:
        each.reason = str(error)
        # So that `blindmap reports` on this folder shows the failure too.
        write_text(work / f"{each.name}_failure.txt", f"{FAILURE_MARK}{error}\n")
    except KeyboardInterrupt:
        log.warning("Stopped. The report shows the steps that had finished.")
        raise
    each.status = "failed" if each.reason or each.failures else "passed"
