"""The `vendor` stage: RTL that someone else made from the design's C++."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.data.level1.events import input_words
from blindmap.data.level1.words import empty_words
from blindmap.emulation import Emulator
from blindmap.errors import CheckFailed
from blindmap.files.digests import named_from
from blindmap.firmware.pipeline_ports import PipelinePorts
from blindmap.stages.stage import BenchOptions, Stage, Tested

# cocotb drives some thousands of cycles a second, so this is minutes. --vendor-events asks for more.
VENDOR_CYCLES = 200_000
FEWEST_VENDOR_EVENTS = 16
_MEASURED = ("latency_cycles", "interval_cycles", "stated_latency", "cocotb_events", "simulator", "failure")


@dataclass(eq=False)
class VendorStage(Stage):
    open: Callable[[], Any]
    """Reads the RTL, and matches its ports to the C++."""
    is_export: bool = False
    """An export's files are the design's own."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "rtl"}

    @cached_property
    def rtl(self) -> Any:
        return self.open()

    def prepare(self) -> None:
        self.rtl  # noqa: B018  It is read on first use.

    def most_events(self) -> int:
        return max(FEWEST_VENDOR_EVENTS, VENDOR_CYCLES // self.rtl.cycles_per_event)

    def files(self) -> dict[str, Path]:
        return {} if self.is_export else named_from(self.rtl.folder, self.rtl.files, "vendor/")

    def run(self, rows: np.ndarray, threads: int = 1) -> np.ndarray:
        seen = self.rtl.run(Emulator(self.graph).encode(rows), self._words(rows), threads)
        if seen.failure:
            raise CheckFailed(seen.failure)
        return self.graph.decode(seen.codes)

    def _words(self, rows: np.ndarray) -> Mapping[str, np.ndarray] | None:
        return input_words(rows) if self.rtl.reads_global_trigger else None

    def pipeline_ports(self, work: Path, latency: int | None, interval: float | None) -> PipelinePorts:
        return self.rtl.pipeline_ports(work, latency, interval)

    def run_words(self, rows: np.ndarray, words: Mapping[str, np.ndarray]) -> np.ndarray:
        every = empty_words(len(rows))
        for port, (kind, slot) in self.rtl.word_ports.items():
            every[kind][:, slot] = words[port]
        expected = np.rint(Emulator(self.graph).predict(rows) / self.graph.output_steps).astype(np.int64)
        return self.graph.decode(
            self.rtl.run(Emulator(self.graph).encode(rows), every, expected=expected).codes
        )

    def test(self, rows: np.ndarray, expected: np.ndarray, threads: int, bench: BenchOptions) -> Tested:
        codes, words = (expected / self.graph.output_steps).astype(np.int64), bench.words or self._words(rows)
        seen = self.rtl.run(Emulator(self.graph).encode(rows), words, threads, expected=codes)
        facts = {key: getattr(seen, key) for key in _MEASURED}
        facts |= {"top": self.rtl.top, "language": self.rtl.language}
        return Tested(self.graph.decode(seen.codes), facts, seen.notes)
