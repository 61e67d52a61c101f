"""The question itself: proved by matching, refuted by an event, or left to the solver as a whole."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from blindmap.emulation import Emulator
from blindmap.emulation.events import differing_events
from blindmap.equivalence.departure import explain
from blindmap.equivalence.events import PortEvents, Simulation
from blindmap.equivalence.gates import NoAssignment
from blindmap.equivalence.matching import Matching
from blindmap.equivalence.result import Counterexample, Proof, Status
from blindmap.equivalence.search import completed, suspects
from blindmap.firmware.pipeline_ports import PipelinePorts
from blindmap.graph import Graph
from blindmap.progress import step


def decide(
    graph: Graph,
    ports: PipelinePorts,
    simulate: Simulation,
    seconds: float,
    differing: PortEvents | None = None,
    as_users: Callable[[np.ndarray], np.ndarray | None] = np.asarray,
) -> Proof:
    """`differing` has events among which the RTL was seen to differ. `seconds` limits the search for one.

    `as_users` puts the graph's inputs into the units of a counterexample.
    """
    with step(f"Matching the sums and logic of {ports.hdl.top} with the graph's"):
        matching = Matching(graph, ports)
    emulator, deadline = Emulator(graph), time.monotonic() + seconds
    assumptions = _assumptions(ports)

    def with_layers(status: Status, **facts: Any) -> Proof:
        unproved = [] if status is Status.EQUAL else list(matching.unproved)
        proved = [node.name for node in graph.nodes if node.name not in unproved]
        return Proof(
            status=status, proved_layers=proved, unproved_layers=unproved, assumptions=assumptions, **facts
        )

    def refuted(events: PortEvents) -> Proof | None:
        expected, got = emulator.predict(events.rows), simulate(events)
        if not (wrong := differing_events(expected, got)).size:
            return None
        event = events[wrong[:1]]
        raw = as_users(event.rows)
        example = Counterexample(
            inputs=None if raw is None else raw[0].tolist(),
            codes=event.codes[0].tolist(),
            words={port: f"{word[0]:x}" for port, word in event.words.items()} or None,
            expected=expected[wrong[0]].tolist(),
            got=got[wrong[0]].tolist(),
        )
        with step("Finding where the RTL departs"):
            departure = explain(matching, events.rows, got, is_rare=events is not differing)
        return with_layers(Status.DIFFERS, counterexample=example, departure=departure)

    if differing and (proof := refuted(differing)):
        return proof
    answer, gates = NoAssignment.IMPOSSIBLE, matching.circuit.gates
    if matching.doubts:
        with step(f"Searching for an event on which it differs, for up to {seconds:g} s"):
            if proof := next(filter(None, map(refuted, suspects(matching, deadline))), None):
                return proof
            found = gates.satisfy(gates.any_of(matching.doubts.values()), deadline)
        if isinstance(found, dict):
            return refuted(completed(matching, [found])) or with_layers(
                Status.UNDECIDED,
                reason="The result can depend on other events, on what registers held before, on padding, or "
                "on an undefined bit. One event alone does not show that in simulation.",
            )
        answer = found
    if answer is NoAssignment.GAVE_UP:
        return with_layers(
            Status.UNDECIDED, reason=f"Neither a proof nor a differing event was found in {seconds:g} s."
        )
    matching.doubts.clear()
    if faults := matching.handshake_faults:
        return with_layers(
            Status.UNDECIDED, reason=f"Its results are right, but it is not proved that {faults[0]}."
        )
    if differing:
        return with_layers(
            Status.UNDECIDED, reason="Its logic equals the graph, but its simulation differed from the C++."
        )
    return with_layers(Status.EQUAL)


def _assumptions(ports: PipelinePorts) -> list[str]:
    said = [
        f"The result is read {ports.latency} cycles after its event. Any events may come before "
        "and after it.",
        "Registers may hold anything beforehand, apart from those that never leave their initial values.",
    ]
    if ports.reset:
        said.append(f"{ports.reset} is not asserted while the event is in the pipeline.")
    if len(ports.offered) > 1:
        said.append(f"These rise and fall together: {', '.join(ports.offered)}.")
    if ports.ties:
        said.append(
            f"These are tied: {', '.join(f'{port} = {value}' for port, value in ports.ties.items())}."
        )
    reader = "GHDL and Yosys read the VHDL" if ports.is_converted else "Yosys reads the Verilog"
    return [*said, f"{reader} as synthesis would. The graph was compared with the C++ by simulation only."]
