"""The events of an audit: the user's files, else the folder's test vectors, else random ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.audit.deployed import DeployedDesign, scaling_of
from blindmap.audit.designs import Audited
from blindmap.audit.options import AuditOptions
from blindmap.audit.versions import level1_columns
from blindmap.data.arrays import map_array, require_small
from blindmap.data.level1 import LEVEL1_INPUT_NAMES, Level1Events, is_level1, random_level1, read_level1
from blindmap.data.panel import feature_rows
from blindmap.data.sample import Sample, load_sample
from blindmap.deploy.columns import kinematics, named_columns, places
from blindmap.deploy.questions import Questions
from blindmap.design import WrittenDesign
from blindmap.emulation.events import random_events
from blindmap.errors import InputError
from blindmap.hls import vectors

RANDOM_EVENTS = 3000
MAX_RANDOM_VALUES = 1 << 29
NO_BITS_TO_NAME = "The data have no recorded trigger bits for --menu-names to name."


@dataclass(frozen=True)
class AuditEvents:
    """One of `features` and `level1` has the classes. Events are numbered through them all, in order."""

    origin: str
    features: Mapping[str, np.ndarray] = field(default_factory=dict)
    level1: Mapping[str, Level1Events] = field(default_factory=dict)
    is_raw: bool = True
    """Whether a deployment's standardization is still to be applied."""
    sample: Sample | None = None

    @property
    def sizes(self) -> dict[str, int]:
        return {name: len(each) for name, each in (self.level1 or self.features).items()}

    @cached_property
    def classes(self) -> np.ndarray:
        return np.repeat(list(self.sizes), list(self.sizes.values()))

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each event's number within its class."""
        return np.concatenate([np.arange(size) for size in self.sizes.values()])

    @property
    def are_level1(self) -> bool:
        return bool(self.level1)

    def inputs(self, pt: str = "half") -> np.ndarray:
        """(events, inputs), before any design's standardization."""
        return np.concatenate([*(each.rows(pt) for each in self.level1.values()), *self.features.values()])

    def rows(self, design: WrittenDesign, pt: str = "half") -> np.ndarray:
        """(events, inputs), as this design takes them."""
        rows = self.inputs(pt)
        if rows.shape[1] != design.graph.input_size:
            raise InputError(
                f"{design.name} takes {design.graph.input_size:,} numbers an event, and the events have "
                f"{rows.shape[1]:,}: {self.origin}."
            )
        return standardized(rows, scaling_of(design) if self.is_raw else None)

    def among_all(self, chosen: np.ndarray) -> np.ndarray:
        """The numbers of these events among all of the audit's."""
        return chosen

    def words(self, chosen: np.ndarray) -> dict[str, np.ndarray] | None:
        """The Global Trigger's words for these events, if they are Level-1 events."""
        groups = [each.words() for each in self.level1.values()]
        return {k: np.concatenate([g[k] for g in groups])[chosen] for k in groups[0]} if groups else None

    def columns(
        self, rows: np.ndarray, questions: Questions, files: Sequence[Path]
    ) -> tuple[dict[str, np.ndarray], list[str]]:
        """Each event's kinematics and whatever the questions name; and the names of the kinematics."""
        known: dict[str, np.ndarray] = {}
        more, where = {}, np.zeros((len(self.numbers), 2), int)
        if self.level1:
            known, bits = level1_columns(self.level1)
            groups, wanted = list(self.level1.values()), questions.menu
            more = {
                name: np.concatenate([each.columns[name] for each in groups])
                for name in groups[0].columns.keys() - bits
            }
            more |= bits | {name: np.concatenate([each.bit(name) for each in groups]) for name in wanted}
        elif self.sample:
            known = kinematics(self.sample, self.classes, self.numbers)
            where = places(self.sample, self.classes, self.numbers)
        asked = named_columns(questions.columns, known | more, files if self.sample else (), where, rows)
        return known | asked, list(known)

    def place(self, event: int) -> str:
        name, number = str(self.classes[event]), int(self.numbers[event])
        return self.level1[name].place(number) if self.level1 else f"event {number} of {name}"

    def input_names(self, design: WrittenDesign) -> Sequence[str]:
        plain = [f"{port.name}[{i}]" for port in design.graph.inputs for i in range(port.size)]
        return LEVEL1_INPUT_NAMES if self.are_level1 else plain


def standardized(rows: np.ndarray, scaling: Mapping[str, Any] | None) -> np.ndarray:
    return ((rows - scaling["mean"]) / scaling["scale"]).astype(np.float32) if scaling else rows


def needs_words(designs: Sequence[Audited]) -> bool:
    return any("vendor" in each.stages and each.design.vendor.reads_global_trigger for each in designs)


def data_kind(options: AuditOptions, designs: Sequence[Audited]) -> str:
    """How the files are read: as "level1" events, as the network's own "inputs", or as "features"."""
    design, files = designs[0].design, options.data
    if len({file.resolve() for file in files}) < len(files):
        raise InputError("A data file is given twice.")
    kinds = {is_level1(file) or file.suffix.lower() in (".txt", ".dat") for file in files}
    # Simulated whole events are also plain features, in GeV, for a network that `deploy` trained on them.
    as_deployed = isinstance(design, DeployedDesign) and all(file.suffix == ".npz" for file in files)
    if kinds == {True} and (needs_words(designs) or not as_deployed):
        return "level1"
    if options.menu_names or any(each.bits for each in designs):
        raise InputError("--recorded and --menu-names need Level-1 events with recorded bits. Give --data.")
    if needs_words(designs) and files:
        raise InputError("The RTL reads the Global Trigger's words, so all the data must be Level-1 events.")
    return "inputs" if all(_holds_inputs(file, design.graph.input_size) for file in files) else "features"


def _holds_inputs(file: Path, size: int) -> bool:
    """An .npy of the network's own inputs is taken as it is, whatever else its shape could mean."""
    if file.suffix.lower() != ".npy":
        return False
    x = map_array(file)
    return x.ndim > 1 and len(x) > 0 and prod(x.shape[1:]) == size and x.dtype.kind in "biuf"


def load_events(options: AuditOptions, designs: Sequence[Audited]) -> AuditEvents:
    design, files, limit, kind = designs[0].design, options.data, options.events, data_kind(options, designs)
    if kind == "level1":
        events = read_level1_files(files, options.menu_names, limit)
        if options.menu_names and not any(each.has_bits for each in events.level1.values()):
            raise InputError(NO_BITS_TO_NAME)
        return events
    if files and kind == "inputs" and len({file.stem for file in files}) == len(files):
        return _own_inputs(files, design.graph.input_size, limit)
    if files:
        return read_features(load_sample(files, limit), design.graph.input_size)
    count, size = limit or RANDOM_EVENTS, design.graph.input_size
    if count * size > MAX_RANDOM_VALUES:
        raise InputError(f"At most {MAX_RANDOM_VALUES // size:,} random events of this size are made.")
    if needs_words(designs):
        made = random_level1(count)
        return AuditEvents(made.origin, level1={"random": made})
    # A wrapper's events are not those of the bench, which calls the bare network.
    if not design.hls.is_wrapped and (rows := vectors.read_inputs(design.hls.folder, size)) is not None:
        return AuditEvents(f"the test vectors of {design.name}", {"vectors": rows[:limit]}, is_raw=False)
    origin = "random numbers that span the inputs' ranges, since no --data was given"
    return AuditEvents(origin, {"random": random_events(design.graph, count)}, is_raw=False)


def read_level1_files(files: Sequence[Path], menu_names: Path | None, limit: int | None) -> AuditEvents:
    classes: dict[str, Level1Events] = {}
    for file in files:
        for name, events in read_level1(file, menu_names).items():
            classes[f"{name} in {file}" if name in classes else name] = events.first(limit)
    return AuditEvents("; ".join(dict.fromkeys(each.origin for each in classes.values())), level1=classes)


def _own_inputs(files: Sequence[Path], size: int, limit: int | None) -> AuditEvents:
    arrays = {file.stem: map_array(file)[:limit] for file in files}
    try:
        require_small(files[0], sum(x.nbytes for x in arrays.values()))
    except InputError as error:
        raise InputError(f"{error} So does an audit with --workers.") from error
    classes = {name: x.reshape(-1, size) for name, x in arrays.items()}
    return AuditEvents(", ".join(file.name for file in files), classes)


def read_features(sample: Sample, size: int) -> AuditEvents:
    classes = {name: feature_rows(x, sample.kind, size // 3) for name, x in sample.classes.items()}
    return AuditEvents(
        sample.origin + ", as their hardest constituents" * sample.are_jets, classes, sample=sample
    )
