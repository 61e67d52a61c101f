"""The design that is exported, and the parts that several kinds of export share."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.design import Design
from blindmap.emulation.events import random_events
from blindmap.errors import InputError
from blindmap.firmware.interface import GRAPH_NAME, read_rtl
from blindmap.firmware.names import prefixed
from blindmap.firmware.packaged import HDL_FOLDER, REFERENCE_FOLDER
from blindmap.firmware.stored import stored_graph
from blindmap.firmware.templating import render
from blindmap.firmware.unrolled import UnrolledRtl
from blindmap.graph import Graph
from blindmap.graph.store import save_graph
from blindmap.hls import vectors
from blindmap.written.project import WrittenProject

_TIMESCALE = "`timescale 1ns / 1ps\n"


@dataclass(frozen=True)
class ExportSource:
    design: Design
    name: str
    """The top unit's, and the prefix of every other."""

    @property
    def is_unrolled(self) -> bool:
        return self.design.stage("rtl").style == "unrolled"

    @property
    def rtl_folder(self) -> Path:
        return self.design.rtl.folder

    @property
    def graph(self) -> Graph:
        """The one that the RTL was made from."""
        if not (graph := stored_graph(self.rtl_folder)):
            raise InputError(f"The RTL in {self.rtl_folder} does not hold its graph. Deploy the model again.")
        return graph

    def unrolled(self, kind: str) -> UnrolledRtl:
        if not isinstance(rtl := self.design.rtl, UnrolledRtl):
            raise InputError(f"Only unrolled RTL is exported to {kind}. For the engine, use --to vivado-ip.")
        return rtl

    def events(self, count: int) -> np.ndarray:
        """As the network takes them, after any scaling."""
        project = self.design.hls
        known = (
            None if project.is_wrapped else vectors.read_inputs(project.folder, self.design.graph.input_size)
        )
        return vectors.before_others(known, random_events(self.design.graph, count))

    def verilog(self, more: dict[str, str] | None = None) -> dict[str, str]:
        """The RTL as it lies, and `more`, with every unit renamed."""
        hdl = read_rtl(self.rtl_folder)
        files = {file.name: file.read_text(encoding="utf-8") for file in hdl.files} | (more or {})
        former = hdl.top if self.is_unrolled else "folded"
        # Some simulators refuse a design in which only some files state a time scale.
        return {
            name: text if "`timescale" in text else _TIMESCALE + text
            for name, text in prefixed(files, self.name, former).items()
        }

    def write_reference(self, out: Path) -> None:
        """The C++ and the graph, to which an audit holds the HDL."""
        project, folder = self.design.hls, out / REFERENCE_FOLDER
        if isinstance(project, WrittenProject):
            project.copy_to(folder)
            if (project.folder / vectors.INPUTS).is_file():
                (folder / vectors.INPUTS).parent.mkdir(exist_ok=True)
                shutil.copyfile(project.folder / vectors.INPUTS, folder / vectors.INPUTS)
        else:
            shutil.copytree(project.folder, folder, ignore=shutil.ignore_patterns(".*", "*_prj"))
        save_graph(self.graph, folder / GRAPH_NAME)


def write_hdl(out: Path, files: dict[str, str]) -> list[str]:
    """Returns their paths within the export, in order."""
    (out / HDL_FOLDER).mkdir(exist_ok=True)
    for name, text in files.items():
        (out / HDL_FOLDER / name).write_text(text, encoding="utf-8")
    return [f"{HDL_FOLDER}/{name}" for name in files]


def text(template: str, **values: Any) -> str:
    return render(__package__, template, **values)
