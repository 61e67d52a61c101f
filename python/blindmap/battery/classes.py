"""The plan's classes of events: loaded or generated, hashed, and split."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from blindmap.battery.plan import DataEntry
from blindmap.battery.reading import CheckedPlan
from blindmap.data.generate import generate
from blindmap.data.kinds import Kind
from blindmap.data.sample import Sample, load_sample, shipped_jets, split
from blindmap.errors import InputError
from blindmap.files import cache_entry, content_key
from blindmap.labels import find, folded
from blindmap.questions.columns import require_unweighted


@dataclass(frozen=True, eq=False)
class EventClass:
    name: str
    kind: Kind
    events: np.ndarray
    origin: str
    judged: bool
    """Whether it is in a pair. One that is not gives all its events to training."""

    @cached_property
    def hash(self) -> str:
        return content_key(self.events)

    @property
    def key(self) -> str:
        return f"{self.name} {self.kind} {self.hash} {self.judged}"

    @cached_property
    def rows(self) -> dict[str, np.ndarray]:
        """The disjoint training, calibration and evaluation events."""
        return (
            split(self.name, len(self.events)) if self.judged else {"training": np.arange(len(self.events))}
        )


def load_classes(checked: CheckedPlan, workers: int = 1) -> dict[str, EventClass]:
    plan = checked.plan
    paired = [name for pair in plan.pairs for name in pair]
    found: dict[str, EventClass] = {}
    # Files go first, so that a wrong name is refused before minutes of Pythia.
    for source in sorted(plan.data, key=lambda source: bool(source.generate)):
        if source.generate:
            later = (each.rename.get(name, name) for each in plan.data for name in each.generate or ())
            _require([*paired, *plan.known, *plan.panel], [*found, *later])
        sample = _sample(source, checked.folder, workers)
        _require(list(source.rename), list(map(folded, sample.classes)))
        kind = Kind.FEATURES if sample.kind is Kind.LEVEL1 else sample.kind
        for given, events in sample.classes.items():
            name = source.rename.get(folded(given), folded(given))
            if name in found:
                raise InputError(f"Two data entries hold a class {name!r}. Give one of them a `rename`.")
            found[name] = EventClass(name, kind, events, sample.origin, name in paired)
    wanted = list(dict.fromkeys([*paired, *plan.known, *plan.panel]))
    _require(wanted, list(found))
    classes = {name: found[name] for name in wanted}
    _require_no_repeats(classes)
    return classes


def _require(names: list[str], present: list[str]) -> None:
    for name in names:
        find(name, dict.fromkeys(present), "class in the plan's data called")


def _sample(source: DataEntry, folder: Path, workers: int) -> Sample:
    if source.generate:
        assert source.events
        with cache_entry("samples", content_key(source.model_dump_json()) + ".npz") as path:
            # Always remade, from the chunks that the generator keeps and knows how to check.
            generate(path, source.generate, source.events, source.seed, workers)
            sample = load_sample([path])
        return Sample(sample.classes, sample.kind, sample.origin.removeprefix(f"{path.name}: "))
    path = data_file(source, folder) or shipped_jets(str(source.shipped))
    if source.file and not source.weight:
        require_unweighted([path], 'its data entry weight = "none"')
    return load_sample([path], source.events)


def data_file(source: DataEntry, folder: Path) -> Path | None:
    """The user's own file, if the entry of a plan in `folder` names one."""
    return folder / Path(source.file).expanduser() if source.file else None


def _require_no_repeats(classes: dict[str, EventClass]) -> None:
    """The same events under two names would be trained on as one class and judged as the other."""
    seen: dict[str, str] = {}
    for name, each in classes.items():
        if (other := seen.setdefault(each.hash, name)) != name:
            raise InputError(f"The classes {other!r} and {name!r} are the same events.")
