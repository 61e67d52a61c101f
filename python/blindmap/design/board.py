"""The number by which a board's bitstream and a host's model know each other."""

import hashlib
import zlib

import numpy as np

from blindmap.emulation import Emulator
from blindmap.graph import Graph

_EVENTS = 1024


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
