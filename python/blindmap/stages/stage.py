"""What every stage offers, and the emulator, which is the plainest."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.emulation import Emulator, trace
from blindmap.emulation.events import require_numbers
from blindmap.errors import InputError
from blindmap.firmware.pipeline_ports import PipelinePorts
from blindmap.graph import Graph

STAGES = ("float", "quantized", "hls", "emulator", "rtl")
"""From the framework to the logic."""
HARDWARE_STAGES = ("netlist", "board")
"""These run only when they are named: one needs synthesis, and the other a board."""
FRAMEWORK_STAGES = ("float", "quantized")


@dataclass(frozen=True)
class BenchOptions:
    """How RTL is tested at its ports. Other stages have no use for these."""

    protocol_tests: bool = False
    """Whether our RTL also runs under cocotb."""
    waves: Path | None = None
    words: Mapping[str, np.ndarray] | None = None
    """The events as the Global Trigger's words, for RTL that reads those."""


@dataclass(frozen=True)
class Tested:
    """A stage's outputs, and what else its test showed."""

    outputs: np.ndarray
    facts: Mapping[str, Any] = field(default_factory=dict)
    """Fields of a `StageResult`, such as the latency."""
    notes: tuple[str, ...] = ()


@dataclass(eq=False)
class Stage(ABC):
    """Rows are (events, size) real numbers."""

    graph: Graph
    """Gives the ports' formats."""
    whole: Callable[[np.ndarray], np.ndarray] | None = field(default=None, kw_only=True)
    """Set for an export, which takes a design's raw inputs: all that it should give with these outputs."""

    @abstractmethod
    def run(self, rows: np.ndarray, threads: int = 1) -> np.ndarray: ...

    def fill(self, outputs: np.ndarray, rows: np.ndarray, threads: int, first_row: int) -> None:
        """`run`, for a part of the events that starts at `first_row`. It refuses what is no number."""
        require_numbers(rows, self.graph, first_row)
        outputs[:] = self.run(rows, threads)

    def trace(self, rows: np.ndarray) -> Mapping[str, np.ndarray]:
        """The values of each layer that can be seen."""
        return {}

    def test(
        self, rows: np.ndarray, expected: np.ndarray, threads: int, bench: BenchOptions
    ) -> Tested | None:
        """Run it under its own bench. None if it has none, so that only its outputs are compared."""
        return None

    def pipeline_ports(self, work: Path, latency: int | None, interval: float | None) -> PipelinePorts:
        """Of RTL that can be proved, given any timing that was measured. It may write into `work`."""
        raise InputError("Only RTL can be proved.")

    def run_words(self, rows: np.ndarray, words: Mapping[str, np.ndarray]) -> np.ndarray:
        """`run`, where `words` has the same events by port, for RTL that takes the Global Trigger's words."""
        return self.run(rows)

    def prepare(self) -> None:
        """Make now whatever it could refuse to make, so that slow stages do not run in vain."""
        return None

    def most_events(self) -> int | None:
        """How many it runs in a comparison by default, if it is too slow for all."""
        return None

    def own_events(self) -> np.ndarray | None:
        """The only events that it can be tested on, if it came with those."""
        return None

    def files(self) -> dict[str, Path]:
        """Those that it runs besides the design's own, by the names that a summary gives them."""
        return {}


@dataclass(eq=False)
class EmulatorStage(Stage):
    def __reduce__(self) -> tuple[Any, ...]:
        return EmulatorStage, (self.graph,)

    @cached_property
    def emulator(self) -> Emulator:
        return Emulator(self.graph)

    def run(self, rows: np.ndarray, threads: int = 1) -> np.ndarray:
        return self.emulator.predict(rows, threads)

    def fill(self, outputs: np.ndarray, rows: np.ndarray, threads: int, first_row: int) -> None:
        self.emulator.predict(rows, threads, first_row, outputs)

    def trace(self, rows: np.ndarray) -> Mapping[str, np.ndarray]:
        return trace(self.graph, rows)
