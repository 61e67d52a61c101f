"""A sample as one network's inputs: the events to train on, and those to score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blindmap.data.kinds import Kind
from blindmap.data.network_inputs import Inputs, JetFeatures, network_features
from blindmap.data.sample import Sample, split
from blindmap.data.scaling import Scaling

SCORED = ("calibration", "evaluation")


@dataclass(frozen=True)
class Panel:
    reference: str
    inputs: Inputs
    """What each row holds."""
    scaling: Scaling | None
    """For a network that is trained on standardized features."""
    raw_training: np.ndarray
    """Of the background class only."""
    raw_rows: np.ndarray
    """The calibration and evaluation events of every class. The next three have an entry for each."""
    classes: np.ndarray
    splits: np.ndarray
    events: np.ndarray
    """An event's number within its class, in the order of the data files."""
    teacher_rows: np.ndarray | None = None
    """What a teacher reads of each training event, if that is more than the network does."""

    @property
    def training(self) -> np.ndarray:
        """`raw_training` as the network sees them."""
        return self.scaling.apply(self.raw_training) if self.scaling else self.raw_training

    @cached_property
    def rows(self) -> np.ndarray:
        """`raw_rows` as the network sees them."""
        return self.scaling.apply(self.raw_rows) if self.scaling else self.raw_rows


def make_panel(
    sample: Sample,
    reference: str,
    jet_features: int | JetFeatures,
    training: bool = True,
    standardize: bool = True,
    scored: tuple[str, ...] = SCORED,
) -> Panel:
    """`jet_features` is a count of constituents, or a function of jets.

    For a network still to be trained, all but jets get a scaling from its training events.
    """
    shaped = {name: network_features(x, sample.kind, jet_features) for name, x in sample.classes.items()}
    features = {name: x.reshape(len(x), -1) for name, x in shaped.items()}
    # Our own jets keep their training share apart always, since a saved model may have learned from it.
    parts = {name: split(name, len(x), training or sample.shipped) for name, x in features.items()}
    learned = features[reference][parts[reference]["training"]]
    is_scaled = training and standardize and not sample.are_jets

    function = jet_features if callable(jet_features) and sample.are_jets else None
    shape = sample.shape or shaped[reference].shape[1:] or (1,)
    inputs = Inputs(shape, sample.names, kind=sample.kind, jet_features=function)

    groups = [(name, part, parts[name][part]) for name in features for part in scored]
    names, splits, numbers = zip(*groups, strict=True)
    sizes = [len(chosen) for chosen in numbers]
    return Panel(
        reference,
        inputs.as_level1() if sample.kind is Kind.LEVEL1 else inputs,
        Scaling.standardizing(learned) if is_scaled else None,
        learned,
        np.concatenate([features[name][chosen] for name, _, chosen in groups]),
        np.repeat(names, sizes),
        np.repeat(splits, sizes),
        np.concatenate(numbers),
    )
