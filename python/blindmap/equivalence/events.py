"""Events at the RTL's ports, for the simulation that confirms or explains a difference."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from blindmap.emulation import Emulator
from blindmap.firmware.pipeline_ports import PipelinePorts
from blindmap.graph import Graph


@dataclass(frozen=True)
class PortEvents:
    ports: PipelinePorts
    codes: np.ndarray
    """(events, inputs): the number in each input's field."""
    spare_bits: dict[str, np.ndarray] = field(default_factory=dict)
    """(events,) of uint64 for some ports of raw words: bits that lie in no field."""

    @classmethod
    def nearest(cls, ports: PipelinePorts, graph: Graph, rows: np.ndarray) -> "PortEvents":
        """To these real inputs of the graph."""
        if not ports.words:
            return cls(ports, Emulator(graph).encode(rows))
        limits = np.array([each.limits if each else (0, 0) for each in ports.inputs])
        return cls(ports, np.rint(rows / ports.steps).clip(*limits.T).astype(np.int64))

    @classmethod
    def joined(cls, parts: Sequence["PortEvents"]) -> "PortEvents":
        spare = {
            port: np.concatenate([x.spare_bits.get(port, np.zeros(len(x), np.uint64)) for x in parts])
            for port in parts[0].ports.words
        }
        return cls(parts[0].ports, np.vstack([part.codes for part in parts]), spare)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, which: slice | np.ndarray) -> "PortEvents":
        return PortEvents(self.ports, self.codes[which], {k: v[which] for k, v in self.spare_bits.items()})

    @property
    def rows(self) -> np.ndarray:
        """As the graph takes them."""
        return self.codes * self.ports.steps

    @property
    def words(self) -> dict[str, np.ndarray]:
        """(events,) of uint64 for each port that takes a raw word."""
        words = {port: self.spare_bits.get(port, np.zeros(len(self), np.uint64)) for port in self.ports.words}
        for place, codes in zip(self.ports.inputs, self.codes.T, strict=True):
            if place and words:
                bits = (codes & (1 << place.width) - 1).astype(np.uint64) << place.lowest_bit
                words[place.port] = words[place.port] | bits
        return words


Simulation = Callable[[PortEvents], np.ndarray]
"""Gives the RTL's (events, outputs) real values."""
