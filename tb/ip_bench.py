"""An exported IP under cocotb, run by its own driver.py on codes.npy. The results go to observed.npz.

The stand-in for PYNQ's DMA pauses both streams at random, keeps to a length limit, and requires each packet
to fill its buffer exactly.
"""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.task import bridge, resume
from cocotb.triggers import ClockCycles, with_timeout
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource
from folded_ports import PERIOD_NS, pauses

# The length register has 14 bits by default, and at most 26.
DEFAULT_LIMIT, WIDEST_LIMIT = (1 << 14) - 1, (1 << 26) - 1
# For one transfer. The engine may compute for long between a frame's input and its results.
CYCLES_PER_BYTE, ENGINE_CYCLES = 100, 20_000_000


class Buffer(np.ndarray):
    def freebuffer(self) -> None:
        self.fill(0xDEAD)


class Channel:
    def __init__(self, dut: Any, prefix: str, limit: int, patience: int) -> None:
        self.sends, self.limit, self.patience = prefix.startswith("s_"), limit, patience
        kind = AxiStreamSource if self.sends else AxiStreamSink
        self.stream = kind(
            AxiStreamBus.from_prefix(dut, prefix), dut.aclk, dut.aresetn, reset_active_level=False
        )
        self.stream.log.setLevel("WARNING")

    @resume
    async def transfer(self, buffer: Buffer) -> None:
        assert buffer.nbytes <= self.limit, "the driver passed the DMA's length limit"
        self.buffer = buffer
        if self.sends:
            self.stream.set_pause_generator(pauses(0.1, buffer.nbytes))
            self.stream.send_nowait(buffer.tobytes())
        else:
            self.stream.set_pause_generator(pauses(0.5, buffer.nbytes))

    @resume
    async def wait(self) -> None:
        cycles = self.patience + CYCLES_PER_BYTE * self.buffer.nbytes
        packet = await with_timeout(
            self.stream.wait() if self.sends else self.stream.recv(), cycles * PERIOD_NS, "ns"
        )
        self.stream.clear_pause_generator()
        if not self.sends:
            assert len(packet.tdata) == self.buffer.nbytes, (
                "tlast or tkeep does not end the packet where it should"
            )
            self.buffer[:] = np.frombuffer(packet.tdata, self.buffer.dtype)


@cocotb.test()
async def the_driver_runs_every_event(dut: Any) -> None:
    is_engine = Path("image.bin").exists()
    limit, patience = (
        (WIDEST_LIMIT, ENGINE_CYCLES) if is_engine else (DEFAULT_LIMIT, CYCLES_PER_BYTE * DEFAULT_LIMIT)
    )

    def dma(**prefixes: str) -> SimpleNamespace:
        channels = {name: Channel(dut, prefix, limit, patience) for name, prefix in prefixes.items()}
        return SimpleNamespace(buffer_max_size=limit, **channels)

    dut.aresetn.value = 0
    Clock(dut.aclk, PERIOD_NS, "ns", impl="gpi").start(start_high=False)
    await ClockCycles(dut.aclk, 2)
    dmas = [dma(sendchannel="s_axis", recvchannel="m_axis")]
    dmas += [dma(sendchannel="s_axis_load"), dma(recvchannel="m_axis_verdict")] if is_engine else []
    await ClockCycles(dut.aclk, 2)
    dut.aresetn.value = 1

    sys.modules["pynq"] = SimpleNamespace(allocate=Buffer)  # type: ignore[assignment]
    module = runpy.run_path("driver.py")
    driver = await bridge(module["Driver"])(*dmas)
    if is_engine:
        await ClockCycles(dut.aclk, 16)
        assert dut.loaded.value, "the engine refused the load image"
    # The driver of a format-1 export has only `run`.
    run = getattr(driver, "results", driver.run)
    results = await bridge(run)(np.load("codes.npy") * module.get("INPUT_STEP", 1))
    assert not dut.damaged.value, "the IP took a packet for short or long"
    verdicts = getattr(driver, "verdicts", [])
    columns = {name: [each[name] for each in verdicts] for name in (verdicts[0] if verdicts else ())}
    np.savez("observed.npz", results=results, **columns)  # type: ignore[arg-type]
