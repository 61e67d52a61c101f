"""Where a trigger is blind, with no signal sample: an object or an input is swept in background events."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from blindmap.data.level1.injection import INJECTED, Injected, with_object
from blindmap.data.level1.words import GEV_STEP
from blindmap.design import Design
from blindmap.emulation import count_overflows
from blindmap.errors import CheckFailed
from blindmap.proof.region import input_limits
from blindmap.questions.overflows import layer_names

OBJECT_EVENTS, INPUT_EVENTS, FEWEST_EVENTS = 4096, 512, 64
ENERGIES, ANGLE_BINS, MOST_INPUTS = 40, 12, 256
# A large network gets fewer events, so that the map takes seconds.
MOST_PRODUCTS = 1 << 35
# The least fall in efficiency that is reported: over all angles, and in one bin of them.
FALL, FALL_IN_A_BIN = 0.1, 0.2
HOLE = 0.01
"""The share that must be lost at an object's highest energy, for that to be called a hole."""


@dataclass(frozen=True)
class LostEvent:
    inputs: tuple[float, ...]
    code: int
    cause: str | None = None
    """"wrap" or "saturation", if it meets one that it did not while it fired."""
    layer: str | None = None


@dataclass(frozen=True)
class Fall:
    where: str
    """The angles, if it is not over all of them."""
    values: tuple[float, float]
    efficiencies: tuple[float, float]
    example: LostEvent


@dataclass(frozen=True, eq=False)
class Sweep:
    name: str
    unit: str
    values: np.ndarray
    fires: np.ndarray
    """(values, events). The events, and their angles, are the same at every value."""
    angles: Mapping[str, np.ndarray]
    """Each event's eta and phi, as far as it has them."""
    fall: Fall | None
    lost_at_top: LostEvent | None
    """Of an object: one that is dropped at the highest energy."""

    @property
    def efficiency(self) -> np.ndarray:
        return self.fires.mean(axis=1)

    @property
    def is_hole(self) -> bool:
        return bool(self.lost_at_top and self.efficiency[-1] <= 1 - HOLE)


def angle_bins(fires: np.ndarray, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Edges, and the (values, bins) efficiency. An empty bin has NaN."""
    edges = np.linspace(angles.min(), angles.max(), ANGLE_BINS + 1)
    member = np.digitize(angles, edges[1:-1])[:, None] == np.arange(ANGLE_BINS)
    return edges, (fires @ member.astype(float)) / np.where(member.any(axis=0), member.sum(axis=0), np.nan)


class Mapper:
    """At the design's loosest threshold. `base` are the background events."""

    def __init__(self, design: Design, base: np.ndarray, threads: int) -> None:
        self.design, self.threshold = design, min(design.thresholds)
        self._base, self._threads, self._rng = base.astype(np.float64), threads, np.random.default_rng(0)

    def objects(self) -> list[Sweep]:
        events = self._drawn(OBJECT_EVENTS, len(INJECTED))
        return [self._object(kind, events) for kind in INJECTED]

    def _object(self, kind: Injected, events: np.ndarray) -> Sweep:
        eta = self._rng.integers(-kind.reach, kind.reach + 1, len(events))
        phi = self._rng.integers(kind.word.phi_steps, size=len(events))
        angles = {"eta": eta * kind.word.eta_step} if kind.reach else {}
        angles["phi"] = phi * 2 * np.pi / kind.word.phi_steps
        values = np.rint(np.linspace(0, 1, ENERGIES + 1)[1:] ** 1.5 * kind.most_gev / GEV_STEP) * GEV_STEP
        return self._swept(
            kind.called, "GeV", values, lambda gev: with_object(events, kind, gev, eta, phi), angles
        )

    def inputs(self) -> Iterator[Sweep]:
        """Each from its median, to the most that its type holds."""
        inputs, most = self.design.inputs, input_limits(self.design)[1]
        events = self._drawn(INPUT_EVENTS, inputs.size)
        for n in range(inputs.size):
            if not (start := np.median(self._base[:, n])) < most[n]:
                continue
            values = start + (most[n] - start) * np.linspace(0, 1, ENERGIES) ** 3
            is_swept = np.arange(inputs.size) == n
            unit = inputs.units[n] if inputs.units else ""
            yield self._swept(
                inputs.labels[n], unit, values, lambda x, at=is_swept: np.where(at, x, events), {}
            )

    def _drawn(self, wanted: int, sweeps: int) -> np.ndarray:
        affordable = MOST_PRODUCTS // ((self.design.graph.products + 1) * sweeps * ENERGIES)
        count = min(wanted, max(affordable, FEWEST_EVENTS))
        return self._base[np.resize(self._rng.permutation(len(self._base)), count)]

    def _codes(self, rows: np.ndarray, stage: str = "emulator") -> np.ndarray:
        return self.design.codes(self.design.scorer(stage, self._threads).scores(rows))

    def _swept(
        self,
        name: str,
        unit: str,
        values: np.ndarray,
        at: Callable[..., np.ndarray],
        angles: Mapping[str, np.ndarray],
    ) -> Sweep:
        fires = np.array([self._codes(at(value)) >= self.threshold for value in values])
        fall, lost = None, None
        if found := _steepest_fall(fires, angles):
            where, among, peak, trough = found
            event = np.flatnonzero(among & fires[peak] & ~fires[trough])[0]
            example = self._lost(at(values[trough])[event], at(values[peak])[event])
            before, after = fires[[peak, trough]][:, among].mean(axis=1).tolist()
            fall = Fall(where, (float(values[peak]), float(values[trough])), (before, after), example)
        if angles and not fires[-1].all():
            lost = self._lost(at(values[-1])[fires[-1].argmin()])
        return Sweep(name, unit, values, fires, angles, fall, lost)

    def _lost(self, event: np.ndarray, while_firing: np.ndarray | None = None) -> LostEvent:
        lost = LostEvent(tuple(event.tolist()), int(self._codes(event[None])[0]))
        if while_firing is None:
            return lost
        graph, runner = self.design.graph, self.design.runner
        first, second = (
            count_overflows(graph, runner.network_rows(each[None])) for each in (while_firing, event)
        )
        for cause, count in (("wrap", "wraps"), ("saturation", "saturations")):
            for before, after in zip(first, second, strict=True):
                if getattr(after, count) > getattr(before, count):
                    return LostEvent(lost.inputs, lost.code, cause, layer_names(graph)[after.layer])
        return lost

    def confirm(self, sweeps: list[Sweep]) -> None:
        """Every example is run again in the C++."""
        examples = [x for each in sweeps for x in (each.lost_at_top, each.fall and each.fall.example) if x]
        if examples and self._codes(np.array([x.inputs for x in examples]), "hls").tolist() != [
            x.code for x in examples
        ]:
            raise CheckFailed(
                f"{self.design.name}: the C++ differs from the emulator on an event of the blind map."
            )


def _steepest_fall(
    fires: np.ndarray, angles: Mapping[str, np.ndarray]
) -> tuple[str, np.ndarray, int, int] | None:
    """Its angles in words, its events, and its first and last value. One over all angles comes first."""

    def fall(among: np.ndarray) -> tuple[float, int, int]:
        efficiency = fires[:, among].mean(axis=1)
        trough = int((np.maximum.accumulate(efficiency) - efficiency).argmax())
        peak = trough - int(efficiency[trough::-1].argmax())
        return efficiency[peak] - efficiency[trough], peak, trough

    if (whole := fall(everywhere := np.ones(fires.shape[1], bool)))[0] >= FALL:
        return "", everywhere, *whole[1:]
    found = []
    for name, values in angles.items():
        edges = angle_bins(fires, values)[0]
        for n in range(ANGLE_BINS):
            if (among := np.digitize(values, edges[1:-1]) == n).sum() >= FEWEST_EVENTS:
                found.append((fall(among), f"{name} {edges[n]:.1f} to {edges[n + 1]:.1f}", among))
    (size, peak, trough), where, among = max(
        found, key=lambda each: each[0], default=((0, 0, 0), "", everywhere)
    )
    return (where, among, peak, trough) if size >= FALL_IN_A_BIN else None
