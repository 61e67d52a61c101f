"""Convolution and pooling as hls4ml layers. Tensors have one or two axes of pixels, then their channels."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from blindmap.hls.builder import Builder, Tensor

_AXES = (("height", "top", "bottom"), ("width", "left", "right"))


@dataclass(frozen=True)
class Window:
    """Each field has an entry for each axis of pixels."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    margins: tuple[tuple[int, int], ...]

    @classmethod
    def padded(cls, pixels: Any, sizes: Any, strides: Any, padding: str) -> "Window":
        """`padding` is Keras's: valid, same or causal."""
        margins = []
        for length, size, stride in zip(pixels, sizes, strides, strict=True):
            extra = max((length - 1) // stride * stride + size - length, 0)
            same = extra // 2, extra - extra // 2
            margins.append({"valid": (0, 0), "same": same, "causal": (size - 1, 0)}[padding])
        return cls(tuple(sizes), tuple(strides), tuple(margins))

    @classmethod
    def whole(cls, x: Tensor) -> "Window":
        return cls.padded(x.shape[:-1], x.shape[:-1], x.shape[:-1], "valid")

    def overlaps(self, pixels: Any) -> np.ndarray:
        """For each output pixel, how many of its window's pixels are not padding."""
        every = sliding_window_view(np.pad(np.ones(pixels, int), self.margins), self.sizes)
        taken = every[tuple(slice(None, None, stride) for stride in self.strides)]
        return taken.sum(axis=tuple(range(-len(self.sizes), 0)))

    def settings(self, x: Tensor, kind: str, channels: int) -> tuple[dict[str, Any], tuple[int, ...]]:
        """hls4ml's attributes, in which a window is of `kind` "filt" or "pool", and the output's shape."""
        pixels = self.overlaps(x.shape[:-1]).shape
        found = {"data_format": "channels_last", "n_chan": x.shape[-1], "n_filt": channels}
        for i, (axis, before, after) in enumerate(_AXES[2 - len(pixels) :]):
            found |= {f"in_{axis}": x.shape[i], f"out_{axis}": pixels[i], f"{kind}_{axis}": self.sizes[i]}
            found |= {f"stride_{axis}": self.strides[i]}
            found |= dict(zip((f"pad_{before}", f"pad_{after}"), self.margins[i], strict=True))
        return found, (*pixels, channels)


def require_pixels(net: Builder, x: Tensor) -> None:
    if len(x.shape) not in (2, 3):
        raise net.refuse(f"has {len(x.shape) - 1} axes of pixels, and 1 or 2 are supported")


def dilated(kernel: np.ndarray, rates: Any) -> np.ndarray:
    """With zeros in the gaps, since hls4ml ignores a dilation."""
    spread = np.zeros(
        [(n - 1) * r + 1 for n, r in zip(kernel.shape, rates, strict=False)] + [*kernel.shape[-2:]]
    )
    spread[tuple(slice(None, None, rate) for rate in rates)] = kernel
    return spread


def convolve(
    net: Builder,
    x: Tensor,
    kernel: np.ndarray,
    bias: np.ndarray | None,
    window: Window,
    inexact: bool = False,
) -> Tensor:
    """`kernel` is (*window, a group's inputs, outputs). With one input a group, that is depthwise."""
    require_pixels(net, x)
    (each, outputs), inputs = kernel.shape[-2:], x.shape[-1]
    settings, shape = window.settings(x, "filt", outputs)
    if each == 1 and inputs == outputs > 1:
        entry = {
            "class_name": f"DepthwiseConv{len(window.sizes)}D",
            "depthwise_data": kernel.swapaxes(-1, -2),
        }
    else:
        # hls4ml has no groups, so they are blocks of one kernel.
        together = np.arange(inputs)[:, None] // each == np.arange(outputs) // (outputs * each // inputs)
        full = np.concatenate([kernel] * (inputs // each), axis=-2) * together
        entry = {"class_name": f"Conv{len(window.sizes)}D", "weight_data": full}
    return net.add(entry | settings | {"bias_data": bias}, shape, net.narrow(x), part="sum", inexact=inexact)


def pad(net: Builder, x: Tensor, margins: Any) -> Tensor:
    ones = (1,) * len(margins)
    return _summed(net, x, Window(ones, ones, tuple(map(tuple, margins))))


def _summed(net: Builder, x: Tensor, window: Window) -> Tensor:
    return convolve(net, x, np.ones((*window.sizes, 1, x.shape[-1])), None, window)


def average(
    net: Builder, x: Tensor, window: Window, count_padding: bool = False, factor: float = 0
) -> Tensor:
    """A sum and a product, since hls4ml's own average has no exact types. `factor` replaces 1 / area."""
    areas = prod(window.sizes) if count_padding else window.overlaps(x.shape[:-1])[..., None]
    scale = factor * prod(window.sizes) / areas if factor else 1 / areas
    return net.affine(_summed(net, x, window), scale)


def maximum(net: Builder, x: Tensor, window: Window) -> Tensor:
    require_pixels(net, x)
    settings, shape = window.settings(x, "pool", x.shape[-1])
    entry = settings | {
        "class_name": f"MaxPooling{len(window.sizes)}D",
        "n_in": x.shape[0],
        "n_out": shape[0],
    }
    if not np.any(window.margins):
        return replace(net.add(entry, shape, x), format=x.format, inexact=x.inexact)
    # hls4ml's padding is the least value only of a signed type, and x - 1 has one.
    return net.affine(net.add(entry, shape, net.affine(net.narrow(x), shift=-1)), shift=1)
