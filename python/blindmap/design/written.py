"""The stages of an hls4ml project that is written already."""

from collections.abc import Mapping
from functools import cached_property
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from blindmap.design.stages import Design
from blindmap.errors import CheckFailed, InputError
from blindmap.hls.settings import HlsSettings, Target, identifier
from blindmap.written import WrittenProject

if TYPE_CHECKING:
    from blindmap.vendor import VendorResult, VendorRtl

NO_VENDOR = "none"


class WrittenDesign(Design):
    """Its `hls` stage is the project's own C++. The emulator and our RTL need that to have been read.

    `vendor` is a folder of someone else's RTL, or "none". By default it is sought in the project's solution.
    """

    hls: WrittenProject

    def __init__(
        self,
        project: WrittenProject,
        folder: Path,
        name: str | None = None,
        rtl_style: str = "unrolled",
        vendor: str | Path | None = None,
    ) -> None:
        target = Target.of_project(project.folder) or HlsSettings().target
        name = name or project.folder.name
        super().__init__(name, folder, project, project.graph, None, None, target, rtl_style)
        self._vendor_given = vendor

    @property
    def stages(self) -> tuple[str, ...]:
        """`hls` always; `emulator` and `rtl` if the C++ could be read; `vendor` if there is such RTL."""
        read = () if self.hls.unread else ("emulator", "rtl")
        return (*("float",) * bool(self.float_network), "hls", *read, *("vendor",) * self.has_vendor)

    @property
    def rtl_name(self) -> str:
        """The top module of our RTL."""
        return f"nn_{identifier(self.name)}".rstrip("_")

    @property
    def has_vendor(self) -> bool:
        """Whether someone else's RTL was named or found."""
        return self._vendor_folder is not None

    @cached_property
    def vendor(self) -> "VendorRtl":
        """Someone else's RTL, with its ports matched to the C++."""
        from blindmap.vendor import VendorRtl

        self.require_stage("vendor")
        assert self._vendor_folder
        project = self.hls
        inputs = project.network_ports[0]
        outputs = self.graph.outputs if project.is_wrapped else project.network_ports[1]
        rtl = VendorRtl(self._vendor_folder, inputs, outputs, project.settings.vendor, project.name)
        if project.is_wrapped and not rtl.reads_global_trigger:
            raise InputError(
                f"The RTL {rtl.top} takes the bare network's inputs, and the C++ is entered through its "
                "wrapper. Compare like with like: put wrapper = false in blindmap.toml."
            )
        return rtl

    def run_vendor(
        self,
        rows: np.ndarray,
        words: Mapping[str, np.ndarray] | None = None,
        threads: int = 1,
        waves: Path | None = None,
        expected: np.ndarray | None = None,
    ) -> "VendorResult":
        """Simulate it on (events, inputs) `rows`, or their Global Trigger `words` if it reads those."""
        return self.vendor.run(self.encode(rows), words, threads, waves, expected)

    def write_hls(self) -> None:
        """Copy the project to `folder`/hls. The `hls` stage then runs the copy."""
        self._vendor_given = self._vendor_folder or NO_VENDOR
        self.hls = self.hls.copy_to(self.folder / "hls")

    def require_stage(self, stage: str) -> None:
        """Raise InputError with the reason why this project lacks the stage."""
        if stage in ("emulator", "rtl") and stage not in self.stages:
            raise InputError(self.hls.limitation)
        if stage == "vendor" and not self.has_vendor:
            raise InputError(f"{self.hls.folder} holds no RTL from Vitis. Name its folder with --vendor.")
        super().require_stage(stage)

    def as_events(self, x: Any) -> np.ndarray:
        """C++ declares an image as a flat array, so any shape of the right size fits such a port."""
        shape, size = getattr(x, "shape", ()), self.graph.input_size
        is_flat = [port.shape for port in self.graph.inputs] == [(size,)]
        fits = is_flat and len(shape) > 2 and prod(shape[1:]) == size
        return super().as_events(x.reshape(len(x), size) if fits else x)

    def score(self, chunk: np.ndarray, stage: str, threads: int = 1, first_row: int = 0) -> np.ndarray:
        """As `Design.score`. The vendor's RTL raises CheckFailed if it is faulty."""
        if stage != "vendor":
            return super().score(chunk, stage, threads, first_row)
        result = self.run_vendor(chunk, threads=threads)
        if result.failure:
            raise CheckFailed(result.failure)
        return self.graph.decode(result.codes)

    def trace(self, x: Any, stage: str) -> dict[str, np.ndarray]:
        """Nothing can be seen inside someone else's RTL."""
        return {} if stage == "vendor" else super().trace(x, stage)

    @cached_property
    def _vendor_folder(self) -> Path | None:
        from blindmap.vendor.find import find_rtl

        if self._vendor_given is None:
            return find_rtl(self.hls.folder)
        return None if str(self._vendor_given) == NO_VENDOR else Path(self._vendor_given)
