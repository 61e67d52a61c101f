"""RTL that takes an event every clock, described by its ports: all that a proof needs to know of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from blindmap.graph import Graph, Node
from blindmap.toolchain.verilator import Hdl


class PortField(NamedTuple):
    """The bits of a port that hold one number."""

    port: str
    lowest_bit: int
    width: int
    signed: bool
    fraction: int

    @property
    def limits(self) -> tuple[int, int]:
        low = -(1 << self.width - 1) if self.signed else 0
        return low, low + (1 << self.width) - 1


def side_by_side(port: str, nodes: Sequence[Node]) -> list[PortField]:
    """With no gaps, and the first element lowest."""
    fields, at = [], 0
    for to in (node.format for node in nodes for _ in range(node.size)):
        fields.append(PortField(port, at, to.width, to.signed, to.fraction))
        at += to.width
    return fields


@dataclass(frozen=True, kw_only=True)
class PipelinePorts:
    """Ports are named in lower case."""

    hdl: Hdl
    latency: int
    clock: str | None
    reset: str | None
    reset_level: int = 1
    ties: Mapping[str, int] = field(default_factory=dict)
    """Inputs that are held at one value."""
    offered: Sequence[str]
    """Inputs that are high together with each event."""
    taken: Sequence[str] = ()
    """Outputs that must then be high."""
    valid: Sequence[str]
    """Outputs that must be high with each result, and only then."""
    inputs: Sequence[PortField | None]
    """For each input of the graph. None stands for 0."""
    outputs: Sequence[PortField]
    words: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    """Inputs that take the Global Trigger's words, by kind and slot. Their other bits may hold anything."""
    is_converted: bool = False
    """Whether `hdl` is GHDL's Verilog of VHDL."""

    @property
    def steps(self) -> np.ndarray:
        """The real value of one code of each input."""
        return np.array([2.0**-each.fraction if each else 1 for each in self.inputs])


def stream_ports(graph: Graph, hdl: Hdl, latency: int) -> PipelinePorts:
    """Those of our unrolled RTL."""
    return PipelinePorts(
        hdl=hdl,
        latency=latency,
        clock="clk",
        reset="rst",
        offered=["s_valid"],
        valid=["m_valid"],
        inputs=side_by_side("s_data", graph.inputs),
        outputs=side_by_side("m_data", graph.outputs),
    )
