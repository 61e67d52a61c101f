"""Trees whose leaves add up to scores, in no library's terms."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from blindmap.errors import InputError
from blindmap.graph import Format
from blindmap.quiet import quietly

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
    missing_left: np.ndarray
    """Whether the ensemble's `missing` marker goes left."""

    @classmethod
    def of(
        cls, feature: Any, threshold: Any, value: Any, left: Any, right: Any, missing_left: Any = False
    ) -> "DecisionTree":
        """Keeps the nodes that a number can reach from the root, with parents before their children."""
        order, left, right = [0], np.array(left, int), np.array(right, int)
        threshold, steps = np.array(threshold, float), iter(range(len(left)))
        for place, node in enumerate(order):
            # So scikit-learn parts NaN from all numbers, and firmware has no NaN.
            while next(steps, None) is not None and left[node] != LEAF and threshold[node] == np.inf:
                order[place] = node = left[node]
            order += [left[node], right[node]] if left[node] != LEAF else []
            if len(order) > len(left):
                raise InputError("A tree's nodes lead in a circle, so the model is damaged.")
        splits = left[order] != LEAF
        first_child = np.where(splits, 2 * np.cumsum(splits) - 1, LEAF)
        return cls(
            np.where(splits, np.array(feature, int)[order], 0),
            np.where(splits, threshold[order], 0),
            np.where(splits, 0, np.array(value, float)[order]),
            first_child,
            first_child + splits,
            splits & np.broadcast_to(missing_left, left.shape)[order].astype(bool),
        )

    @property
    def split_nodes(self) -> np.ndarray:
        return np.flatnonzero(self.left != LEAF)

    def way_to(self, node: int) -> list[tuple[int, bool]]:
        """The nodes above it from the root down, and whether the way goes left there."""
        way, parents = [], self.split_nodes
        while node:
            above = int(parents[(node - 1) // 2])
            way.append((above, bool(self.left[above] == node)))
            node = above
        return way[::-1]

    def paths(self) -> dict[int, list[tuple[int, bool]]]:
        """`way_to` each leaf."""
        ways: dict[int, list[tuple[int, bool]]] = {0: []}
        for node in self.split_nodes.tolist():
            above = ways.pop(node)
            ways[self.left[node]], ways[self.right[node]] = [*above, (node, True)], [*above, (node, False)]
        return ways

    def leaf_values(self, rows: np.ndarray, ties_go_left: bool, missing: float | None) -> np.ndarray:
        node, events = np.zeros(len(rows), int), np.arange(len(rows))
        while (splits := self.left[node] != LEAF).any():
            x, cut = rows[events, self.feature[node]], self.threshold[node]
            left = x <= cut if ties_go_left else x < cut
            if missing is not None:
                left = np.where(x == missing, self.missing_left[node], left)
            node = np.where(splits, np.where(left, self.left[node], self.right[node]), node)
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
    missing: float | None = None
    """The number that stands for a missing value, if one does."""

    def __post_init__(self) -> None:
        every = self.every_tree
        if not every or any(len(each) != len(self.start) for each in self.trees):
            raise InputError("The model has no trees, or not as many for each of its outputs.")
        if len(self.start) == 2:
            raise InputError(
                "conifer has no form for exactly two outputs. Train a model for each, or a binary classifier."
            )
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
                "A tree splits on an absent feature, or holds a NaN or an infinity, so the model is damaged."
            )

    @property
    def every_tree(self) -> list[DecisionTree]:
        return [tree for each in self.trees for tree in each]

    def tree_scores(self, rows: np.ndarray) -> np.ndarray:
        """(rounds, events, outputs)."""
        return np.array(
            [
                [tree.leaf_values(rows, self.ties_go_left, self.missing) for tree in each]
                for each in self.trees
            ]
        ).swapaxes(1, 2)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """(events, outputs)."""
        return (self.tree_scores(rows).sum(axis=0) + self.start) * self.scale

    @property
    def splits(self) -> tuple[np.ndarray, np.ndarray]:
        """The feature and the threshold of each."""
        every = self.every_tree
        return (
            np.concatenate([tree.feature[tree.split_nodes] for tree in every]),
            np.concatenate([tree.threshold[tree.split_nodes] for tree in every]),
        )

    @property
    def reach(self) -> float:
        """No output or partial sum is larger."""
        most = np.sum([[np.abs(tree.value).max() for tree in each] for each in self.trees], axis=0)
        return float((most + np.abs(self.start)).max() * max(abs(self.scale), 1))

    def first_right(self, thresholds: np.ndarray) -> np.ndarray:
        """The least float32 that goes right at each."""
        near = thresholds.astype(np.float32)
        goes_left = near <= thresholds if self.ties_go_left else near < thresholds
        return np.where(goes_left, np.nextafter(near, np.inf), near)


@dataclass(frozen=True)
class TreeModel:
    """A library's model: its trees, and its own way of scoring (events, features)."""

    name: str
    ensemble: TreeEnsemble
    run: Callable[[np.ndarray], Any]
    names: tuple[str, ...] = ()
    """Of its features, if it was trained with them."""
    formats: Mapping[str, Format] = field(default_factory=dict)
    """Those that a conifer model states: of the input, the thresholds and the score."""
    takes_batches: bool = True
    """conifer walks each tree for each event in Python."""

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """A boosted model's raw score, or a forest's probability."""
        with quietly():
            return np.asarray(self.run(rows), np.float64).reshape(len(rows), -1)

    def with_measured_start(self) -> "TreeModel":
        """Each library works out its constant in its own way, so it is taken from one event."""
        row = np.zeros((1, self.ensemble.features), np.float32)
        start = self.ensemble.start + (self.predict(row) - self.ensemble.scores(row))[0]
        return replace(self, ensemble=replace(self.ensemble, start=start))
