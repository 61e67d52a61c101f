"""Scanning each file that arrives in a folder. The results on disk are the record of what has been done."""

import glob
import json
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path

from blindmap.dqm.monitor.results import SCAN_FORMAT, Document, dump, identity, is_result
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


def scan_to(
    scanner: Scanner,
    path: Path,
    out: Path,
    page: bool,
    notify: Notify | None = None,
    spared: Path | None = None,
) -> ScanResult:
    """Write NAME.html and then NAME.json, which marks the file as done. Neither may be `spared`."""
    stamp = _stamp(path)
    with scanner.open(path) as recording:
        name = _free_name(path.name, identity(recording), recording.number, out)
        outputs, written, drawn = _outputs(path, name, out), out / f"{name}.json", out / f"{name}.html"
        if spared and spared.resolve() in (written.resolve(), drawn.resolve()):
            raise InputError(f"--good-list would replace the result {spared}. Choose another name.")
        outputs.check()
        with (
            outputs.recording(),
            atomic_path(written) as document,
            atomic_path(drawn) if page else nullcontext() as picture,
        ):
            result = scanner.scan(recording)
            # Before the file counts as done, so that a crash repeats an alarm and does not lose it.
            if notify:
                notify(result.document)
            if picture:
                write_page(result.page(), picture, save_figures=False)
            with document.open("w", encoding="utf-8") as file:
                dump(result.document | {"stamp": stamp}, file)
            outputs.clear()
    result.written = [written, drawn] if page else [written]
    return result


def _free_name(name: str, run: str | None, number: int, out: Path) -> str:
    """The file's own, unless another run's result has that. One that failed has no `run`."""
    earlier = _earlier(out / f"{name}.json")
    is_same = (
        earlier["identity"] == run if "identity" in earlier else run and (earlier.get("run") or 0) == number
    )
    return name if is_same or "windows" not in earlier else f"{name}.{run or 'error'}"


def _outputs(path: Path, name: str, out: Path) -> Outputs:
    """Each run has a manifest of its own, so that scans of other runs can share the folder."""
    earlier = _earlier(out / f"{name}.json")
    scanned = is_result(earlier) and earlier["file"] == path.name
    return Outputs(out, (f"{name}.json", f"{name}.html"), adopt=scanned, mark=f".{name}{OWNER_MARK}")


def _last_stamp(path: Path, out: Path) -> Stamp | None:
    """The file's own, if a result in `out` is of it as it is now."""
    results = (out / f"{path.name}.json", *out.glob(f"{glob.escape(path.name)}.*.json"))
    return next((stamp for each in results if (stamp := _earlier(each).get("stamp")) == _stamp(path)), None)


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
        done = {path: _last_stamp(path, out) for path in _look(folder)}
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
                    name = _free_name(path.name, None, 0, out)
                    with suppress(InputError), _outputs(path, name, out).replacing():
                        write_json(out / f"{name}.json", failure)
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
