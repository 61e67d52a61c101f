"""The design that is exported, and the parts that several kinds of export share."""

import shutil
from dataclasses import dataclass, replace
from functools import cached_property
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
from blindmap.runner.trigger import WholeTrigger
from blindmap.written.project import WrittenProject

_TIMESCALE = "`timescale 1ns / 1ps\n"


@dataclass(frozen=True)
class ExportSource:
    design: Design
    name: str
    """The top unit's, and the prefix of every other."""
    work: Path
    """For RTL that is made on the way."""
    takes_words: bool

    @property
    def is_unrolled(self) -> bool:
        return self.design.stage("rtl").style == "unrolled"

    @property
    def rtl_folder(self) -> Path:
        return self.design.rtl.folder

    @cached_property
    def trigger(self) -> WholeTrigger:
        """Around the graph that the design's RTL was made from."""
        if not (network := stored_graph(self.rtl_folder)):
            raise InputError(f"The RTL in {self.rtl_folder} does not hold its graph. Deploy the model again.")
        return replace(self.design.whole_trigger(self.takes_words), network=network)

    def unrolled(self, kind: str) -> UnrolledRtl:
        """Of the whole trigger: the design's own RTL, if there is nothing to add to it."""
        if not isinstance(rtl := self.design.rtl, UnrolledRtl):
            raise InputError(f"Only unrolled RTL is exported to {kind}. For the engine, use --to vivado-ip.")
        if self.trigger.graph is self.trigger.network:
            return rtl
        return self.written(self.trigger.graph, self.name, rtl.clock_mhz, rtl.fabric, rtl.register_inputs)

    def written(self, graph: Graph, name: str, *timing: Any) -> UnrolledRtl:
        (rtl := UnrolledRtl(graph, self.work / name, name, *timing)).write()
        return rtl

    def events(self, count: int) -> np.ndarray:
        """As a user gives them."""
        project, graph, runner = self.design.hls, self.design.graph, self.design.runner
        known = None if project.is_wrapped else vectors.read_inputs(project.folder, graph.input_size)
        return runner.raw_rows(runner.users_rows(vectors.before_others(known, random_events(graph, count))))

    def write_reference(self, out: Path) -> None:
        """The network's C++ and graph, with which an audit compares the HDL."""
        project, folder = self.design.hls, out / REFERENCE_FOLDER
        if isinstance(project, WrittenProject):
            project.copy_to(folder)
            if (project.folder / vectors.INPUTS).is_file():
                (folder / vectors.INPUTS).parent.mkdir(exist_ok=True)
                shutil.copyfile(project.folder / vectors.INPUTS, folder / vectors.INPUTS)
        else:
            shutil.copytree(project.folder, folder, ignore=shutil.ignore_patterns(".*", "*_prj"))
        save_graph(self.trigger.network, folder / GRAPH_NAME)


def verilog(
    folder: Path, name: str, former: str | None = None, more: tuple[Path, ...] = ()
) -> dict[str, str]:
    """The RTL in `folder`, and `more`, with `name` in place of each unit's `former` prefix or its top's."""
    hdl = read_rtl(folder)
    files = {file.name: file.read_text(encoding="utf-8") for file in (*hdl.files, *more)}
    # Some simulators refuse a design in which only some files state a time scale.
    return {
        file: text if "`timescale" in text else _TIMESCALE + text
        for file, text in prefixed(files, name, former or hdl.top).items()
    }


def write_hdl(out: Path, files: dict[str, str]) -> list[str]:
    """Returns their paths within the export, in order."""
    (out / HDL_FOLDER).mkdir(exist_ok=True)
    for name, text in files.items():
        (out / HDL_FOLDER / name).write_text(text, encoding="utf-8")
    return [f"{HDL_FOLDER}/{name}" for name in files]


def text(template: str, **values: Any) -> str:
    return render(__package__, template, **values)
