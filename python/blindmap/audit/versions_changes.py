"""What a newer version keeps, loses and gains against the baseline, on the same events."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from blindmap.metrics import Estimate, auc, drift
from blindmap.metrics.binning import Bin, make_bins
from blindmap.metrics.estimate import SIGNED
from blindmap.metrics.rates import FEW_TAIL_EVENTS, shortfall, threshold
from blindmap.metrics.resampling import draw_weights
from blindmap.metrics.sample import ScoreSample
from blindmap.metrics.working_points import Share

OWN, EQUAL = "own_thresholds", "equal_rate"
BASES = {OWN: "at each one's threshold", EQUAL: "at equal rate"}
DEFAULT_ALPHAS = (0.1, 0.01, 0.001, 0.0001)
KINEMATIC_BINS = 6
FEWEST_TO_DESCRIBE = 10


@dataclass(frozen=True, eq=False)
class Version:
    """One design's integer score codes, (events,). It fires at or above a threshold."""

    name: str
    """What the report calls it."""
    codes: np.ndarray
    """(events,) integer scores."""
    thresholds: Sequence[int] = ()
    """Its own, as codes."""


def share(kept: np.ndarray, weights: np.ndarray | None) -> Estimate:
    """Of (events,) of bool, with its interval."""
    found = Share.of(kept, weights)
    estimate = Estimate(found.value)
    estimate.ci = found.low, found.high
    return estimate


def _part(weights: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if weights is None else weights[rows]


@dataclass(frozen=True)
class WorkingPoint:
    """A threshold for each of the two versions."""

    basis: str  # OWN or EQUAL.
    number: int  # From 1. The two bases share it where they share the rate.
    thresholds: tuple[int, int]
    alpha: float | None = None  # At equal rate, the most that either may keep of the reference.


@dataclass(frozen=True, eq=False)
class Change:
    """One class at one working point."""

    point: WorkingPoint
    name: str
    rows: np.ndarray  # The class's places among all events.
    before: np.ndarray  # (rows,) of bool: the baseline's decisions.
    after: np.ndarray
    net: Estimate | None  # The share gained less the share lost. None where equal rate fixes it.
    weights: np.ndarray | None = None  # (rows,)

    @property
    def outcomes(self) -> dict[str, np.ndarray]:
        """(rows,) of bool for `both`, `lost` and `gained`."""
        before, after = self.before, self.after
        return {"both": before & after, "lost": before & ~after, "gained": after & ~before}

    @cached_property
    def counts(self) -> dict[str, int]:
        """The events of each outcome, and those kept `before` and `after`."""
        return {name: int(mask.sum()) for name, mask in self._masks.items()}

    @property
    def _masks(self) -> dict[str, np.ndarray]:
        return {"before": self.before, "after": self.after, **self.outcomes}

    def share(self, outcome: str) -> Estimate:
        """One of `counts`, as a share of the class's weight."""
        return share(self._masks[outcome], self.weights)


def working_points(
    baseline: Version,
    newer: Version,
    reference: np.ndarray,
    weights: np.ndarray | None,
    alphas: Sequence[float],
) -> list[WorkingPoint]:
    """The paired thresholds, then each at equal rate, or else `alphas`. `reference` is rows of events."""
    paired = zip(baseline.thresholds, newer.thresholds, strict=False)
    points = [WorkingPoint(OWN, number, (int(a), int(b))) for number, (a, b) in enumerate(paired, start=1)]
    samples = [
        ScoreSample.checked(each.codes[reference], _part(weights, reference), "background")
        for each in (baseline, newer)
    ]
    setter = baseline if len(baseline.thresholds) else newer
    events = len(reference)
    kept = {n: int((setter.codes[reference] >= t).sum()) for n, t in enumerate(setter.thresholds, start=1)}
    if not any(0 < count < events for count in kept.values()):
        sound = [alpha for alpha in DEFAULT_ALPHAS if alpha * events >= FEW_TAIL_EVENTS]
        rates = dict(enumerate(alphas or sound or DEFAULT_ALPHAS[:1], start=len(kept) + 1))
    elif weights is None:
        # Half an event more, so that rounding cannot take one away.
        rates = {number: (count + 0.5) / events for number, count in kept.items() if count}
    else:
        rates = {
            number: float(np.average(setter.codes[reference] >= cut, weights=weights[reference]))
            for number, cut in enumerate(setter.thresholds, start=1)
        }
    for number, alpha in rates.items():
        if 0 < alpha < 1 and not shortfall(samples[0], alpha):
            a, b = (int(threshold(each, alpha)) + 1 for each in samples)
            points.append(WorkingPoint(EQUAL, number, (a, b), alpha))
    return points


def measure_changes(
    baseline: Version,
    newer: Version,
    classes: Mapping[str, np.ndarray],
    reference: str,
    weights: np.ndarray | None,
    alphas: Sequence[float],
) -> Iterator[Change]:
    """Each class, given as its rows, at each working point."""
    codes = {name: [each.codes[rows] for each in (baseline, newer)] for name, rows in classes.items()}
    for point in working_points(baseline, newer, classes[reference], weights, alphas):
        for name, rows in classes.items():
            before, after = (each >= cut for each, cut in zip(codes[name], point.thresholds, strict=True))
            net, own = None, _part(weights, rows)
            if point.alpha is None:
                net = _net_at_fixed_thresholds(before, after, own)
            elif name != reference:
                setting = _part(weights, classes[reference])
                loss = drift(
                    codes[reference], codes[name], point.alpha, reference_weights=setting, partner_weights=own
                ).drift
                net = Estimate.from_draws(-loss, -loss.draws, SIGNED)
            yield Change(point, name, rows, before, after, net, own)


def _net_at_fixed_thresholds(before: np.ndarray, after: np.ndarray, own: np.ndarray | None) -> Estimate:
    whole = ScoreSample(before, own)
    tallies = whole.tally(before + 2 * after, 4)[..., None]
    _, lost, gained, _ = weights = draw_weights(tallies, whole, np.random.default_rng(0))
    return Estimate.of((gained - lost) / weights.sum(axis=0), SIGNED)


@dataclass(frozen=True)
class KinematicBin:
    """The events of one class in one range of a column: low included, high not, None where open."""

    label: str
    low: float | None
    high: float | None
    events: int
    before: int
    after: int
    lost: int
    gained: int
    shares: Mapping[str, Estimate] = field(repr=False)
    """Each of those four counts, as a share of the bin's weight."""

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "shares"}


def binned(change: Change, column: str, values: np.ndarray, kept: np.ndarray) -> list[KinematicBin]:
    """`values` and the mask `kept` are (rows,). Bins share out the kept events, which may be a far tail."""
    everything = np.ones(len(values), bool)
    bins = make_bins(column, values, everything, KINEMATIC_BINS)
    if any(each.low != each.high for each in bins) and len(np.unique(values[kept])) > 1:
        edges = [each.low for each in make_bins(column, values, kept, KINEMATIC_BINS)[1:]]
        bins = make_bins(column, values, everything, [edge for edge in edges if edge is not None] or 1)
    masks = {"before": change.before, "after": change.after} | {
        x: change.outcomes[x] for x in ("lost", "gained")
    }
    return [
        KinematicBin(
            _label(each, values),
            _finite(each.low),
            _finite(each.high),
            int(everything[each.rows].sum()),
            **{name: int(mask[each.rows].sum()) for name, mask in masks.items()},
            shares={
                name: share(mask[each.rows], _part(change.weights, each.rows)) for name, mask in masks.items()
            },
        )
        for each in bins
    ]


def _label(each: Bin, values: np.ndarray) -> str:
    """Counts are labelled by those that the bin holds, since "5 to 6" would read as both."""
    if values.dtype.kind not in "iu":
        return each.label
    least, most = values[each.rows].min(), values[each.rows].max()
    return str(least) if least == most else f"{least} to {most}"


def _finite(edge: float | None) -> float | None:
    return edge if edge is not None and np.isfinite(edge) else None


@dataclass(frozen=True)
class Contrast:
    """A column's medians in two groups of events."""

    column: str
    median: float
    other_median: float


def contrasts(
    rows: np.ndarray, other_rows: np.ndarray, kinematics: Mapping[str, np.ndarray]
) -> list[Contrast]:
    """The column in which `rows` lie most clearly above `other_rows`, and that in which they lie below.

    The clearer comes first. A column counts only if the interval of its AUC is clear of one half.
    """
    if min(len(rows), len(other_rows)) < FEWEST_TO_DESCRIBE:
        return []
    found: list[tuple[float, Contrast]] = []
    for column, values in kinematics.items():
        low, high = auc(values[other_rows], values[rows]).ci
        median, other = float(np.median(values[rows])), float(np.median(values[other_rows]))
        if median != other and (margin := low - 0.5 if median > other else 0.5 - high) > 0:
            found.append((margin, Contrast(column, median, other)))
    clearest: dict[bool, Contrast] = {}
    for _, each in sorted(found, key=lambda pair: -pair[0]):
        clearest.setdefault(each.median > each.other_median, each)
    return list(clearest.values())
