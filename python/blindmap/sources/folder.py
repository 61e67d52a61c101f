"""A folder of C++ as its files are now: a written project, a deployment or an export."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from blindmap.deployments import folder as deployment
from blindmap.design import Design
from blindmap.errors import InputError
from blindmap.files import result_key
from blindmap.files.code import installed_code
from blindmap.files.digests import named_from
from blindmap.firmware.folded.rtl import IMAGE_NAME, STATISTICS_NAME
from blindmap.firmware.packaged import REFERENCE_FOLDER, ExportManifest
from blindmap.firmware.stored import stored_graph
from blindmap.graph import Graph
from blindmap.hls.settings import HlsSettings, Target, identifier, users_name
from blindmap.networks.network import CONVERTERS, SavedNetwork
from blindmap.progress import log
from blindmap.settings import DESIGN_NAME, NO_VENDOR, SETTINGS_NAME, ProjectSettings, StoredDesign
from blindmap.sources.stated import port_inputs, with_settings, with_stored
from blindmap.sources.stored_rtl import deployed_stages, exported_stages, ports, vendor_stage
from blindmap.stages.rtl import RtlOptions, RtlStage
from blindmap.stages.software import CppStage, QuantizedStage
from blindmap.stages.stage import EmulatorStage, Stage
from blindmap.stages.workspace import Workspace
from blindmap.trees.project import ConiferProject, is_conifer
from blindmap.vendor.find import find_rtl
from blindmap.written.project import read_project

LEVEL1_INPUTS = 57


@dataclass(frozen=True)
class FolderSource:
    """Its fields are `convert`'s arguments."""

    folder: Path
    config: Path | None
    vendor: str | Path | None
    workspace: Workspace
    name: str | None
    target: Target | None
    rtl: RtlOptions
    as_it_is: bool

    def open(self) -> Design:
        manifest, stored = ExportManifest.read(self.folder), deployment.stored_design(self.folder)
        # A CMSSW export is a written project like any other.
        if manifest and manifest.kind != "cmssw":
            return self._export(manifest, stored)
        elif deployment.is_deployment(self.folder):
            design = self._deployment()
        else:
            project = self._read(self.folder, self.config, None)
            design = self._design(project, self._checked_graph(project), project.folder.name)
        # A deployment's copy of blindmap.toml is older than its design.json, which --score may have changed.
        if stored:
            return with_stored(design, stored)
        return with_settings(design, getattr(design.hls, "settings", ProjectSettings()))

    @property
    def _takes_stored_rtl(self) -> bool:
        """Not if other RTL is asked for, or is to be written."""
        return self.as_it_is or (not self.workspace.out and self.rtl == RtlOptions())

    def _export(self, manifest: ExportManifest, stored: StoredDesign | None) -> Design:
        folder = self.folder.absolute()
        if self.vendor not in (None, NO_VENDOR) or (self.as_it_is and self.rtl.style):
            raise InputError(f"{self.folder} is an export, and is opened without --vendor or --rtl.")
        if not (built := stored_graph(folder / REFERENCE_FOLDER)):
            raise InputError(f"The export in {folder} has lost its {REFERENCE_FOLDER}/. Export it again.")
        project = self._read(folder / REFERENCE_FOLDER, self.config, built)
        graph = built if is_conifer(project.folder) else self._checked_graph(project)
        design = self._design(project, graph, folder.resolve().name)
        if stored:
            design = with_stored(design, stored)
        elif manifest.format > 1:
            raise InputError(f"The export in {folder} has lost its {DESIGN_NAME}. Export it again.")
        own = [*manifest.paths(folder), folder / IMAGE_NAME, folder / STATISTICS_NAME]
        design.files = {**design.files, **named_from(folder, own)}
        if self._takes_stored_rtl:
            others = {name: stage for name, stage in design.supplied.items() if name != "rtl"}
            design.supplied = others | exported_stages(folder, manifest, design, built)
            design.absent = {name: why for name, why in design.absent.items() if name == "emulator"}
        return design

    def _deployment(self) -> Design:
        folder = self.folder.absolute()
        built = stored_graph(folder / "rtl") or stored_graph(folder)
        project = self._read(folder / "hls", self.config or next(folder.glob(SETTINGS_NAME), None), built)
        graph = deployment.valid_graph(folder) if project.unread or not self.config else None
        # An audit takes the graph that is read from the C++, so that it compares the files with each other.
        if not graph or (self.as_it_is and not project.unread):
            graph = self._checked_graph(project)
        fallback = built if built and ports(built) == ports(project.graph) else None
        design = self._design(project, graph, folder.resolve().name, fallback)
        design.files = {**design.files, **deployment.design_files(folder)}

        stages, absent = dict(design.supplied), dict(design.absent)
        if not deployment.lacks_rtl(folder):
            if self._takes_stored_rtl and (built or graph):
                stages |= deployed_stages(folder, design.graph, built, self.rtl.style)
                absent.pop("rtl", None)
        elif self.as_it_is:
            stages.pop("rtl", None)
            absent["rtl"] = deployment.no_rtl(self.folder)
        if (stored := deployment.stored_design(folder)) and (saved := deployment.model_file(folder)):
            key = result_key(saved, installed_code(*CONVERTERS, "onnxruntime")) if self.as_it_is else None
            unquantized = [each.layer for each in stored.departures]
            stages = {
                "quantized": QuantizedStage(design.graph, SavedNetwork.read(saved), unquantized, key),
                **stages,
            }
            design.framework_stage = "quantized"
        return replace(design, supplied=stages, absent=absent)

    def _read(self, cpp: Path, config: Path | None, built: Graph | None) -> Any:
        """`built` is the graph that the C++ was written from, if we wrote it."""
        if built and is_conifer(cpp):
            ProjectSettings.read(cpp, config).require_no_cpp()
            return ConiferProject(cpp, built)
        project = read_project(cpp, config, partial(users_name, built) if built else str)
        if not self.as_it_is and project.stale_weights:
            raise InputError(f"{project.stale_weights[0]} Make the two files agree, or delete the text file.")
        return project

    def _checked_graph(self, project: Any) -> Graph | None:
        """What was read from the C++, if anything was."""
        if not (self.as_it_is or project.unread):
            project.check_reading()
        return None if project.unread else project.graph

    def _design(self, project: Any, graph: Graph | None, name: str, fallback: Graph | None = None) -> Design:
        """With no `graph` only the C++ runs, and `fallback` may name its ports."""
        name, at_ports = self.name or name, graph or fallback or project.graph
        target = self.target or Target.of_project(project.folder) or HlsSettings().target
        stages: dict[str, Stage] = {"hls": CppStage(at_ports, project, self.workspace)}
        absent = {}
        if graph:
            rtl, top = (
                _by_size(self.rtl, graph) if self.as_it_is else self.rtl,
                f"nn_{identifier(name)}".rstrip("_"),
            )
            stages |= {
                "emulator": EmulatorStage(graph),
                "rtl": RtlStage.generated(graph, rtl, self.workspace, top, target),
            }
        else:
            said = f"{project.unread} So the emulator cannot run it, and no RTL can be made from it."
            absent = dict.fromkeys(("emulator", "rtl"), said)
            if not self.as_it_is:
                log.warning("%s", said)
        if (vendor := self.vendor or find_rtl(project.folder)) and str(vendor) != NO_VENDOR:
            stages["vendor"] = vendor_stage(Path(vendor), project, at_ports)
        else:
            absent["vendor"] = f"{project.folder} holds no RTL from Vitis. Name its folder with --vendor."

        inputs = replace(port_inputs(at_ports), is_from_cpp=True)
        # Behind a CMSSW wrapper, 57 inputs are those of the Global Trigger.
        is_level1 = project.is_wrapped and inputs.size == LEVEL1_INPUTS
        return Design(
            name=name,
            inputs=inputs.as_level1() if is_level1 else inputs,
            graph=at_ports,
            supplied=stages,
            absent=absent,
            target=target,
            workspace=self.workspace,
            files=named_from(self.folder, project.files),
        )


def _by_size(rtl: RtlOptions, graph: Graph) -> RtlOptions:
    from blindmap.firmware.unrolled.logic import MAX_PRODUCTS, count_products

    return replace(rtl, style="folded") if not rtl.style and count_products(graph) > MAX_PRODUCTS else rtl
