"""Put together what was kept of each file, class by class."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from blindmap.audit.census import Census, FileScores
from blindmap.audit.events import NO_BITS_TO_NAME, AuditEvents
from blindmap.audit.file_task import Scorer
from blindmap.audit.options import AuditOptions
from blindmap.data.level1 import Level1Events
from blindmap.deploy.agreement import spread
from blindmap.errors import InputError
from blindmap.tasks import Result

MAX_FILES_NAMED = 10


@dataclass(frozen=True)
class _Piece:
    """One class of one file."""

    file: Path
    result: Result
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
class SharedEvents(AuditEvents):
    """The events that the slow stages run."""

    held: np.ndarray = field(kw_only=True)
    """Each one's number among all the events."""
    held_words: Mapping[str, np.ndarray] = field(kw_only=True)
    pieces: Sequence[tuple[int, str]] = field(kw_only=True)
    """The first event of each class of each file, and what it is called."""
    is_level1: bool = field(kw_only=True)

    @property
    def are_level1(self) -> bool:
        return self.is_level1

    def among_all(self, chosen: np.ndarray) -> np.ndarray:
        return self.held[chosen]

    def words(self, chosen: np.ndarray) -> dict[str, np.ndarray] | None:
        return {kind: words[chosen] for kind, words in self.held_words.items()} or None

    def place(self, event: int) -> str:
        first, name = next(each for each in reversed(self.pieces) if each[0] <= self.held[event])
        return f"event {self.held[event] - first} of {name}"


def is_small(array: str) -> bool:
    """Whether `gather` wants this array of every file at once. It asks for the others one by one."""
    return not array.startswith(("scores ", "column "))


def gather(
    results: Sequence[Result],
    read: Callable[[Path, str], np.ndarray],
    options: AuditOptions,
    scorers: Mapping[str, Scorer],
    share: int,
) -> tuple[AuditEvents, Census]:
    """`results` are by file, and `read` gives a file's large array. At most `share` events are held."""
    is_level1 = results[0]["is_level1"]
    if options.menu_names and not any(result["has_bits"] for result in results):
        raise InputError(NO_BITS_TO_NAME)
    classes = _by_class(results, options, is_level1)
    pieces = [piece for group in classes.values() for piece in group]
    firsts = np.cumsum([0, *map(len, pieces)])[:-1].tolist()
    held = np.concatenate(
        [p.result["share"][p.shared] - p.span.start + first for p, first in zip(pieces, firsts, strict=True)]
    )
    chosen = spread(len(held), share)

    def of_share(name: str) -> np.ndarray:
        return np.concatenate([piece.result[name][piece.shared] for piece in pieces])[chosen]

    def of_all(name: str) -> np.ndarray:
        whole = np.zeros(sum(map(len, pieces)), read(pieces[0].file, name).dtype)
        for piece, first in zip(pieces, firsts, strict=True):
            part = read(piece.file, name)[piece.span]
            whole = whole.astype(np.result_type(whole, part), copy=False)
            whole[first : first + len(piece)] = part
        return whole

    origin, rows = _origin(results, classes, options), of_share("rows")
    events = SharedEvents(
        origin,
        {"share": rows},
        held=held[chosen],
        held_words={key.split()[1]: of_share(key) for key in results[0] if key.startswith("words ")},
        pieces=[
            (first, f"{p.name} in {p.file}" if p.name != p.file.stem else str(p.file))
            for p, first in zip(pieces, firsts, strict=True)
        ],
        is_level1=is_level1,
    )
    scored = {
        name: FileScores(
            scorer.stage,
            {pt: of_all(f"scores {number} {pt}") for pt in scorer.readings},
            np.concatenate([result[f"highest {number}"] for result in results]),
        )
        for number, (name, scorer) in enumerate(scorers.items())
    }
    level1 = {name: _decisions(name, group) for name, group in classes.items() if results[0].get("level1")}
    columns = {name: of_all(f"column {n}") for n, name in enumerate(results[0].get("columns", ()))}
    sizes = {name: sum(map(len, group)) for name, group in classes.items()}
    return events, Census(origin, sizes, level1, columns, results[0].get("searched", []), scored)


def _by_class(results: Sequence[Result], options: AuditOptions, is_level1: bool) -> dict[str, list[_Piece]]:
    classes: dict[str, list[_Piece]] = {}
    for file, result in zip(options.data, results, strict=True):
        first, glob = 0, options.globbed.get(file)
        for number, (name, size) in enumerate(result["sizes"].items()):
            joins = glob if glob and list(result["sizes"]) == [file.stem] else name
            if is_level1 and not glob and name in classes:
                joins = f"{name} in {file}"
            classes.setdefault(joins, []).append(
                _Piece(file, result, number, name, slice(first, first + size))
            )
            first += size
    return classes


def _origin(results: Sequence[Result], classes: Mapping[str, Sequence[_Piece]], options: AuditOptions) -> str:
    origins = list(dict.fromkeys(result["origin"] for result in results))
    are_names = origins == list(dict.fromkeys(file.name for file in options.data))
    said = (", " if are_names else "; ").join(origins)
    if len(origins) > MAX_FILES_NAMED:
        said = f"{origins[0]}; and {len(results) - 1:,} more files"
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
    bits: dict[str, np.ndarray] = {}
    first, size = 0, sum(map(len, pieces))
    for piece, each in zip(pieces, facts, strict=True):
        for n, bit in enumerate(each["bits"]):
            if bit not in bits:
                bits[bit] = np.zeros(size, bool)
            bits[bit][first : first + len(piece)] = piece.result.pop(f"bit {piece.number} {n}")
        first += len(piece)
    bx = np.concatenate([piece.result[f"bx {piece.number}"] for piece in pieces])
    where = facts[0]["where"] if len(pieces) == 1 else f"the {len(pieces):,} files of {name}"
    menu = {bit: number for each in facts for bit, number in each["menu"].items()}
    return Level1Events({}, bx, where, where, bits, menu, facts[0]["numbered"])
