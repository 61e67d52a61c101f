"""The native kernels: compiled for this processor on first use, and kept in the cache."""

import ctypes
from functools import cache
from pathlib import Path

import numpy as np

from blindmap import bundled
from blindmap.emulation.plan import NativePlan
from blindmap.files import cached_file, result_key
from blindmap.graph import Graph
from blindmap.graph.ranges import Bounds
from blindmap.integer_rows import IntegerRows
from blindmap.progress import step
from blindmap.toolchain import programs

FLAGS = (
    *("-std=c++17", "-O2", "-march=native", "-shared", "-fPIC", "-fvisibility=hidden"),
    # Sums may pass the lane's range on the way only where they are then wrapped.
    "-fwrapv",
    # Floats are only ever multiplied by powers of two, so fusing a product with a sum changes no result.
    *("-ffp-contract=fast", "-fno-trapping-math", "-fopenmp-simd"),
)


class NativeProgram:
    def __init__(self, graph: Graph, bounds: dict[str, Bounds], flags: tuple[str, ...] = FLAGS) -> None:
        self._library = _library(flags)
        self.plan = NativePlan(graph, bounds, self._library.blindmap_vectors())

    def score(self, rows: np.ndarray, result: np.ndarray) -> bool:
        """Fill `result`, which is contiguous, and say whether every input had a code. Frees the GIL."""
        doubles = not np.can_cast(rows.dtype, np.float32)
        rows = np.require(rows, np.float64 if doubles else np.float32, ["C", "A"])
        plan = ctypes.addressof(self.plan.header)
        return bool(
            self._library.blindmap_score(plan, rows.ctypes.data, doubles, len(rows), result.ctypes.data)
        )

    def score_integers(self, rows: IntegerRows, result: np.ndarray) -> None:
        """The same, if its graph was made by `on_integers` for the rows' grid."""
        tiles, plan = np.require(rows.tiles, np.int16, ["C", "A"]), ctypes.addressof(self.plan.header)
        self._library.blindmap_score_integers(plan, tiles.ctypes.data, len(rows), result.ctypes.data)


def has_compiler() -> bool:
    return programs.locate(programs.compiler_name()) is not None


@cache
def _library(flags: tuple[str, ...]) -> ctypes.CDLL:
    compiler, source = programs.compiler(), bundled.folder("emulation") / "kernels.cpp"
    # These name the processor's instructions, and machines of a cluster can share one cache.
    macros = compiler.run(
        [*flags, "-dM", "-E", "-x", "c++", "/dev/null"], "Asking the compiler about the processor"
    )
    files = [source, *sorted(source.parent.glob("kernel_*.h"))]

    def build(path: Path) -> None:
        with step("Compiling the emulator's kernels"):
            compiler.run([*flags, source, "-o", path], "Compiling the emulator's kernels")

    path = cached_file("kernels", f"{result_key(flags, macros, files)}.so", build)
    library = ctypes.CDLL(str(path))
    pointer = ctypes.c_void_p
    library.blindmap_score.argtypes = [pointer, pointer, ctypes.c_int, ctypes.c_int64, pointer]
    library.blindmap_score_integers.argtypes = [pointer, pointer, ctypes.c_int64, pointer]
    return library
