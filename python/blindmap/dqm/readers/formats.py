"""Chooses a reader by the file's suffix."""

import errno
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from blindmap.dqm.readers.exposures import table_beside
from blindmap.dqm.readers.layout import Layout, Reading
from blindmap.dqm.readers.recording import Recording
from blindmap.errors import InputError

# By name, so that reading an array does not load uproot and pyarrow.
_READERS = {
    ".npy": ("arrays", "open_numpy"),
    ".npz": ("arrays", "open_numpy"),
    ".parquet": ("dials", "open_dials"),
    ".root": ("dqmio", "open_dqmio"),
    ".csv": ("tables", "open_csv"),
    ".h5": ("hdf5", "open_hdf5"),
    ".hdf5": ("hdf5", "open_hdf5"),
}
SUFFIXES = tuple(_READERS)
"""Of the run files that can be read."""


@contextmanager
def open_run(path: Path, layout: Layout | None = None, reading: Reading | None = None) -> Iterator[Recording]:
    """Read and check a whole file, then yield its lumisections."""
    if not path.is_file():
        raise InputError(f"{path} is {'a folder, not a run file' if path.is_dir() else 'not there'}.")
    suffix = path.suffix.lower()
    if suffix not in _READERS:
        raise InputError(f"Cannot tell the format of {path}. A run's name ends in {', '.join(SUFFIXES)}.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    with ExitStack() as kept:
        try:
            recording = _spooled(path, suffix, layout or Layout(), reading or Reading(), kept)
        except InputError as error:
            raise InputError(f"Cannot use {path}: {error}") from error
        except UnicodeDecodeError as error:
            raise InputError(f"Cannot read {path}: save it as UTF-8 text ({error}).") from error
        # Many libraries parse these bytes, and each raises errors of its own on a damaged file.
        except Exception as error:
            # No InputError, which would put the blame on the file and let --follow pass over it.
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise OSError(
                    f"{tempfile.gettempdir()} has no room to read {path}. Free some, or set TMPDIR."
                ) from error
            cause = " ".join(str(error).split())
            raise InputError(f"Cannot read {path} as a whole {suffix} file: {cause}") from error
        yield recording


def _spooled(path: Path, suffix: str, layout: Layout, reading: Reading, kept: ExitStack) -> Recording:
    """The spool goes to `kept` only once it is whole, since closing it on a full disk fails too."""
    module, function = _READERS[suffix]
    reader = getattr(import_module(f"{__package__}.{module}"), function)
    with ExitStack() as opened, reader(path, layout) as source:
        spool = opened.enter_context(tempfile.TemporaryFile())
        recording = Recording(path.name, replace(source, signed=layout.signed), reading, spool)
        if table := reading.exposure or table_beside(path):
            from blindmap.dqm.readers.columns import exposure_from

            recording.add_exposure(exposure_from(table, recording.number, recording.lumisections), table.name)
        spool.flush()
        kept.push(opened.pop_all())
    return recording
