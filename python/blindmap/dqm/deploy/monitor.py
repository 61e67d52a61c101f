"""The whole firmware, decision included, on one clean window and one with a dead channel."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from blindmap.dqm.deploy.judging import GapDecisions, from_verdicts
from blindmap.dqm.deploy.sample import CLEAN, DEAD, FACTORS, MapSample
from blindmap.dqm.deploy.window_judge import WindowJudge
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


def check_monitor(
    judge: WindowJudge, sample: MapSample, cocotb: bool, waves: Path | None = None
) -> MonitorCheck:
    """Leaves the load image with its statistics in the design's rtl/ folder."""
    member = judge.build.member
    clean, faulty = (sample.part(slice(i, i + 1)).with_fault(FACTORS[f]) for i, f in enumerate((CLEAN, DEAD)))
    _monitor_rtl(judge).write()
    result, failure = run_monitor(judge, np.concatenate([clean, faulty]), cocotb, waves)
    outcome = from_verdicts(result.verdicts, member)
    return MonitorCheck(member.scaling, result, outcome, int(sample.faulty[1]), failure)


def run_monitor(
    judge: WindowJudge, counts: np.ndarray, cocotb: bool = False, waves: Path | None = None
) -> tuple[folded.MonitorResult, str | None]:
    """The written RTL on whole windows. Its outputs join the comparison; wrong verdicts are a failure."""
    design, member, graph = judge.build.design, judge.build.member, judge.build.design.graph
    rows, monitor = member.rows(counts), _monitor_rtl(judge)
    inputs = design.encode(rows).reshape(-1, len(member.patches), graph.input_size)
    result = monitor.bench(inputs, waves) if cocotb else monitor.run(inputs)
    expected = design.predict(rows, judge.comparer.result.against)
    judge.comparer.add("rtl", rows, graph.decode(result.codes.reshape(len(rows), -1)), expected)

    codes = expected.reshape(result.codes.shape) / graph.outputs[0].format.step
    if result.verdicts == modelled_verdicts(graph, judge.statistics, inputs, codes):
        return result, None
    return (
        result,
        f"The {member.scaling}-scaled monitor's RTL and its bit-exact model give different verdicts.",
    )


def _monitor_rtl(judge: WindowJudge) -> folded.MonitorRtl:
    design = judge.build.design
    return folded.MonitorRtl(design.graph, judge.statistics, design.folder / "rtl", judge.build.engine)
