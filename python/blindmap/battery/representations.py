"""The six ways in which a family may see an event. Values are of order one in all of them."""

from collections.abc import Callable

import numpy as np
from pydantic import Field
from scipy.ndimage import gaussian_filter

from blindmap.battery.family import Strict
from blindmap.data import observables
from blindmap.data.jets import leading_constituents
from blindmap.data.kinds import Kind

CALORIMETER = (18, 14)  # Regions in phi and in eta.
CALORIMETER_ETA = 3.0
CONVERTED_AT_ONCE = 2000


class InputSizes(Strict):
    constituents: int = Field(default=20, ge=2, le=200)
    pixels: int = Field(default=40, ge=4, le=64)
    blur: float = Field(default=0.0, ge=0, le=8)
    nodes: int = Field(default=12, ge=2, le=64)
    neighbours: int = Field(default=3, ge=1, le=16)
    latent: int = Field(default=12, ge=2, le=256)


def _constituents(jets: np.ndarray, count: int) -> np.ndarray:
    return leading_constituents(observables.aligned(jets), count).reshape(-1, count, 3)


def _image(jets: np.ndarray, sizes: InputSizes) -> np.ndarray:
    """The root keeps a jet's core from hiding the rest of it."""
    images = observables.jet_images(jets, sizes.pixels)
    return 4 * np.sqrt(gaussian_filter(images, sizes.blur, mode="constant", axes=(1, 2)))


def _objects(events: np.ndarray) -> np.ndarray:
    return np.stack([np.log1p(events[..., 0]) / 2, events[..., 1] / 2, events[..., 2] / 2], axis=-1)


def _graph(particles: np.ndarray, features: np.ndarray, sizes: InputSizes) -> np.ndarray:
    """A row for each of the hardest particles: its features, then its edges to its nearest neighbours."""
    hardest = np.argsort(-particles[..., :1], axis=1, kind="stable")[:, : sizes.nodes]
    particles, features = (np.take_along_axis(each, hardest, axis=1) for each in (particles, features))
    return np.concatenate([features, observables.nearest_neighbours(particles, sizes.neighbours)], axis=2)


def _calorimeter(events: np.ndarray) -> np.ndarray:
    """The visible objects' pT, in the regions of a calorimeter trigger."""
    pt, eta, phi = np.moveaxis(events[:, 1:, :3], -1, 0)
    shares = phi / (2 * np.pi) % 1, (eta / CALORIMETER_ETA + 1) / 2
    bins = (np.clip(x * n, 0, n - 1).astype(int) for x, n in zip(shares, CALORIMETER, strict=True))
    maps = np.zeros((len(events), *CALORIMETER), np.float32)
    np.add.at(maps, (np.arange(len(events))[:, None], *bins), pt)
    return maps


_CONVERSIONS: dict[tuple[str, Kind], Callable[[np.ndarray, InputSizes], np.ndarray]] = {
    ("constituents", Kind.JETS): lambda x, sizes: _constituents(x, sizes.constituents),
    ("images", Kind.JETS): _image,
    ("images", Kind.OBJECTS): lambda x, _: np.log1p(_calorimeter(x)) / 2,
    ("images", Kind.MAPS): lambda x, _: np.log1p(x) / 2,
    ("objects", Kind.OBJECTS): lambda x, _: _objects(x),
    ("graphs", Kind.JETS): lambda x, sizes: _graph(x, _constituents(x, x.shape[1]), sizes),
    ("graphs", Kind.OBJECTS): lambda x, sizes: _graph(x[..., :3], _objects(x), sizes),
    ("features", Kind.JETS): lambda x, _: observables.jet_features(x),
    ("features", Kind.OBJECTS): lambda x, _: observables.event_features(x),
    ("features", Kind.FEATURES): lambda x, _: x,
}
REPRESENTATIONS = ("constituents", "images", "objects", "graphs", "features", "latent")
# What the encoder of a latent embedding reads.
EMBEDDED = {
    Kind.JETS: "constituents",
    Kind.OBJECTS: "objects",
    Kind.MAPS: "images",
    Kind.FEATURES: "features",
}


def available(kind: Kind) -> list[str]:
    return [name for name in REPRESENTATIONS if name == "latent" or (name, kind) in _CONVERSIONS]


def represent(events: np.ndarray, kind: Kind, name: str, sizes: InputSizes) -> np.ndarray:
    """Any representation but `latent`, which is learned. Features are not yet standardized."""
    convert = _CONVERSIONS[name, kind]
    parts = np.split(events, range(CONVERTED_AT_ONCE, len(events), CONVERTED_AT_ONCE))
    return np.concatenate([convert(part, sizes).astype(np.float32) for part in parts])
