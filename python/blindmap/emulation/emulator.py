"""Scores events on the native kernels where they can run the graph, and on NumPy's otherwise."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache, cached_property
from typing import Any

import numpy as np

from blindmap.emulation.events import as_rows, require_numbers
from blindmap.emulation.integer_inputs import on_integers
from blindmap.emulation.native import NativeProgram, has_compiler
from blindmap.emulation.plan import NativePlan
from blindmap.emulation.portable import PortableProgram, one_blas_thread
from blindmap.errors import InputError
from blindmap.graph import Graph
from blindmap.graph.ranges import Bounds, analyse
from blindmap.graph.simplify import simplify
from blindmap.integer_rows import IntegerColumn, IntegerRows

MAX_THREADS = 256
MIN_SHARE = 64
# Each share is this part of a thread's due of what is left. So a busy core takes fewer, and all end together.
SHARES_A_THREAD = 4
MAX_SHARES_A_THREAD = 128


class Emulator:
    """Equals hls4ml's C simulation bit for bit, in the narrowest arithmetic that is proven exact.

    `native=False` keeps to NumPy, as happens anyway with no compiler or with sums wider than 62 bits.
    """

    def __init__(self, graph: Graph, native: bool = True) -> None:
        self.graph = graph
        """What it evaluates."""
        self._program = PortableProgram(simplify(graph))
        self._wants_native = native
        self._on_integers = cache(self._compile_for_integers)

    @cached_property
    def native(self) -> NativeProgram | None:
        """The compiled kernels, if they are in use."""
        return self._compile(self._program.graph, self._program.bounds)

    def _compile_for_integers(self, grid: tuple[IntegerColumn, ...]) -> NativeProgram | None:
        graph = on_integers(self._program.graph, grid)
        return self._compile(graph, analyse(graph))

    def _compile(self, graph: Graph, bounds: dict[str, Bounds]) -> NativeProgram | None:
        usable = self._wants_native and NativePlan.can_run(graph, bounds) and has_compiler()
        return NativeProgram(graph, bounds) if usable else None

    def predict(
        self, x: np.ndarray | IntegerRows, threads: int = 1, first_row: int = 0, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Real-valued events -> (events, output_size) float64, in `out` if that is given and contiguous.

        Messages count rows from `first_row`.
        """
        require_threads(threads)
        rows: Any = x
        score = self._score_integers
        if not (
            isinstance(x, IntegerRows) and x.shape[1] == self.graph.input_size and self._on_integers(x.grid)
        ):
            rows, score = (
                as_rows(x, self.graph),
                self._score_natively if self.native else self._score_portably,
            )
        shape = len(rows), self.graph.output_size
        result = (
            out
            if out is not None and out.shape == shape and out.dtype == np.float64 and out.flags.carray
            else np.empty(shape)
        )
        if threads == 1 or len(rows) < 2 * MIN_SHARE:
            score(rows, result, first_row)
            return result

        def score_share(share: slice) -> None:
            score(rows[share], result[share], first_row + share.start)

        with nullcontext() if self.native else one_blas_thread(), ThreadPoolExecutor(threads) as pool:
            list(pool.map(score_share, _shares(len(rows), threads)))
        return result

    def encode(self, x: np.ndarray) -> np.ndarray:
        """Real-valued events -> the (events, input_size) int64 codes that firmware ports take."""
        rows = as_rows(x, self.graph)
        codes = np.empty(rows.shape, np.int64)
        for block in self._program.blocks(len(rows)):
            codes[block] = np.concatenate(list(self._program.encode(rows, block).values())).T
        return codes

    def _score_integers(self, rows: Any, result: np.ndarray, first_row: int) -> None:
        program = self._on_integers(rows.grid)
        assert program
        program.score_integers(rows, result)

    def _score_natively(self, rows: np.ndarray, result: np.ndarray, first_row: int) -> None:
        assert self.native
        # Any other array is copied, a part at a time.
        as_written = rows.flags.c_contiguous and rows.dtype in (np.float32, np.float64)
        for block in [slice(0, len(rows))] if as_written else self._program.blocks(len(rows)):
            if not self.native.score(rows[block], result[block]):
                require_numbers(rows[block], self.graph, first_row + block.start)
                raise InputError("An event holds a number too large for float64, and its input wraps.")

    def _score_portably(self, rows: np.ndarray, result: np.ndarray, first_row: int) -> None:
        with one_blas_thread():
            for block in self._program.blocks(len(rows)):
                wanted = self.graph.output_names
                outputs = {n: codes for n, codes in self._program.run(rows, block, first_row) if n in wanted}
                for node, span in self.graph.output_columns:
                    # Adding zero turns the -0.0 that float arithmetic leaves into 0.0.
                    result[block, span] = outputs[node.name].T * np.float64(node.format.step) + 0.0


def require_threads(threads: int) -> None:
    if not 1 <= threads <= MAX_THREADS:
        raise InputError(f"Use 1 to {MAX_THREADS} threads, not {threads}.")


def _shares(events: int, threads: int) -> Iterator[slice]:
    first, least = 0, events // (MAX_SHARES_A_THREAD * threads)
    while first < events:
        size = max(least, (events - first) // (SHARES_A_THREAD * threads))
        end = first + MIN_SHARE * max(1, size // MIN_SHARE)
        yield slice(first, end)
        first = end
