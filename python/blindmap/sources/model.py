"""A framework's network, an hls4ml ModelGraph or boosted trees, converted."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blindmap.design import Design
from blindmap.errors import InputError
from blindmap.graph import Graph
from blindmap.graph.read import read_graph
from blindmap.hls.exactness import Approximation, describe
from blindmap.hls.limits import size_warnings, unroll_warnings
from blindmap.hls.precision import output_error
from blindmap.hls.project import HlsProject
from blindmap.hls.settings import HlsSettings
from blindmap.networks.network import as_network, is_from
from blindmap.progress import log, step
from blindmap.quiet import quietly
from blindmap.sources.stated import port_inputs
from blindmap.stages.rtl import RtlOptions, RtlStage
from blindmap.stages.software import CppStage, FloatStage, QuantizedStage
from blindmap.stages.stage import EmulatorStage, Stage
from blindmap.stages.workspace import Workspace
from blindmap.trees.libraries import is_trees, read_trees
from blindmap.trees.logic import tree_graph
from blindmap.trees.project import ConiferProject
from blindmap.trees.rounding import round_trees


@dataclass(frozen=True)
class ModelSource:
    """Its fields are `convert`'s arguments."""

    model: Any
    workspace: Workspace
    name: str | None
    settings: HlsSettings
    approximation: Approximation
    input_shape: Any
    rtl: RtlOptions

    def open(self) -> Design:
        design, budget = self._trees() if is_trees(self.model) else self._network(), self.approximation.budget
        if design.precision and (design.precision.formats or design.precision.constant_bits):
            log.info("%s", design.precision)
            if (design.precision.error or 0) > budget:
                log.warning("No precision that was tried meets the error budget, %g.", budget)
        return design

    def _network(self) -> Design:
        model, layers = self.model, None
        network = None if is_from(model, "hls4ml") else as_network(model, self.input_shape)
        name = self.name or (network.name if network else model.config.get_project_name())
        with step(f"Converting {name} with hls4ml"):
            if network:
                from blindmap.hls.convert import to_layer_list
                from blindmap.hls.layer_list import build_model_graph

                layers = to_layer_list(network, self.settings, self.approximation)
                with quietly():
                    model = build_model_graph(layers, name, self.settings)
            graph, departures = read_graph(model), layers.departures if layers else ()
        notes = tuple(unroll_warnings(model))
        for warning in (*describe(departures), *notes, *size_warnings(graph.products)):
            log.warning("%s", warning)

        frameworks: dict[str, Stage] = {}
        if network:
            frameworks["float"] = FloatStage(graph, network, has_quantizers=True)
            frameworks["quantized"] = QuantizedStage(graph, network, [each.layer for each in departures])
        elif (source := model.config.config.get("KerasModel")) is not None:
            frameworks["float"] = FloatStage(graph, as_network(source))
        design = self._design(name, graph, frameworks, HlsProject(model, self.workspace.folder / "hls"))
        precision = layers.precision if layers else None
        if network and precision and precision.error is not None:
            # The search judged formats on a model of the firmware. What is stated is the firmware's own.
            events = np.asarray(self.approximation.sample(graph.input_size))
            error = output_error(design.emulator.predict(events), network.predict(events.astype(np.float32)))
            precision = replace(precision, error=error)
        framework = next(reversed(frameworks), None)
        return replace(
            design, departures=departures, notes=notes, precision=precision, framework_stage=framework
        )

    def _trees(self) -> Design:
        if self.settings.layers or self.approximation.scales:
            raise InputError(
                "Trees have no layers and no quantizers, so layer settings and approximate do not apply."
            )
        with quietly():
            source = read_trees(self.model)
            rounded, precision = round_trees(source, self.approximation)
        name, graph = self.name or source.name, tree_graph(rounded)
        project = ConiferProject(self.workspace.folder / "hls", graph, name, rounded, self.settings.target)
        frameworks: dict[str, Stage] = {
            "float": FloatStage(graph, source),
            "quantized": QuantizedStage(graph, rounded),
        }
        return replace(
            self._design(name, graph, frameworks, project), precision=precision, framework_stage="float"
        )

    def _design(self, name: str, graph: Graph, frameworks: dict[str, Stage], project: Any) -> Design:
        firmware = {
            "hls": CppStage(graph, project, self.workspace),
            "emulator": EmulatorStage(graph),
            "rtl": RtlStage.generated(graph, self.rtl, self.workspace, project.name, self.settings.target),
        }
        return Design(
            name=name,
            inputs=replace(port_inputs(graph), is_exact_shape=True),
            graph=graph,
            supplied=frameworks | firmware,
            target=self.settings.target,
            workspace=self.workspace,
            reads_float32="quantized" in frameworks,
        )


def graph_of(model: Any, settings: HlsSettings | None = None) -> Graph:
    """A Keras or Brevitas model's fixed-point graph, by way of hls4ml. Writes and compiles nothing."""
    from blindmap.hls.convert import to_model_graph

    network = as_network(model)
    return read_graph(to_model_graph(network, network.name, settings or HlsSettings(), Approximation())[0])
