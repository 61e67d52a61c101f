"""What `blindmap dqm learn`, `refresh`, `scan` and `status` do, as calls. `blindmap` exports them."""

from functools import partial
from pathlib import Path
from typing import Any

from blindmap.dqm.monitor import learning
from blindmap.dqm.monitor.follow import scan_to
from blindmap.dqm.monitor.options import LearnOptions, ReadOptions, ScanOptions
from blindmap.dqm.monitor.scanner import Scanner, ScanResult
from blindmap.dqm.monitor.status import MonitorStatus
from blindmap.dqm.monitor.store import MonitorStore
from blindmap.errors import InputError
from blindmap.files import forcing


def learn_run(path: str | Path, store: str | Path, **options: Any) -> MonitorStatus:
    """Train a pair of members on a good run, and refresh every member's statistics on it.

    `path` is a run in any format of `dqm learn`, such as a .npy array of counts shaped (lumisections, height,
    width, depth). `store` is the folder to make or add to. `options` are the fields of `LearnOptions`.
    """
    chosen = LearnOptions(**options)
    return _take_in(path, store, partial(learning.train, size=chosen.size, seed=chosen.seed), chosen)


def refresh_run(path: str | Path, store: str | Path, *, seed: int = 0, **options: Any) -> MonitorStatus:
    """As `learn_run`, with no training. `options` are its `histograms`, `run` and `repeats`."""
    return _take_in(path, store, None, LearnOptions(seed=seed, **vars(ReadOptions(**options))))


def scan_run(
    path: str | Path,
    store: str | Path,
    out: str | Path | None = None,
    *,
    page: bool = True,
    force: bool = False,
    **options: Any,
) -> ScanResult:
    """Judge each window of a run against a store, and name the faulty channels.

    `options` are the fields of `ScanOptions`. Nothing is written unless `out` names a folder, which then gets
    NAME.json and, with `page`, NAME.html. With `force` they are replaced even if they were edited.
    """
    if out is None and force:
        raise InputError("Without `out` nothing is written, so there is nothing to force.")
    scanner = Scanner(MonitorStore(Path(store)), ScanOptions(**options))
    with forcing(force):
        return scanner.scan(Path(path)) if out is None else scan_to(scanner, Path(path), Path(out), page)


def monitor_status(store: str | Path) -> MonitorStatus:
    """The members, threshold and history of the store in this folder."""
    return MonitorStatus.of(MonitorStore(Path(store)))


def _take_in(
    path: str | Path, folder: str | Path, train: learning.Trainer | None, options: LearnOptions
) -> MonitorStatus:
    store = MonitorStore(Path(folder))
    known = store.ensemble(store.current()).layout if store.history().states or train is None else None
    with options.open(Path(path), known) as recording:
        learning.learn(recording, store, train, options)
    return MonitorStatus.of(store)
