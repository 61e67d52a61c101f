"""The folded engine under cocotb.

The first test runs the model of model.npz, and leaves what it saw for the caller to compare. The others
test the protocols with the tiny monitors of probe.npz and other_probe.npz, whose answers are known.
"""

import zlib
from pathlib import Path
from typing import Any

import cocotb
import numpy as np
from cocotb.simtime import convert, get_sim_time
from cocotb.triggers import ClockCycles, RisingEdge
from folded_ports import PERIOD_NS, Ports, codes_of, pauses

MODEL, PROBE, OTHER_PROBE = (dict(np.load(f"{name}.npz")) for name in ("model", "probe", "other_probe"))
FLAGS, DAMAGED = 0xFFFD << 16, 1 << 17


async def start(dut: Any) -> Ports:
    ports = Ports(dut)
    await ports.reset()
    assert await ports.load(PROBE["image"])
    return ports


async def expect_frames(ports: Ports, frames: np.ndarray) -> None:
    for expected in frames:
        frame = await ports.receive()
        assert codes_of(frame).tolist() == expected.tolist(), "a frame's results are wrong"
        assert not any(frame.tuser), "a whole frame was marked as damaged"


async def expect_verdicts(ports: Ports, *verdicts: np.ndarray) -> None:
    beats = [high << 64 | low for low, high in np.concatenate(verdicts).tolist()]
    assert await ports.take_verdicts() == beats, "the verdicts are wrong"


async def expect_probe(ports: Ports) -> None:
    ports.send(*PROBE["inputs"])
    await expect_frames(ports, PROBE["outputs"])
    await expect_verdicts(ports, PROBE["verdicts"])


@cocotb.test()
async def latency_and_throughput(dut: Any) -> None:
    """The model's frames, back to back."""
    inputs = MODEL["inputs"]
    ports = Ports(dut, timeout_cycles=int(MODEL["timeout_cycles"]), strict=False)
    await ports.reset()
    assert await ports.load(MODEL["image"]), "the engine refused the load image"
    ports.send(*inputs)
    while not (dut.s_axis_tvalid.value and dut.s_axis_tready.value):
        await RisingEdge(dut.clk)
    began = get_sim_time()
    frames = [await ports.receive() for _ in inputs]
    assert not any(any(frame.tuser) for frame in frames), "a whole frame was marked as damaged"

    period = convert(PERIOD_NS, "ns", to="step")
    np.array([(frame.sim_time_end - began) // period for frame in frames], "<i8").tofile("ends.bin")
    np.concatenate([codes_of(frame) for frame in frames]).tofile("outputs.bin")
    beats = await ports.take_verdicts()
    Path("verdicts.bin").write_bytes(b"".join(beat.to_bytes(16, "little") for beat in beats))


@cocotb.test()
@cocotb.parametrize(idle=[0.0, 0.5], back_pressure=[0.0, 0.7])
async def random_pauses(dut: Any, idle: float, back_pressure: float) -> None:
    ports = Ports(dut)
    shares = {ports.images: idle, ports.inputs: idle, ports.outputs: back_pressure}
    for seed, (stream, share) in enumerate(shares.items()):
        stream.set_pause_generator(pauses(share, seed))
    await ports.reset()
    assert await ports.load(PROBE["image"])
    await expect_probe(ports)


@cocotb.test()
async def verdict_waits_to_be_taken(dut: Any) -> None:
    """The next window's results wait too, so that no verdict is lost."""
    ports = await start(dut)
    ports.verdicts.pause = True
    ports.send(*PROBE["inputs"])
    await expect_frames(ports, PROBE["outputs"][:2])
    await ClockCycles(dut.clk, 500)
    assert dut.m_axis_verdict_tvalid.value and ports.outputs.empty() and not ports.outputs.active
    ports.verdicts.pause = False
    await expect_frames(ports, PROBE["outputs"][2:])
    await expect_verdicts(ports, PROBE["verdicts"])


@cocotb.test()
@cocotb.parametrize(during=["load", "input", "work", "output", "verdict"])
async def reset_in_mid_frame(dut: Any, during: str) -> None:
    ports = await start(dut)
    if during == "load":
        ports.images.send_nowait(OTHER_PROBE["image"].tolist())
    ports.verdicts.pause = True
    ports.send(*PROBE["inputs"])
    edge, cycles = {
        "load": (dut.s_axis_load_tready.rising_edge, 9),
        "input": (dut.s_axis_tvalid.rising_edge, 7),
        "work": (dut.s_axis_tready.falling_edge, 16),
        "output": (dut.m_axis_tvalid.rising_edge, 3),
        "verdict": (dut.m_axis_verdict_tvalid.rising_edge, 1),
    }[during]
    await edge
    await ClockCycles(dut.clk, cycles)
    await ports.reset()
    ports.verdicts.pause = False
    await ports.settle()
    assert not dut.loaded.value and not dut.s_axis_tready.value, "a reset forgets the image"
    assert ports.outputs.empty() and not ports.outputs.active and ports.verdicts.empty()
    assert await ports.load(PROBE["image"])
    await expect_probe(ports)


@cocotb.test()
@cocotb.parametrize(length=["one", "short", "long", "double"])
async def short_or_long_frame(dut: Any, length: str) -> None:
    """It gives a whole frame, marked, and ends its window with a marked verdict. Then all is as before."""
    ports = await start(dut)
    whole = PROBE["inputs"][0]
    values = {"one": 1, "short": len(whole) - 1, "long": len(whole) + 1, "double": 2 * len(whole)}[length]
    ports.send(np.resize(whole, values), *PROBE["inputs"])
    frame = await ports.receive()
    assert frame.tuser == [0] * (PROBE["outputs"].shape[1] - 1) + [1]
    await expect_frames(ports, PROBE["outputs"][:1])
    (verdict,) = ports.verdicts.read_nowait()
    assert verdict & (FLAGS | DAMAGED) == DAMAGED
    await expect_frames(ports, PROBE["outputs"][1:])
    await expect_verdicts(ports, PROBE["verdicts"])


@cocotb.test()
async def reload_between_frames(dut: Any) -> None:
    """An image offered in mid-frame waits for the frame's end, goes first, and starts a new window."""
    ports = await start(dut)
    ports.send(*PROBE["inputs"][:2])
    await expect_frames(ports, PROBE["outputs"][:2])
    ports.send(PROBE["inputs"][2], *OTHER_PROBE["inputs"])
    await ClockCycles(dut.clk, 5)
    ports.images.send_nowait(OTHER_PROBE["image"].tolist())
    await expect_frames(ports, PROBE["outputs"][2:3])
    await expect_frames(ports, OTHER_PROBE["outputs"])
    await expect_verdicts(ports, PROBE["verdicts"][:1], OTHER_PROBE["verdicts"])


@cocotb.test()
async def bad_images_are_refused(dut: Any) -> None:
    ports = await start(dut)
    good = PROBE["image"]

    def changed(word: int, bit: int) -> np.ndarray:
        image = good.copy()
        image[word] ^= np.uint64(1 << bit)
        return image

    def checksummed(image: np.ndarray) -> np.ndarray:
        return np.append(image[:-1], np.uint64(zlib.crc32(image[:-1].tobytes())))

    overfull = np.insert(changed(1, 32), 2, 0)
    bad = {
        "a flipped bit": changed(len(good) - 3, 0),
        "another version": checksummed(changed(0, 33)),
        "another engine": checksummed(changed(0, 40)),
        "an unknown section": checksummed(changed(1, 7)),
        "an overfull section": checksummed(overfull),
        "a missing end": good[:-3],
        "words after its end": np.append(good, good[-1]),
    }
    for fault, image in bad.items():
        assert not await ports.load(image), f"an image with {fault} was taken"
        assert not dut.s_axis_tready.value
    assert await ports.load(good)
    await expect_probe(ports)
