"""A folder that `deploy` or `convert` wrote, as its files are now."""

import json
import re
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from blindmap.audit.saved_model import SavedModel
from blindmap.deploy.claim import changed_files, read_summary
from blindmap.deploy.stage_choice import no_rtl
from blindmap.design import WrittenDesign
from blindmap.design.kept_projects import GRAPH, RECORD
from blindmap.errors import CheckFailed, InputError
from blindmap.firmware.interface import Rtl
from blindmap.firmware.stored import is_written, open_rtl, stored_graph
from blindmap.firmware.unrolled.netlist import IN_DEPLOYMENT, Netlist
from blindmap.graph import Graph
from blindmap.hls.settings import identifier
from blindmap.networks.network import Network
from blindmap.trees.project import ConiferProject, is_conifer
from blindmap.written import read_project


def is_deployment(folder: Path) -> bool:
    is_marked = any((folder / name).exists() for name in ("origin.json", RECORD))
    return (folder / "hls").is_dir() and (is_written(folder / "rtl") or is_marked)


class DeployedDesign(WrittenDesign):
    """`emulator` is read from the C++, `rtl` is what lies in rtl/, and `quantized` is the saved model."""

    def __init__(self, folder: Path, config: str | None, vendor: str | None) -> None:
        self.summary = read_summary(folder) if (folder / "summary.json").exists() else {}
        # A monitor's second network has no summary of its own.
        outer = folder.parent / "summary.json"
        is_second = not self.summary and (folder / GRAPH).is_file() and outer.is_file()
        self.lacks_rtl = "rtl" in (read_summary(outer.parent) if is_second else self.summary).get(
            "skipped", ()
        )
        """Whether `deploy --stages` left it out."""
        if not self.lacks_rtl and not is_written(folder / "rtl"):
            raise InputError(f"The deployment in {folder} has lost its RTL. Name {folder / 'hls'} alone.")
        self._built = stored_graph(folder if self.lacks_rtl else folder / "rtl")
        project = read_reference(folder / "hls", config, self._built)
        style = "folded" if (folder / "rtl" / "engine.json").exists() else "unrolled"
        super().__init__(project, folder.absolute(), None, style, vendor)
        self.edited = changed_files(folder, self.summary)
        """The files that have changed since the deployment compared its stages."""
        self._ports_differ = self._built and _ports(self._built) != _ports(project.graph)
        if project.unread and self._built and not self._ports_differ:
            self.graph = self._built
        saved = (file for file in (folder / "model.keras", folder / "model.onnx") if file.is_file())
        # Without a summary, nothing says whether the firmware was ever meant to equal the framework.
        self.model_file = next(saved, None) if self.summary and not self.summary.get("departures") else None

    @property
    def stages(self) -> tuple[str, ...]:
        has_rtl = ("rtl",) * bool(self._built)
        has_rtl += ("netlist",) * (bool(self._built) and (self.folder / IN_DEPLOYMENT).is_dir())
        stages = dict.fromkeys((*super().stages, *has_rtl, *("quantized",) * bool(self.model_file)))
        return tuple(stage for stage in stages if not (self.lacks_rtl and stage in ("rtl", "netlist")))

    def require_stage(self, stage: str) -> None:
        if self.lacks_rtl and stage in ("rtl", "netlist"):
            raise InputError(no_rtl(self.folder))
        super().require_stage(stage)

    @property
    def netlist(self) -> Netlist:
        """The one that `synth` left, as it now is; or else a new one."""
        if "netlist" not in self.stages or self._ports_differ:
            return super().netlist
        return Netlist.open(self._built or self.graph, self.folder / IN_DEPLOYMENT)

    def load_model(self) -> None:
        """Before any stage runs, since all of them then read events as its framework does."""
        assert self.model_file
        self.network = cast(Network, SavedModel(self.model_file))

    def write_rtl(self) -> Rtl:
        """Nothing is written."""
        if self.lacks_rtl:
            raise InputError(no_rtl(self.folder))
        return self._stored

    def trace(self, x: Any, stage: str) -> dict[str, np.ndarray]:
        if stage != "rtl":
            return super().trace(x, stage)
        built = self._built
        seen = self.rtl.trace(self.encode(x)) if built else {}
        return {
            n.name: seen[n.name] * n.format.step for n in (built.nodes if built else ()) if n.name in seen
        }

    def stated_timing(self) -> dict[str, float]:
        """The RTL's latency and interval, as the deployment measured them."""
        facts = self.summary.get("stages", {}).get("rtl", {}) if self.rtl_style == "unrolled" else {}
        return {key: facts[key] for key in ("latency_cycles", "interval_cycles") if key in facts}

    @cached_property
    def _stored(self) -> Rtl:
        if self._built and self._ports_differ:
            raise CheckFailed(
                f"The C++ has the ports {_ports(self.hls.graph)}, and the RTL was built for "
                f"{_ports(self._built)}."
            )
        try:
            return open_rtl(self.folder / "rtl", self._built or self.graph)
        except (OSError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise InputError(f"The RTL in {self.folder} is damaged ({error}). Deploy it again.") from error


def scaling_of(design: WrittenDesign) -> Mapping[str, Any] | None:
    """The mean and scale that a deployment takes from its events."""
    return design.summary.get("data", {}).get("standardized") if isinstance(design, DeployedDesign) else None


def read_reference(folder: Path, config: str | None, built: Graph | None) -> Any:
    """The C++ that goes with RTL which was `built` from this graph."""
    if built and is_conifer(folder) and not config:
        return ConiferProject(folder, built)
    return read_project(folder, config, partial(_users_name, built))


def _users_name(built: Graph | None, written: str) -> str:
    """In the C++ that we write, the layer "dense 1" is l3_dense_1."""
    names = [node.name for node in built.nodes] if built else []
    bare = re.sub(r"^l\d+_", "", written)
    fitting = [name for name in names if identifier(name) == bare and "#" not in name]
    return written if written in names or len(fitting) > 1 else next(iter(fitting), bare)


def _ports(graph: Graph) -> str:
    def side(ports: Any, with_modes: bool) -> str:
        shown = (
            p.format if with_modes else f"{p.format.width} bits of step {p.format.step:g}" for p in ports
        )
        return ", ".join(f"{port.size} x {text}" for port, text in zip(ports, shown, strict=True))

    return f"{side(graph.inputs, True)} in and {side(graph.outputs, False)} out"
