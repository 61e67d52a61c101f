"""The `board` stage, and the number by which a bitstream and a host's model know each other."""

import hashlib
import os
import zlib
from dataclasses import dataclass

import numpy as np

from blindmap.emulation import Emulator
from blindmap.errors import InputError
from blindmap.graph import Graph
from blindmap.stages.stage import Stage

_EVENTS = 1024


@dataclass(eq=False)
class BoardStage(Stage):
    port: str

    @classmethod
    def of(cls, graph: Graph, rtl_style: str, port: str | None) -> "BoardStage":
        from blindmap.firmware import board

        if rtl_style != "unrolled":
            raise InputError(board.UNROLLED_ONLY)
        if not (port := port or os.environ.get("BLINDMAP_PORT")):
            raise InputError("Name the board's serial port, with --port, port= or BLINDMAP_PORT.")
        return cls(graph, port)

    def run(self, rows: np.ndarray, threads: int = 1) -> np.ndarray:
        from blindmap.firmware import board

        codes = Emulator(self.graph).encode(rows)
        return self.graph.decode(board.run_on_board(self.graph, design_id(self.graph), codes, self.port))


def design_id(graph: Graph) -> int:
    """A CRC-32 of the ports and of the results on fixed events, so any reading of a model gives the same."""
    # Not NumPy's generator, whose streams may change between releases.
    noise = hashlib.shake_128(b"blindmap").digest(4 * _EVENTS * graph.input_size)
    uniform = np.frombuffer(noise, "<i4").reshape(_EVENTS, -1) / 2.0**31
    limits = np.concatenate([np.full(port.size, 2.0**port.format.integer) for port in graph.inputs])
    results = Emulator(graph).predict(uniform * limits * 0.5 ** (np.arange(_EVENTS)[:, None] % 8))
    ports = [
        (port.size, port.format.signed, port.format.integer, port.format.fraction)
        for port in (*graph.inputs, *graph.outputs)
    ]
    return zlib.crc32(np.array(ports, "<i4").tobytes() + (results + 0.0).astype("<f8").tobytes())
