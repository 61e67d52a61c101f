"""The engine's widths and packed records. `make records` writes firmware/folded.sv from them.

A load image holds these records. A field may be added at a record's top, if 0 means what its absence meant.
Any other change needs a new IMAGE_VERSION.
"""

from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any, Self

import numpy as np

from blindmap.graph import Overflow, Rounding

IMAGE_MAGIC = b"BMFE"
IMAGE_VERSION = 1

WORD_WIDTH = 18
OPERAND_WIDTH = 25
PORT_WIDTH = 32
SUM_WIDTH = 40
MAX_APPEND = 16
ERROR_WIDTH = 24
GAIN_WIDTH = 17
GAP_WIDTH = 16
LEVEL_WIDTH = 7
BOX_WIDTH = 6
BOX_SUM_WIDTH = 24
CONSTANTS = {
    "WORD_WIDTH": "a word of a bank, a bias or a table entry: a DSP48's narrow input",
    "OPERAND_WIDTH": "a value kept in both banks, when multiplied: a DSP48's wide input",
    "PORT_WIDTH": "a value on the streams",
    "SUM_WIDTH": "an accumulator",
    "MAX_APPEND": "fraction bits that a cast can append",
    "ERROR_WIDTH": "a channel's residuals, summed over a window",
    "GAIN_WIDTH": "a channel's scaled 1/sigma",
    "GAP_WIDTH": "fraction bits of the gap threshold",
    "LEVEL_WIDTH": "a channel's threshold",
    "BOX_WIDTH": "a box's number",
    "BOX_SUM_WIDTH": "the signed sum of a box's levels",
}

# WIDE keeps a tensor's low bits in bank A, and its high bits in bank B.
Place = IntEnum("Place", "WIDE BANK_A BANK_B BOTH_BANKS", start=0)
Operation = IntEnum("Operation", "DENSE DOT ADD", start=0)
Section = IntEnum(
    "Section", "CHECKSUM FRAME PROGRAM WEIGHTS BIASES TABLES WINDOW MASK CHANNELS BOXES NO_SECTION", start=0
)
ROUNDINGS = [
    Rounding(name) for name in ("TRN", "TRN_ZERO", "RND", "RND_ZERO", "RND_MIN_INF", "RND_INF", "RND_CONV")
]
OVERFLOWS = [Overflow.WRAP, Overflow.SAT, Overflow.SAT_ZERO, Overflow.SAT_SYM]
ENUMS: dict[str, list[Any]] = {
    "place_t": list(Place),
    "operation_t": list(Operation),
    "rounding_t": ROUNDINGS,
    "overflow_t": OVERFLOWS,
    "section_t": list(Section),
}


def signed_width(*codes: np.ndarray) -> int:
    """The bits that hold all these codes in two's complement."""
    return max(max(int(part.max()), ~int(part.min())) for part in codes).bit_length() + 1


def enum_width(name: str) -> int:
    return (len(ENUMS[name]) - 1).bit_length()


def _bits(width: int, note: str = "") -> Any:
    return field(default=0, metadata={"width": width, "note": note})


def _enum(name: str) -> Any:
    return field(default=0, metadata={"width": enum_width(name), "enum": name})


@dataclass(frozen=True)
class Record:
    """The first field is the most significant."""

    def _packed(self) -> tuple[int, int]:
        value = width = 0
        for entry in fields(self):
            part = getattr(self, entry.name)
            bits, size = part._packed() if isinstance(part, Record) else (int(part), entry.metadata["width"])
            if not 0 <= bits < 1 << size:
                raise OverflowError(f"{type(self).__name__}.{entry.name} cannot hold {bits}")
            value, width = value << size | bits, width + size
        return value, width

    def __int__(self) -> int:
        return self._packed()[0]

    def words(self) -> np.ndarray:
        """64-bit words, the most significant first."""
        value, width = self._packed()
        return np.frombuffer(value.to_bytes(-(-width // 64) * 8, "big"), ">u8").astype(np.uint64)

    @classmethod
    def unpack(cls, value: int) -> Self:
        """For a record that holds no other."""
        parts = {}
        for entry in reversed(fields(cls)):
            value, parts[entry.name] = divmod(value, 1 << entry.metadata["width"])
        return cls(**parts)


@dataclass(frozen=True)
class AddressPattern(Record):
    """Four nested loops, innermost first. A step adds the jump of the innermost loop that has not ended."""

    base: int = _bits(16)
    steps0: int = _bits(16)
    steps1: int = _bits(16)
    steps2: int = _bits(16)
    jump0: int = _bits(16)
    jump1: int = _bits(16)
    jump2: int = _bits(16)
    jump3: int = _bits(16)


@dataclass(frozen=True)
class LoopFields(Record):
    """What the sequencer steps through. A tile is one sum in each multiplier."""

    first: AddressPattern = field(default_factory=AddressPattern, metadata={"note": "the operand"})
    second: AddressPattern = field(
        default_factory=AddressPattern, metadata={"note": "the other operand, rows of weights, or addresses"}
    )
    terms: int = _bits(16, "of each sum")
    tiles: int = _bits(16)
    pause: int = _bits(3, "cycles between tiles, where results leave more slowly than terms arrive")
    halt: bool = _bits(1, "the program ends here")


@dataclass(frozen=True)
class OperandFields(Record):
    """What the multipliers take."""

    operation: int = _enum("operation_t")
    first_place: int = _enum("place_t")
    second_place: int = _enum("place_t")
    indirect: bool = _bits(1, "the operand's addresses are in the weight memory")
    first_scale: int = _bits(5, "ADD gives first * 2**first_scale +- second * 2**second_scale")
    second_scale: int = _bits(5)
    subtract: bool = _bits(1)


@dataclass(frozen=True)
class CastFields(Record):
    """From a sum to its format."""

    relu: bool = _bits(1)
    shift: int = _bits(6, "MAX_APPEND plus the fraction bits to drop")
    rounding: int = _enum("rounding_t")
    overflow: int = _enum("overflow_t")
    is_signed: bool = _bits(1)
    high: int = _bits(PORT_WIDTH - 1, "the greatest code")


@dataclass(frozen=True)
class ResultFields(Record):
    """What becomes of the sums."""

    row_size: int = _bits(16, "results in a row; a row's last tile may be partly empty")
    biased: bool = _bits(1)
    bias_base: int = _bits(16)
    bias_scale: int = _bits(6)
    cast: CastFields = field(default_factory=CastFields)
    lookup: bool = _bits(1, "pass the cast's code through a table")
    table_base: int = _bits(16, "where code 0 would lie")
    place: int = _enum("place_t")
    base: int = _bits(16)


@dataclass(frozen=True)
class Instruction(Record):
    """One layer."""

    loops: LoopFields = field(default_factory=LoopFields)
    operands: OperandFields = field(default_factory=OperandFields)
    results: ResultFields = field(default_factory=ResultFields)


@dataclass(frozen=True)
class FrameRecord(Record):
    """Where the streams write and read."""

    events: int = _bits(16, "in a frame")
    input_size: int = _bits(16)
    input_base: int = _bits(16)
    input_place: int = _enum("place_t")
    output_size: int = _bits(16)
    output_base: int = _bits(16)
    output_place: int = _enum("place_t")
    original_base: int = _bits(16, "in bank B: the input that the output reconstructs")


@dataclass(frozen=True)
class WindowRecord(Record):
    """The decision's settings."""

    thresholded: bool = _bits(1, "the channels have thresholds")
    boxes: int = _bits(BOX_WIDTH, "how many are judged")
    level_shift: int = _bits(6, "a channel's level is Z >> level_shift")
    frames: int = _bits(16, "T, or 0 for no decision")
    gap: int = _bits(GAP_WIDTH, "G0")
    output_scale: int = _bits(5, "residual = output * 2**output_scale - original * 2**original_scale")
    original_scale: int = _bits(5)


@dataclass(frozen=True)
class ChannelRecord(Record):
    """One live channel."""

    box: int = _bits(BOX_WIDTH, "one that is not judged stands for none")
    threshold: int = _bits(LEVEL_WIDTH, "the greatest good level")
    gain: int = _bits(GAIN_WIDTH)
    expected: int = _bits(ERROR_WIDTH, "T times the mean residual, in two's complement")


@dataclass(frozen=True)
class VerdictRecord(Record):
    """One window. A damaged one raises no flag."""

    second: int = _bits(48, "Z2")
    largest: int = _bits(48, "Z1")
    faulty_boxes: int = _bits(BOX_WIDTH, "how many pass their thresholds")
    box: int = _bits(BOX_WIDTH, "the one that passes it by most, or 0")
    box_flag: bool = _bits(1, "some box passes its threshold")
    channel_flag: bool = _bits(1, "some channel passes its threshold")
    damaged: bool = _bits(1)
    flag: bool = _bits(1, "the gap test")
    position: int = _bits(16, "of Z1, among the frame's results")


RECORDS: dict[type[Record], str] = {
    AddressPattern: "pattern_t",
    LoopFields: "loops_t",
    OperandFields: "operands_t",
    CastFields: "cast_t",
    ResultFields: "results_t",
    Instruction: "instruction_t",
    FrameRecord: "frame_t",
    WindowRecord: "window_t",
    ChannelRecord: "channel_t",
    VerdictRecord: "verdict_t",
}

HALT = Instruction(LoopFields(halt=True)).words()
"""Or-ed into an instruction's words, this ends the program there."""
