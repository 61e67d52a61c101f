"""Trees whose leaves add up to scores, in no library's terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from blindmap.errors import InputError

LEAF = -1
MAX_NODES = 500_000


@dataclass(frozen=True, eq=False)
class DecisionTree:
    """Each array has an entry for each node. Node 0 is the root, and a leaf's children are LEAF."""

    feature: np.ndarray
    threshold: np.ndarray
    value: np.ndarray
    left: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, feature: Any, threshold: Any, value: Any, left: Any, right: Any) -> "DecisionTree":
        """Keeps the nodes that the root leads to, with parents before their children."""
        order, left, right = [0], np.array(left, int), np.array(right, int)
        for node in order:
            order += [left[node], right[node]] if left[node] != LEAF else []
            if len(order) > len(left):
                raise InputError("A tree's nodes lead in a circle, so the model is damaged.")
        splits = left[order] != LEAF
        first_child = np.where(splits, 2 * np.cumsum(splits) - 1, LEAF)
        return cls(
            np.where(splits, np.array(feature, int)[order], 0),
            np.where(splits, np.array(threshold, float)[order], 0),
            np.where(splits, 0, np.array(value, float)[order]),
            first_child,
            first_child + splits,
        )

    def paths(self) -> dict[int, list[tuple[int, bool]]]:
        """For each leaf: the nodes above it, and whether its way goes left there."""
        ways: dict[int, list[tuple[int, bool]]] = {0: []}
        for node in np.flatnonzero(self.left != LEAF).tolist():
            above = ways.pop(node)
            ways[self.left[node]], ways[self.right[node]] = [*above, (node, True)], [*above, (node, False)]
        return ways

    def leaf_values(self, rows: np.ndarray, ties_go_left: bool) -> np.ndarray:
        node, events = np.zeros(len(rows), int), np.arange(len(rows))
        while (splits := self.left[node] != LEAF).any():
            x, cut = rows[events, self.feature[node]], self.threshold[node]
            node = np.where(
                splits,
                np.where(x <= cut if ties_go_left else x < cut, self.left[node], self.right[node]),
                node,
            )
        return self.value[node]


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """An output is (its `start` + the sum of its trees) x `scale`."""

    trees: list[list[DecisionTree]]
    """By round, then by output."""
    features: int
    start: np.ndarray
    ties_go_left: bool
    scale: float = 1

    def __post_init__(self) -> None:
        every = self.every_tree
        if not every or any(len(each) != len(self.start) for each in self.trees):
            raise InputError("The model has no trees, or not as many for each of its outputs.")
        if len(self.start) == 2:
            raise InputError("conifer has no form for two outputs. Train a binary classifier, which has one.")
        if sum(len(tree.left) for tree in every) > MAX_NODES:
            raise InputError(
                f"The trees have over {MAX_NODES:,} nodes, the limit. Train fewer or shallower ones."
            )
        numbers = np.concatenate(
            [self.start, [self.scale], *(x for t in every for x in (t.threshold, t.value))]
        )
        if not np.isfinite(numbers).all() or any(
            t.feature.min() < 0 or t.feature.max() >= self.features for t in every
        ):
            raise InputError(
                "A tree splits on missing values or on an absent feature, or has a leaf that is NaN."
            )

    @property
    def every_tree(self) -> list[DecisionTree]:
        return [tree for each in self.trees for tree in each]

    def tree_scores(self, rows: np.ndarray) -> np.ndarray:
        """(rounds, events, outputs)."""
        return np.array(
            [[tree.leaf_values(rows, self.ties_go_left) for tree in each] for each in self.trees]
        ).swapaxes(1, 2)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """(events, outputs)."""
        return (self.tree_scores(rows).sum(axis=0) + self.start) * self.scale

    def events_near_cuts(self, count: int) -> np.ndarray:
        """(count, features) float32. Each feature lies between two of its thresholds, or just past all."""
        rng, columns = np.random.default_rng(0), []
        features, cuts = (
            np.concatenate([getattr(t, n)[t.left != LEAF] for t in self.every_tree])
            for n in ("feature", "threshold")
        )
        for feature in range(self.features):
            edges = np.unique([*cuts[features == feature]] or [0.0])
            beyond = np.ptp(edges) / len(edges) or max(abs(edges[0]), 1)
            edges = np.concatenate([[edges[0] - beyond], edges, [edges[-1] + beyond]])
            columns.append(np.interp(rng.uniform(0, len(edges) - 1, count), np.arange(len(edges)), edges))
        return np.stack(columns, axis=1).astype(np.float32)
