"""What `blindmap audit` is asked, as one value."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from blindmap.data.level1.words import ALGORITHM_BITS
from blindmap.deploy.questions import Questions
from blindmap.errors import InputError

AUDITED_STAGES = ("hls", "quantized", "emulator", "rtl", "netlist", "vendor")
NOT_GIVEN = "none"


@dataclass(frozen=True)
class AuditOptions:
    """The command's options. Those that are lists of text have an entry for each folder, or one for all."""

    folders: tuple[Path, ...]
    out: Path = Path("build/audit")
    data: tuple[Path, ...] = ()
    vendor: Sequence[str] = ()
    config: Sequence[str] = ()
    threshold: Sequence[str] = ()
    recorded: Sequence[str] = ()
    menu_names: Path | None = None
    reference: str | None = None
    score: str | None = None
    stage: Sequence[str] = ()
    """Besides `hls`. By default, all that each folder allows."""
    events: int | None = None
    """The most events of each class; without data, how many random ones."""
    vendor_events: int | None = None
    rtl: str | None = None
    threads: int = 1
    questions: Questions = field(default_factory=Questions)

    def __post_init__(self) -> None:
        if not self.folders:
            raise InputError("Name the folder of an hls4ml project or of a deployment.")
        if unknown := set(self.stage) - set(AUDITED_STAGES):
            raise InputError(f"An audit has no stage {unknown.pop()!r}. It has: {', '.join(AUDITED_STAGES)}.")
        if min(count for count in (self.events, self.vendor_events, self.threads) if count is not None) < 1:
            raise InputError("A count of events or threads is at least 1.")
        if self.stage and "vendor" not in self.stage and (any(self.each("vendor")) or self.vendor_events):
            raise InputError("--vendor and --vendor-events need the vendor stage. Add --stage vendor.")
        if self.reference and len(self.folders) < 2 and not self.questions.are_asked:
            raise InputError("--reference names the class whose rate counts. Give two folders, or --alpha.")
        for thresholds, bits in zip(self.thresholds, self.bits, strict=True):
            if bits and len(bits) != len(thresholds):
                raise InputError(
                    f"--recorded names {len(bits)} bits and --threshold gives {len(thresholds)}. Give one "
                    "threshold for each bit, in the same order."
                )

    def each(self, option: str) -> list[str | None]:
        """The option's value for each folder."""
        given, count = [str(each) for each in getattr(self, option)], len(self.folders)
        if count == 1 and option in ("threshold", "recorded"):
            given = [",".join(given)] * bool(given)
        if len(given) not in (0, 1, count) or (option == "vendor" and len(given) not in (0, count)):
            raise InputError(
                f"--{option} is given {len(given)} times for {count} folders. Give it once for each, in "
                f"their order, with `{NOT_GIVEN}` for a folder that has none."
            )
        values = given * (count // len(given)) if given else [NOT_GIVEN] * count
        return [None if each == NOT_GIVEN else each for each in values]

    @property
    def thresholds(self) -> list[list[int]]:
        """For each folder, the score codes at or above which it fires."""
        groups = list(map(_words, self.each("threshold")))
        for word in (word for group in groups for word in group if not re.fullmatch(r"[-+]?\d{1,18}", word)):
            raise InputError(
                f"A threshold is a whole number, not {word!r}: the score in steps of its last bit, as the "
                "firmware compares it."
            )
        return [list(map(int, group)) for group in groups]

    @property
    def bits(self) -> list[list[str]]:
        """For each folder, the recorded bits by name or number. 421-425 is five of them."""
        return [[bit for word in _words(each) for bit in _range(word)] for each in self.each("recorded")]


def _words(text: str | None) -> list[str]:
    return (text or "").replace(",", " ").split()


def _range(word: str) -> list[str]:
    ends = re.fullmatch(r"(\d{1,9})-(\d{1,9})", word)
    if ends and not int(ends[1]) <= int(ends[2]) < ALGORITHM_BITS:
        raise InputError(f"{word} is no range of bits, which are numbered 0 to {ALGORITHM_BITS - 1}.")
    return list(map(str, range(int(ends[1]), int(ends[2]) + 1))) if ends else [word]
