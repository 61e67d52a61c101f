"""Weights as the vector kernels read them, and the proofs that their narrow sums cannot overflow."""

from dataclasses import dataclass

import numpy as np

from blindmap.graph import Overflow, Rounding, ops
from blindmap.graph.casting import cast_codes
from blindmap.graph.ranges import Accumulation, Span, sum_fraction

TILE_OUTPUTS = 4
# With shorter runs, widening the sums costs as much as bytes save.
MIN_RUN = 2


@dataclass(frozen=True)
class ByteLayout:
    words: np.ndarray
    """(groups, tiles, runs, 1 + run, TILE_OUTPUTS) int32: where each sum starts, then four weights a word."""
    run: int
    first_code: int
    """The input code that becomes byte 0."""
    correction: np.ndarray
    """(groups, 1, outputs), to add to the bias."""


def aligned(op: ops.Dense, input_fraction: int, accumulation: Accumulation) -> tuple[np.ndarray, np.ndarray]:
    """A dense layer's (groups, outputs, terms) weights and its bias, on the grid of their sum."""
    weights, bias = op.weights.transpose(0, 2, 1), op.bias.astype(object)
    if accumulation is Accumulation.STEPWISE:
        assert op.accumulator
        return weights, cast_codes(bias, op.bias_fraction, op.accumulator)
    fraction = sum_fraction(op, [input_fraction])
    return weights << (fraction - input_fraction - op.weight_fraction), bias << (fraction - op.bias_fraction)


def fits_shorts(*codes: np.ndarray) -> bool:
    return all(each.min() >= -(1 << 15) and each.max() < 1 << 15 for each in codes)


def truncated_bits(op: ops.Dense, input_fraction: int) -> int:
    """How many a wrapping accumulator cuts from each product, if that is 1 to 16. Otherwise 0."""
    to = op.accumulator
    if not to or to.rounding is not Rounding.TRN or to.overflow is not Overflow.WRAP:
        return 0
    drop = input_fraction + op.weight_fraction - to.fraction
    return drop if 0 < drop <= 16 else 0


def truncating(weights: np.ndarray, drop: int) -> tuple[np.ndarray, np.ndarray]:
    """The words of each tile, and the lists of (term, a), as `Truncating` in kernel_dense.h explains."""
    tiled = _tiled(weights, 1)[..., 0]
    a = (tiled + (1 << (drop - 1))) >> drop
    b = tiled - (a << drop)
    # A last term, of -1, ends each output's list.
    by_output = np.pad(a.swapaxes(2, 3), [(0, 0)] * 3 + [(0, 1)], constant_values=1)
    terms, counts = by_output.nonzero()[3], np.count_nonzero(by_output, axis=3)
    lists = np.column_stack(
        [np.where(terms < weights.shape[2], terms, -1), _twice(by_output[by_output != 0])]
    )
    starts = counts.cumsum().reshape(counts.shape) - counts
    return np.concatenate([starts[:, :, None], _twice(b << (16 - drop))], axis=2), lists


def _twice(codes: np.ndarray) -> np.ndarray:
    """The low 16 bits, in both halves of a word."""
    return ((codes & 0xFFFF) * 0x10001).astype(np.int32)


def in_pairs(weights: np.ndarray) -> np.ndarray:
    """(groups, outputs, terms) -> int16 [group][tile][pair of inputs][output][2]."""
    return _tiled(weights, 2).astype(np.int16)


def in_bytes(weights: np.ndarray, given: Span, vnni: bool) -> ByteLayout | None:
    """None where bytes would not be exact, or no faster. `weights` are (groups, outputs, terms)."""
    first_code = -128 if given.low.min() < 0 else 0
    highest, terms = int(given.high.max()) - first_code, weights.shape[2]
    if min(given.low.min(), weights.min()) < -128 or weights.max() > 127 or highest > 255 or terms < 3:
        return None
    tiled = _tiled(weights, 4)
    # What one instruction can add to each half of a lane.
    least, most = (
        highest * f(tiled, 0).reshape(*tiled.shape[:-1], 2, 2).sum(axis=-1) for f in (np.minimum, np.maximum)
    )
    if not vnni and (least.min() < -(1 << 15) or most.max() >= 1 << 15):
        return None
    quads = tiled.shape[2]
    for run in sorted({-(-quads // runs) for runs in range(1, quads + 1)}, reverse=True):
        low, high = (_in_runs(bound, run).sum(axis=3) for bound in (least, most))
        if vnni or (high - low).max() < 1 << 16:
            break
    if run < min(MIN_RUN, quads):
        return None
    # Started here, a half's sum ends within 16 signed bits, whatever it wrapped through on the way.
    start = np.zeros_like(low) if vnni else -(1 << 15) - low
    starts = np.ascontiguousarray(start.astype(np.int16)).view(np.int32).swapaxes(-1, -2)
    words = np.ascontiguousarray(_in_runs(tiled, run).astype(np.int8)).view(np.int32)[..., 0]
    added = start.sum(axis=(2, 4)).reshape(len(weights), -1)[:, : weights.shape[1]]
    correction = first_code * weights.sum(axis=2) - added
    return ByteLayout(np.concatenate([starts, words], axis=3), run, first_code, correction[:, None])


def _tiled(weights: np.ndarray, together: int) -> np.ndarray:
    groups, outputs, terms = weights.shape
    padded = np.pad(weights, [(0, 0), (0, -outputs % TILE_OUTPUTS), (0, -terms % together)])
    return padded.reshape(groups, -1, TILE_OUTPUTS, padded.shape[2] // together, together).swapaxes(2, 3)


def _in_runs(tiled: np.ndarray, run: int) -> np.ndarray:
    padded = np.pad(tiled, [(0, 0), (0, 0), (0, -tiled.shape[2] % run), (0, 0), (0, 0)])
    return padded.reshape(*tiled.shape[:2], -1, run, *tiled.shape[3:])
