"""Scanning files against a store, and the result of each."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from blindmap.dqm.monitor.known import KnownFault
from blindmap.dqm.monitor.options import ScanOptions
from blindmap.dqm.monitor.reference import NO_EXPOSURE
from blindmap.dqm.monitor.results import Document, describe
from blindmap.dqm.monitor.scanning import Scan
from blindmap.dqm.monitor.store import MonitorStore, State
from blindmap.dqm.monitor.together import against_each_other
from blindmap.dqm.readers import Recording
from blindmap.errors import InputError
from blindmap.progress import log, track
from blindmap.report import Page


class ScanResult:
    """What `scan_run` found in one run. In a notebook it shows the scan's page."""

    def __init__(self, scans: Mapping[str, Scan], document: Document) -> None:
        self._scans = scans
        self.document = document
        """As `summary`, but each window's `channels` is an iterable, so that a long scan stays small."""
        self.written: list[Path] = []
        """Its JSON and any page, if they were written."""

    @cached_property
    def summary(self) -> Document:
        """The scan's JSON document: a row in `windows` for each window, and in `faults` for each fault.

        Times are lumisection numbers, `z` is in standard deviations, and `factor` is seen over expected.
        """
        return dict(json.loads(json.dumps(self.document, default=list)))

    def page(self) -> Page:
        """The verdict, the worst histogram over its reference, and a timeline."""
        from blindmap.dqm.monitor.page import scan_page

        return scan_page(self._scans, self.document)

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

    @contextmanager
    def open(self, path: Path) -> Iterator[Recording]:
        has_exposure = any(rule.baseline.per != NO_EXPOSURE for rule in self._rules.values())
        if self.options.exposure and (self.ensemble.scale or not has_exposure):
            log.warning(
                "The store was learned without exposure, so --exposure only says when there was beam."
            )
        with self.options.open(path, self.ensemble.layout) as recording:
            yield recording

    def scan(self, recording: Recording) -> ScanResult:
        ensemble, known = self.ensemble, self.store.known.read()
        set_aside = {fault.where for fault in known if fault.holds_for(recording.number)}
        # A file may spell a histogram's name with other folders than the store does.
        spelled = dict(zip(ensemble.detector.sections, recording.detector.sections, strict=True))
        rules = {name: rule for name, rule in self._rules.items() if name not in set_aside}
        if not rules:
            raise InputError(
                "Every histogram is a known fault, so there is nothing to judge. See dqm unmask."
            )
        parts, is_compared = {name: recording.section(spelled[name]) for name in rules}, not ensemble.scale
        out_of_step = against_each_other(parts, ensemble.watched) if is_compared and len(parts) > 1 else {}
        scans = {
            name: Scan(
                parts[name],
                rule,
                self.options.window,
                ensemble.scale_of(name),
                _within(name, known),
                out_of_step.get(name),
            )
            for name, rule in track(rules.items(), "Histograms", len(rules))
        }
        document = describe(recording, scans, self.state, known)
        worst = [each["name"] for each in document["histograms"][:1]] or ensemble.histograms
        extra = {"instruction": self.store.instructions.of(worst or [ensemble.detector.name])}
        windows = document.pop("windows")
        return ScanResult(scans, document | extra | {"unwatched": ensemble.unwatched, "windows": windows})

    def _load(self, state: State) -> None:
        self.state, self.ensemble = state, self.store.ensemble(state)
        self._rules = self.ensemble.rules(self.options)


def _within(name: str, known: Sequence[KnownFault]) -> list[KnownFault]:
    """Those of one section, in its own coordinates."""
    if not name:
        return list(known)
    own = (fault for fault in known if fault.where.rpartition(":")[0] == name)
    return [fault.model_copy(update={"where": fault.where.rpartition(":")[2]}) for fault in own]
