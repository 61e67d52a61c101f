"""The whole firmware, decision included, on one clean window and one with a dead channel."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from blindmap.dqm.deploy.judging import GapDecisions, from_verdicts
from blindmap.dqm.deploy.sample import CLEAN, DEAD, FACTORS, MapSample
from blindmap.dqm.deploy.stages import Stages
from blindmap.firmware import folded
from blindmap.firmware.folded.decision import modelled_verdicts


@dataclass(frozen=True)
class MonitorCheck:
    scaling: str
    result: folded.MonitorResult
    outcome: GapDecisions
    """Of the clean window, then the faulty one."""
    dead_channel: int
    failure: str | None
    """If the verdicts differ from the bit-exact model's, on the reference stage's residuals."""


def check_monitor(stages: Stages, sample: MapSample, cocotb: bool, waves: Path | None = None) -> MonitorCheck:
    """Leaves the load image with its statistics in the design's rtl/ folder."""
    design, member, graph = stages.build.design, stages.build.member, stages.build.design.graph
    clean, faulty = (sample.part(slice(i, i + 1)).with_fault(FACTORS[f]) for i, f in enumerate((CLEAN, DEAD)))
    rows = member.rows(np.concatenate([clean, faulty]))
    inputs = design.encode(rows).reshape(-1, len(member.patches), graph.input_size)
    monitor = folded.MonitorRtl(graph, stages.statistics, design.folder / "rtl", design.engine)
    monitor.write()
    result = monitor.bench(inputs, waves) if cocotb else monitor.run(inputs)

    expected = design.predict(rows, stages.comparison.against).reshape(len(rows), -1)
    stages.comparison.add("rtl", rows, graph.decode(result.codes.reshape(len(rows), -1)), expected)
    stages.events["rtl"] += len(rows)
    codes = expected.reshape(result.codes.shape) / graph.outputs[0].format.step
    differ = f"The {member.scaling}-scaled monitor's RTL and its bit-exact model give different verdicts."
    failure = (
        None if result.verdicts == modelled_verdicts(graph, stages.statistics, inputs, codes) else differ
    )
    outcome = from_verdicts(result.verdicts, member)
    return MonitorCheck(member.scaling, result, outcome, int(sample.faulty[1]), failure)
