"""Fixed functions of particles. Every argument is (events, particles, 3) of pT, eta, phi, zero-padded."""

import numpy as np

from blindmap.data.jets import p4_from_constituents
from blindmap.data.objects import SLOTS

IMAGE_HALF_WIDTH = 0.8
SUBSTRUCTURE_PARTICLES = 40
JET_FEATURES = (
    "mass",
    "multiplicity",
    "ptd",
    "leading_share",
    "tau1",
    "tau2",
    "tau3",
    "tau21",
    "tau32",
    "tau43",
)
EVENT_FEATURES = (
    *("log_met", "log_ht", "log_lepton_pt", "log_jet0_pt", "log_jet1_pt", "log_jet2_pt", "log_jet3_pt"),
    *("jets", "leptons"),
)
_TINY = 1e-6


def shares(particles: np.ndarray) -> np.ndarray:
    return particles[..., 0] / np.maximum(particles[..., 0].sum(axis=1, keepdims=True), _TINY)


def wrapped(angle: np.ndarray) -> np.ndarray:
    return (angle + np.pi) % (2 * np.pi) - np.pi


def aligned(jets: np.ndarray) -> np.ndarray:
    """Centred on the pT centroid, with the principal axis along eta, and most pT at positive eta and phi."""
    z = shares(jets)
    place = jets[..., 1] + 1j * wrapped(jets[..., 2] - jets[:, :1, 2])
    place -= (z * place).sum(axis=1, keepdims=True)
    place *= np.exp(-0.5j * np.angle((z * place**2).sum(axis=1, keepdims=True)))
    axes = [
        np.where((z * np.sign(x)).sum(axis=1, keepdims=True) < 0, -x, x) for x in (place.real, place.imag)
    ]
    return np.stack([jets[..., 0], *axes], axis=-1) * (z > 0)[..., None]


def jet_images(jets: np.ndarray, pixels: int) -> np.ndarray:
    """(jets, pixels, pixels): each pixel's share of the pT that falls in the image."""
    turned = aligned(jets)
    bins = np.floor((turned[..., 1:] / IMAGE_HALF_WIDTH + 1) * pixels / 2).astype(int)
    jet, particle = np.nonzero(((bins >= 0) & (bins < pixels)).all(axis=-1))
    images = np.zeros((len(jets), pixels, pixels), np.float32)
    np.add.at(images, (jet, *bins[jet, particle].T), jets[jet, particle, 0])
    return images / np.maximum(images.sum(axis=(1, 2), keepdims=True), _TINY)


def distances(particles: np.ndarray) -> np.ndarray:
    """(events, n, n) in the eta-phi plane; infinite from a particle to itself and to padding."""
    eta, phi = (particles[:, :, None, k] - particles[:, None, :, k] for k in (1, 2))
    real = particles[..., 0] > 0
    linked = real[:, :, None] & real[:, None, :] & ~np.eye(particles.shape[1], dtype=bool)
    return np.where(linked, np.hypot(eta, wrapped(phi)), np.inf)


def nearest_neighbours(particles: np.ndarray, count: int) -> np.ndarray:
    """(events, n, n): whether the column's particle is among the row's nearest."""
    apart = distances(particles)
    edges = np.zeros(apart.shape, bool)
    np.put_along_axis(edges, np.argsort(apart, axis=2, kind="stable")[..., :count], True, axis=2)
    return edges & np.isfinite(apart)


def _subjettiness(jets: np.ndarray) -> list[np.ndarray]:
    """Tau 1 to 4. Each new axis starts at the costliest particle, and all then move to their centroids."""
    z, place = shares(jets), jets[..., 1] + 1j * jets[..., 2]
    axes, taus = place[:, :1], []
    for count in range(1, 5):
        for _ in range(2):
            owner = abs(place[:, :, None] - axes[:, None]).argmin(axis=2)
            weights = z[..., None] * (owner[..., None] == np.arange(count))
            axes = (weights * place[..., None]).sum(axis=1) / np.maximum(weights.sum(axis=1), _TINY)
        cost = z * abs(place[:, :, None] - axes[:, None]).min(axis=2)
        taus.append(cost.sum(axis=1) + _TINY)
        axes = np.hstack([axes, np.take_along_axis(place, cost.argmax(axis=1)[:, None], axis=1)])
    return taus


def jet_features(jets: np.ndarray) -> np.ndarray:
    """Mass, multiplicity, pTD, the leading share, tau 1 to 3, and tau 21, 32 and 43."""
    p4, z = p4_from_constituents(jets).sum(axis=1), shares(jets)
    mass = np.sqrt(np.maximum(p4[:, 0] ** 2 - (p4[:, 1:] ** 2).sum(axis=1), 0))
    taus = _subjettiness(jets[:, :SUBSTRUCTURE_PARTICLES])
    ratios = [taus[n + 1] / taus[n] for n in range(3)]
    return np.stack([mass, (z > 0).sum(axis=1), np.linalg.norm(z, axis=1), z[:, 0], *taus[:3], *ratios], 1)


def event_features(objects: np.ndarray) -> np.ndarray:
    """Logarithms of MET, HT, the leptons' pT and the four leading jets' pT; the jet and lepton counts."""
    met, leptons, jets = np.split(objects[..., 0], [SLOTS["met"], -SLOTS["jet"]], axis=1)
    momenta = np.column_stack([met, jets.sum(axis=1), leptons.sum(axis=1), jets[:, :4]])
    return np.column_stack([np.log1p(momenta), (jets > 0).sum(axis=1), (leptons > 0).sum(axis=1)])
