"""Events that are made from a tree model's own thresholds. Each is (events, features) of float32."""

import numpy as np

from blindmap.trees.ensemble import TreeEnsemble


def between_cuts(ensemble: TreeEnsemble, count: int) -> np.ndarray:
    """Each feature lies between two of its thresholds, or just past all."""
    rng, columns = np.random.default_rng(0), []
    features, cuts = ensemble.splits
    for feature in range(ensemble.features):
        edges = np.unique([*cuts[features == feature]] or [0.0])
        beyond = np.ptp(edges) / len(edges) or max(abs(edges[0]), 1)
        edges = np.concatenate([[edges[0] - beyond], edges, [edges[-1] + beyond]])
        columns.append(np.interp(rng.uniform(0, len(edges) - 1, count), np.arange(len(edges)), edges))
    return np.stack(columns, axis=1).astype(np.float32)


def at_cuts(ensemble: TreeEnsemble, most: int) -> np.ndarray:
    """For each split, events that reach it: one each side of its threshold, and one with 0 or the marker.

    With more than a third of `most` splits, those that are tried come from all over.
    """
    splits = [(tree, node) for tree in ensemble.every_tree for node in tree.split_nodes.tolist()]
    splits = splits[:: -(-3 * len(splits) // most) or 1]
    events = between_cuts(ensemble, len(splits) + 1)[:, None].repeat(3, axis=1)
    for (tree, node), rows in zip(splits, events, strict=False):
        right = ensemble.first_right(tree.threshold)
        left = np.nextafter(right, -np.inf)
        for above, goes_left in tree.way_to(node):
            keep, edge = (np.minimum, left[above]) if goes_left else (np.maximum, right[above])
            rows[:, tree.feature[above]] = keep(rows[:, tree.feature[above]], edge)
        rows[:, tree.feature[node]] = left[node], right[node], ensemble.missing or 0
    far = 4 * np.abs(events).max()
    events[-1] = np.array([[0], [-far], [far]])
    return events.reshape(-1, ensemble.features)
