"""The firmware's decision in NumPy: residuals, window sums, Z, the two largest, and both rules.

All of it is exact integer arithmetic, equal to firmware/folded_decision.sv bit for bit. The only roundings
are those of `quantize_statistics` and `add_thresholds`.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from blindmap.errors import CheckFailed, InputError
from blindmap.files.archives import open_described, save_described
from blindmap.firmware.folded.records import (
    ERROR_WIDTH,
    GAIN_WIDTH,
    GAP_WIDTH,
    WORD_WIDTH,
    VerdictRecord,
    signed_width,
)
from blindmap.firmware.folded.thresholds import LevelThresholds, level_thresholds
from blindmap.graph import Graph

_ARRAYS = ("live", "expected", "gain")
MAX_GAIN = (1 << GAIN_WIDTH) - 1
MAX_ERROR = (1 << (ERROR_WIDTH - 1)) - 1


class Residual(NamedTuple):
    """residual = (output << output_scale) - (inputs[columns] << original_scale)."""

    columns: slice
    output_scale: int
    original_scale: int
    fraction: int
    magnitude: int
    """No residual is larger in size."""


@dataclass(frozen=True, eq=False)
class Statistics:
    """What the firmware's decision is loaded with, as integers."""

    live: np.ndarray
    """(patches, output_size) booleans. The arrays below hold the live channels, in this order."""
    expected: np.ndarray
    """The mean residual of a window's sum, as a code."""
    gain: np.ndarray
    """Each channel's integer factor from a residual to Z."""
    window: int
    """In lumisections."""
    gap: int
    """G0, with GAP_WIDTH fraction bits."""
    z_step: float
    """Z is |sum - expected| * gain * z_step. The gap test does not need it."""
    thresholds: LevelThresholds | None = None
    """Without them, only the gap test runs."""

    def save(self, path: Path) -> None:
        """As an .npz of plain arrays."""
        scalars = {"format": 1, "window": int(self.window), "gap": int(self.gap), "z_step": self.z_step}
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        save_described(path, scalars, arrays | (vars(self.thresholds) if self.thresholds else {}))

    @classmethod
    def load(cls, path: Path) -> "Statistics":
        """What `save` wrote."""
        with open_described(path, "a monitor's statistics", 1) as (said, arrays):
            given = {n: arrays[n] for n in _ARRAYS} | {n: said[n] for n in ("window", "gap", "z_step")}
            if "level_shift" in arrays:
                limits = (arrays[name] for name in ("channels", "box_of", "boxes"))
                given["thresholds"] = LevelThresholds(int(arrays["level_shift"]), *limits)
            return cls(**given)


@dataclass(frozen=True, eq=False)
class Verdicts:
    """One element for each window."""

    flag: np.ndarray
    """Whether the gap test fired."""
    position: np.ndarray
    """Of the largest Z, as a flat index into (patches, output_size). 0 if every Z is 0."""
    largest: np.ndarray
    """The greatest Z, in steps of `z_step`."""
    second: np.ndarray
    """The next greatest."""
    channel_flag: np.ndarray = None  # type: ignore[assignment]
    """Whether any channel passed its threshold."""
    faulty_boxes: np.ndarray = None  # type: ignore[assignment]
    """How many boxes passed theirs."""
    box: np.ndarray = None  # type: ignore[assignment]
    """The box that passed its threshold by most. 0 if none did."""

    def __post_init__(self) -> None:
        for name, kind in (("channel_flag", bool), ("faulty_boxes", np.int64), ("box", np.int64)):
            if getattr(self, name) is None:
                object.__setattr__(self, name, np.zeros(len(self.flag), kind))

    @classmethod
    def joined(cls, parts: Sequence["Verdicts"]) -> "Verdicts":
        """The windows of all, in order."""
        return cls(*map(np.concatenate, zip(*map(astuple, parts), strict=True)))

    @property
    def alarm(self) -> np.ndarray:
        """Whether any channel or box passed its threshold."""
        return self.channel_flag | (self.faulty_boxes > 0)

    def __len__(self) -> int:
        return len(self.flag)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Verdicts) and all(map(np.array_equal, astuple(self), astuple(other)))

    @property
    def gap(self) -> np.ndarray:
        """The gap score (Z1 - Z2) / Z1, or 0 if every Z is 0."""
        return (self.largest - self.second) / np.maximum(self.largest, 1)


def residual_of(graph: Graph) -> Residual:
    """The output reconstructs the first input that has its size."""
    candidates = [(node, columns) for node, columns in graph.input_columns if node.size == graph.output_size]
    if len(graph.outputs) != 1 or not candidates:
        raise InputError(
            "A monitored network needs one output, and an input of the same size to compare it with."
        )
    (original, columns), output = candidates[0], graph.outputs[0]
    for node in (output, *graph.inputs):
        if (width := signed_width(np.array([node.format.min_code, node.format.max_code]))) > WORD_WIDTH:
            raise InputError(
                f"Layer {node.name!r} has {width} bits with the sign, and a monitored network's inputs and "
                f"output may have at most {WORD_WIDTH}. Put a quantizer there."
            )
    made, given = output.format, original.format
    fraction = max(made.fraction, given.fraction)
    up, down = fraction - made.fraction, fraction - given.fraction
    magnitude = max(
        (made.max_code << up) - (given.min_code << down), (given.max_code << down) - (made.min_code << up)
    )
    return Residual(columns, up, down, fraction, magnitude)


def residual_step(graph: Graph) -> float:
    """The real value of one code of a residual."""
    return 2.0 ** -residual_of(graph).fraction


def residual_codes(graph: Graph, input_codes: np.ndarray, output_codes: np.ndarray) -> np.ndarray:
    """(..., input_size) and (..., output_size) codes -> output minus input, in units of `residual_step`."""
    columns, up, down, *_ = residual_of(graph)
    return (np.asarray(output_codes, np.int64) << up) - (
        np.asarray(input_codes, np.int64)[..., columns] << down
    )


def quantize_statistics(
    graph: Graph, mean: np.ndarray, sigma: np.ndarray, live: np.ndarray, window: int = 5, gap: float = 0.3
) -> Statistics:
    """From the mean and spread of output minus input, in real units and shaped (patches, output_size).

    A channel with no spread gets Z = 0. Any other spread counts as at least one step of the residual.
    """
    live = np.asarray(live, bool)
    if not live.shape == np.shape(mean) == np.shape(sigma) or live.shape[1:] != (graph.output_size,):
        raise InputError(f"The mean, sigma and live mask must all be shaped (patches, {graph.output_size}).")
    if live.sum() < 2:
        raise InputError("The gap test needs at least two live channels.")
    residual = residual_of(graph)
    mean, sigma = (np.asarray(real, np.float64)[live] * 2.0**residual.fraction for real in (mean, sigma))
    if not (np.isfinite(mean).all() and np.isfinite(sigma).all() and (sigma >= 0).all()):
        raise InputError("Every live channel needs a finite mean, and a finite sigma that is not negative.")
    if np.abs(mean).max() > residual.magnitude:
        raise InputError(
            "A mean is larger than any error that this network can make. Are they in real units?"
        )
    if not 1 <= window <= (longest := min(MAX_ERROR // residual.magnitude, 0xFFFF)):
        raise InputError(f"With this network's formats a window has 1 to {longest:,} frames, not {window}.")
    if not 0 <= gap < 1:
        raise InputError(f"The gap threshold must be at least 0 and under 1, not {gap}.")

    spread = np.where(sigma > 0, np.maximum(sigma, 1), np.inf)
    narrowest = spread.min() if sigma.any() else 1.0
    return Statistics(
        live=live,
        expected=np.rint(window * mean).astype(np.int64),
        gain=np.rint(MAX_GAIN * narrowest / spread).astype(np.int64),
        window=window,
        gap=min(round(gap * (1 << GAP_WIDTH)), (1 << GAP_WIDTH) - 1),
        z_step=float(1 / (MAX_GAIN * narrowest * np.sqrt(window))),
    )


def add_thresholds(
    statistics: Statistics,
    channel_z: float | np.ndarray,
    box_of: np.ndarray | None = None,
    box_z: Sequence[float] | np.ndarray = (),
) -> Statistics:
    """The same statistics with thresholds, in standard deviations.

    `channel_z` is one number, or is shaped (patches, output_size) like `box_of`, which has each channel's
    box or -1. `box_z` has a threshold for each box, on the signed sum of its channels' Z, each cut off at its
    own threshold. All are rounded down to steps of under a 64th of the largest `channel_z`.
    """
    live = statistics.live
    if np.shape(channel_z) not in ((), live.shape) or (box_of is not None and np.shape(box_of) != live.shape):
        raise InputError(f"The channels' thresholds and boxes must be shaped {live.shape}.")
    if (box_of is None) != (np.size(box_z) == 0):
        raise InputError("Give both each channel's box and each box's threshold, or neither.")
    steps = np.broadcast_to(np.asarray(channel_z, np.float64), live.shape)[live] / statistics.z_step
    numbers = np.full(len(steps), -1) if box_of is None else np.asarray(box_of)[live]
    limits = level_thresholds(steps, numbers, np.asarray(box_z, np.float64) / statistics.z_step)
    return replace(statistics, thresholds=limits)


def signed_z(statistics: Statistics, sums: np.ndarray) -> np.ndarray:
    """(windows, live channels) summed residual codes -> integer Z, positive for an excess."""
    return (sums - statistics.expected) * statistics.gain


def decide(statistics: Statistics, residuals: np.ndarray) -> Verdicts:
    """Residual codes shaped (windows, T, patches, output_size), or (windows, T, live channels)."""
    shapes = [(statistics.window, *shape) for shape in (statistics.live.shape, statistics.gain.shape)]
    if residuals.shape[1:] not in shapes:
        raise InputError(f"Each window's residuals must be shaped {shapes[0]} or {shapes[1]}.")
    sums = residuals.sum(axis=1)
    return decide_sums(statistics, sums[:, statistics.live] if sums.ndim == 3 else sums)


def modelled_verdicts(
    graph: Graph, statistics: Statistics, inputs: np.ndarray, outputs: np.ndarray
) -> Verdicts:
    """From whole windows of the network's (frames, patches, size) input and output codes."""
    residuals = residual_codes(graph, inputs, outputs)
    return decide(statistics, residuals.reshape(-1, statistics.window, *residuals.shape[1:]))


def decide_sums(statistics: Statistics, sums: np.ndarray) -> Verdicts:
    """From each window's summed residual codes, shaped (windows, live channels)."""
    if sums.dtype.kind != "i" or sums.shape[1:] != statistics.gain.shape:
        raise InputError(
            f"Give integer residual codes for each of the {len(statistics.gain):,} live channels."
        )
    signed = signed_z(statistics, sums)
    z = np.abs(signed)
    windows, worst = np.arange(len(z)), z.argmax(axis=1)
    largest = z[windows, worst]
    z[windows, worst] = 0
    second = z.max(axis=1)
    flag = (largest - second) << GAP_WIDTH > largest * statistics.gap
    position = np.where(largest > 0, np.flatnonzero(statistics.live)[worst], 0)
    passed = statistics.thresholds.judge(signed) if statistics.thresholds else ()
    return Verdicts(flag, position, largest, second, *passed)


def read_verdicts(beats: np.ndarray) -> Verdicts:
    """The 128-bit beats of the verdict stream, as little-endian bytes or words."""
    rows = np.frombuffer(beats.tobytes(), np.uint8).reshape(-1, 16)
    records = [VerdictRecord.unpack(int.from_bytes(row.tobytes(), "little")) for row in rows]
    if any(each.box_flag != (each.faulty_boxes > 0) for each in records):
        raise CheckFailed("A verdict's flag for boxes contradicts its count of them.")
    return Verdicts(
        **{
            name: np.array([getattr(each, name) for each in records], bool if "flag" in name else np.int64)
            for name in (entry.name for entry in fields(Verdicts))
        }
    )


def verdict_beats(verdicts: Verdicts) -> np.ndarray:
    """The reverse of `read_verdicts`: (windows, 2) little-endian 64-bit words."""
    columns = vars(verdicts) | {"box_flag": verdicts.faulty_boxes > 0}
    records = (VerdictRecord(**{name: x[at] for name, x in columns.items()}) for at in range(len(verdicts)))
    return np.array([record.words()[::-1] for record in records], "<u8")
