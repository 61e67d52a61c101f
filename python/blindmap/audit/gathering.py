"""All of an audit's events: what was stored of each file, put together class by class."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

import numpy as np

from blindmap.audit.file_task import FileResult
from blindmap.data.kinds import Kind
from blindmap.data.level1 import Level1Events
from blindmap.data.level1.events import NO_CROSSING
from blindmap.data.level1.prescales import Seeds
from blindmap.emulation.events import spread
from blindmap.errors import InputError
from blindmap.labels import Labels

MAX_FILES_NAMED = 10


@dataclass(frozen=True)
class FileScores:
    """One design's scores of every event of many files."""

    stage: str
    """The one that gave them."""
    readings: Mapping[str, np.ndarray]
    """(events,) for each reading of pT. They are float32 where that is exact."""


@dataclass(frozen=True)
class _Piece:
    """One class of one file."""

    file: Path
    result: FileResult
    number: int
    name: str
    span: slice
    """Among the file's events."""

    def __len__(self) -> int:
        return self.span.stop - self.span.start

    @property
    def shared(self) -> slice:
        """Its part of the file's share."""
        return slice(*np.searchsorted(self.result["share"], [self.span.start, self.span.stop]))


@dataclass(frozen=True)
class AuditEvents:
    """Events are numbered through the classes, in order."""

    origin: str
    pieces: Mapping[str, Sequence[tuple[str, int]]]
    """For each class: what each of its files is called, and how many of its events that has."""
    rows: np.ndarray
    """(events, inputs): those that the slow stages run."""
    held: np.ndarray
    """The number of each of those."""
    words: Mapping[str, np.ndarray]
    """The same as the Global Trigger's words, if RTL reads those."""
    station_phi: np.ndarray | None
    """Their muons' phi at the station where that is known, if bits are compared."""
    level1: Mapping[str, Level1Events]
    """For the recorded bits. They have no objects."""
    columns: Mapping[str, np.ndarray]
    searched: Sequence[str]
    """The kinematics, among `columns`."""
    scored: Mapping[str, FileScores]
    """By design. Empty if all events are held."""
    seeds: Mapping[str, Seeds]
    """The menu's seeds, for each class that records them."""
    in_menu: Mapping[str, np.ndarray]
    """For the same classes, whether any of those fired."""
    pileup: Mapping[str, np.ndarray]

    def __len__(self) -> int:
        return sum(self.sizes.values())

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {name: sum(size for _, size in pieces) for name, pieces in self.pieces.items()}

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Each class's events."""
        ends = accumulate(self.sizes.values())
        return {name: slice(end - n, end) for (name, n), end in zip(self.sizes.items(), ends, strict=True)}

    @cached_property
    def labels(self) -> Labels:
        """Each event's class."""
        codes = np.arange(len(self.sizes), dtype=np.min_scalar_type(len(self.sizes)))
        return Labels.from_codes(np.repeat(codes, list(self.sizes.values())), list(self.sizes))

    def place(self, event: int) -> str:
        """Where to find an event."""
        name, span = next(each for each in self.spans.items() if event < each[1].stop)
        number, pieces = event - span.start, self.pieces[name]
        if len(pieces) == 1:
            return self.level1[name].place(number) if self.level1 else f"event {number} of {name}"
        ends = list(accumulate(size for _, size in pieces))
        (called, size), end = next(each for each in zip(pieces, ends, strict=True) if number < each[1])
        return f"event {number - end + size} of {called}"


def is_small(array: str) -> bool:
    """Whether `gather` wants this array of every file at once. It asks for the others one by one."""
    return not array.startswith(("scores ", "column "))


def gather(
    files: Mapping[Path, FileResult],
    read: Callable[[Path, str], np.ndarray],
    globbed: Mapping[Path, str],
    scorers: Mapping[str, tuple[str, Sequence[str]]],
    share: int | None,
) -> AuditEvents:
    """`read` gives a file's large array, and `globbed` the class of a file that a glob matched.

    `scorers` has each design's stage and readings of pT. At most `share` events are held.
    """
    kinds = {result["kind"] for result in files.values()}
    if len(kinds) > 1 and kinds != {Kind.LEVEL1, Kind.FEATURES}:
        raise InputError(f"The data files hold different kinds of event: {', '.join(sorted(kinds))}.")
    is_level1, first_file = kinds == {Kind.LEVEL1}, next(iter(files.values()))
    classes = _by_class(files, globbed, is_level1)
    pieces = [piece for group in classes.values() for piece in group]
    firsts = np.cumsum([0, *map(len, pieces)])[:-1].tolist()
    held = np.concatenate(
        [p.result["share"][p.shared] - p.span.start + first for p, first in zip(pieces, firsts, strict=True)]
    )
    chosen = spread(len(held), share) if share else slice(None)

    def of_share(name: str) -> np.ndarray:
        return np.concatenate([piece.result[name][piece.shared] for piece in pieces])[chosen]

    def of_all(name: Callable[[FileResult], str]) -> np.ndarray:
        whole = np.zeros(sum(map(len, pieces)), read(pieces[0].file, name(pieces[0].result)).dtype)
        for piece, first in zip(pieces, firsts, strict=True):
            part = read(piece.file, name(piece.result))[piece.span]
            whole = whole.astype(np.result_type(whole, part), copy=False)
            whole[first : first + len(piece)] = part
        return whole

    def column(name: str) -> np.ndarray:
        return of_all(lambda result: f"column {result['columns'].index(name)}")

    def scores(number: int, pt: str) -> np.ndarray:
        return of_all(lambda _: f"scores {number} {pt}")

    names = [
        name for name in first_file["columns"] if all(name in result["columns"] for result in files.values())
    ]
    in_menu, pileup = (
        {name: found for name, group in classes.items() if (found := _joined(array, group)) is not None}
        for array in ("menu", "pileup")
    )
    return AuditEvents(
        _origin(files, classes),
        {
            name: [(f"{p.name} in {p.file}" if p.name != p.file.stem else str(p.file), len(p)) for p in group]
            for name, group in classes.items()
        },
        of_share("rows"),
        held[chosen],
        {key.split()[1]: of_share(key) for key in first_file if key.startswith("words ")},
        of_share("station phi") if all("station phi" in result for result in files.values()) else None,
        {name: _decisions(name, group) for name, group in classes.items() if is_level1},
        {name: column(name) for name in names},
        [name for name in first_file.get("searched", ()) if name in names],
        {
            name: FileScores(
                stage,
                {pt: scores(number, pt) for pt in readings},
            )
            for number, (name, (stage, readings)) in enumerate(scorers.items())
        },
        {name: _seeds(classes[name]) for name in in_menu},
        in_menu,
        pileup,
    )


def _by_class(
    files: Mapping[Path, FileResult], globbed: Mapping[Path, str], is_level1: bool
) -> dict[str, list[_Piece]]:
    classes: dict[str, list[_Piece]] = {}
    for file, result in files.items():
        first, glob = 0, globbed.get(file)
        for number, (name, size) in enumerate(result["sizes"].items()):
            joins = glob if glob and list(result["sizes"]) == [file.stem] else name
            if (
                is_level1
                and not glob
                and name in classes
                and not (result["is_open_data"] and name != file.stem)
            ):
                joins = f"{name} in {file}"
            classes.setdefault(joins, []).append(
                _Piece(file, result, number, name, slice(first, first + size))
            )
            first += size
    return classes


def _origin(files: Mapping[Path, FileResult], classes: Mapping[str, Sequence[_Piece]]) -> str:
    origins = list(dict.fromkeys(result["origin"] for result in files.values()))
    are_names = origins == list(dict.fromkeys(file.name for file in files))
    said = (", " if are_names else "; ").join(origins)
    if len(origins) > MAX_FILES_NAMED:
        said = f"{origins[0]}; and {len(files) - 1:,} more files"
    joined = Counter({name: len(group) for name, group in classes.items() if len(group) > 1})
    return said + "".join(
        f"; class {name} joins {n:,} files" for name, n in joined.most_common(MAX_FILES_NAMED)
    )


def _decisions(name: str, pieces: Sequence[_Piece]) -> Level1Events:
    """A class's recorded bits, without its objects."""
    facts = [piece.result["level1"][piece.number] for piece in pieces]
    kinds = [(each["numbered"], bool(each["menu"]), each["named"]) for each in facts]
    for piece in (piece for piece, kind in zip(pieces, kinds, strict=True) if kind != kinds[0]):
        raise InputError(
            f"{piece.file} and {pieces[0].file} record their bits differently. Audit them apart."
        )
    bits = {
        bit: np.concatenate([piece.result.pop(f"bit {piece.number} {n}") for piece in pieces])
        for n, bit in enumerate(facts[0]["named"])
    }
    bx = _joined("bx", pieces)
    return Level1Events(
        {},
        np.broadcast_to(np.int32(NO_CROSSING), sum(map(len, pieces))) if bx is None else bx,
        facts[0]["origin"],
        facts[0]["where"] if len(pieces) == 1 else f"the {len(pieces):,} files of {name}",
        bits,
        {bit: number for each in facts for bit, number in each["menu"].items()},
        facts[0]["numbered"],
        are_after_prescale=any(each["are_after_prescale"] for each in facts),
    )


def _joined(array: str, pieces: Sequence[_Piece]) -> np.ndarray | None:
    """None unless every piece has it."""
    parts = [piece.result.pop(f"{array} {piece.number}", None) for piece in pieces]
    return None if any(each is None for each in parts) else np.concatenate(parts) if parts[1:] else parts[0]


def _seeds(pieces: Sequence[_Piece]) -> Seeds:
    """A seed is absent if any of the pieces lacks it."""
    each = [Seeds(*piece.result["level1"][piece.number]["seeds"]) for piece in pieces]
    present = dict.fromkeys(name for x in each for name in x.present)
    absent = list(dict.fromkeys(name for x in each for name in x.absent))
    return Seeds([name for name in present if name not in absent], absent, any(x.by_index for x in each))
