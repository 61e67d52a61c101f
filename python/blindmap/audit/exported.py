"""A folder that `export` wrote, as its files are now. A CMSSW export is a written project like any other."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from blindmap.audit.deployed import read_reference
from blindmap.deploy.agreement import differing_events
from blindmap.design import WrittenDesign
from blindmap.errors import CheckFailed, InputError
from blindmap.firmware.folded.rtl import IMAGE_NAME, STATISTICS_NAME
from blindmap.firmware.interface import Rtl
from blindmap.firmware.packaged import (
    EXPECTED,
    HDL_FOLDER,
    REFERENCE_FOLDER,
    STIMULUS,
    ExportManifest,
    IpRtl,
    PatternRtl,
    from_hex,
)
from blindmap.firmware.stored import stored_graph

if TYPE_CHECKING:
    from blindmap.vendor import VendorRtl


class ExportedDesign(WrittenDesign):
    """`hls` is the C++ that the export came with. `rtl` is its Verilog, and `vendor` its VHDL."""

    def __init__(self, folder: Path, manifest: ExportManifest) -> None:
        if not (built := stored_graph(folder / REFERENCE_FOLDER)):
            raise InputError(f"The export in {folder} has lost its {REFERENCE_FOLDER}/. Export it again.")
        self.manifest, self._built = manifest, built
        project = read_reference(folder / REFERENCE_FOLDER, None, built)
        style = "unrolled" if manifest.kind == "patterns" else manifest.kind
        vendor = folder / HDL_FOLDER if manifest.kind == "vhdl" else "none"
        super().__init__(project, folder.absolute(), None, style, vendor)
        self.graph = built if project.unread else self.graph

    @property
    def stages(self) -> tuple[str, ...]:
        return ("hls", "emulator", "vendor" if self.has_vendor else "rtl")

    @property
    def files(self) -> list[Path]:
        """Those that the audit's claim covers, besides the C++."""
        return [*self.manifest.paths(self.folder), self.folder / IMAGE_NAME, self.folder / STATISTICS_NAME]

    def require_stage(self, stage: str) -> None:
        if stage not in self.stages:
            raise InputError(f"This export has no stage {stage!r}. It has: {', '.join(self.stages)}.")

    def write_rtl(self) -> Rtl:
        """Nothing is written."""
        return (PatternRtl if self.manifest.kind == "patterns" else IpRtl)(
            self._built, self.folder, self.manifest
        )

    @cached_property
    def vendor(self) -> "VendorRtl":
        from blindmap.vendor import VendorRtl

        built, manifest = self._built, self.manifest
        ports = dict(
            zip((node.name for node in (*built.inputs, *built.outputs)), manifest.ports, strict=False)
        )
        settings = {"top": manifest.top, "latency": manifest.latency_cycles, "ports": ports}
        return VendorRtl(self.folder / HDL_FOLDER, built.inputs, built.outputs, settings, manifest.top)

    def check_patterns(self) -> dict[str, Any]:
        """Hold expected.hex to the C++, and run the delivered bench. The result is a stage's facts."""
        rtl, graph = self.rtl, self._built
        assert isinstance(rtl, PatternRtl)
        facts: dict[str, Any] = {"events": 0, "mismatches": None}
        try:
            codes, said = (
                from_hex(self.folder / STIMULUS, graph.inputs),
                from_hex(self.folder / EXPECTED, graph.outputs),
            )
            if len(codes) != len(said) or not len(codes):
                raise CheckFailed(f"{STIMULUS} has {len(codes):,} events, and {EXPECTED} {len(said):,}.")
            steps = np.concatenate([np.full(port.size, port.format.step) for port in graph.inputs])
            truth = self.predict(codes * steps, "hls").reshape(len(codes), -1)
            wrong = differing_events(truth, graph.decode(said))
            facts = {"events": len(codes), "mismatches": len(wrong)}
            if wrong.size:
                raise CheckFailed(
                    f"{EXPECTED} differs from the C++ on {len(wrong):,} lines, from line {wrong[0] + 1}."
                )
            rtl.run_own_bench()
        except CheckFailed as error:
            facts["failure"] = str(error)
        return facts
