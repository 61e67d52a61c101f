"""The steps of synthesis that need no vendor's tool."""

from pathlib import Path

from blindmap.errors import CheckFailed, InputError
from blindmap.firmware import board
from blindmap.firmware.interface import read_rtl
from blindmap.firmware.unrolled.netlist import IN_DEPLOYMENT, UNROLLED_ONLY, Netlist
from blindmap.hls.settings import Target
from blindmap.stages.board import design_id
from blindmap.synthesis.deployed import Deployed
from blindmap.synthesis.netlist import compare_netlist
from blindmap.synthesis.pins import under
from blindmap.synthesis.results import Synthesis
from blindmap.synthesis.retarget import cut_clock_mhz, needs_retargeting, retarget
from blindmap.synthesis.routing import implement, route
from blindmap.tool_reports import Report
from blindmap.tool_reports.estimate import yosys_estimate
from blindmap.toolchain.nextpnr import BITSTREAM
from blindmap.toolchain.yosys import CELLS, UNKNOWN_FABRIC, mapped


def why_impossible(step: str, design: Deployed) -> str | None:
    """Why `netlist`, `route` or `board` cannot be done for this design and part, if it cannot."""
    part = design.target.part
    if step != "netlist" and design.target.fabric != "ecp5":
        return f"nextpnr routes an ECP5, and the part is {part}. Give --target ecp5_85."
    if step == "board" and part.upper() != board.PART:
        return f"The ULX3S holds an {board.PART}, and the part is {part}. Give --target ecp5_85."
    if step != "route" and not design.is_unrolled:
        return UNROLLED_ONLY if step == "netlist" else board.UNROLLED_ONLY
    if step != "route" and not design.graph:
        return "The deployment does not hold its graph. Deploy it again."
    return None if design.target.fabric else UNKNOWN_FABRIC


def require_possible(steps: set[str], design: Deployed) -> None:
    for step in sorted(steps & {"netlist", "route", "board"}):
        if reason := why_impossible(step, design):
            raise InputError(reason)


class OpenFlow:
    """Each method is a step. It works in synth/, and adds what it finds to `found`."""

    def __init__(self, design: Deployed, found: Synthesis, seed: int, timeout: float) -> None:
        self.design, self.found, self.seed, self.timeout = design, found, seed, timeout
        self.work, self.retargets = design.folder / "synth", needs_retargeting(design)
        self.rtl: Path = (self.work if self.retargets else design.folder) / "rtl"

    def retarget(self) -> list[Report]:
        retarget(self.design, self.rtl, cut_clock_mhz(self.design, self.found.misses))
        return []

    def estimate(self) -> list[Report]:
        return [yosys_estimate(read_rtl(self.rtl), self.design.target, self.work / "yosys", self.timeout)]

    def netlist(self) -> list[Report]:
        design = self.design
        assert design.graph
        cells = Netlist.of(design.graph, read_rtl(self.rtl), design.target.fabric, self.timeout)
        self.found.netlist = compare_netlist(design, cells.copy_to(design.folder / IN_DEPLOYMENT))
        if failure := self.found.netlist.get("failure"):
            raise CheckFailed(failure)
        return []

    def route(self) -> list[Report]:
        report, self.found.routed = route(self.design, self.rtl, self.work / "ecp5", self.seed, self.timeout)
        return [report]

    def board(self) -> list[Report]:
        graph, core, folder = self.design.graph, read_rtl(self.rtl), self.work / board.NAME
        assert graph
        top, pins = board.write_top(graph, core.top, design_id(graph), folder)
        netlist = under(top, mapped(core, "ecp5", self.timeout) / CELLS, self.timeout)
        report = implement(
            netlist, pins, Target(board.PART, board.CLOCK_MHZ), folder, self.seed, self.timeout
        )
        bitstream = (folder / BITSTREAM).relative_to(self.design.folder).as_posix()
        self.found.board = {"name": board.NAME, "part": board.PART, "clock_mhz": board.CLOCK_MHZ}
        self.found.board |= {"fmax_mhz": report.fmax_mhz, "baud": board.BAUD, "bitstream": bitstream}
        return [report]
