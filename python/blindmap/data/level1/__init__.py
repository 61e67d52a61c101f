"""Level-1 events: what the CMS Global Trigger receives, in hardware units, and what it decided.

`read_level1` reads a test vector, CMS's open Level-1 data, an L1Ntuple, a NanoAOD's L1 objects, simulated
whole events, or the parquet that `write_level1` writes.
`random_level1` makes events that span the hardware's ranges.
"""

import zipfile
from pathlib import Path

from blindmap.data.level1.events import LEVEL1_INPUT_NAMES, Level1Events
from blindmap.data.level1.made import from_objects, random_level1
from blindmap.data.level1.menu import read_menu
from blindmap.data.level1.open_data import OpenData
from blindmap.data.level1.open_tables import is_open_data
from blindmap.data.level1.stored import holds_level1, read_stored, write_level1
from blindmap.data.level1.vectors import is_test_vector, read_test_vector
from blindmap.data.readers import parsing, require_file

__all__ = ["LEVEL1_INPUT_NAMES", "Level1Events", "is_level1", "random_level1", "read_level1", "write_level1"]

_OBJECT_SUFFIXES = (".npz", ".npy", ".h5", ".hdf5", ".hdf")


def is_level1(path: str | Path) -> bool:
    """Whether the file's names or first line are those of Level-1 events. It may yet be damaged."""
    path = Path(path)
    if is_open_data(path):
        return True
    require_file(path)
    suffix = path.suffix.lower()
    with parsing(path):
        if suffix == ".root":
            from blindmap.data.level1.root import holds_level1_trees

            return holds_level1_trees(path)
        if suffix == ".parquet":
            return holds_level1(path)
        if suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                return {"particles.npy", "command.npy"} <= set(archive.namelist())
        return is_test_vector(path)


def read_level1(path: str | Path, menu_names: str | Path | None = None) -> dict[str, Level1Events]:
    """The events by class: the file's stem, or the classes that it names.

    `menu_names` is a CSV of `bit` and `name`, after which a recorded bit goes by either.
    """
    menu, classes = None if menu_names is None else read_menu(Path(menu_names)), _classes(Path(path))
    return classes if menu is None else {name: events.named(menu) for name, events in classes.items()}


def _classes(path: Path) -> dict[str, Level1Events]:
    if is_open_data(path):
        data = OpenData(path)
        return {data.name: data.whole()}
    require_file(path)
    suffix = path.suffix.lower()
    with parsing(path):
        if suffix == ".root":
            from blindmap.data.level1.root import read_root

            return {path.stem: read_root(path)}
        if suffix == ".parquet":
            return read_stored(path)
        return from_objects(path) if suffix in _OBJECT_SUFFIXES else {path.stem: read_test_vector(path)}
