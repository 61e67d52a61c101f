"""The native kernels: compiled for this processor on first use, and kept in the cache."""

import ctypes
from functools import cache
from pathlib import Path

import numpy as np

from blindmap import bundled
from blindmap.emulation.plan import NativePlan
from blindmap.files import cached_file, result_key
from blindmap.graph import Graph, Overflow, Rounding
from blindmap.graph.ranges import Bounds
from blindmap.progress import step
from blindmap.toolchain import programs

# Sums may pass the lane's range on the way only where they are then wrapped.
FLAGS = ("-std=c++17", "-O3", "-march=native", "-fwrapv", "-ffp-contract=off", "-shared", "-fPIC")


class NativeProgram:
    def __init__(self, graph: Graph, bounds: dict[str, Bounds], flags: tuple[str, ...] = FLAGS) -> None:
        self._library = _library(flags)
        self._plan = NativePlan(graph, bounds, self._library.blindmap_vectors())
        self.rounds_inputs = all(
            node.format.rounding is Rounding.RND_CONV
            and node.format.overflow in (Overflow.SAT, Overflow.SAT_SYM)
            for node in graph.inputs
        )
        """The kernels round float32 inputs only as the frameworks do. Others must arrive on their grid."""

    def score(self, rows: np.ndarray, result: np.ndarray) -> bool:
        """Fill `result`, which is contiguous, and say whether every input was a number. Frees the GIL."""
        rows = np.require(rows, np.float32, ["C", "A"])
        plan = ctypes.addressof(self._plan.header)
        return bool(self._library.blindmap_score(plan, rows.ctypes.data, len(rows), result.ctypes.data))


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
    library.blindmap_score.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p]
    return library
