"""Every synthesis step that this machine can run. One's failure stops only those that need it."""

from collections.abc import Callable, Collection
from pathlib import Path

from blindmap.deploy.outputs import retire_reports
from blindmap.errors import MissingToolError, ToolError
from blindmap.files import Outputs, atomic_folder, sole_use, write_text
from blindmap.progress import log, step
from blindmap.synthesis import vendor, yosys
from blindmap.synthesis.deployed import Deployed
from blindmap.synthesis.reports import Report
from blindmap.synthesis.reports.files import FAILURE_MARK
from blindmap.synthesis.results import Step, Synthesis

CHOICES = ("yosys", "hls", "cosim", "implement")
_NO_VITIS, _NO_VIVADO = "Neither vitis_hls nor vitis-run is on PATH.", "vivado is not on PATH."


def require_tools(only: Collection[str]) -> None:
    """A step that is asked for by name must be able to run."""
    advice = "Source the vendor's settings64.sh first."
    if {"hls", "cosim"} & set(only) and not vendor.find_vitis():
        raise MissingToolError(f"{_NO_VITIS} {advice}")
    if "implement" in only and not vendor.find_vivado():
        raise MissingToolError(f"{_NO_VIVADO} {advice}")


def synthesise(design: Deployed, only: Collection[str], timeout: float) -> Synthesis:
    """Works in the deployment's synth/, and updates its report after each step. `timeout` is for each."""
    work, chosen = design.folder / "synth", set(only or CHOICES)
    vitis_command, vivado_command = vendor.find_vitis() or [], vendor.find_vivado() or []
    vitis = vendor.Vitis(vendor.Tool(vitis_command, work / "vitis", timeout), design)

    def implement_hls() -> list[Report]:
        vendor.write_vivado_project(vitis.verilog(), "ap_clk", design.target, work / "vivado_hls")
        return vendor.implement(vendor.Tool(vivado_command, work / "vivado_hls", timeout))

    def why_skipped(*choices: str, vitis: bool = False, vivado: bool = False) -> str | None:
        if vitis and not design.hls_top:
            return "The project has no project.tcl of hls4ml's. Run Vitis on it with its own scripts."
        if vitis and not vitis_command:
            return _NO_VITIS
        if vivado and not vivado_command:
            return _NO_VIVADO
        return None if chosen & set(choices) else "It was not asked for."

    unmapped = None if design.target.fabric else yosys.UNKNOWN_FABRIC
    plan: list[tuple[Step, Callable[[], list[Report]]]] = [
        (
            Step("yosys", "rtl", "Yosys on blindmap's RTL", reason=why_skipped("yosys") or unmapped),
            lambda: [yosys.estimate(design.rtl, design.target, work / "yosys", timeout)],
        ),
        (
            Step(
                "implement_rtl",
                "rtl",
                "Vivado on blindmap's RTL",
                reason=why_skipped("implement", vivado=True),
            ),
            lambda: vendor.implement(vendor.Tool(vivado_command, work / "vivado_rtl", timeout)),
        ),
        (
            Step("hls", "hls", "Vitis HLS C synthesis", reason=why_skipped("hls", "cosim", vitis=True)),
            vitis.synthesise,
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
    synthesis = Synthesis(design.folder, design.target, {each.name: each for each, _ in plan})
    for each in synthesis.steps.values():
        each.status = "skipped" if each.reason else "unfinished"

    # hls/ and rtl/ are only read, so they may have been edited.
    outputs = Outputs(design.folder, ("summary.json", "report.html", "synth"))
    with sole_use(design.folder), outputs.amending():
        synthesis.publish()
        with atomic_folder(work) as fresh:
            vendor.write_vivado_project(design.rtl, "clk", design.target, fresh / "vivado_rtl")
        retire_reports(work)
        for each, action in plan:
            if each.status == "skipped":
                continue
            if each.design == "hls" and each.name != "hls" and not synthesis.steps["hls"].reports:
                each.status, each.reason = "skipped", "It needs C synthesis."
            else:
                with Outputs(work).collecting():
                    _run(each, action, work)
            synthesis.publish()
    return synthesis


def _run(each: Step, action: Callable[[], list[Report]], work: Path) -> None:
    try:
        with step(f"Running {each.title}"):
            each.reports = action()
    except ToolError as error:
        each.reason = str(error)
        # So that `blindmap reports` on this folder shows the failure too.
        write_text(work / f"{each.name}_failure.txt", f"{FAILURE_MARK}{error}\n")
    except KeyboardInterrupt:
        log.warning("Stopped. The report shows the steps that had finished.")
        raise
    each.status = "failed" if each.reason or each.failures else "passed"
