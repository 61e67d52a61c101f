"""Level-1 events in a ROOT file: an L1Ntuple's, or a NanoAOD's."""

from pathlib import Path

from blindmap.data.level1.events import Level1Events
from blindmap.data.level1.nano import has_level1_objects, read_branches
from blindmap.data.level1.ntuple import is_ntuple, read_ntuple
from blindmap.data.readers.branches import Branches, open_root
from blindmap.errors import InputError


def holds_level1_trees(path: Path) -> bool:
    with open_root(path) as file:
        return is_ntuple(file) or ("Events" in file and has_level1_objects(Branches(path, file["Events"])))


def read_root(path: Path) -> Level1Events:
    if not holds_level1_trees(path):
        raise InputError(
            f"{path} has no Level-1 objects: no l1UpgradeTree, and no L1Mu, L1EG, L1Jet or L1EtSum branches "
            "in `Events`. Most NanoAOD holds only reconstructed objects, which `deploy --data` reads."
        )
    with open_root(path) as file:
        return read_ntuple(path, file) if is_ntuple(file) else read_branches(Branches(path, file["Events"]))
