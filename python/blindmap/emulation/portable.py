"""The portable path: a graph's NumPy kernels, run over blocks of events that stay in the cache."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from blindmap.emulation.events import require_numbers
from blindmap.emulation.kernels import Kernel, OnOverflow, build_kernel, input_kernel
from blindmap.graph import Graph, ops
from blindmap.graph.ranges import analyse

# Smaller blocks pay more for Python's calls than they save in cache misses.
BLOCK_ELEMENTS = 1 << 17
MIN_BLOCK_EVENTS = 384

Watcher = Callable[[str, str], OnOverflow]
"""(layer, "result" or "accumulator") -> what to show that format's codes to."""


class PortableProgram:
    """The kernels of one graph, node for node."""

    def __init__(self, graph: Graph, watcher: Watcher | None = None) -> None:
        self.graph = graph
        self.bounds = bounds = analyse(graph)
        self._watch = {node.name: watcher(node.name, "result") if watcher else None for node in graph.nodes}
        self._inputs = {
            dtype: [(input_kernel(n, bounds[n.name], dtype), span) for n, span in graph.input_columns]
            for dtype in (np.dtype(np.float32), np.dtype(np.float64))
        }
        self.kernels: list[Kernel] = [
            build_kernel(
                graph, node, bounds[node.name], watcher(node.name, "accumulator") if watcher else None
            )
            for node in graph.nodes
            if not isinstance(node.op, ops.Input)
        ]
        self._last_reader = {name: kernel for kernel in self.kernels for name in kernel.node.inputs}
        widest = max(node.size for node in graph.nodes)
        self.block_events = max(MIN_BLOCK_EVENTS, BLOCK_ELEMENTS // widest // 64 * 64)

    def blocks(self, events: int) -> list[slice]:
        return [slice(first, first + self.block_events) for first in range(0, events, self.block_events)]

    def encode(self, rows: np.ndarray, block: slice, first_row: int = 0) -> dict[str, np.ndarray]:
        x = rows[block]
        require_numbers(x, self.graph, first_row + block.start)
        kernels = self._inputs.get(x.dtype) or self._inputs[np.dtype(np.float64)]
        with np.errstate(over="ignore", invalid="ignore"):
            return {k.node.name: k(x[:, span].T, watch=self._watch[k.node.name]) for k, span in kernels}

    def run(self, rows: np.ndarray, block: slice, first_row: int = 0) -> Iterator[tuple[str, np.ndarray]]:
        """Each node's (elements, events) codes, in order."""
        live = self.encode(rows, block, first_row)
        yield from live.items()
        for kernel in self.kernels:
            node = kernel.node
            codes = kernel(*[live[name] for name in node.inputs], watch=self._watch[node.name])
            live[node.name] = codes if node.inputs else codes.repeat(len(rows[block]), axis=1)
            yield node.name, live[node.name]
            for name in node.inputs:
                if self._last_reader[name] is kernel:
                    live.pop(name, None)

    def watch(self, rows: np.ndarray, block: slice) -> None:
        """Run a block only for what the watcher sees."""
        with one_blas_thread():
            for _ in self.run(rows, block):
                pass


def one_blas_thread() -> AbstractContextManager[object]:
    """Our threads are the parallel work. BLAS's own would fight them, and spin on after their turn."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
