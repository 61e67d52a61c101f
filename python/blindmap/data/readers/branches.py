"""The branches of a ROOT TTree, or the fields of an RNTuple, under one set of names."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import awkward
import uproot

from blindmap.errors import InputError


class Branches:
    """An RNTuple may nest a collection's fields, as `Jet.pt`. Here that is `Jet_pt`, as in a TTree."""

    def __init__(self, path: Path, tree: Any) -> None:
        self.path, self.events, self._tree = path, int(tree.num_entries), tree
        self._keys = {key.replace(".", "_"): key for key in list(tree.keys())}

    def __contains__(self, name: str) -> bool:
        return name in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def read(self, name: str, rows: slice) -> awkward.Array:
        """One value, or one list, for each of these events."""
        if name not in self:
            raise InputError(f"{self.path} lacks the branch {name!r}, which its layout needs.")
        return self._tree[self._keys[name]].array(entry_start=rows.start, entry_stop=rows.stop)


@contextmanager
def open_root(path: Path) -> Iterator[Any]:
    """The file's top directory."""
    # An open file, so that uproot cannot take a colon in the name for a URL or an object.
    with path.open("rb") as stream, uproot.open(stream, array_cache=None) as file:
        yield file
