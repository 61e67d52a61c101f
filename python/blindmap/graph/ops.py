"""The operations. Each gives an exact result on flat tensors; its node's format then rounds and limits it."""

from dataclasses import dataclass, fields

import numpy as np

from blindmap.graph.format import Format


@dataclass(frozen=True, eq=False)
class Op:
    def __post_init__(self) -> None:
        for field in fields(self):
            if field.type is np.ndarray:
                codes = np.array(getattr(self, field.name), dtype=np.int64)
                codes.flags.writeable = False
                object.__setattr__(self, field.name, codes)


@dataclass(frozen=True, eq=False)
class Input(Op):
    """Real numbers from outside."""


@dataclass(frozen=True, eq=False)
class IntegerInput(Input):
    """Whole numbers from outside, each within its own limits. Only the emulator makes these."""

    least: np.ndarray
    most: np.ndarray


@dataclass(frozen=True, eq=False)
class Constant(Op):
    """The same codes for every event, with `fraction` fraction bits: padding, or a threshold."""

    values: np.ndarray
    fraction: int


@dataclass(frozen=True, eq=False)
class Cast(Op):
    """The input as it is: a quantizer, or a reshape."""


@dataclass(frozen=True, eq=False)
class Relu(Op):
    """max(x, 0)."""


@dataclass(frozen=True, eq=False)
class Add(Op):
    """a + b or a - b, element by element."""

    subtract: bool = False


@dataclass(frozen=True, eq=False)
class Extreme(Op):
    """max(a, b) or min(a, b), element by element. Both have the same fraction bits."""

    largest: bool = True


@dataclass(frozen=True, eq=False)
class Concat(Op):
    """All of a, then all of b. Both have the same fraction bits."""


@dataclass(frozen=True, eq=False)
class Gather(Op):
    """out[i] = x[index[i]]: a transpose, a slice or a broadcast."""

    index: np.ndarray


@dataclass(frozen=True, eq=False)
class LookupTable(Op):
    """out = values[code - first_code], element by element. `values` have `fraction` fraction bits."""

    values: np.ndarray
    fraction: int
    first_code: int


@dataclass(frozen=True, eq=False)
class Dense(Op):
    """out[g, r, o] = bias[g, r, o] + sum over i of x[g, r, i] * weights[g, i, o].

    A plain layer has one group and one row. With an accumulator, the bias and each product are cast to
    it, and so is the running sum after each term, in order of i. Without one the sum is exact.
    """

    weights: np.ndarray
    weight_fraction: int
    bias: np.ndarray
    bias_fraction: int
    accumulator: Format | None = None


@dataclass(frozen=True, eq=False)
class Dot(Op):
    """out[o] = sum over i < length of a[o, i] * b[o, i]. Length 1 multiplies element by element.

    The accumulator works as in `Dense`, but products reach it uncast unless `casts_products`.
    """

    length: int
    accumulator: Format | None = None
    casts_products: bool = True
