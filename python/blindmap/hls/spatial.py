"""Convolutions, pools and sums as hls4ml layers. Images have 1 or 2 axes of pixels, then channels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from blindmap.graph.read.layer import places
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


def convolve_transposed(
    net: Builder, x: Tensor, kernel: np.ndarray, strides: Any, cropped: Any, pixels: Any, **more: Any
) -> Tensor:
    """A convolution of the input with zeros between its pixels. `kernel` is (*window, inputs, outputs).

    The result loses `cropped` pixels at the start of each axis, and has `pixels`. `more` is for `convolve`.
    """
    sizes, ones = kernel.shape[:-2], (1,) * len(strides)
    wanted = [
        np.arange(n + size - 1) - (size - 1 - cut)
        for n, size, cut in zip(pixels, sizes, cropped, strict=True)
    ]
    rows = [
        np.where((each >= 0) & (each % stride == 0) & (each // stride < n), each // stride, n)
        for each, stride, n in zip(wanted, strides, x.shape, strict=False)
    ]
    padded = np.pad(places(x.shape), [*[(0, 1)] * len(sizes), (0, 0)], constant_values=-1)
    spread = net.gather(net.narrow(x), padded[np.ix_(*rows)])
    window = Window.padded(spread.shape[:-1], sizes, ones, "valid")
    return convolve(net, spread, np.flip(kernel, tuple(range(len(sizes)))), window=window, **more)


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


def reduced(net: Builder, x: Tensor, axes: Iterable[int], kind: str) -> Tensor:
    """The "sum", "mean", "max" or "min" over `axes`, which keep a length of 1."""
    axes = sorted(axes)
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    shape, terms = [1 if a in axes else n for a, n in enumerate(x.shape)], prod(x.shape[a] for a in axes)
    if kind == "min":
        return net.affine(reduced(net, net.affine(x, -1), axes, "max"), -1)
    if kind == "max":
        x = net.reshape(net.transpose(x, [*axes, *kept]), (terms, prod(shape)))
        return net.reshape(maximum(net, x, Window.whole(x)), shape)
    x = (
        net.reshape(net.transpose(x, [*kept, *axes]), (prod(shape), terms))
        if kept
        else net.reshape(x, [terms])
    )
    total = net.dense(x, np.ones((terms, 1)), None)
    return net.reshape(net.affine(total, 1 / terms) if kind == "mean" else total, shape)
