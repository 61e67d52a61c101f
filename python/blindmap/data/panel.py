"""A sample as one network's inputs: the events to train on, and those to score."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from blindmap.data.jets import leading_constituents
from blindmap.data.kinds import Kind
from blindmap.data.sample import Sample, split

SCORED = ("calibration", "evaluation")


@dataclass(frozen=True)
class Panel:
    reference: str
    training: np.ndarray
    """Of the reference class only."""
    rows: np.ndarray
    """The calibration and evaluation events of every class. The next three have an entry for each."""
    classes: np.ndarray
    splits: np.ndarray
    events: np.ndarray
    """An event's number within its class, in the order of the data files."""
    standardized: dict[str, list[float]] | None
    """The `mean` and `scale` in (x - mean) / scale, if that was applied."""
    teacher_rows: np.ndarray | None = None
    """What a teacher reads of each training event, if that is more than the network does."""


def make_panel(
    sample: Sample,
    reference: str,
    jet_features: int | Callable[[np.ndarray], np.ndarray],
    training: bool = True,
    standardize: bool = True,
    scored: tuple[str, ...] = SCORED,
) -> Panel:
    """`jet_features` is a count of constituents, or a function of jets.

    For a network still to be trained, all but jets are standardized on its training events.
    """
    features = {
        name: feature_rows(events, sample.kind, jet_features) for name, events in sample.classes.items()
    }
    # Our own jets keep their training share apart always, since a saved model may have learned from it.
    parts = {name: split(name, len(x), training or sample.shipped) for name, x in features.items()}
    standardized = None
    if training and standardize and not sample.are_jets:
        learned = features[reference][parts[reference]["training"]].astype(np.float64)
        mean, spread = learned.mean(axis=0), learned.std(axis=0)
        scale = np.where(spread > 0, spread, 1)
        features = {name: ((x - mean) / scale).astype(np.float32) for name, x in features.items()}
        standardized = {"mean": mean.tolist(), "scale": scale.tolist()}
    groups = [(name, part, parts[name][part]) for name in features for part in scored]
    names, splits, numbers = zip(*groups, strict=True)
    sizes = [len(chosen) for chosen in numbers]
    return Panel(
        reference,
        features[reference][parts[reference]["training"]],
        np.concatenate([features[name][chosen] for name, _, chosen in groups]),
        np.repeat(names, sizes),
        np.repeat(splits, sizes),
        np.concatenate(numbers),
        standardized,
    )


def feature_rows(
    events: np.ndarray, kind: Kind, jet_features: int | Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    if kind is Kind.JETS and callable(jet_features):
        return np.asarray(jet_features(events), np.float32).reshape(len(events), -1)
    if kind is Kind.JETS and isinstance(jet_features, int):
        return leading_constituents(events, jet_features)
    # An object's class follows from its place, so triggers read only pT, eta and phi.
    return (events[..., :3] if kind is Kind.OBJECTS else events).reshape(len(events), -1)
