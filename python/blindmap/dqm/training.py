"""From a good run's counts to a `Member`. Importing this module loads TensorFlow."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from blindmap.dqm.faults import live_channels
from blindmap.dqm.geometry import Detector
from blindmap.dqm.member import Member
from blindmap.dqm.patches import Patches
from blindmap.dqm.scaling import Scaling, scale
from blindmap.errors import InputError
from blindmap.networks.depthvit.model import depthvit
from blindmap.networks.depthvit.settings import PIXELS, Schedule, Sizes
from blindmap.networks.depthvit.training import POSITIONS, Examples, Weights, train, with_weights
from blindmap.sources.model import graph_of

MIN_MAPS = 2
# The default schedule draws about this many maps' worth of patches, so more would only take memory.
MAX_MAPS = 1200
# A typical map's largest pixel lies between half of this and this, which leaves room for hot channels.
LARGEST_PIXEL = 4
# No channel weighs more than this many typical ones in the loss, however steady it is.
_HEAVIEST = 100

_shared_model = lru_cache(maxsize=2)(depthvit)


@dataclass(frozen=True)
class TrainedWeights:
    gain: float
    floating: Weights
    """The snapshot from before the quantizers were switched on."""
    quantized: Weights


def train_member(
    counts: np.ndarray,
    detector: Detector,
    scaling: Scaling,
    sizes: Sizes | None = None,
    schedule: Schedule | None = None,
    seed: int = 0,
) -> Member:
    """Train on (lumisections, channels) counts in time order. All-zero channels stay out of the loss."""
    sizes = sizes or Sizes()
    trained = train_weights(counts, detector, scaling, sizes, schedule or Schedule(), seed)
    graph = graph_of(with_weights(_shared_model(sizes, detector.shape[2]), trained.quantized))
    return Member(graph, trained.quantized[POSITIONS], detector, scaling, trained.gain, sizes)


def train_weights(
    counts: np.ndarray, detector: Detector, scaling: Scaling, sizes: Sizes, schedule: Schedule, seed: int
) -> TrainedWeights:
    if counts.shape[1:] != (detector.size,) or len(counts) < MIN_MAPS:
        raise InputError(
            f"Training takes {MIN_MAPS} or more lumisections of {detector.size:,} channels, "
            f"not counts shaped {counts.shape}."
        )
    counts = counts[:: -(-len(counts) // MAX_MAPS)]
    scaled = scale(counts, scaling)
    typical_largest = np.median(np.abs(scaled).max(axis=1))
    if not (np.isfinite(scaled).all() and typical_largest > 0):
        raise InputError("The training maps hold NaN or infinity, or most of them are empty or flat.")
    gain = float(2 ** np.floor(np.log2(LARGEST_PIXEL / typical_largest)))
    pixels = (scaled * np.float32(gain)).clip(-(2**PIXELS.integer), 2**PIXELS.integer)
    patches = Patches(detector, sizes.patch)
    precision = _precision(pixels, live_channels(counts))
    examples = Examples(patches.cut(pixels), patches.cut(precision[None])[0], detector.shape[2])
    return TrainedWeights(gain, *train(examples, sizes, schedule, seed))


def _precision(pixels: np.ndarray, live: np.ndarray) -> np.ndarray:
    """1 / each live channel's noise variance. Neighbouring maps differ by noise, and hardly by drift."""
    variance = np.diff(pixels, axis=0).var(axis=0) / 2
    return live / variance.clip(max(np.median(variance[live]) / _HEAVIEST, PIXELS.step**2))
