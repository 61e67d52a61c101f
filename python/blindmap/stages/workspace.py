"""The folder in which a design's C++ and RTL are written."""

import shutil
import tempfile
import weakref
from functools import cached_property
from pathlib import Path
from typing import Any


class Workspace:
    """With no `out`, a temporary folder that lasts as long as this object. So is a pickled copy's."""

    def __init__(self, out: Path | None = None) -> None:
        self.out = out and out.absolute()

    def __reduce__(self) -> tuple[Any, ...]:
        return Workspace, ()

    @cached_property
    def folder(self) -> Path:
        if self.out:
            return self.out
        folder = Path(tempfile.mkdtemp(prefix="blindmap-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder
