"""Level-1 events: what the CMS Global Trigger receives, in hardware units, and what it decided.

`read_level1` reads a test vector, a NanoAOD's L1 objects, simulated whole events, or the parquet that
`write_level1` writes. `random_level1` makes events that span the hardware's ranges.
"""

import zipfile
from pathlib import Path

from blindmap.data.level1.events import LEVEL1_INPUT_NAMES, Level1Events
from blindmap.data.level1.made import from_objects, random_level1
from blindmap.data.level1.menu import read_menu
from blindmap.data.level1.stored import holds_level1, read_stored, write_level1
from blindmap.data.level1.vectors import is_test_vector, read_test_vector
from blindmap.data.readers import parsing, require_file

__all__ = ["LEVEL1_INPUT_NAMES", "Level1Events", "is_level1", "random_level1", "read_level1", "write_level1"]

_OBJECT_SUFFIXES = (".npz", ".npy", ".h5", ".hdf5", ".hdf")


def is_level1(path: Path) -> bool:
    """Whether the file's names or first line are those of Level-1 events. It may yet be damaged."""
    require_file(path)
    suffix = path.suffix.lower()
    with parsing(path):
        if suffix == ".root":
            from blindmap.data.level1.nano import has_level1_objects
            from blindmap.data.readers.branches import open_events

            with open_events(path) as branches:
                return branches is not None and has_level1_objects(branches)
        if suffix == ".parquet":
            return holds_level1(path)
        if suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                return {"particles.npy", "command.npy"} <= set(archive.namelist())
        return is_test_vector(path)


def read_level1(path: Path, menu_names: Path | None = None) -> dict[str, Level1Events]:
    """The events by class: the file's stem, or the classes that it names.

    `menu_names` is a CSV of `bit` and `name`, after which a recorded bit goes by either.
    """
    require_file(path)
    menu = None if menu_names is None else read_menu(menu_names)
    suffix = path.suffix.lower()
    with parsing(path):
        if suffix == ".root":
            from blindmap.data.level1.nano import read_nano

            classes = {path.stem: read_nano(path)}
        elif suffix == ".parquet":
            classes = read_stored(path)
        elif suffix in _OBJECT_SUFFIXES:
            classes = from_objects(path)
        else:
            classes = {path.stem: read_test_vector(path)}
    return classes if menu is None else {name: events.named(menu) for name, events in classes.items()}
