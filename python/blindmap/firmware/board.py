"""Unrolled RTL on a ULX3S: its top level, and the host's end of the serial link (firmware/serial_link.sv)."""

import zlib
from pathlib import Path

import numpy as np

from blindmap import bundled
from blindmap.errors import CheckFailed, InputError
from blindmap.files import write_text
from blindmap.firmware.names import prefixed
from blindmap.firmware.templating import render
from blindmap.firmware.unrolled.packing import pack, port_bits, unpack, words_of
from blindmap.graph import Graph
from blindmap.progress import track
from blindmap.toolchain.verilator import Hdl

NAME, PART, CLOCK_MHZ, BAUD = "ulx3s", "LFE5U-85F-6BG381C", 25, 1_000_000
UNROLLED_ONLY = "The board design holds unrolled RTL only, not the folded engine."
SOURCES = ("serial_receiver.sv", "serial_transmitter.sv", "serial_link.sv")
TIMEOUT_SECONDS = 5
_GROUP_BITS, _FIRST, _CHECK_BYTES = 7, 0x80, 5
# What is sent ahead of the replies stays well inside the buffer of the system's driver.
_BYTES_AHEAD = 2048


def reply_bytes(graph: Graph) -> int:
    return -(-port_bits(graph.outputs) // _GROUP_BITS) + _CHECK_BYTES


def request_bytes(graph: Graph) -> int:
    """Longer than a reply, with room for the two clocks to differ, so that the board needs no queue."""
    return max(-(-port_bits(graph.inputs) // _GROUP_BITS), reply_bytes(graph) * 17 // 16 + 1)


def write_top(graph: Graph, core: str, design_id: int, folder: Path) -> tuple[Hdl, Path]:
    """The sources that go around the module `core`, and the file of pins."""
    files = prefixed({n: (bundled.folder("firmware") / n).read_text("utf-8") for n in SOURCES}, core)
    top = f"{core}_{NAME}"
    files[f"{top}.sv"] = render(
        __package__,
        f"{NAME}.sv.j2",
        core=core,
        input_bits=port_bits(graph.inputs),
        output_bits=port_bits(graph.outputs),
        request_bytes=request_bytes(graph),
        clocks_per_bit=CLOCK_MHZ * 1_000_000 // BAUD,
        design_id=design_id,
    )
    pins = folder / f"{NAME}.lpf"
    write_text(pins, render(__package__, pins.name))
    for name, text in files.items():
        write_text(folder / name, text)
    return Hdl(top, [folder / name for name in files]), pins


def run_on_board(graph: Graph, design_id: int, codes: np.ndarray, port: str) -> np.ndarray:
    """(events, inputs) codes -> (events, outputs) codes, as the board on the serial `port` gives them."""
    import serial

    requests = _to_groups(pack(codes, graph.inputs), request_bytes(graph))
    requests[:, 0] |= _FIRST
    replies = np.empty((len(codes), reply_bytes(graph)), np.uint8)
    size = max(1, _BYTES_AHEAD // requests.shape[1])
    # A large event takes seconds to send, at 10 bits a byte.
    seconds = TIMEOUT_SECONDS + size * requests.shape[1] * 10 / BAUD
    try:
        link = serial.Serial(port, BAUD, timeout=seconds, write_timeout=seconds, exclusive=True)
    except (serial.SerialException, ValueError) as error:
        raise InputError(f"The serial port {port} cannot be opened: {error}") from error
    with link:
        link.reset_input_buffer()
        starts = range(0, len(codes), size)
        for start in track(starts, "Running on the board", len(starts)):
            asked, answers = requests[start : start + size], replies[start : start + size]
            try:
                link.write(asked.tobytes())
                got = link.read(answers.size)
            except serial.SerialException as error:
                raise CheckFailed(f"The link to the board on {port} failed: {error}") from error
            if len(got) < answers.size:
                raise CheckFailed(
                    f"The board on {port} answered {start + len(got) // answers.shape[1]:,} of "
                    f"{len(codes):,} events. Is this model's bitstream loaded?"
                )
            answers[:] = np.frombuffer(got, np.uint8).reshape(answers.shape)
            _require_checksums(asked, answers, design_id, start)
    return np.hstack(unpack(_from_groups(replies[:, :-_CHECK_BYTES], words_of(graph.outputs)), graph.outputs))


def _require_checksums(requests: np.ndarray, replies: np.ndarray, design_id: int, first: int) -> None:
    messages = np.hstack([requests, replies[:, :-_CHECK_BYTES]])
    expected = np.array([zlib.crc32(each.tobytes(), design_id) for each in messages], "<u4")
    wrong = (_to_groups(expected[:, None], _CHECK_BYTES) != replies[:, -_CHECK_BYTES:]).any(axis=1)
    if wrong.any():
        raise CheckFailed(
            f"The board's reply to event {first + wrong.argmax():,} has a wrong checksum. It holds another "
            "model's bitstream, or the link has damaged a byte."
        )


def _to_groups(words: np.ndarray, count: int) -> np.ndarray:
    """Rows of 32-bit words -> rows of `count` bytes with 7 bits in each, the lowest first."""
    bits = np.unpackbits(words.view(np.uint8), axis=1, count=count * _GROUP_BITS, bitorder="little")
    return np.packbits(bits.reshape(len(words), count, _GROUP_BITS), axis=2, bitorder="little")[..., 0]


def _from_groups(groups: np.ndarray, words: int) -> np.ndarray:
    bits = np.unpackbits(groups[..., None], axis=2, count=_GROUP_BITS, bitorder="little")
    bits = np.pad(bits.reshape(len(groups), groups.shape[1] * _GROUP_BITS), ((0, 0), (0, 32)))
    return np.packbits(bits[:, : 32 * words], axis=1, bitorder="little").view("<u4")
