"""A framework's network, an hls4ml ModelGraph or boosted trees, converted."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blindmap.design import Design
from blindmap.errors import InputError
from blindmap.graph import Graph
from blindmap.graph.read import read_graph
from blindmap.hls.event_sample import FAR_OUT, FINEST_TAIL, EventSample
from blindmap.hls.exactness import DEFAULT_ERROR_BUDGET, Approximation, describe
from blindmap.hls.precision import AS_GIVEN, ChosenPrecision
from blindmap.hls.project import HlsProject
from blindmap.hls.settings import HlsSettings
from blindmap.networks.network import as_network, is_from
from blindmap.progress import log, step
from blindmap.quiet import quietly
from blindmap.sources.stated import port_inputs
from blindmap.sources.user_events import UserEvents
from blindmap.stages.rtl import RtlOptions, RtlStage
from blindmap.stages.software import CppStage, FloatStage, QuantizedStage
from blindmap.stages.stage import EmulatorStage, Stage
from blindmap.stages.workspace import Workspace
from blindmap.trees.check import CHECKED_EVENTS, check_trees
from blindmap.trees.ensemble import TreeModel
from blindmap.trees.libraries import is_trees, read_trees
from blindmap.trees.logic import tree_graph
from blindmap.trees.project import ConiferProject
from blindmap.trees.rounding import round_trees, yardstick_of


@dataclass(frozen=True)
class ModelSource:
    """Its fields are `convert`'s arguments."""

    model: Any
    workspace: Workspace
    name: str | None
    settings: HlsSettings
    approximation: Approximation
    events: UserEvents
    input_shape: Any
    rtl: RtlOptions

    def open(self) -> Design:
        design = self._trees() if is_trees(self.model) else self._network()
        if (chosen := design.precision) and (chosen.formats or chosen.constant_bits):
            log.info("%s", chosen)
            self._judge(chosen)
        return design

    def _judge(self, chosen: ChosenPrecision) -> None:
        """A precision that the user gave is theirs to judge. One of ours must follow the model."""
        budget, typical, tail = self.approximation.budget, chosen.error or 0, chosen.tail_error or 0
        is_ours = chosen.basis != AS_GIVEN and not self.approximation.named
        is_ours &= not any(map(self.settings.precisions, ("result", "weight", "bias", "accum")))
        if is_ours and (worst := max(typical, tail * FINEST_TAIL)) > FAR_OUT * budget:
            raise InputError(
                f"No precision that was tried follows the model on these events: the error is {worst:.2g} of "
                f"an output's spread, and the budget is {budget:g}. Scale its inputs or quantize it, choose "
                "the types with --precision, or accept more with --error-budget."
            )
        if is_ours and max(typical, tail) > budget:
            log.warning("No precision that was tried meets the error budget, %g.", budget)

    def _network(self) -> Design:
        model, layers = self.model, None
        network = None if is_from(model, "hls4ml") else as_network(model, self.input_shape)
        name = self.name or (network.name if network else model.config.get_project_name())
        with step(f"Converting {name} with hls4ml"):
            if network:
                from blindmap.hls.convert import model_graph_of, reader_of, to_layer_list

                read = reader_of(network)
                if network.suffix == ".keras":
                    self.events.name_ports([port.name for port in network.model.inputs])
                layers, yardstick = to_layer_list(
                    network, read, self.settings, self.approximation, self.events.sample
                )
                model = model_graph_of(layers, name, self.settings)
            graph, departures = read_graph(model), layers.departures if layers else ()
            graph = layers.with_output_shapes(graph) if layers else graph
        frameworks: dict[str, Stage] = {}
        if network:
            frameworks["float"] = FloatStage(graph, network, has_quantizers=True)
            frameworks["quantized"] = QuantizedStage(graph, network, [each.layer for each in departures])
        elif (source := model.config.config.get("KerasModel")) is not None:
            frameworks["float"] = FloatStage(graph, as_network(source))
        design = self._design(name, graph, frameworks, HlsProject(model, self.workspace.folder / "hls"))
        design.departures = departures
        design.framework_stage = next(reversed(frameworks), None)
        if network and layers:
            from blindmap.sources.network_check import check_network

            check_network(design, network, read, layers, self.events, self.settings.precisions("accum"))
            design.precision = layers.precision
            if yardstick:
                # The search judged formats on a model of the firmware. What is stated is the firmware's own.
                error, tail = yardstick.errors(design.emulator.predict(yardstick.events))
                design.precision = replace(layers.precision, error=error, tail_error=tail)
        for warning in describe(departures):
            log.warning("%s", warning)
        return design

    def _trees(self) -> Design:
        if self.settings.layers or self.approximation.scales:
            raise InputError(
                "Trees have no layers and no quantizers, so layer settings and approximate do not apply."
            )
        with quietly():
            source = read_trees(self.model)
        sample = self.events.sample(source.ensemble.features, source.names)
        rounded, precision = round_trees(source, self.approximation, sample)
        name, graph = self.name or source.name, tree_graph(rounded)
        project = ConiferProject(self.workspace.folder / "hls", graph, name, rounded, self.settings.target)
        frameworks: dict[str, Stage] = {
            "float": FloatStage(graph, source),
            "quantized": QuantizedStage(graph, rounded),
        }
        design = self._design(name, graph, frameworks, project)
        design.inputs = replace(design.inputs, names=source.names)
        design.precision, design.framework_stage = precision, "float"
        check_trees(source, rounded, graph, self.events.some(CHECKED_EVENTS, graph.input_size))
        if source.formats:
            _note_distance(design, source, sample, "the same trees unrounded", self.approximation.budget)
        return design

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


def with_float_model(design: Design, model: Any, input_shape: Any, events: UserEvents | None) -> Design:
    """`model` scores its `float` stage. Trees are what a conifer model was made from."""
    source = read_trees(model) if is_trees(model) else as_network(model, input_shape)
    others = {key: stage for key, stage in design.supplied.items() if key != "float"}
    design.supplied = {"float": FloatStage(design.graph, source), **others}
    if isinstance(source, TreeModel):
        if (source.ensemble.features, len(source.ensemble.start)) != (
            design.inputs.size,
            design.graph.output_size,
        ):
            raise InputError(
                f"{source.name} has other inputs or outputs than {design.name}, so it is not its source."
            )
        sample = events.sample(design.inputs.size, source.names) if events else None
        _note_distance(design, source, sample, f"its source, {source.name}", DEFAULT_ERROR_BUDGET)
    return design


def _note_distance(
    design: Design, source: TreeModel, sample: EventSample | None, what: str, budget: float
) -> None:
    """A conifer model is converted as it is, with any fault of conifer's."""
    yardstick = yardstick_of(source, sample)
    got = design.emulator.predict(yardstick.events)
    if max(yardstick.errors(got)) > budget:
        differences, spread = np.abs(got - yardstick.expected).max(axis=1), yardstick.expected.std()
        said = (
            f"{design.name} keeps conifer's own types and reading, and departs from {what}: by up to "
            f"{differences.max():.3g}, where the scores' spread is {spread:.3g}, and by over a tenth of that "
            f"on {np.mean(differences > spread / 10):.1%} of {len(got):,} "
            f"{'events' if sample else 'made events'}. Convert the source itself to follow it."
        )
        log.warning("%s", said)
        design.notes = (*design.notes, said)


def graph_of(model: Any, settings: HlsSettings | None = None) -> Graph:
    """A Keras or Brevitas model's fixed-point graph, by way of hls4ml. Writes and compiles nothing."""
    from blindmap.hls.convert import to_model_graph

    network = as_network(model)
    return read_graph(to_model_graph(network, network.name, settings or HlsSettings(), Approximation())[0])
