"""Search half of the events for regions where a selector is blind, and confirm them on the other half."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from blindmap.metrics.estimate import Estimate
from blindmap.metrics.events import Events
from blindmap.metrics.regions import EDGE_COST, BinnedColumns, Cut
from blindmap.metrics.resampling import TRIALS, share_above
from blindmap.metrics.results import Analysis, BlindSpot, SpotSearch
from blindmap.metrics.sample import WEIGHT, ScoreSample
from blindmap.progress import track

MOST_SPOTS = 3
# The chance that a table with no blind spot reports one, shared among all the regions that are tested.
FALSE_ALARMS = 0.01
# A region is blind if it keeps at most this share of what is kept elsewhere.
FAR_LESS = 0.75
MAP_BINS, FEWEST_IN_A_CELL = 12, 5
# The names of columns that measure how much there is in an event: its energies, and its counts of objects.
_AMOUNTS = r"p_?t|e_?t|ht|met|mht|energy|gev|tev|number of|(n_?)?(jet|muon|lepton)s|n_?(jet|muon)"
ENERGY_NAME = re.compile(rf"((?<![a-zA-Z])(?i:{_AMOUNTS})|[a-z](Pt|Et|HT|MET))(?![a-z])")


@dataclass(frozen=True)
class _Question:
    """Where does `selector` miss `partner`? With a `baseline`, only the events that it keeps count."""

    selector: str
    partner: str
    alpha: float
    baseline: str | None
    kept: np.ndarray
    weights: np.ndarray
    """0 for events that do not count, and scaled to add up to the effective number of the others."""


def search_blind_spots(
    analysis: Analysis, events: Events, columns: Mapping[str, np.ndarray], seed: int
) -> tuple[list[BlindSpot], list[SpotSearch]]:
    """The confirmed regions, strongest first, and a record of each search."""
    tested: list[tuple[float, BlindSpot]] = []
    searches, rng = [], np.random.default_rng(seed)
    for partner in analysis.partners:
        own = {name: values[events.rows(partner)] for name, values in columns.items()}
        # The halves do not follow `seed`, which moves intervals only.
        order = np.random.default_rng(0).permutation(int(events.rows(partner).sum()))
        searched, confirming = np.array_split(order, 2)
        binned = BinnedColumns({name: values[searched] for name, values in own.items()})
        questions = list(_questions(analysis, events, partner))
        for asked in track(questions, f"searching {partner}", len(questions)):
            kept, left, found = asked.kept[searched], asked.weights[searched], 0
            is_mixed = len(np.unique(kept[left > 0])) > 1
            tree = binned.tree_box(kept, left) if is_mixed else None
            unseen = np.isin(np.arange(len(order)), confirming) & (asked.weights != 0)
            control = _measured(asked, binned.cuts(tree), own, unseen, rng) if tree else None
            # A region is tested outside those found before it, so that their events cannot confirm it.
            unclaimed = unseen
            while is_mixed and found < MOST_SPOTS and (box := binned.best_box(kept, left)):
                cuts = binned.cuts(box)
                inside = _inside(cuts, own)
                if not _is_turn_on(cuts):
                    tested.append(
                        (_log_p(asked, inside, unclaimed), _measured(asked, cuts, own, unseen, rng))
                    )
                left, unclaimed, found = left * ~binned.inside(box), unclaimed & ~inside, found + 1
            names = {name: getattr(asked, name) for name in ("selector", "partner", "alpha", "baseline")}
            searches.append(
                SpotSearch(**names, regions_tested=found, smallest_share=_reach(asked), tree=control)
            )
    tested.sort(key=lambda each: each[0])
    level = np.log(FALSE_ALARMS / max(len(tested), 1))
    return [spot for log_p, spot in tested if log_p < level], searches


def _questions(analysis: Analysis, events: Events, partner: str) -> Iterator[_Question]:
    rows = {(row.selector, row.alpha): row for row in analysis.rows if row.partner == partner}

    def kept(selector: str, alpha: float) -> np.ndarray:
        sign = -1 if selector in analysis.low_is_anomalous else 1
        cut = rows[selector, alpha].threshold
        return events.evaluation(selector, partner).values > (
            sign * np.longdouble(cut.whole) if cut.whole else sign * cut
        )

    sample = events.evaluation(analysis.selectors[0], partner)
    weights = np.ones(sample.size) if sample.weights is None else sample.weights
    for alpha in analysis.alphas:
        for selector in analysis.distinct:
            for baseline in dict.fromkeys(
                [None, None if selector == analysis.baseline else analysis.baseline]
            ):
                counted = weights * kept(baseline, alpha) if baseline else weights
                scale = max(counted.sum(), 0) / (np.square(counted).sum() or 1)
                yield _Question(selector, partner, alpha, baseline, kept(selector, alpha), counted * scale)


def _is_turn_on(cuts: tuple[Cut, ...]) -> bool:
    """Every trigger keeps less where there is less energy."""
    return all(cut.low is None and ENERGY_NAME.search(cut.column) for cut in cuts)


def _inside(cuts: tuple[Cut, ...], columns: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.all([cut.holds(columns[cut.column]) for cut in cuts], axis=0)


def _log_p(asked: _Question, inside: np.ndarray, rows: np.ndarray) -> float:
    """Fisher's exact test on `rows`, or 0 unless far less is kept inside. Weights give an effective count."""
    from scipy.stats import hypergeom

    shares, counts = [], []
    for part in (rows & inside, rows & ~inside):
        weights = asked.weights[part]
        if (total := weights.sum()) <= 0:
            return 0.0
        effective = total**2 / np.square(weights).sum()
        shares.append(np.clip(weights @ asked.kept[part] / total, 0, 1))
        counts.append((round(effective * shares[-1]), round(effective)))
    (k, n), (other_k, other_n) = counts
    if not n or shares[0] > FAR_LESS * shares[1]:
        return 0.0
    return float(np.logaddexp.reduce(hypergeom.logpmf(np.arange(k + 1), n + other_n, k + other_k, n)))


def _measured(
    asked: _Question,
    cuts: tuple[Cut, ...],
    columns: Mapping[str, np.ndarray],
    rows: np.ndarray,
    rng: np.random.Generator,
) -> BlindSpot:
    """What these cuts alone give. The efficiencies are those of `rows`, which the search never saw."""

    def efficiency(part: np.ndarray) -> Estimate:
        sample = ScoreSample(asked.kept * 1.0, asked.weights, part)
        is_filled = sample.total[WEIGHT] > 0
        return Estimate.of(
            share_above(sample, np.full(TRIALS, 0.5), rng) if is_filled else np.full(TRIALS, np.nan)
        )

    inside = _inside(cuts, columns)
    return BlindSpot(
        selector=asked.selector,
        partner=asked.partner,
        alpha=asked.alpha,
        baseline=asked.baseline,
        cuts=cuts,
        events=int(np.count_nonzero(inside * asked.weights)),
        share=float(asked.weights @ inside / asked.weights.sum()),
        detection=efficiency(rows & inside),
        elsewhere=efficiency(rows & ~inside),
        picture=_picture(asked, cuts, columns),
    )


def _reach(asked: _Question) -> float | None:
    """Roughly, the least share of the events in a region that keeps none, at which it would be found."""
    total = asked.weights.sum()
    efficiency = min(asked.weights @ asked.kept / total, 0.99) if total else 0
    share = 3 * EDGE_COST / (total / 2 * -np.log1p(-efficiency)) if efficiency > 0 else np.inf
    return float(share) if share < 0.5 else None


def _picture(
    asked: _Question, cuts: tuple[Cut, ...], columns: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, ...]:
    """Edges along the first two cuts' columns, then the efficiency in each cell, inside any third cut."""
    weights, axes = asked.weights * (cuts[2].holds(columns[cuts[2].column]) if cuts[2:] else 1), []
    values = [columns[cut.column] for cut in cuts[:2]]
    for cut, each in zip(cuts, values, strict=False):
        low, high = np.quantile(each[np.isfinite(each)], [0.002, 0.998])
        ends = [end for end in (cut.low, cut.high) if end is not None]
        low, high = min(low, *ends), max(high, *ends)
        margin = (high - low) / MAP_BINS or 1
        axes.append(np.union1d(np.linspace(low - margin, high + margin, MAP_BINS + 1), ends))
    kept, total, count = (
        np.histogramdd(values, axes, weights=w)[0] for w in (weights * asked.kept, weights, weights != 0)
    )
    return (
        *axes,
        np.where((count >= FEWEST_IN_A_CELL) & (total > 0), kept / np.where(total > 0, total, 1), np.nan),
    )
