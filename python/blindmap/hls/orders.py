"""The order in which each streaming layer reads and writes, from its C++, and an estimate of its cycles."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from blindmap.graph.read.layer import places
from blindmap.hls.dataflow import Order

# Beyond a pipelined loop's turns: reading the RAM, multiplying, adding, and leaving the loop.
LOOP_OVERHEAD = 5
ATTENTION_PRODUCTS = 3
"""For each filter: query times key, power times inverse, and share times value."""


def of_layer(function: str, sizes: Any, reads: int, writes: int, work: int = 0) -> Order:
    """`sizes` gives the layer's configuration by name, and `work` the cycles of one set of its sums.

    A layer that is not named here works beat by beat.
    """
    whole = np.full(writes, reads)
    if function == "cross_depth_attention":
        return Order(whole, reads, work=2 * (sizes["n_tokens"] + LOOP_OVERHEAD) + 2)
    if function not in ("dense", "wide_dense", "token_dense", "depthwise_embedding"):
        return beat_by_beat(reads, writes)
    work = work or sizes["reuse_factor"] + LOOP_OVERHEAD
    if function == "dense":
        return Order(whole, reads, work=np.where(np.arange(writes), 1, work))
    return Order(whole if function == "wide_dense" else beat_by_beat(reads, writes).needs, reads, work=work)


def beat_by_beat(reads: int, writes: int, delay: int = 2) -> Order:
    """With words of other lengths on its two sides, a word is written as soon as it is whole."""
    return _pipelined(-(-np.arange(1, writes + 1) * reads // writes), reads, 1, delay)


def by_window(
    image: Sequence[int], window: Sequence[int], strides: Sequence[int], cycles: int, delay: int
) -> Order:
    """A convolution or a pool takes `cycles` for each pixel, and writes as it reads a window's last."""
    ends = tuple(slice(size - 1, None, stride) for size, stride in zip(window, strides, strict=True))
    return _pipelined(places(image)[ends].ravel() + 1, prod(image), cycles, delay)


def with_border(image: Sequence[int], margins: Sequence[Sequence[int]]) -> Order:
    """Padding is written with no read."""
    return _pipelined(np.pad(np.ones(image, int), margins).cumsum(), prod(image), 1, 2)


def _pipelined(needs: np.ndarray, reads: int, cycles: int, delay: int) -> Order:
    return Order(needs, reads, cycles, (np.diff(needs, prepend=0) == 0).astype(int), delay)


def reuse_factors(function: str, n_in: int, n_out: int) -> list[int]:
    """Those that share a dense layer's products evenly. Only hls4ml's own goes past its inputs."""
    past = [n_in * x for x in _divisors(n_out)[1:]] if function in ("dense", "token_dense") else []
    return _divisors(n_in) + past


def _divisors(number: int) -> list[int]:
    return [each for each in range(1, number + 1) if number % each == 0]
