"""ROOT files: JetClass, L1Ntuples, and CMS NanoAOD as trigger objects or as Level-1 inputs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import awkward
import numpy as np

from blindmap.data.kinds import Kind
from blindmap.data.level1.nano import has_level1_objects, read_branches
from blindmap.data.level1.ntuple import is_ntuple, read_ntuple
from blindmap.data.objects import pack
from blindmap.data.readers.branches import Branches, open_root
from blindmap.data.readers.level1_files import level1_source
from blindmap.data.readers.source import Source, from_one_hot, jets_from_momenta, numbers
from blindmap.errors import InputError
from blindmap.labels import listing
from blindmap.progress import log

# Each kind's collection, in NanoAOD up to v12, in later versions, and in scouting.
_RECONSTRUCTED = {
    "met": ("MET", "PFMET", "ScoutingMET"),
    "electron": ("Electron", "ScoutingElectron"),
    "muon": ("Muon", "ScoutingMuon", "ScoutingMuonVtx"),
    "jet": ("Jet", "ScoutingPFJet"),
}


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    with open_root(path) as file:
        if "tree" in file:
            yield _jet_class(Branches(path, file["tree"]))
        elif "Events" in file:
            yield _nano_aod(Branches(path, file["Events"]))
        elif is_ntuple(file):
            yield level1_source(path, {path.stem: read_ntuple(path, file)})
        else:
            held = listing(file.keys(cycle=False)) or "nothing"
            raise InputError(
                f"{path} holds {held}, and neither JetClass's 'tree', NanoAOD's 'Events' nor an "
                "L1Ntuple's trees."
            )


def _padded(tree: Branches, names: list[str], rows: slice) -> np.ndarray:
    """(events, the most entries that any has, branches)."""
    columns = []
    for name in names:
        values = tree.read(name, rows)
        if values.ndim > 1:
            longest = max(1, int(awkward.max(awkward.num(values))))
            values = awkward.fill_none(awkward.pad_none(values, longest, clip=True), 0)
        columns.append(
            numbers(tree.path, name, awkward.to_numpy(values), rows.start).reshape(len(values), -1)
        )
    return np.stack(columns, axis=-1)


def _jet_class(tree: Branches) -> Source:
    def read(rows: slice) -> np.ndarray:
        return jets_from_momenta(_padded(tree, ["part_px", "part_py", "part_pz"], rows))

    flags = [name for name in tree if name.startswith("label_")]
    if not flags or not tree.events:
        return Source.of_one_class(tree.path, Kind.JETS, tree.events, read)
    labels = from_one_hot(tree.path, _padded(tree, flags, slice(0, tree.events))[:, 0])
    return Source(Kind.JETS, [name.removeprefix("label_") for name in flags], labels, read)


def _nano_aod(tree: Branches) -> Source:
    """The reconstructed objects if they are all there, and otherwise the Level-1 ones."""
    path = tree.path
    chosen = {
        kind: next((name for name in names if f"{name}_pt" in tree), names[0])
        for kind, names in _RECONSTRUCTED.items()
    }
    if has_level1_objects(tree):
        if not all(f"{name}_pt" in tree for name in chosen.values()):
            return level1_source(path, {path.stem: read_branches(tree)})
        log.info(
            "%s: reading its reconstructed objects. `blindmap events` takes its Level-1 ones.", path.name
        )

    def read(rows: slice) -> np.ndarray:
        met = _padded(tree, [f"{chosen['met']}_pt", f"{chosen['met']}_phi"], rows)
        found = {"met": np.insert(met, 1, 0, axis=-1)}
        for kind in ("electron", "muon", "jet"):
            found[kind] = _padded(tree, [f"{chosen[kind]}_{x}" for x in ("pt", "eta", "phi")], rows)
        return pack(found)

    return Source.of_one_class(path, Kind.OBJECTS, tree.events, read)
