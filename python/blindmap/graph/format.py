"""A fixed-point number format, with the rounding and overflow modes of `ap_fixed`."""

import re
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from blindmap.errors import InputError

MAX_WIDTH = 512


class Rounding(StrEnum):
    """The rounding modes of `ap_fixed`."""

    TRN = "TRN"
    """Towards minus infinity."""
    TRN_ZERO = "TRN_ZERO"
    """Towards zero."""
    RND = "RND"
    """To nearest, ties up."""
    RND_ZERO = "RND_ZERO"
    """To nearest, ties towards zero."""
    RND_MIN_INF = "RND_MIN_INF"
    """To nearest, ties down."""
    RND_INF = "RND_INF"
    """To nearest, ties away from zero."""
    RND_CONV = "RND_CONV"
    """To nearest, ties to even."""


class Overflow(StrEnum):
    """The overflow modes of `ap_fixed`."""

    WRAP = "WRAP"
    """Drop the high bits."""
    SAT = "SAT"
    """Clip."""
    SAT_ZERO = "SAT_ZERO"
    """Give zero."""
    SAT_SYM = "SAT_SYM"
    """Clip, never using the most negative code."""


@dataclass(frozen=True)
class Format:
    """A value is an integer code times 2**-fraction. `integer` does not count the sign bit."""

    signed: bool
    """Whether it has a sign bit."""
    integer: int
    fraction: int
    """Bits after the point; may be negative."""
    rounding: Rounding = Rounding.TRN
    """What a cast does with bits that are too fine."""
    overflow: Overflow = Overflow.WRAP
    """What a cast does with a value that is too large."""

    def __post_init__(self) -> None:
        for field, kind in (
            ("signed", bool),
            ("integer", int),
            ("fraction", int),
            ("rounding", Rounding),
            ("overflow", Overflow),
        ):
            object.__setattr__(self, field, kind(getattr(self, field)))
        if not 1 <= self.width <= MAX_WIDTH:
            raise InputError(f"A fixed-point format has 1 to {MAX_WIDTH} bits, not {self.width}.")

    @classmethod
    def parse(
        cls, text: str, default: tuple[Rounding, Overflow] = (Rounding.RND_CONV, Overflow.SAT)
    ) -> "Format":
        """`ap_fixed<16,6>`, `ufixed<8,0,RND,SAT>`, `ap_uint<10>` or `16,6`. `default` has its modes."""
        spelled = re.sub(r"^((?:AP_)?U?)INT<(\d+)>$", r"\1FIXED<\2,\2>", "".join(text.upper().split()))
        found = re.fullmatch(
            r"(?:(?:AP_)?(U)?FIXED)?<?(\d{1,4}),(-?\d{1,4})(?:,(?:AP_)?(\w+))?(?:,(?:AP_)?(\w+))?(?:,0)?>?",
            spelled,
        )
        if (
            found
            and (found[4] or "TRN") in Rounding.__members__
            and (found[5] or "SAT") in Overflow.__members__
        ):
            signed, width, integer = not found[1], int(found[2]), int(found[3])
            modes = Rounding(found[4] or default[0]), Overflow(found[5] or default[1])
            return cls(signed, integer - signed, width - integer, *modes)
        raise InputError(
            f"A precision is written like ap_fixed<16,6>, ap_ufixed<8,0,AP_RND,AP_SAT> or ap_uint<9>, "
            f"not {text!r}."
        )

    @property
    def width(self) -> int:
        """All its bits."""
        return self.signed + self.integer + self.fraction

    @property
    def max_code(self) -> int:
        """The greatest code."""
        return (1 << (self.width - self.signed)) - 1

    @property
    def min_code(self) -> int:
        """The least code that a cast can give."""
        if not self.signed:
            return 0
        return -self.max_code if self.overflow is Overflow.SAT_SYM else -self.max_code - 1

    @property
    def step(self) -> float:
        """The real value of one code."""
        return 2.0**-self.fraction

    def __str__(self) -> str:
        kind = "ap_fixed" if self.signed else "ap_ufixed"
        return f"{kind}<{self.width},{self.signed + self.integer},AP_{self.rounding},AP_{self.overflow}>"


# Rounding down and saturating to this leaves -1 for a negative value, and 0 for any other.
SIGN_TEST = Format(True, 0, 0, Rounding.TRN, Overflow.SAT)


def fraction_bits(values: np.ndarray) -> int:
    """The fewest fraction bits that hold all of these floats exactly. 0 if all are zero."""
    mantissa, exponent = np.frexp(values[values != 0].astype(np.float64))
    whole = np.ldexp(mantissa, 53).astype(np.int64)
    trailing_zeros = np.bitwise_count((whole & -whole) - 1)
    return int((53 - exponent - trailing_zeros).max()) if whole.size else 0
