"""The folded engine's four streams, as cocotbext-axi sources and sinks."""

import logging
import random
from collections.abc import Iterator
from typing import Any

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge, with_timeout
from cocotbext.axi import AxiStreamBus, AxiStreamFrame, AxiStreamSink, AxiStreamSource

PERIOD_NS = 10
# A verdict follows its frame's last result, and a status its image's last word, by less than this.
SETTLE_CYCLES = 128


class Ports:
    def __init__(self, dut: Any, timeout_cycles: int = 20_000, strict: bool = True) -> None:
        """`timeout_cycles` is the longest wait for one frame. `strict` wakes Python at every clock edge."""
        self.dut, self.timeout_cycles = dut, timeout_cycles
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.WARNING)
        dut.rst.value = 1
        Clock(dut.clk, PERIOD_NS, "ns", impl="gpi").start(start_high=False)

        def attach(kind: Any, prefix: str) -> Any:
            return kind(AxiStreamBus.from_prefix(dut, prefix), dut.clk, dut.rst, byte_lanes=1)

        self.images, self.inputs = attach(AxiStreamSource, "s_axis_load"), attach(AxiStreamSource, "s_axis")
        self.outputs, self.verdicts = attach(AxiStreamSink, "m_axis"), attach(AxiStreamSink, "m_axis_verdict")
        if strict:
            cocotb.start_soon(self._require_steady_offers())
            cocotb.start_soon(self._garble_idle_inputs())

    async def _require_steady_offers(self) -> None:
        """AXI4-Stream forbids changing or withdrawing an offer. cocotbext-axi's sinks do not check it."""
        buses = self.outputs.bus, self.verdicts.bus
        waiting: list[Any] = [None for _ in buses]
        while True:
            await RisingEdge(self.dut.clk)
            for place, bus in enumerate(buses):
                offer = _offer(bus)
                assert waiting[place] in (None, offer), "an offer changed before it was taken"
                waiting[place] = None if self.dut.rst.value or bus.tready.value else offer

    async def _garble_idle_inputs(self) -> None:
        """Without tvalid the other signals mean nothing, and cocotbext-axi's sources leave them tidy."""
        noise = random.Random(0)
        while True:
            await FallingEdge(self.dut.clk)
            for bus in (self.images.bus, self.inputs.bus):
                if not bus.tvalid.value:
                    bus.tdata.value, bus.tlast.value = noise.getrandbits(len(bus.tdata)), noise.getrandbits(1)

    async def reset(self) -> None:
        """For one cycle, which must be enough."""
        self.dut.rst.value = 1
        await ClockCycles(self.dut.clk, 1)
        for stream in (self.images, self.inputs, self.outputs, self.verdicts):
            stream.clear()
        self.dut.rst.value = 0
        await ClockCycles(self.dut.clk, 1)

    async def settle(self) -> None:
        await ClockCycles(self.dut.clk, SETTLE_CYCLES)

    async def load(self, image: np.ndarray) -> bool:
        """Whether the engine took the image."""
        self.images.send_nowait(image.tolist())
        await with_timeout(self.images.wait(), (self.timeout_cycles + 2 * len(image)) * PERIOD_NS, "ns")
        await self.settle()
        assert self.dut.loaded.value != self.dut.load_error.value, "an image is either loaded or refused"
        return bool(self.dut.loaded.value)

    def send(self, *frames: np.ndarray) -> None:
        for frame in frames:
            self.inputs.send_nowait(frame.tolist())

    async def receive(self) -> AxiStreamFrame:
        return await with_timeout(self.outputs.recv(compact=False), self.timeout_cycles * PERIOD_NS, "ns")

    async def take_verdicts(self) -> list[int]:
        await self.settle()
        return list(self.verdicts.read_nowait())


def _offer(bus: AxiStreamBus) -> list[int] | None:
    if not bus.tvalid.value:
        return None
    return [int(getattr(bus, name).value) for name in ("tdata", "tlast", "tuser") if hasattr(bus, name)]


def codes_of(frame: AxiStreamFrame) -> np.ndarray:
    return np.array(frame.tdata, np.uint32).view(np.int32)


def pauses(share: float, seed: int) -> Iterator[bool]:
    """Pauses for about this share of the cycles, in bursts short and long enough to fill any FIFO."""
    generator = random.Random(seed)
    while True:
        yield from [generator.random() < share] * generator.choice((1, 1, 1, 2, 3, 40))
