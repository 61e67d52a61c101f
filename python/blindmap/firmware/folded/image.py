"""The load image: all that the engine needs for one model. docs/firmware.md gives the format."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from blindmap.errors import InputError
from blindmap.files import atomic_path
from blindmap.firmware.folded.decision import Statistics, residual_of
from blindmap.firmware.folded.engine import DEFAULT_ENGINE, Engine
from blindmap.firmware.folded.program import EngineProgram, compile_graph
from blindmap.firmware.folded.records import (
    ERROR_WIDTH,
    IMAGE_MAGIC,
    IMAGE_VERSION,
    ChannelRecord,
    Section,
    WindowRecord,
)
from blindmap.graph import Graph

Sections = dict[Section, np.ndarray]


def build_image(graph: Graph, statistics: Statistics | None = None, engine: Engine = DEFAULT_ENGINE) -> bytes:
    """Without statistics, a frame is one event for each lane, and there are no verdicts."""
    program = compile_graph(graph, engine, monitored=statistics is not None)
    return pack(sections_of(graph, program, statistics, engine), engine)


def write_image(
    path: Path, graph: Graph, statistics: Statistics | None = None, engine: Engine = DEFAULT_ENGINE
) -> None:
    """Write the bytes that load a graph, and any decision, into the engine."""
    with atomic_path(path) as partial:
        partial.write_bytes(build_image(graph, statistics, engine))


def sections_of(
    graph: Graph, program: EngineProgram, statistics: Statistics | None, engine: Engine
) -> Sections:
    if statistics is None:
        return {
            Section.FRAME: program.frame.words(),
            Section.WINDOW: WindowRecord().words(),
            **program.memories,
        }
    live = statistics.live
    if live.shape[1] != graph.output_size:
        raise InputError(
            f"The statistics are for {live.shape[1]:,} outputs a patch, not {graph.output_size:,}."
        )
    engine.require_room(int(live.sum()), live.size)
    residual = residual_of(graph)
    original_base = program.frame.input_base + residual.columns.start
    limits, unset = statistics.thresholds, np.zeros_like(statistics.gain)
    window = WindowRecord(
        thresholded=bool(limits),
        boxes=len(limits.boxes) if limits else 0,
        level_shift=limits.level_shift if limits else 0,
        frames=statistics.window,
        gap=statistics.gap,
        output_scale=residual.output_scale,
        original_scale=residual.original_scale,
    )
    levels = (limits.box_of, limits.channels) if limits else (unset, unset)
    channels = map(ChannelRecord, *levels, statistics.gain, statistics.expected % (1 << ERROR_WIDTH))
    return {
        Section.FRAME: replace(program.frame, events=len(live), original_base=original_base).words(),
        Section.WINDOW: window.words(),
        **program.memories,
        Section.MASK: np.packbits(np.pad(live.ravel(), (0, -live.size % 64)), bitorder="little").view("<u8"),
        Section.CHANNELS: np.array(list(map(int, channels)), np.uint64),
        **({Section.BOXES: limits.boxes} if limits else {}),
    }


def _signature(engine: Engine) -> bytes:
    shape = [engine.columns, engine.weight_width, engine.bank_depth.bit_length() - 1]
    return IMAGE_MAGIC + bytes([IMAGE_VERSION, *shape])


def pack(sections: Sections, engine: Engine) -> bytes:
    image = _signature(engine)
    for section, words in sections.items():
        image += np.array([section, len(words)], "<u4").tobytes() + words.astype("<u8").tobytes()
    image += np.array([Section.CHECKSUM, 1], "<u4").tobytes()
    return image + zlib.crc32(image).to_bytes(8, "little")


def read_image(path: Path, engine: Engine) -> bytes:
    image = path.read_bytes()
    if not image.startswith(_signature(engine)):
        raise InputError(f"{path} is not a load image of format {IMAGE_VERSION} for this engine.")
    if image[-8:] != zlib.crc32(image[:-8]).to_bytes(8, "little"):
        raise InputError(f"The load image {path} is damaged: its checksum is wrong. Write it again.")
    return image


def unpack(image: bytes) -> Sections:
    words = np.frombuffer(image, "<u8")[1:-2].copy()
    sections = {}
    while len(words):
        length, kind = divmod(int(words[0]), 1 << 32)
        sections[Section(kind)], words = words[1 : 1 + length], words[1 + length :]
    return sections
