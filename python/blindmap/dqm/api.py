"""What `blindmap dqm learn`, `refresh`, `scan` and `status` do, as calls. `blindmap` exports them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from os import PathLike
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

Paths = str | Path | Sequence[str | Path]


def learn_run(path: Paths, store: str | Path, **options: Any) -> MonitorStatus:
    """Add good runs to a store's reference, set its thresholds anew, and train a pair of members on each.

    `path` is a run, or a list of them in time order, in any format of `dqm learn`, such as a .npy array of
    counts shaped (lumisections, height, width, depth).
    `store` is the folder to make or add to. `options` are the fields of `LearnOptions`.
    """
    chosen = LearnOptions(**options)
    return _take_in(path, store, partial(learning.train, size=chosen.size, seed=chosen.seed), chosen)


def refresh_run(
    path: Paths,
    store: str | Path,
    *,
    seed: int = 0,
    runs: Sequence[int] = (),
    keep: int | None = None,
    **options: Any,
) -> MonitorStatus:
    """As `learn_run`, with no training. `options` are its `histograms`, `run`, `repeats` and `exposure`."""
    chosen = LearnOptions(seed=seed, runs=runs, keep=keep, **vars(ReadOptions(**options)))
    return _take_in(path, store, None, chosen)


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
    path: Paths, folder: str | Path, train: learning.Trainer | None, options: LearnOptions
) -> MonitorStatus:
    store, paths = MonitorStore(Path(folder)), [path] if isinstance(path, str | PathLike) else path
    if not paths or (len(paths) > 1 and len(options.runs) > 1):
        raise InputError("Give one file with several --run, or files that hold one run each.")
    known = store.ensemble(store.current()).layout if store.history().states or train is None else None
    numbers: list[int | None] = [*options.runs] or [options.run]
    given = []
    for file, number in product(map(Path, paths), numbers):
        store.require_outside(file)
        with replace(options, run=number, runs=()).open(file, known) as recording:
            name = f"{file.name}:{number}" if len(options.runs) > 1 else None
            given.append(learning.GivenRun.of(recording, name))
        if options.exposure and len(paths) * len(numbers) > 1:
            from blindmap.dqm.readers.columns import require_by_run

            require_by_run(Path(options.exposure), recording.number)
        known = known or recording.layout
    learning.learn(given, store, train, options)
    return MonitorStatus.of(store)
