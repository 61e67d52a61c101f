"""What a comparison of stages found. The terminal, summary.json and the page are all drawn from this."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pydantic

from blindmap.equivalence.result import Proof
from blindmap.files.digests import Digests


class Mismatch(pydantic.BaseModel):
    """Where a stage first departs from the one that it is compared with."""

    event: int
    layer: str
    element: int
    expected: float
    got: float
    event_place: str | None = None
    """Where the event lies in the user's files."""
    source: str | None = None
    """The layer's file and line in the C++."""
    hint: str = pydantic.Field("", exclude=True)


class StageResult(pydantic.BaseModel):
    """One stage's part. Only the fields that apply to it are set."""

    events: int = 0
    """How many it scored."""
    compared_events: int | None = None
    """How many of those were compared, if not all."""
    mismatches: int | None = None
    """Events on which any output differs."""
    first_mismatch: Mismatch | None = None
    failure: str | None = None
    """Why it is faulty, whatever its outputs are."""
    mismatches_against_hls: int | None = None
    mismatches_against_quantized: int | None = None
    """Where firmware cannot equal the framework, and so is not compared with it."""
    largest_difference: float | None = None
    """From that framework's outputs."""

    style: str | None = None
    latency_cycles: int | None = None
    interval_cycles: int | float | None = None
    stated_latency: int | None = None
    cocotb_events: int | None = None
    cocotb_tests: list[str] = []
    simulator: str | None = None
    top: str | None = None
    language: str | None = None
    proof: Proof | None = None
    """With `--prove`."""

    def update(self, facts: Any) -> None:
        for name, value in facts.items():
            setattr(self, name, value)

    def to_json(self) -> dict[str, Any]:
        """In a deployment's summary, `mismatches` are against the framework even where it must differ."""
        facts = self.model_dump(exclude_unset=True)
        if self.proof:
            facts["proof"] = self.proof.model_dump(mode="json")
        if "mismatches_against_quantized" in facts:
            facts["mismatches"] = facts.pop("mismatches_against_quantized")
        return facts


class StageScores(NamedTuple):
    values: np.ndarray
    events: np.ndarray | None = None
    """The numbers of the events that the stage ran, unless it ran them all."""


@dataclass
class Comparison:
    """Each stage of one design against one of them, in every output and with equality."""

    against: str
    stages: dict[str, StageResult] = field(default_factory=dict)
    """Those that ran, in order."""
    scores: dict[str, StageScores] = field(default_factory=dict)
    outputs: np.ndarray | None = None
    """Those of `against`."""
    faults: list[str] = field(default_factory=list)
    """What is wrong with the design's files, whatever its stages give."""
    notes: list[str] = field(default_factory=list)
    digests: Digests = field(default_factory=lambda: Digests({}))
    """Of the files that were run."""

    @property
    def compared(self) -> list[str]:
        """The stages that were compared with `against`."""
        return [name for name, each in self.stages.items() if "mismatches" in each.model_fields_set]

    @property
    def agree(self) -> bool | None:
        """None if nothing was compared."""
        return False if self.failures else (bool(self.compared) or None)

    @property
    def whole_scores(self) -> dict[str, np.ndarray]:
        """Those of the stages that scored every event."""
        return {stage: each.values for stage, each in self.scores.items() if each.events is None}

    @property
    def firmware(self) -> str:
        """The stage whose scores stand for the firmware's."""
        return "hls" if "hls" in self.whole_scores else "emulator"

    @property
    def firmware_scores(self) -> np.ndarray:
        return self.scores[self.firmware].values

    @property
    def failures(self) -> list[str]:
        """A sentence for each stage that differs or is faulty, and `faults`."""
        sentences = []
        for stage, result in self.stages.items():
            if first := result.first_mismatch:
                event, layer = (f" ({place})" if place else "" for place in (first.event_place, first.source))
                sentences.append(
                    f"{stage} differs from {self.against} on {result.mismatches:,} of "
                    f"{result.compared_events or result.events:,} events. First at event {first.event}"
                    f"{event}, layer {first.layer!r}{layer}, element {first.element}: {first.got!r} in "
                    f"place of {first.expected!r}.{first.hint}"
                )
            if result.proof and (said := result.proof.difference(stage, is_sampled=bool(first))):
                sentences.append(said)
        sentences += [f"{stage}: {result.failure}" for stage, result in self.stages.items() if result.failure]
        return sentences + self.faults

    def stages_json(self) -> dict[str, dict[str, Any]]:
        return {name: result.to_json() for name, result in self.stages.items()}
