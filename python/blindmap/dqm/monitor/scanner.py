"""Scanning files against a store, and writing each one's JSON and page."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from blindmap.dqm.monitor.ensemble import RuleName
from blindmap.dqm.monitor.results import Document, describe
from blindmap.dqm.monitor.scanning import Scan
from blindmap.dqm.monitor.store import MonitorStore, State
from blindmap.dqm.monitor.threshold import FALSE_ALARM_RATE, require_rate
from blindmap.dqm.readers import Reading, open_run
from blindmap.dqm.zscores import GAP_THRESHOLD, WINDOW
from blindmap.emulation.emulator import require_threads
from blindmap.errors import InputError
from blindmap.report import write_page

MAX_WINDOW = 500


@dataclass(frozen=True)
class Settings:
    rule: RuleName = "calibrated"
    window: int = WINDOW
    rate: float = FALSE_ALARM_RATE
    gap: float = GAP_THRESHOLD
    reading: Reading = field(default_factory=Reading)
    histograms: tuple[str, ...] = ()
    """In place of those that the store learned from."""
    threads: int = 1

    def __post_init__(self) -> None:
        # Checked now, or a follower would blame each file in turn.
        if not 1 <= self.window <= MAX_WINDOW:
            raise InputError(f"A window holds 1 to {MAX_WINDOW} lumisections, not {self.window}.")
        if not 0 < self.gap < 1:
            raise InputError(f"The gap threshold lies between 0 and 1, not at {self.gap:g}.")
        require_rate(self.rate)
        require_threads(self.threads)


class Scanner:
    def __init__(self, store: MonitorStore, settings: Settings) -> None:
        self.store, self.settings = store, settings
        self._load(store.current())

    def catch_up(self) -> None:
        """Take up what has been learned or rolled back since the last look."""
        if (state := self.store.current()).id != self.state.id:
            self._load(state)

    def scan(self, path: Path, page: Path | None = None) -> Document:
        with open_run(path, self._layout, self.settings.reading) as recording:
            scan = Scan(recording, self._rule, self.settings.window)
        document = describe(scan, self.state)
        if page is not None:
            from blindmap.dqm.monitor.page import scan_page

            write_page(scan_page(scan, document), page, save_figures=False)
        return document

    def _load(self, state: State) -> None:
        ensemble, settings = self.store.ensemble(state), self.settings
        members = [replace(member, threads=settings.threads) for member in ensemble.members]
        self._rule = replace(ensemble.rule(settings.rule, settings.rate, settings.gap), members=members)
        self._layout = replace(ensemble.layout, histograms=settings.histograms or ensemble.histograms)
        self.state = state
