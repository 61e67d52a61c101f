"""The options of the monitor's commands and calls. Each is checked here, and then travels as one value."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from blindmap.dqm.hcal import SubdetectorName, subdetector
from blindmap.dqm.monitor.threshold import require_rate
from blindmap.dqm.readers import Layout, Reading, Recording, Repeats, open_run, read_mask
from blindmap.dqm.readers.histograms import fits
from blindmap.dqm.zscores import WINDOW
from blindmap.emulation.emulator import require_threads
from blindmap.errors import InputError

Size = Literal["full", "quick", "tiny"]
RuleName = Literal["calibrated", "gap"]
MemberChoice = Literal["pairs", "none"]
PAIRS, MAX_PAIRS = 4, 16
KEPT_RUNS, MAX_RUNS = 4, 16
MAX_WINDOW = 500


def refuse_given(reason: str, **options: object) -> None:
    """For options that could have no effect. One that is None, False or empty was not given."""
    for name, value in options.items():
        if value is not False and value not in (None, (), []):
            raise InputError(f"{reason}. Leave out --{name.replace('_', '-')}.")


def _require_one_of(choices: object, what: str, value: str) -> None:
    if value not in get_args(choices):
        raise InputError(f"The {what} is one of {', '.join(get_args(choices))}, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a run's file."""

    mask: str | Path | None = None
    """For a detector other than HE: a .npy map with 0 for no channel, else 1 or the number of its box."""
    all_cells: bool = False
    """Take every cell of the map as a channel."""
    histograms: Sequence[str] = ()
    """The histogram of each depth, in order; or names and patterns of histograms to watch separately."""
    run: int | None = None
    """The run to take from a file that holds several."""
    detector: SubdetectorName | None = None
    """The part of HCAL, if not HE: "HB", "HO" or "HF"; or "HE17" or "HB17" for the detector of 2017."""
    signed: bool = False
    """The values are measurements such as pedestals or times, and not counts."""
    exposure: str | Path | None = None
    """A CSV of each lumisection's events, luminosity or beam state. None takes NAME.exposure.csv, if any."""
    repeats: Repeats = "refuse"
    """For copies of a lumisection that differ: "refuse", "first", "last" or "sum"."""

    def __post_init__(self) -> None:
        if self.mask and self.all_cells:
            raise InputError("Give --mask or --all-cells, not both.")
        if self.detector is not None:
            _require_one_of(SubdetectorName, "detector", self.detector)
            refuse_given("--detector has a mask of its own", mask=self.mask, all_cells=self.all_cells)
        if isinstance(self.histograms, str):
            raise InputError(f"Give a list with a histogram for each depth, as in [{self.histograms!r}].")
        _require_one_of(Repeats, "choice for repeats", self.repeats)

    @contextmanager
    def open(self, path: Path, known: Layout | None = None) -> Iterator[Recording]:
        """Read and check a run. What these options leave open is taken from `known`, a store's layout."""
        known = known or Layout()
        if known.signed is False:
            refuse_given("The store watches counts", signed=self.signed)
        detector = read_mask(Path(self.mask)) if self.mask else known.detector
        detector = subdetector(self.detector) if self.detector else detector
        if detector and detector.histograms:
            refuse_given(
                "The store watches the histograms that it first learned",
                histogram=not all(
                    any(fits(name, each) for name in known.histograms) for each in self.histograms
                ),
            )
        histograms = tuple(self.histograms) or known.histograms
        layout = Layout(detector, histograms, self.all_cells, self.signed or known.signed)
        reading = Reading(self.run, self.repeats, Path(self.exposure) if self.exposure else None)
        with open_run(path, layout, reading) as recording:
            if not recording.layout.histograms:
                refuse_given(f"{path} holds an array, and no named histograms", histogram=self.histograms)
            if not recording.detector.mask.all():
                refuse_given(f"The store, or {path}, has a mask of its own", all_cells=self.all_cells)
            yield recording


@dataclass(frozen=True, kw_only=True)
class LearnOptions(ReadOptions):
    """The keywords of `learn_run`."""

    pairs: int = PAIRS
    """Pairs of members to keep, from 1 to 16. Older ones retire."""
    size: Size = "full"
    """The paper's network ("full"); the same, trained less ("quick"); or a small one ("tiny")."""
    seed: int = 0
    """Picks the lumisections to train on, the first weights, and the channels that take trial faults."""
    runs: Sequence[int] = ()
    """In place of `run`: several runs to take from one file, in time order."""
    keep: int | None = None
    """Good runs that the reference keeps, from 1 to 16. None is as before: at first 4, or all those given."""
    members: MemberChoice | None = None
    """A pair of networks for each run ("pairs"), or "none". None is as before, and at first "pairs"."""
    golden: str | Path | None = None
    """A certification JSON, of good lumisections by run number. Only those are learned."""
    force: bool = False
    """Learn a run that the store calls bad, or cannot judge."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_one_of(Size, "size", self.size)
        if not (1 <= self.pairs <= MAX_PAIRS and 0 <= self.seed < 2**31):
            raise InputError(f"A store keeps 1 to {MAX_PAIRS} pairs, and a seed is 0 to {2**31 - 1}.")
        if self.keep is not None and not 1 <= self.keep <= MAX_RUNS:
            raise InputError(f"The reference keeps 1 to {MAX_RUNS} runs, not {self.keep}.")
        if self.runs:
            refuse_given("`runs` names the runs", run=self.run)
        if self.members is not None:
            _require_one_of(MemberChoice, "choice of members", self.members)

    def with_members(self, pairs: Sequence[object] | None, is_apart: bool = False) -> bool:
        """Whether to train, given the pairs that the store has, or None for a new store.

        Histograms that are watched apart have no networks.
        """
        if is_apart:
            refuse_given("Separate histograms have no networks", members=self.members == "pairs")
        elif self.members == "pairs" or (self.members is None and (pairs is None or pairs)):
            return True
        why = "No network is trained" if self.members else "No network is trained without --members pairs"
        refuse_given(why, size=self.size != "full", pairs=self.pairs != PAIRS)
        return False


@dataclass(frozen=True, kw_only=True)
class ScanOptions(ReadOptions):
    """The keywords of `scan_run`. The detector is the store's, so options that choose one are refused."""

    rule: RuleName = "calibrated"
    """The default rule ("calibrated"), or the paper's ("gap")."""
    window: int = WINDOW
    """T: lumisections in a window, from 1 to 500."""
    false_alarm_rate: float | None = None
    """The share of good windows that the calibrated rule may flag. None is 0.005."""
    gap: float | None = None
    """G0, the gap rule's threshold, between 0 and 1. None is 0.3."""
    threads: int = 1
    """For the emulator."""

    def __post_init__(self) -> None:
        # Checked now, or a follower would blame each file in turn.
        super().__post_init__()
        _require_one_of(RuleName, "rule", self.rule)
        chosen = {name: getattr(self, name) for name in ("mask", "all_cells", "detector", "signed")}
        refuse_given("A scan takes its detector from the store", **chosen)
        require_threads(self.threads)
        if not 1 <= self.window <= MAX_WINDOW:
            raise InputError(f"A window holds 1 to {MAX_WINDOW} lumisections, not {self.window}.")
        if self.rule == "gap":
            refuse_given("The gap rule has no stated rate", false_alarm_rate=self.false_alarm_rate)
        else:
            refuse_given("Only --rule gap has a gap threshold", gap=self.gap)
        if self.false_alarm_rate is not None:
            require_rate(self.false_alarm_rate)
        if self.gap is not None and not 0 < self.gap < 1:
            raise InputError(f"The gap threshold lies between 0 and 1, not at {self.gap:g}.")
