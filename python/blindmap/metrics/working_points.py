"""What a fixed threshold keeps: of each class, beyond the menu, and against pile-up."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from blindmap.metrics.estimate import Estimate, binomial_interval
from blindmap.metrics.resampling import draw_weights
from blindmap.metrics.sample import ScoreSample

PILEUP_BINS = 8


class Share(NamedTuple):
    """With its 95% interval."""

    value: float
    low: float
    high: float
    upper_limit: float | None = None
    """At 95%, if no event was kept."""

    @classmethod
    def of(cls, kept: np.ndarray, weights: np.ndarray | None = None) -> "Share":
        """`kept` is (events,) of bool."""
        count, events = int(np.count_nonzero(kept)), len(kept)
        if weights is None:
            return cls.counted(count, events)
        if not count:
            return cls.counted(0, max(1, round(weights.sum() ** 2 / (weights @ weights))))
        whole = ScoreSample(kept, weights)
        missed, passed = draw_weights(
            whole.tally(kept.astype(int), 2)[..., None], whole, np.random.default_rng(0)
        )
        return cls.estimated(Estimate.of(passed / (passed + missed)))

    @classmethod
    def counted(cls, count: int, events: int) -> "Share":
        return cls(
            count / events, *binomial_interval(count, events), None if count else 1 - 0.05 ** (1 / events)
        )

    @classmethod
    def estimated(cls, estimate: Estimate) -> "Share":
        return cls(float(estimate), *estimate.ci, None if estimate else estimate.ci[1])

    def to_json(self, name: str, scale: float | None = 1) -> dict[str, Any]:
        """All null with no `scale`."""
        value, low, high, limit = (None if x is None or scale is None else x * scale for x in self)
        return {name: value, f"{name}_ci": scale and [low, high], f"{name}_upper_limit": limit}


class PileupBin(NamedTuple):
    low: float
    high: float
    events: int
    total: Share
    pure: Share | None


@dataclass(frozen=True)
class ClassEvents:
    """Each array is (events,), of one class."""

    scores: np.ndarray
    weights: np.ndarray | None = None
    in_menu: np.ndarray | None = None
    pileup: np.ndarray | None = None


@dataclass(frozen=True)
class WorkingPoint:
    label: str
    """The threshold, as a reader knows it."""
    total: Mapping[str, Share]
    """By class."""
    pure: Mapping[str, Share]
    """What it keeps and the menu does not, for the classes in which the menu's decision is known."""
    pileup: list[PileupBin] = field(default_factory=list)
    """Of the reference."""

    def to_json(self, reference: str, input_hz: float | None) -> dict[str, Any]:
        return {
            #: `share`, `rate_hz`, `pure_share`, `pure_rate_hz`: Of the background. Each has a `_ci`, and an
            #: `_upper_limit` if nothing fired.
            **_shares(self.total.get(reference), self.pure.get(reference), "share", input_hz, True),
            #: The same rates in up to 8 bins of `nPV_True`, from `low` to `high`.
            "pileup": [
                {
                    "low": x.low,
                    "high": x.high,
                    "events": x.events,
                    **_shares(x.total, x.pure, "share", input_hz, True),
                }
                for x in self.pileup
            ],
            #: Each other `class`, with its `efficiency` and `pure_efficiency`.
            "signals": [
                {"class": name, **_shares(share, self.pure.get(name), "efficiency", None, False)}
                for name, share in self.total.items()
                if name != reference
            ],
        }


def _shares(
    total: Share | None, pure: Share | None, name: str, input_hz: float | None, has_rate: bool
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for prefix, share in (("", total), ("pure_", pure)):
        for key, scale in ((name, 1), ("rate_hz", input_hz))[: 1 + has_rate]:
            found |= (share or Share(0, 0, 0)).to_json(prefix + key, share and scale)
    return found


def measure_point(
    label: str, least: float, classes: Mapping[str, ClassEvents], reference: str
) -> WorkingPoint:
    """An event is kept if its score is at least `least`."""
    total, pure, pileup = {}, {}, []
    for name, events in classes.items():
        # Against a Python float, float32 scores would be compared in float32.
        kept = events.scores >= np.float64(least)
        alone = None if events.in_menu is None else kept & ~events.in_menu
        total[name] = Share.of(kept, events.weights)
        if alone is not None:
            pure[name] = Share.of(alone, events.weights)
        for low, high, rows in _pileup_bins(events.pileup) if name == reference else ():
            weights = None if events.weights is None else events.weights[rows]
            if weights is None or weights.sum() > 0:
                shares = (
                    Share.of(kept[rows], weights),
                    None if alone is None else Share.of(alone[rows], weights),
                )
                pileup.append(PileupBin(low, high, int(np.count_nonzero(rows)), *shares))
    return WorkingPoint(label, total, pure, pileup)


def _pileup_bins(pileup: np.ndarray | None) -> Any:
    """Of one width, in whole interactions. Data that do not know their pile-up hold 0 or less."""
    if pileup is None or not (is_known := pileup > 0).any():
        return
    least, most = (
        int(pileup.min(where=is_known, initial=pileup[is_known.argmax()])),
        int(np.nanmax(pileup)) + 1,
    )
    width = -((least - most) // PILEUP_BINS)
    for low, high in pairwise(range(least, most + width, width)):
        if (rows := is_known & (pileup >= low) & (pileup < high)).any():
            yield low, high, rows
