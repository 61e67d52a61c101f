"""Do the bit-exact stages agree, and if not, where do they first part? Every command asks it here."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.design import Design
from blindmap.graph.ranges import analyse
from blindmap.progress import step
from blindmap.report import Table

COCOTB_EVENTS = 2500
FLOAT32_EXACT = 1 << 24
RTL_CAVEAT = "The RTL is built from hls4ml's graph with open tools, not by Vitis: its latency is not Vitis's."


@dataclass(frozen=True)
class Mismatch:
    event: int
    layer: str
    element: int
    expected: float
    got: float


class StageComparison:
    """Holds a design's stages to one of them, in every output and with equality. Calls add up.

    By default that one is `quantized`, or `hls` where firmware cannot equal the framework.
    """

    def __init__(self, design: Design, against: str | None = None, threads: int = 1) -> None:
        self.design, self.threads = design, threads
        self.against = against or ("quantized" if design.is_exact else "hls")
        self.stages: dict[str, dict[str, Any]] = {}
        """As in summary.json: `events`, and if compared `mismatches` and any `first_mismatch`."""

    def run(
        self,
        rows: np.ndarray,
        stages: Iterable[str],
        cocotb: bool = False,
        waves: Path | None = None,
        expected: np.ndarray | None = None,
    ) -> dict[str, np.ndarray]:
        """Each stage's (events, outputs) values. Those that come after `against` are compared with it.

        `expected` has the outputs of `against`, if it has run already.
        """
        outputs = {} if expected is None else {self.against: expected}
        for stage in stages:
            with step(f"Scoring {len(rows):,} events: {stage}"):
                got = self.design.predict(rows, stage, self.threads).reshape(len(rows), -1)
            compared = self.against in outputs
            self.stages.setdefault(stage, {"events": 0})["events"] += 0 if compared else len(rows)
            if stage == "rtl" and cocotb:
                self._under_cocotb(rows, got, outputs[self.against], waves)
            if compared:
                self.add(stage, rows, got, outputs[self.against])
            outputs[stage] = got
        return outputs

    def run_on(
        self,
        chosen: np.ndarray,
        rows: np.ndarray,
        stage: str,
        expected: np.ndarray,
        cocotb: bool = False,
        waves: Path | None = None,
    ) -> np.ndarray:
        """One stage's outputs for the `chosen` of `rows`. A mismatch is numbered among them all."""
        part = chosen if len(chosen) < len(rows) else slice(None)
        got = self.run(rows[part], [stage], cocotb, waves, expected[part])[stage]
        if first := self.stages[stage].get("first_mismatch"):
            first["event"] = int(chosen[first["event"]])
        return got

    def add(self, stage: str, rows: np.ndarray, got: np.ndarray, expected: np.ndarray | None = None) -> None:
        """Compare outputs that `stage` has given already. Without `expected`, `against` is run for them."""
        if expected is None:
            expected = self.design.predict(rows, self.against, self.threads)
        expected, got = expected.reshape(len(rows), -1), got.reshape(len(rows), -1)
        differing = differing_events(expected, got)
        facts = self.stages.setdefault(stage, {"events": 0})
        if differing.size and "first_mismatch" not in facts:
            event = int(differing[0])
            place = self._first_difference(stage, rows[event : event + 1], expected[event], got[event])
            facts["first_mismatch"] = asdict(Mismatch(facts["events"] + event, *place))
        facts["events"] += len(rows)
        facts["mismatches"] = facts.get("mismatches", 0) + len(differing)

    @property
    def failures(self) -> list[str]:
        """A sentence for each stage that differs."""
        sentences = []
        for stage, facts in self.stages.items():
            if first := facts.get("first_mismatch"):
                hint = _float32_hint(self.design, first["layer"]) * ("quantized" in (self.against, stage))
                event, layer = (
                    f" ({first[key]})" if key in first else "" for key in ("event_place", "source")
                )
                sentences.append(
                    f"{stage} differs from {self.against} on {facts['mismatches']:,} of {facts['events']:,} "
                    f"events. First at event {first['event']}{event}, layer {first['layer']!r}{layer}, "
                    f"element {first['element']}: {first['got']!r} in place of {first['expected']!r}.{hint}"
                )
        return sentences

    def _first_difference(
        self, stage: str, row: np.ndarray, expected: np.ndarray, got: np.ndarray
    ) -> tuple[str, int, float, float]:
        ours, theirs = self.design.trace(row, self.against), self.design.trace(row, stage)
        pairs = [(layer, ours[layer][0], theirs[layer][0]) for layer in theirs if layer in ours]
        pairs = [pair for pair in pairs if pair[1].shape == pair[2].shape]
        # A fault that the event alone does not show, such as one of timing, is still named at the output.
        pairs += [(node.name, expected[span], got[span]) for node, span in self.design.graph.output_columns]
        layer, want, have = next(pair for pair in pairs if (pair[1] != pair[2]).any())
        element = int(np.argmax(want != have))
        return layer, element, float(want[element]), float(have[element])

    def _under_cocotb(
        self, rows: np.ndarray, got: np.ndarray, expected: np.ndarray, waves: Path | None
    ) -> None:
        """The harness and cocotb drive the same RTL. A wrong result of cocotb's replaces that in `got`."""
        design, benched = self.design, spread(len(rows), COCOTB_EVENTS)
        with step(f"Running {len(benched):,} events and the protocol tests under cocotb"):
            bench = design.rtl.bench(design.encode(rows[benched]), waves)
        seen = design.graph.decode(bench.codes)
        wrong = differing_events(expected[benched], seen)
        got[benched[wrong]] = seen[wrong]
        self.stages["rtl"] |= {"style": design.rtl_style, **bench_facts(bench, len(benched))}


def differing_events(expected: np.ndarray, got: np.ndarray) -> np.ndarray:
    """The numbers of the rows in which any value differs."""
    return np.flatnonzero((expected != got).any(axis=1))


def spread(events: int, wanted: int) -> np.ndarray:
    """Row numbers from all over the sample, so that every class is among them."""
    return np.linspace(0, events - 1, min(events, wanted)).round().astype(int)


def among(events: int, chosen: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """A column of so many events, masked but for the `chosen`."""
    column = np.ma.masked_array(np.zeros(events), True)
    column[chosen] = scores
    return column


def _float32_hint(design: Design, layer: str) -> str:
    for name, bounds in analyse(design.graph).items():
        if bounds.peak > FLOAT32_EXACT:
            return (
                f" Layer {name!r} can need {bounds.peak.bit_length()} bits, and the framework's float32 has "
                "24, so it may be the framework that rounds. Narrow that layer's quantizers."
            )
        if name == layer:
            break
    return ""


def bench_facts(bench: Any, events: int) -> dict[str, Any]:
    return {
        "cocotb_events": events,
        "cocotb_tests": list(bench.tests),
        "latency_cycles": bench.latency_cycles,
        "interval_cycles": bench.interval_cycles,
    }


def stage_table(stages: dict[str, dict[str, Any]]) -> Table:
    """From the `stages` of a summary."""
    rows, columns = [], {"mismatches": "mismatches"}
    if "hls" in stages and any("largest_difference" in facts for facts in stages.values()):
        columns["mismatches_against_hls"] = "against hls"
    for stage, facts in stages.items():
        notes = ""
        if "latency_cycles" in facts:
            notes = f"latency {facts['latency_cycles']:,} cycles, interval {facts['interval_cycles']:,g}"
            notes += f"; {facts['cocotb_events']:,} events under cocotb" if "cocotb_events" in facts else ""
        elif "compared_events" in facts and "windows" not in facts:
            notes = f"{facts['compared_events']:,} compared"
        counts = ("-" if facts.get(key) is None else f"{facts[key]:,}" for key in columns)
        rows.append((stage, f"{facts['events']:,}", *counts, "FAILED " * bool(facts.get("failure")) + notes))
    against = next((stage for stage in ("quantized", "hls") if stage in stages), "emulator")
    return Table(
        f"Stages (mismatches are against {against})", ("stage", "events", *columns.values(), ""), rows
    )
