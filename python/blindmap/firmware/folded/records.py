"""The widths and packed records of firmware/folded.sv, which describes each field."""

from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any

import numpy as np

from blindmap.graph import Overflow, Rounding

WORD_WIDTH = 18
OPERAND_WIDTH = 25
PORT_WIDTH = 32
SUM_WIDTH = 40
MAX_APPEND = 16
ERROR_WIDTH = 24
GAIN_WIDTH = 17
GAP_WIDTH = 16

Place = IntEnum("Place", "WIDE BANK_A BANK_B BOTH_BANKS", start=0)
Operation = IntEnum("Operation", "DENSE DOT ADD", start=0)
Section = IntEnum("Section", "CHECKSUM FRAME PROGRAM WEIGHTS BIASES TABLES WINDOW MASK CHANNELS", start=0)
ROUNDINGS = [
    Rounding(name) for name in ("TRN", "TRN_ZERO", "RND", "RND_ZERO", "RND_MIN_INF", "RND_INF", "RND_CONV")
]
OVERFLOWS = [Overflow.WRAP, Overflow.SAT, Overflow.SAT_ZERO, Overflow.SAT_SYM]


def signed_width(*codes: np.ndarray) -> int:
    """The bits that hold all these codes in two's complement."""
    return max(max(int(part.max()), ~int(part.min())) for part in codes).bit_length() + 1


def _bits(width: int) -> Any:
    return field(default=0, metadata={"width": width})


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

    def words(self) -> np.ndarray:
        """64-bit words, the most significant first."""
        value, width = self._packed()
        return np.frombuffer(value.to_bytes(-(-width // 64) * 8, "big"), ">u8").astype(np.uint64)


@dataclass(frozen=True)
class AddressPattern(Record):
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
    first: AddressPattern = field(default_factory=AddressPattern)
    second: AddressPattern = field(default_factory=AddressPattern)
    terms: int = _bits(16)
    tiles: int = _bits(16)
    pause: int = _bits(3)
    halt: bool = _bits(1)


@dataclass(frozen=True)
class OperandFields(Record):
    operation: int = _bits(2)
    first_place: int = _bits(2)
    second_place: int = _bits(2)
    indirect: bool = _bits(1)
    first_scale: int = _bits(5)
    second_scale: int = _bits(5)
    subtract: bool = _bits(1)


@dataclass(frozen=True)
class CastFields(Record):
    relu: bool = _bits(1)
    shift: int = _bits(6)
    rounding: int = _bits(3)
    overflow: int = _bits(2)
    is_signed: bool = _bits(1)
    high: int = _bits(PORT_WIDTH - 1)


@dataclass(frozen=True)
class ResultFields(Record):
    row_size: int = _bits(16)
    biased: bool = _bits(1)
    bias_base: int = _bits(16)
    bias_scale: int = _bits(6)
    cast: CastFields = field(default_factory=CastFields)
    lookup: bool = _bits(1)
    table_base: int = _bits(16)
    place: int = _bits(2)
    base: int = _bits(16)


@dataclass(frozen=True)
class Instruction(Record):
    loops: LoopFields = field(default_factory=LoopFields)
    operands: OperandFields = field(default_factory=OperandFields)
    results: ResultFields = field(default_factory=ResultFields)


@dataclass(frozen=True)
class FrameRecord(Record):
    events: int = _bits(16)
    input_size: int = _bits(16)
    input_base: int = _bits(16)
    input_place: int = _bits(2)
    output_size: int = _bits(16)
    output_base: int = _bits(16)
    output_place: int = _bits(2)
    original_base: int = _bits(16)


@dataclass(frozen=True)
class WindowRecord(Record):
    frames: int = _bits(16)
    gap: int = _bits(GAP_WIDTH)
    output_scale: int = _bits(5)
    original_scale: int = _bits(5)


HALT = Instruction(LoopFields(halt=True)).words()
"""Or-ed into an instruction's words, this ends the program there."""
