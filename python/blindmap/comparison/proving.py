"""From stages that agree on some events, to RTL that is proved to equal the graph on all."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from blindmap.comparison.result import Comparison, StageResult
from blindmap.design import Design
from blindmap.emulation.events import spread
from blindmap.equivalence.events import PortEvents
from blindmap.equivalence.result import Proof, Status
from blindmap.errors import CheckFailed, InputError, ToolError

PROVED_STAGES = ("rtl", "vendor")
PROOF_SECONDS = 120
EXPLAINING_EVENTS = 500


def prove_stages(design: Design, comparison: Comparison, rows: np.ndarray, seconds: float) -> None:
    """Give each RTL stage of a comparison its `proof`. `rows` are the events that were compared."""
    for name in (stage for stage in PROVED_STAGES if stage in comparison.stages):
        start, result = time.monotonic(), comparison.stages[name]
        try:
            proof = _prove(design, name, result, rows, seconds)
        except (InputError, ToolError, CheckFailed) as error:
            proof = Proof(status=Status.UNDECIDED, reason=str(error))
        if proof.departure:
            proof.departure.source = design.hls.place_of(proof.departure.layer)
        proof.seconds = round(time.monotonic() - start, 1)
        result.proof = proof


def _prove(design: Design, name: str, result: StageResult, rows: np.ndarray, seconds: float) -> Proof:
    from blindmap.equivalence.decide import decide

    design.require_stage("emulator")
    if result.failure:
        raise InputError("Its simulation failed.")
    stage, runner = design.stage(name), design.runner
    with tempfile.TemporaryDirectory(prefix="blindmap-") as work:
        ports = stage.pipeline_ports(Path(work), result.latency_cycles, result.interval_cycles)
        graph, differing = stage.graph, None
        if ports.words and design.scaling and not stage.whole:
            raise InputError("It has a scaling of its own, which the C++ does not show.")
        if first := result.first_mismatch:
            seen = rows[[first.event, *spread(len(rows), EXPLAINING_EVENTS)]]
            differing = PortEvents.nearest(ports, graph, runner.rows_for(stage, seen))
        as_users = np.asarray if stage.whole else partial(_users_rows, design)
        return decide(graph, ports, lambda x: stage.run_words(x.rows, x.words), seconds, differing, as_users)


def _users_rows(design: Design, rows: np.ndarray) -> np.ndarray | None:
    """Events that the scaling takes to these codes, if any. A truncated input must lie above its code."""
    if not design.scaling:
        return rows
    steps = design.graph.input_steps
    at, above = (design.runner.users_rows(rows + part * steps) for part in (0, 0.25))
    codes = design.emulator.encode(rows)
    found = np.where(design.encode(at) == codes, at, above)
    return found if np.array_equal(design.encode(found), codes) else None
