"""Subgroup discovery: the box of up to three cuts in which a selector keeps least, for its size.

Columns are binned once, so each step is a histogram and every interval of a column is tried at once.
Libraries that test a cut at a time take minutes on a million events.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from blindmap.metrics.binning import shortened

BINS, MAX_CUTS, BEAM = 128, 3, 4
# The log-likelihood that one more edge must add. Noise gives the best of a column's edges about 5.
EDGE_COST = 8.0
FEWEST_EVENTS = 10
TREE_EVENTS = 100_000
Box = dict[int, tuple[int, int]]
"""By column: the first bin inside, and the first beyond."""


@dataclass(frozen=True)
class Cut:
    """low <= value < high. None is an open end."""

    column: str
    low: float | None
    high: float | None

    def holds(self, values: np.ndarray) -> np.ndarray:
        return (values >= (-np.inf if self.low is None else self.low)) & (
            self.high is None or values < self.high
        )


def deficit(kept: np.ndarray, events: np.ndarray, all_kept: float, all_events: float) -> np.ndarray:
    """The log-likelihood ratio for a lower efficiency inside than outside. 0 if it is not lower."""

    from scipy.special import xlogy

    def likelihood(k: np.ndarray | float, n: np.ndarray | float) -> np.ndarray:
        k = np.clip(k, 0, n)
        return xlogy(k, k) + xlogy(n - k, n - k) - xlogy(n, n)

    events = np.clip(events, 0, all_events)
    gain = (
        likelihood(kept, events)
        + likelihood(all_kept - kept, all_events - events)
        - likelihood(all_kept, all_events)
    )
    return np.where((kept * all_events < all_kept * events) & (events >= FEWEST_EVENTS), gain, 0)


class BinnedColumns:
    """The events on which regions are sought."""

    def __init__(self, columns: Mapping[str, np.ndarray]) -> None:
        self.names = list(columns)
        self.edges = [_edges(values) for values in columns.values()]
        pairs = zip(self.edges, columns.values(), strict=True)
        self.bins = np.array(
            [np.searchsorted(edges, values, "right").astype(np.uint8) for edges, values in pairs]
        )

    def inside(self, box: Box) -> np.ndarray:
        rows = np.ones(self.bins.shape[1], bool)
        for column, (first, beyond) in box.items():
            rows &= (self.bins[column] >= first) & (self.bins[column] < beyond)
        return rows

    def cuts(self, box: Box) -> tuple[Cut, ...]:
        ends = {column: [None, *self.edges[column].tolist(), None] for column in box}
        return tuple(
            Cut(self.names[c], ends[c][first], ends[c][beyond]) for c, (first, beyond) in box.items()
        )

    def best_box(self, kept: np.ndarray, weights: np.ndarray) -> Box | None:
        """A beam search, then each cut again with the others fixed. None if no box repays its edges."""
        totals = float(weights @ kept), float(weights.sum())

        def with_one_more(box: Box) -> Iterator[tuple[float, Box]]:
            rows = np.flatnonzero(self.inside(box) & (weights != 0))
            spent = EDGE_COST * sum((a > 0) + (b <= len(self.edges[c])) for c, (a, b) in box.items())
            terms = (weights[rows] * kept[rows], weights[rows])
            for column in (c for c in range(len(self.names)) if c not in box):
                size, bins = len(self.edges[column]) + 1, self.bins[column][rows].astype(np.intp)
                k, n = (np.append(0, np.bincount(bins, term, size).cumsum()) for term in terms)
                first, beyond = np.triu_indices(size + 1, 1)
                edges = (first > 0) * 1 + (beyond < size)
                worth = deficit(k[beyond] - k[first], n[beyond] - n[first], *totals) - EDGE_COST * edges
                best = int(worth.argmax())
                added = {column: (int(first[best]), int(beyond[best]))} if edges[best] else {}
                yield float(worth[best]) - spent, box | added

        def leading(found: Iterator[tuple[float, Box]]) -> list[tuple[float, Box]]:
            distinct = {tuple(sorted(box.items())): (worth, box) for worth, box in found}
            return sorted(distinct.values(), key=lambda each: -each[0])[:BEAM]

        beam = tried = leading(with_one_more({}))
        for _ in range(MAX_CUTS - 1):
            beam = leading(each for _, box in beam for each in with_one_more(box))
            tried = tried + beam
        worth, box = max(tried, key=lambda each: each[0])
        for column in [*box] * 2:
            without = {c: span for c, span in box.items() if c != column}
            again = with_one_more(without) if column in box else ()
            worth, box = max([(worth, box), *again], key=lambda each: each[0])
        return box if worth > 0 and box else None

    def tree_box(self, kept: np.ndarray, weights: np.ndarray) -> Box | None:
        """The control: the blindest leaf of a decision tree as deep as a box has cuts."""
        from sklearn.tree import DecisionTreeClassifier

        some = np.flatnonzero(weights > 0)[:TREE_EVENTS]
        model = DecisionTreeClassifier(max_depth=MAX_CUTS, min_samples_leaf=FEWEST_EVENTS, random_state=0)
        tree = model.fit(self.bins.T[some], kept[some], weights[some]).tree_
        boxes: dict[int, Box] = {0: {}}
        for node in np.flatnonzero(tree.feature >= 0).tolist():
            box, column, split = boxes.pop(node), int(tree.feature[node]), int(tree.threshold[node]) + 1
            first, beyond = box.get(column, (0, len(self.edges[column]) + 1))
            boxes[tree.children_left[node]] = box | {column: (first, split)}
            boxes[tree.children_right[node]] = box | {column: (split, beyond)}

        def worth(box: Box) -> float:
            inside = weights * self.inside(box)
            return float(deficit(inside @ kept, inside.sum(), weights @ kept, weights.sum()))

        return max(boxes.values(), key=worth) or None


def _edges(values: np.ndarray) -> np.ndarray:
    """Of equally filled bins, in as few digits as keep them apart."""
    some = values[np.isfinite(values)][:: len(values) // 100_000 + 1]
    few = np.unique(some)
    if len(few) <= BINS:
        return few[1:]
    return np.array(shortened(np.quantile(some, np.arange(1, BINS) / BINS, method="lower")))
