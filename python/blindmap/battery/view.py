"""The events that every family sees for one reference and representation: the same panels for all."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from blindmap.battery.classes import EventClass
from blindmap.battery.family import Training
from blindmap.battery.representations import EMBEDDED, InputSizes, represent
from blindmap.files import result_key

CALIBRATION = "calibration"
EMBEDDING_STEPS = 1000


def evaluation(name: str) -> str:
    return f"evaluation of {name}"


@dataclass(frozen=True)
class Panels:
    training: np.ndarray
    shape: tuple[int, ...]
    others: dict[str, np.ndarray]
    """The training events of the known and panel classes."""
    judged: dict[str, np.ndarray]
    """The reference's calibration events, and the evaluation events of it and its partners."""


@dataclass(frozen=True, eq=False)
class EventView:
    reference: str
    representation: str
    sizes: InputSizes
    partners: list[str]
    known: list[str]
    panel: list[str]

    def key(self, classes: Mapping[str, EventClass]) -> str:
        names = [self.reference, *self.partners, *self.known, *self.panel]
        return result_key(self, [classes[name].key for name in names])


class Viewer:
    """The plan's data on a worker. Tasks come in order of view, so it remembers the last one."""

    def __init__(self, classes: Mapping[str, EventClass]) -> None:
        self.classes = classes
        self._last: tuple[str, Panels] | None = None

    def panels(self, view: EventView) -> Panels:
        key = view.key(self.classes)
        if self._last is None or self._last[0] != key:
            self._last = key, self._make(view)
        return self._last[1]

    def training(
        self, view: EventView, seed: int, teacher: Mapping[str, np.ndarray] | None = None
    ) -> Training:
        panels = self.panels(view)
        known, panel = ({name: panels.others[name] for name in names} for names in (view.known, view.panel))
        return Training(panels.training, seed, panels.shape, known, panel, teacher or {})

    def _make(self, view: EventView) -> Panels:
        kind = self.classes[view.reference].kind
        direct = EMBEDDED[kind] if view.representation == "latent" else view.representation

        def part(name: str, split: str) -> np.ndarray:
            each = self.classes[name]
            return represent(each.events[each.rows[split]], kind, direct, view.sizes)

        training = part(view.reference, "training")
        learned = _Learned(
            training, direct == "features", view.sizes.latent * (direct != view.representation)
        )
        others = {name: learned.apply(part(name, "training")) for name in {*view.known, *view.panel}}
        judged = {CALIBRATION: learned.apply(part(view.reference, CALIBRATION))}
        for name in (view.reference, *view.partners):
            judged[evaluation(name)] = learned.apply(part(name, "evaluation"))
        flat = learned.apply(training)
        return Panels(flat, flat.shape[1:] if learned.latent else training.shape[1:], others, judged)


class _Learned:
    """What is fitted on the reference's training events alone: standardization, then an embedding."""

    def __init__(self, training: np.ndarray, standardize: bool, latent: int) -> None:
        self.latent = latent
        flat = training.reshape(len(training), -1)
        self._before = _moments(flat) if standardize else (0, 1)
        if latent:
            self._fit_encoder(self._scaled(flat))

    def _scaled(self, events: np.ndarray) -> np.ndarray:
        return ((events.reshape(len(events), -1) - self._before[0]) / self._before[1]).astype(np.float32)

    def _fit_encoder(self, flat: np.ndarray) -> None:
        import torch

        from blindmap.battery.dense_network import DenseNetwork, evaluate
        from blindmap.networks.torch_training import draw, minimise

        # Its own seed, so that the embedding is one for every family and every seed of theirs.
        with torch.random.fork_rng():
            torch.manual_seed(0)
            events, network = torch.tensor(flat), DenseNetwork.autoencoder(flat.shape[1], [64], self.latent)
            minimise(lambda: network(draw(events, 128)).mean(), network.parameters(), EMBEDDING_STEPS, 5e-3)
        self._encode = lambda x: evaluate(network.encode, x)
        self._after = _moments(self._encode(flat))

    def apply(self, events: np.ndarray) -> np.ndarray:
        flat = self._scaled(events)
        if self.latent:
            flat = ((self._encode(flat) - self._after[0]) / self._after[1]).astype(np.float32)
        # Every later cell reads these, so no family may change them.
        flat.flags.writeable = False
        return flat


def _moments(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    spread = flat.std(axis=0, dtype=np.float64)
    return flat.mean(axis=0, dtype=np.float64), np.where(spread > 0, spread, 1)
