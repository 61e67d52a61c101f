"""What `blindmap dqm learn`, `refresh`, `scan` and `status` do, as calls. `blindmap` exports them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

from blindmap.dqm.monitor import learning
from blindmap.dqm.monitor.certification import keep_certified
from blindmap.dqm.monitor.follow import scan_to
from blindmap.dqm.monitor.options import LearnOptions, ReadOptions, ScanOptions
from blindmap.dqm.monitor.scanner import Scanner, ScanResult
from blindmap.dqm.monitor.status import MonitorStatus
from blindmap.dqm.monitor.store import MonitorStore
from blindmap.dqm.monitor.wording import worst_finding
from blindmap.errors import InputError
from blindmap.files import forcing
from blindmap.progress import hushed, log

Paths = str | Path | Sequence[str | Path]


def learn_run(path: Paths, store: str | Path, **options: Any) -> MonitorStatus:
    """Add good runs to a store's reference, set its thresholds anew, and train a pair of members on each.

    `path` is a run, or a list of them in time order, in any format of `dqm learn`, such as a .npy array of
    counts shaped (lumisections, height, width, depth).
    Each is scanned first, and refused if it is bad or cannot be judged, unless `force` is given.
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
    golden: str | Path | None = None,
    force: bool = False,
    **options: Any,
) -> MonitorStatus:
    """As `learn_run`, with no training. `options` are its `histograms`, `run`, `repeats` and `exposure`."""
    chosen = LearnOptions(
        seed=seed, runs=runs, keep=keep, golden=golden, force=force, **vars(ReadOptions(**options))
    )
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
    NAME.json and, with `page`, NAME.html. Another run in a file of that name gets its identity added to them.
    With `force` they are replaced even if they were edited.
    """
    if out is None and force:
        raise InputError("Without `out` nothing is written, so there is nothing to force.")
    scanner = Scanner(MonitorStore(Path(store)), ScanOptions(**options))
    if out is None:
        with scanner.open(Path(path)) as recording:
            return scanner.scan(recording)
    with forcing(force):
        return scan_to(scanner, Path(path), Path(out), page)


def forget_run(run: str | int | Path, store: str | Path) -> MonitorStatus:
    """Remove one good run and its members from a store, and keep the others.

    `run` is its number. For one with no number, give its file, or its `identity` in the status.
    """
    opened = MonitorStore(Path(store))
    for good in learning.forget(opened, identity_in(opened, str(run))):
        log.info("Forgot %s (%s).", good.name, good.identity)
    return MonitorStatus.of(opened)


def identity_in(store: MonitorStore, run: str) -> str:
    """A file stands for the run that it holds. Anything else is left for `MonitorStore.identify`."""
    if run.isdecimal() or not Path(run).is_file():
        return run
    with ReadOptions().open(Path(run), store.ensemble(store.current()).layout) as recording, hushed():
        return learning.GivenRun.of(recording).facts.identity


def monitor_status(store: str | Path) -> MonitorStatus:
    """The members, threshold and history of the store in this folder."""
    return MonitorStatus.of(MonitorStore(Path(store)))


def _take_in(
    path: Paths, folder: str | Path, train: learning.Trainer | None, options: LearnOptions
) -> MonitorStatus:
    store, paths = MonitorStore(Path(folder)), [path] if isinstance(path, str | PathLike) else path
    if not paths or (len(paths) > 1 and len(options.runs) > 1):
        raise InputError("Give one file with several --run, or files that hold one run each.")
    scanner = Scanner(store, ScanOptions()) if store.history().states or train is None else None
    known = scanner.ensemble.layout if scanner else None
    numbers: list[int | None] = [*options.runs] or [options.run]
    given = []
    for file, number in product(map(Path, paths), numbers):
        store.require_outside(file)
        with replace(options, run=number, runs=()).open(file, known) as recording:
            name = f"{file.name}:{number}" if len(options.runs) > 1 else None
            if options.golden:
                keep_certified(recording, Path(options.golden))
            given.append(learning.GivenRun.of(recording, name))
            if scanner and not options.force:
                learning.require_same(scanner.ensemble.detector, recording.detector)
                _require_good(scanner.scan(recording).document, given[-1].facts.name)
        if options.exposure and len(paths) * len(numbers) > 1:
            from blindmap.dqm.readers.columns import require_by_run

            require_by_run(Path(options.exposure), recording.number)
        known = known or recording.layout
    learning.learn(given, store, train, options)
    return MonitorStatus.of(store)


def _require_good(scan: dict[str, Any], name: str) -> None:
    """Whatever is learned stops raising alarms."""
    if scan["verdict"] in ("bad", "unknown"):
        said = "calls it bad" if scan["verdict"] == "bad" else "cannot judge it"
        raise InputError(
            f"{name} was not learned, since the store {said}: {scan['reason']}. {worst_finding(scan)}"
            "Look at it with dqm scan. If it is good, give --force; if a fault is known, acknowledge that."
        )
