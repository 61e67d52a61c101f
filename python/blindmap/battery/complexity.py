"""How complex a class is, and how far from another, measured without any selector's score."""

import zlib

import numpy as np

from blindmap.data import observables
from blindmap.data.kinds import Kind
from blindmap.metrics import Estimate, auc
from blindmap.metrics.estimate import UNBOUNDED, normal_draws

MEASURED_EVENTS = 1600
BATCHES = 8
# Student's t over the normal at 97.5%, for the batches' 7 degrees of freedom.
WIDENING = 2.365 / 1.960
LEVELS = 16
CODE_STEP = 1 / 16
NEIGHBOURHOOD = {Kind.JETS: 0.1, Kind.OBJECTS: 1.0}
GRAPH_PARTICLES = 40
SEPARATION_FEATURES = 32


def complexity(rows: np.ndarray, events: np.ndarray, kind: Kind, pooled: np.ndarray) -> dict[str, np.ndarray]:
    """Each measure, in each of some disjoint batches of a class.

    `rows` are `events` as represented. The quantizer is fitted on `pooled`, both classes of a pair.
    """
    low, high = np.quantile(pooled, [0.001, 0.999], axis=0)
    batches = np.array_split(np.arange(min(len(rows), MEASURED_EVENTS)), BATCHES)
    levels = np.clip((rows - low) / np.where(high > low, high - low, 1) * LEVELS, 0, LEVELS - 1).astype(
        np.uint8
    )
    measured = [_of_rows(rows[batch], levels[batch]) | _of_events(events[batch], kind) for batch in batches]
    return {name: np.array([each[name] for each in measured], float) for name in measured[0]}


def from_batches(values: np.ndarray) -> Estimate:
    error = WIDENING * values.std(ddof=1) / np.sqrt(len(values))
    return Estimate.from_draws(values.mean(), values.mean() + error * normal_draws(), UNBOUNDED)


def _of_rows(rows: np.ndarray, levels: np.ndarray) -> dict[str, float]:
    events, features = rows.shape
    size = np.abs(rows, dtype=np.float64)
    norms = size.sum(axis=1) / np.maximum(np.linalg.norm(size, axis=1), 1e-12)
    variances = np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False).astype(float) ** 2
    shares = np.stack([(levels == level).mean(axis=0) for level in range(LEVELS)])
    # Elias's gamma code of the magnitude in fixed steps, and a sign bit for all but zero.
    steps = np.rint(size / CODE_STEP)
    return {
        "occupancy": (steps > 0).mean(),
        "sparsity": np.mean((features**0.5 - norms) / max(features**0.5 - 1, 1e-12)),
        "dimension": variances.sum() ** 2 / max((variances**2).sum(), 1e-300),
        "compressed_bits": 8 * len(zlib.compress(levels.tobytes(), 6)) / events,
        "entropy": -(shares * np.log2(np.where(shares > 0, shares, 1))).sum(),
        "code_length": (2 * np.floor(np.log2(steps + 1)) + 1 + (steps > 0)).sum() / events,
    }


def _of_events(events: np.ndarray, kind: Kind) -> dict[str, float]:
    if kind not in NEIGHBOURHOOD:
        return {"multiplicity": np.count_nonzero(events) / len(events)}
    particles = events[:, :GRAPH_PARTICLES, :3]
    edges = np.count_nonzero(observables.distances(particles) < NEIGHBOURHOOD[kind])
    return {
        "multiplicity": np.count_nonzero(events[..., 0]) / len(events),
        "degree": edges / (np.count_nonzero(particles[..., 0]) or 1),
    }


def separation(first: np.ndarray, second: np.ndarray) -> Estimate:
    """The held-out AUC of a fixed supervised classifier: 0.5 for one distribution, 1 for disjoint ones."""
    from sklearn.decomposition import PCA
    from sklearn.ensemble import HistGradientBoostingClassifier

    half = min(len(first), len(second), 2 * MEASURED_EVENTS) // 2
    taught, held_out = (np.concatenate([first[at : at + half], second[at : at + half]]) for at in (0, half))
    if taught.shape[1] > SEPARATION_FEATURES:
        basis = PCA(min(SEPARATION_FEATURES, len(taught)), random_state=0).fit(taught)
        taught, held_out = basis.transform(taught), basis.transform(held_out)
    trees = HistGradientBoostingClassifier(
        max_iter=40, learning_rate=0.2, max_leaf_nodes=12, max_bins=32, early_stopping=False, random_state=0
    )
    scores = trees.fit(taught, np.repeat([0, 1], half)).decision_function(held_out)
    return auc(scores[:half], scores[half:])
