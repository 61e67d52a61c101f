"""DepthViT's sizes, number formats and training schedule. The default sizes are the paper's."""

from dataclasses import dataclass, fields
from typing import Literal

from blindmap.errors import InputError
from blindmap.graph import Format, Overflow, Rounding

MAX_SIZE = 4096


def fixed(bits: int, integer: int, signed: bool = True) -> Format:
    """A format that rounds and saturates as QKeras does."""
    return Format(signed, integer, bits - signed - integer, Rounding.RND_CONV, Overflow.SAT)


# The reconstruction shares the pixels' format, so that a residual is a difference of codes.
PIXELS = fixed(16, 4)
POSITION = fixed(16, 5)
STREAM = fixed(14, 3)
"""The sum that the blocks add to."""
TRUNK = fixed(12, 3)
"""What the layers outside the blocks multiply. All of the signal passes here, so 8 bits would be noise."""


@dataclass(frozen=True)
class Sizes:
    """The network's shape. `softmax_over` is the axis that attention weighs."""

    patch: int = 12
    """A square patch's side, in channels."""
    kernels: int = 8
    """Filters for each depth."""
    layers: int = 5
    """Blocks in the encoder, and again in the decoder."""
    latent: int = 56
    """Width of the bottleneck."""
    hidden: int = 224
    """Width of each block's MLP."""
    bits: int = 8
    """Of every weight, and of what the blocks multiply them by."""
    softmax_over: Literal["depths", "filters"] = "depths"

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is int and not (isinstance(value, int) and 1 <= value <= MAX_SIZE):
                raise InputError(
                    f"DepthViT's {field.name} is a whole number from 1 to {MAX_SIZE}, not {value}."
                )
        if not 4 <= self.bits <= 8:
            raise InputError(f"DepthViT's weights have 4 to 8 bits, not {self.bits}.")
        if self.softmax_over not in ("depths", "filters"):
            raise InputError(f"The softmax runs over depths or filters, not {self.softmax_over!r}.")


@dataclass(frozen=True)
class Schedule:
    """Training: `float_steps`, and then `quantized_steps` with the quantizers on, from `learning_rate`."""

    float_steps: int = 500
    quantized_steps: int = 60
    batch: int = 48
    """Patches a step."""
    learning_rate: float = 4e-3
    mask_ratio: float = 0.5
    """The share of patches that are hidden in training."""
    divergence_weight: float = 1e-4
    """Of the latent's Kullback-Leibler divergence, against a mean chi-squared a channel."""

    def __post_init__(self) -> None:
        if min(self.float_steps, self.quantized_steps) < 0 or self.batch < 1 or not self.learning_rate > 0:
            raise InputError(
                "Training takes 0 steps or more, on 1 patch or more, at a positive learning rate."
            )
        if not 0 <= self.mask_ratio < 1:
            raise InputError(f"The mask ratio is at least 0 and under 1, not {self.mask_ratio}.")


TINY = Sizes(kernels=2, layers=1, latent=14, hidden=16)
QUICK = Schedule(float_steps=200, quantized_steps=30)
