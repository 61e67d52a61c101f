"""Compares the synthesised cells with the deployment's RTL."""

from typing import Any

from blindmap.emulation.events import differing_events
from blindmap.firmware.stored import open_rtl
from blindmap.firmware.unrolled.netlist import Netlist
from blindmap.synthesis.deployed import Deployed

EVENTS = 10_000


def compare_netlist(design: Deployed, netlist: Netlist) -> dict[str, Any]:
    """`stages.netlist` of a summary. It has a `failure` if any event differs."""
    codes, graph = design.codes(EVENTS), netlist.graph
    expected, got = open_rtl(design.folder / "rtl", graph).run(codes), netlist.run(codes)
    wrong = differing_events(expected, got)
    facts = {"events": len(codes), "mismatches": len(wrong), "against": "rtl", "fabric": netlist.fabric}
    if wrong.size:
        facts["failure"] = (
            f"netlist differs from rtl on {len(wrong):,} of {len(codes):,} events. First at event "
            f"{wrong[0]}: codes {got[wrong[0]].tolist()} in place of {expected[wrong[0]].tolist()}."
        )
    return facts
