"""Global Trigger test vectors: a line for each bunch crossing, of hexadecimal words."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from blindmap.data.arrays import require_small
from blindmap.data.level1.events import ORBIT_CROSSINGS, TEST_VECTOR, Level1Events
from blindmap.data.level1.words import ALGORITHM_BITS, empty_words
from blindmap.errors import InputError
from blindmap.progress import log, track

_LONGEST_LINE = 1 << 16
# The hexadecimal digits of each kind of word.
_DIGITS = {
    "mu": 16,
    "eg": 8,
    "tau": 8,
    "jet": 8,
    "sums": 8,
    "spare": 8,
    "external": 64,
    "algorithm": 128,
    "OR": 1,
}
_TODAY = {
    "mu": 8,
    "eg": 12,
    "tau": 12,
    "jet": 12,
    "sums": 6,
    "spare": 6,
    "external": 1,
    "algorithm": 1,
    "OR": 1,
}
_EARLY = _TODAY | {"tau": 8, "sums": 4, "spare": 0}
# By the words on a line, the crossing number included.
_LAYOUTS = {1 + sum(layout.values()): layout for layout in (_TODAY, _EARLY)}


def _lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the words of each line that is not blank or a comment."""
    with path.open(encoding="utf-8-sig", errors="replace") as text:
        for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), start=1):
            if words := line.partition("#")[0].partition("//")[0].partition("--")[0].split():
                yield number, words


def is_test_vector(path: Path) -> bool:
    """Whether the first line has a muon's word among its first two."""
    _, words = next(_lines(path), (0, []))
    return any(re.fullmatch("[0-9a-fA-F]{16}", word) for word in words[:2])


def read_test_vector(path: Path) -> Level1Events:
    """Every crossing, with its 512 algorithm bits. A damaged line is refused by its number."""
    require_small(path, size := path.stat().st_size)
    first, words = next(_lines(path), (0, []))
    if not words:
        raise InputError(f"{path} holds no events.")
    layout = _LAYOUTS.get(len(words), _TODAY)
    kinds = [kind for kind, count in layout.items() for _ in range(count)]
    patterns = ["[0-9]{1,9}", *(f"[0-9a-fA-F]{{{_DIGITS[kind]}}}" for kind in kinds)]
    whole_line = re.compile(" ".join(patterns))
    crossings, packed = [], bytearray()
    expected = size // len(" ".join(words))
    for line, words in track(_lines(path), f"reading {path.name}", expected):
        if not whole_line.fullmatch(" ".join(words)):
            raise InputError(f"{path}, line {line}: {_fault(words, kinds, patterns, line == first)}")
        crossings.append(int(words[0]))
        packed += bytes.fromhex("".join(words[1:-1]))
    if len(crossings) % ORBIT_CROSSINGS:
        log.info("%s has %s crossings; a whole orbit has 3,564.", path.name, f"{len(crossings):,}")
    raw, bits = _decode(np.frombuffer(packed, np.uint8).reshape(len(crossings), -1), layout)
    origin = f"{path.name}: {TEST_VECTOR}"
    return Level1Events(raw, np.array(crossings, np.int32), origin, path.name, bits, numbered=True)


def _fault(words: list[str], kinds: list[str], patterns: list[str], first: bool) -> str:
    if len(words) != len(patterns):
        cause = (
            "the file is cut short or a word is missing"
            if len(words) < len(patterns)
            else "there are too many"
        )
        return (
            f"it has {len(words)} words, and a test vector's line has {len(patterns)}, so {cause}"
            f"{', or this is not a Global Trigger test vector' if first else ''}."
        )
    at = next(at for at, word in enumerate(words) if not re.fullmatch(patterns[at], word))
    wanted = f"{_DIGITS[kinds[at - 1]]} hexadecimal digits ({kinds[at - 1]})" if at else "a crossing number"
    return f"word {at + 1} is {words[at][:40]!r}, and should be {wanted}."


def _decode(
    lines: np.ndarray, layout: Mapping[str, int]
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """(crossings, bytes) -> the objects' words, and the bits that are ever set."""
    ends = np.cumsum([count * _DIGITS[kind] // 2 for kind, count in layout.items()])
    parts = dict(zip(layout, np.split(lines, ends[:-1], axis=1), strict=True))
    raw = empty_words(len(lines))
    for kind, words in raw.items():
        words[:, : layout[kind]] = np.ascontiguousarray(parts[kind]).view(f">u{_DIGITS[kind] // 2}")
    fired = np.unpackbits(parts["algorithm"][:, ::-1], axis=1, bitorder="little").astype(bool).T
    return raw, {f"bit_{bit}": fired[bit].copy() for bit in range(ALGORITHM_BITS) if fired[bit].any()}
