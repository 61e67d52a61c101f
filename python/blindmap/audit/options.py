"""What `blindmap audit` is asked, as one value."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from blindmap.comparison.run import AUDITED_STAGES, require_rtl_events
from blindmap.data.level1.words import ALGORITHM_BITS
from blindmap.errors import InputError
from blindmap.questions.rates import Questions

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
    rtl_events: int | None = None
    hls_events: int | None = None
    """The slow stages' share. The emulator scores the rest."""
    workers: int | None = None
    scheduler: str | None = None
    globbed: Mapping[Path, str] = field(default_factory=dict)
    """The class of each file of `data` that a glob matched, unless the file names its own."""
    prescales: Path | None = None
    prescale_column: str | None = None
    replaces: Sequence[str] = ()
    input_hz: float | None = None
    """The rate of the reference's events."""
    prove: bool = False
    time_limit: float | None = None
    """Seconds that a proof may search for, where matching leaves a doubt."""
    is_long: bool = False
    """Whether `data` has more of the open Level-1 data than the slow stages could run."""

    def __post_init__(self) -> None:
        if not self.folders:
            raise InputError("Name the folder of an hls4ml project or of a deployment.")
        if unknown := set(self.stage) - set(AUDITED_STAGES):
            raise InputError(f"An audit has no stage {unknown.pop()!r}. It has: {', '.join(AUDITED_STAGES)}.")
        counts = self.events, self.vendor_events, self.hls_events, self.workers, self.threads
        if min(count for count in counts if count is not None) < 1:
            raise InputError("A count of events, workers or threads is at least 1.")
        require_rtl_events(self.rtl_events)
        if self.time_limit is not None and not (self.prove and self.time_limit > 0):
            raise InputError("--time-limit is a number of seconds above 0, and needs --prove.")
        if self.workers and self.scheduler:
            raise InputError("Give --workers or --scheduler, not both.")
        if self.goes_by_file and not self.data:
            raise InputError("--workers, --scheduler and --hls-events apply to files of events. Give --data.")
        if self.hls_events and max(self.rtl_events or 0, self.vendor_events or 0) > self.hls_events:
            raise InputError("RTL is compared with the C++, so it can run no more events than --hls-events.")
        if self.stage and "vendor" not in self.stage and (any(self.each("vendor")) or self.vendor_events):
            raise InputError("--vendor and --vendor-events need the vendor stage. Add --stage vendor.")
        if (self.input_hz or self.prescales or self.replaces) and not self.data:
            raise InputError("Rates and menus are measured on your own events. Give --data.")
        for thresholds, bits in zip(self.thresholds, self.bits, strict=True):
            if bits and len(bits) != len(thresholds):
                raise InputError(
                    f"--recorded names {len(bits)} bits and --threshold gives {len(thresholds)}. Give one "
                    "threshold for each bit, in the same order."
                )

    @property
    def goes_by_file(self) -> bool:
        """Whether files are scored one by one, and only a share of their events is held in memory."""
        return bool(self.globbed or self.workers or self.scheduler or self.hls_events or self.is_long)

    def each(self, option: str) -> list[str | None]:
        """The option's value for each folder."""
        given, count = [str(each) for each in getattr(self, option)], len(self.folders)
        if given and count == 1 and option in ("threshold", "recorded"):
            given = [",".join(given)]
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
