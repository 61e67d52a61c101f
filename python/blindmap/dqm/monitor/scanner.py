"""Scanning files against a store, and the result of each."""

import json
from functools import cached_property
from pathlib import Path

from blindmap.dqm.monitor.options import ScanOptions
from blindmap.dqm.monitor.reference import NO_EXPOSURE
from blindmap.dqm.monitor.results import Document, describe
from blindmap.dqm.monitor.scanning import Scan
from blindmap.dqm.monitor.store import MonitorStore, State
from blindmap.progress import log
from blindmap.report import Page


class ScanResult:
    """What `scan_run` found in one run. In a notebook it shows the scan's page."""

    def __init__(self, scan: Scan, state: State) -> None:
        self._scan = scan
        self.document = describe(scan, state)
        """As `summary`, but each window's `channels` is an iterable, so that a long scan stays small."""

    @cached_property
    def summary(self) -> Document:
        """The scan's JSON document: a row in `windows` for each window, and in `faults` for each fault.

        Times are lumisection numbers, `z` is in standard deviations, and `factor` is seen over expected.
        """
        return dict(json.loads(json.dumps(self.document, default=list)))

    def page(self) -> Page:
        """The verdict, maps of the newest fault's window, and a timeline."""
        from blindmap.dqm.monitor.page import scan_page

        return scan_page(self._scan, self.document)

    def _repr_html_(self) -> str:
        return self.page()._repr_html_()


class Scanner:
    def __init__(self, store: MonitorStore, options: ScanOptions) -> None:
        self.store, self.options = store, options
        self._load(store.current())

    def catch_up(self) -> None:
        """Take up what has been learned or rolled back since the last look."""
        if (state := self.store.current()).id != self.state.id:
            self._load(state)

    def scan(self, path: Path) -> ScanResult:
        baseline = self._rule.baseline
        if self.options.exposure and (self._scale or baseline.per == NO_EXPOSURE):
            log.warning(
                "The store was learned without exposure, so --exposure only says when there was beam."
            )
        with self.options.open(path, self._layout) as recording:
            scan = Scan(recording, self._rule, self.options.window, self._scale, self.store.known.read())
        return ScanResult(scan, self.state)

    def _load(self, state: State) -> None:
        ensemble = self.store.ensemble(state)
        self.state, self._rule, self._layout = state, ensemble.rule(self.options), ensemble.layout
        self._scale = ensemble.scale
