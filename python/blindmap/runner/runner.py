"""Shape the events, scale them, run a stage on them in batches, and make scores of its outputs."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from blindmap.data.network_inputs import Inputs
from blindmap.data.scaling import Scaling
from blindmap.emulation import count_overflows
from blindmap.emulation.emulator import require_threads
from blindmap.emulation.events import as_batch, differing_events, require_numbers
from blindmap.errors import CheckFailed
from blindmap.graph import Graph
from blindmap.hls.precision import FEWEST_COUNTED
from blindmap.integer_rows import IntegerRows
from blindmap.progress import track
from blindmap.runner.score import ScoreRule
from blindmap.stages.stage import EmulatorStage, Stage

CHUNK_VALUES = 1 << 23
"""Events are converted this many values at a time, so that no stage copies them all at once."""
_UNCOPIED_CHUNKS = 16
WATCHED_EVENTS = 3000
# Of the inputs' spread, the largest rounding that passes without a word.
_COARSE = 1 / 32
_ADVICE = "Convert it with events like these, or give it a wider precision."
# So many values stay in the nearest large cache between the search for their greatest and for their least.
_TILE_VALUES = 1 << 18


@dataclass(frozen=True, eq=False)
class Runner:
    """All of a design but its stages, so it is small enough to send to a worker with one of them."""

    graph: Graph
    inputs: Inputs
    scaling: Scaling | None
    score: ScoreRule | None
    reads_float32: bool
    """Frameworks round inputs to float32 first, so every stage must, or they would differ near ties."""
    derived: Collection[str] = ()
    """The inputs and layers whose formats are ours, and not the model's."""
    is_exact: bool = False

    def as_events(self, x: Any) -> np.ndarray:
        """`x` with events along its first axis. Raises InputError if its shape does not fit."""
        x = self.inputs.in_order(x)
        shape, inputs = tuple(getattr(x, "shape", ())), self.inputs
        if not inputs.is_exact_shape and len(shape) > 1:
            if shape == inputs.shape and shape[1:] != (inputs.size,):
                x = np.reshape(x, (1, inputs.size))
            elif prod(shape[1:]) == inputs.size:
                inputs.require_shape(shape[1:], "the array")
                x = np.reshape(x, (shape[0], inputs.size))
        return as_batch(x, self.graph)

    def network_rows(self, x: Any) -> np.ndarray:
        """(events, inputs), as the network takes them."""
        return self.scaling.apply(self.raw_rows(x)) if self.scaling else self.raw_rows(x)

    def raw_rows(self, x: Any) -> np.ndarray:
        """(events, inputs), before any scaling."""
        rows = self.as_events(x).reshape(-1, self.graph.input_size)
        with np.errstate(over="ignore"):
            return rows.astype(np.float32, copy=False) if self.reads_float32 or self.scaling else rows

    def rows_for(self, stage: Stage, x: Any) -> np.ndarray:
        """`network_rows`, or the raw inputs for an export, which has its own scaling."""
        return self.raw_rows(x) if stage.whole else self.network_rows(x)

    def network_outputs(self, stage: Stage, given: np.ndarray) -> np.ndarray:
        """Of all that a stage gave. Raises CheckFailed if an export's score or decisions do not follow."""
        outputs = given[:, : self.graph.output_size]
        if stage.whole and (wrong := differing_events(stage.whole(outputs), given)).size:
            raise CheckFailed(
                f"its score or decisions are not those of its own outputs, on {len(wrong):,} events from "
                f"event {wrong[0]}."
            )
        return outputs

    def users_rows(self, network_rows: np.ndarray) -> np.ndarray:
        """Events that give about these `network_rows`."""
        return self.scaling.undo(network_rows) if self.scaling else network_rows

    def outputs(self, stage: Stage, x: Any, threads: int = 1, first_row: int = 0) -> np.ndarray:
        """(events, outputs) of float64. Messages count rows from `first_row`."""
        require_threads(threads)
        if isinstance(x, IntegerRows) and isinstance(stage, EmulatorStage) and not self.scaling:
            return stage.emulator.predict(x, threads, first_row)
        events = self.as_events(x)
        outputs = np.empty((len(events), self.graph.output_size))
        # Where nothing is copied, chunks are only for showing progress.
        is_uncopied = isinstance(stage, EmulatorStage) and events.dtype == np.float32 and not self.scaling
        for part in self._chunks(len(events), is_uncopied and events.flags.c_contiguous):
            rows = self.rows_for(stage, events[part])
            if stage.whole:
                require_numbers(rows, self.graph, first_row + part.start)
                outputs[part] = self.network_outputs(stage, stage.run(rows, threads))
            else:
                stage.fill(outputs[part], rows, threads, first_row + part.start)
        return outputs

    def scores(self, x: Any, outputs: np.ndarray) -> np.ndarray:
        """(events,), from a stage's `outputs` for `x`. Without a score, that is output 0."""
        rule = self.score or ScoreRule("output")
        return rule(self.network_rows(x) if rule.kind == "error" else outputs, outputs)

    def clipping(self, watch: "HighestScoring") -> list[str]:
        """A sentence for each input or derived format that the watched events pass, or fall between."""
        if not len(rows := np.array(watch.rows)):
            return []
        watched = {*(port.name for port in self.graph.inputs), *self.derived}
        clipped = [
            f"These events clip: {c.layer!r} {'wraps' if c.wraps else 'saturates'} "
            f"{c.wraps + c.saturations:,} of {c.values:,} values checked, in {c.format}. "
            + ("The model's own quantizer does so too." if self.is_exact else _ADVICE)
            for c in count_overflows(self.graph, rows)
            if c.layer in watched and c.wraps + c.saturations
        ]
        return clipped + self.rounding(rows)

    def rounding(self, rows: np.ndarray) -> list[str]:
        """A sentence for each derived input whose steps are too long for these network rows."""
        return [
            f"These events lie between the steps of {port.name!r}, in {port.format}. {_ADVICE}"
            for port, span in self.graph.input_columns
            if port.name in self.derived and _is_coarse(rows[:, span], port.format.step)
        ]

    def loudest(self, x: Any) -> "HighestScoring":
        events = self.as_events(x)
        watch = HighestScoring(self, len(events))
        for part in self._chunks(len(events), False):
            watch.add(events[part])
        return watch

    def _chunks(self, events: int, is_uncopied: bool) -> Iterator[slice]:
        size = max(1, (_UNCOPIED_CHUNKS if is_uncopied else 1) * CHUNK_VALUES // self.graph.input_size)
        slices = [slice(first, first + size) for first in range(0, events, size)]
        return track(slices, "Scoring", len(slices))


def _is_coarse(rows: np.ndarray, step: float) -> bool:
    """A port that was derived from whole numbers is too coarse for any others."""
    rows = rows[np.isfinite(rows).all(axis=1)].astype(np.float64)
    if len(rows) < FEWEST_COUNTED or not (spreads := rows.std(axis=0)).any():
        return False
    return bool(np.abs(rows - np.rint(rows / step) * step).max() > _COARSE * np.median(spreads[spreads > 0]))


class HighestScoring:
    """Of `count` events that pass in parts: those with each input's extremes, and some from all over."""

    def __init__(self, runner: Runner, count: int) -> None:
        self._runner, self._stride, self._seen = runner, count // WATCHED_EVENTS + 1, 0
        self._some: dict[int, np.ndarray] = {}
        self._extremes: dict[tuple[str, int], tuple[float, int, np.ndarray]] = {}

    def add(self, events: np.ndarray) -> None:
        runner, graph = self._runner, self._runner.graph
        rows = runner.network_rows(events) if runner.scaling else events.reshape(-1, graph.input_size)
        size = max(1, _TILE_VALUES // graph.input_size)
        for first in range(0, len(rows), size):
            for node, span in graph.input_columns:
                port = rows[first : first + size, span]
                for sign, value in ((1, port.max()), (-1, port.min())):
                    # Rare, and so the place is found only now: argmax would copy a mapped file's values.
                    if (loudness := sign * float(value)) > self._extremes.get((node.name, sign), (-np.inf,))[
                        0
                    ]:
                        row = first + int((port == value).argmax()) // port.shape[1]
                        self._extremes[node.name, sign] = loudness, self._seen + row, rows[row].copy()
        some = np.arange(-self._seen % self._stride, len(rows), self._stride)
        self._some.update(zip((self._seen + some).tolist(), rows[some], strict=True))
        self._seen += len(rows)

    @property
    def rows(self) -> list[np.ndarray]:
        """As the network takes them."""
        return list((self._some | {place: row for _, place, row in self._extremes.values()}).values())
