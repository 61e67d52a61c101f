"""Scanning each file that arrives in a folder. The results on disk are the record of what has been done."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path

from blindmap.dqm.monitor.results import SCAN_FORMAT, Document, dump, is_result
from blindmap.dqm.monitor.scanner import Scanner, ScanResult
from blindmap.dqm.readers import SUFFIXES
from blindmap.dqm.readers.exposures import BESIDE, table_beside
from blindmap.errors import InputError
from blindmap.files import OWNER_MARK, Outputs, atomic_path, sole_use, write_json
from blindmap.report import write_page

POLL_SECONDS = 2.0
Stamp = list[int]
"""A file's size and time of change, and those of any exposure table beside it."""
Notify = Callable[[Document], None]


def scan_to(scanner: Scanner, path: Path, out: Path, page: bool, notify: Notify | None = None) -> ScanResult:
    """Write NAME.html and then NAME.json, whose presence says that the file is done."""
    stamp, outputs = _stamp(path), _outputs(path, out)
    outputs.check()
    with (
        outputs.recording(),
        atomic_path(result_path(path, out)) as written,
        atomic_path(page_path(path, out)) if page else nullcontext() as drawn,
    ):
        result = scanner.scan(path)
        # Before the file counts as done, so that a crash repeats an alarm and does not lose it.
        if notify:
            notify(result.document)
        if drawn:
            write_page(result.page(), drawn, save_figures=False)
        with written.open("w", encoding="utf-8") as file:
            dump(result.document | {"stamp": stamp}, file)
        outputs.clear()
    return result


def _outputs(path: Path, out: Path) -> Outputs:
    """Each run has a manifest of its own, so that scans of other runs can share the folder."""
    names = result_path(path, out).name, page_path(path, out).name
    earlier = _earlier(result_path(path, out))
    scanned = is_result(earlier) and earlier["file"] == path.name
    return Outputs(out, names, adopt=scanned, mark=f".{path.name}{OWNER_MARK}")


def result_path(path: Path, out: Path) -> Path:
    return out / f"{path.name}.json"


def page_path(path: Path, out: Path) -> Path:
    return out / f"{path.name}.html"


def follow(
    scanner: Scanner,
    folder: Path,
    out: Path,
    page: bool = True,
    poll: float = POLL_SECONDS,
    idle: float | None = None,
    notify: Notify | None = None,
) -> Iterator[Document]:
    """Yield each new or changed file's result, until `idle` seconds pass with nothing to do.

    A file is read once it has stood still from one look to the next. One that cannot be read gives a
    document with an `error`, and is tried again when it changes or following starts afresh.
    """
    if not folder.is_dir():
        raise InputError(f"--follow takes a folder, and {folder} is not one.")
    with sole_use(out, ".follow.lock"):
        done = {path: _earlier(result_path(path, out)).get("stamp") for path in _look(folder)}
        before: dict[Path, Stamp] = {}
        active = time.monotonic()
        while True:
            waiting = {path: stamp for path, stamp in _look(folder).items() if done.get(path) != stamp}
            still = [path for path, stamp in waiting.items() if before.get(path) == stamp]
            for path in sorted(still, key=lambda path: (waiting[path][1], path)):
                scanner.catch_up()
                done[path] = waiting[path]
                try:
                    yield scan_to(scanner, path, out, page, notify).document
                except InputError as error:
                    failure = {"format": SCAN_FORMAT, "file": path.name, "error": str(error)}
                    # The failure may be that an old result is not ours to replace.
                    with suppress(InputError), _outputs(path, out).replacing():
                        write_json(result_path(path, out), failure)
                    yield failure
            if waiting:
                active = time.monotonic()
            elif idle is not None and time.monotonic() - active >= idle:
                return
            before = waiting
            time.sleep(poll)


def _look(folder: Path) -> dict[Path, Stamp]:
    """Hidden files are other programs' unfinished copies."""
    paths = (
        path
        for path in folder.iterdir()
        if path.suffix.lower() in SUFFIXES and not (path.name.startswith(".") or path.name.endswith(BESIDE))
    )
    return {path: stamp for path in paths if path.is_file() and (stamp := _stamp(path))}


def _stamp(path: Path) -> Stamp:
    try:
        statuses = [each.stat() for each in (path, table_beside(path)) if each]
    except FileNotFoundError:
        return []
    return [number for status in statuses for number in (status.st_size, status.st_mtime_ns)]


def _earlier(result: Path) -> Document:
    try:
        return dict(json.loads(result.read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}
