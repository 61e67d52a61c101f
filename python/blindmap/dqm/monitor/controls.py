"""Two common methods to set the monitor against. Each scores (windows, live channels) summed counts."""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln, logsumexp

from blindmap.dqm.monitor.fitting import MAX_MODES

TOLERANCE = 0.01
"""AutoDQM's default: no bin of a reference counts as more precise than this."""
_TINY = 1e-12


class BetaBinomial:
    """AutoDQM's test: each bin's likelihood over its highest, averaged over the reference runs."""

    def __init__(self, runs: Sequence[np.ndarray]) -> None:
        """From each good run's (windows, channels) counts."""
        self._references = [run.sum(axis=0, dtype=np.float64) for run in runs]

    def __call__(self, seen: np.ndarray) -> np.ndarray:
        seen = seen.astype(np.float64)
        entries = seen.sum(axis=1, keepdims=True)
        ratios = []
        for reference in self._references:
            kept = 1 / np.hypot(1, reference * TOLERANCE**2)
            alpha, beta = kept * reference + 1, kept * (reference.sum() - reference) + 1
            expected = entries * reference / reference.sum()
            found, *nearest = (
                _log_likelihood(count, entries, alpha, beta)
                for count in (seen, np.floor(expected), np.minimum(np.ceil(expected), entries))
            )
            ratios.append(found - np.maximum(*nearest))
        return np.sqrt(2 * np.maximum(np.log(len(ratios)) - logsumexp(ratios, axis=0), 0))


class PrincipalComponents:
    """Each bin's distance from the PCA's reconstruction of the normalised window, over its usual distance."""

    def __init__(self, runs: Sequence[np.ndarray]) -> None:
        from sklearn.decomposition import PCA

        shapes = _normalised(np.concatenate(runs))
        self._unit = shapes.std(axis=0) + _TINY
        components = max(1, min(MAX_MODES, min(shapes.shape) // 4))
        with np.errstate(invalid="ignore"):  # Constant data have no variance to share out.
            self._pca = PCA(components, random_state=0).fit(shapes / self._unit)
        self._spread = self._residuals(shapes).std(axis=0) + _TINY

    def __call__(self, seen: np.ndarray) -> np.ndarray:
        return np.abs(self._residuals(_normalised(seen))) / self._spread

    def _residuals(self, shapes: np.ndarray) -> np.ndarray:
        scaled = shapes / self._unit
        return scaled - self._pca.inverse_transform(self._pca.transform(scaled))


def _log_likelihood(
    count: np.ndarray, entries: np.ndarray, alpha: np.ndarray, beta: np.ndarray
) -> np.ndarray:
    """Less the terms that do not depend on the count. SciPy's own takes whole numbers only."""
    rest = entries - count
    return gammaln(count + alpha) + gammaln(rest + beta) - gammaln(count + 1) - gammaln(rest + 1)


def _normalised(seen: np.ndarray) -> np.ndarray:
    return seen / (seen.sum(axis=1, keepdims=True, dtype=np.float64) + _TINY)
