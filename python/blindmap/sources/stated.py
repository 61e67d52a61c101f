"""Give a design what is stated of it: by a recipe, settings, its stored design.json or the caller."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral

from blindmap.data.kinds import Kind
from blindmap.data.network_inputs import Inputs
from blindmap.data.scaling import Scaling
from blindmap.design import Design
from blindmap.errors import InputError
from blindmap.graph import Graph
from blindmap.hls.precision import ChosenPrecision
from blindmap.runner.score import ScoreRule
from blindmap.settings import DesignSettings, StoredDesign
from blindmap.sources.recipes import RecipeJetFeatures
from blindmap.stages.stage import EmulatorStage


def port_inputs(graph: Graph) -> Inputs:
    """All that a graph says of an event."""
    return Inputs(graph.inputs[0].shape if len(graph.inputs) == 1 else (graph.input_size,))


def restated(
    design: Design,
    inputs: Inputs | None,
    scaling: Scaling | None,
    score: str | None,
    thresholds: Sequence[int],
) -> Design:
    """With each of these that is given. Thresholds belong to a score, so they go when it is replaced."""
    rule = ScoreRule.parse(score) if score else design.score
    if not all(isinstance(each, Integral) for each in thresholds):
        raise InputError(
            f"A threshold is a whole number, the score in steps of its last bit, not {thresholds}."
        )
    if inputs:
        design.inputs.require_shape(inputs.shape, "the data")
        inputs = replace(inputs, shape=max(design.inputs.shape, inputs.shape, key=len))
        if inputs.kind is Kind.JETS and not inputs.jet_features:
            # An array of constituents in GeV must not pass for the features that are made from them.
            inputs = replace(inputs, shape=design.inputs.shape, is_exact_shape=True)
    return replace(
        design,
        inputs=inputs or design.inputs,
        scaling=scaling or design.scaling,
        score=rule,
        thresholds=tuple(map(int, thresholds)) or (design.thresholds if rule == design.score else ()),
    )


def with_settings(design: Design, settings: DesignSettings) -> Design:
    design = replace(design, inputs=settings.stated_inputs(design.inputs))
    return restated(design, None, settings.stated_scaling(), settings.score, settings.thresholds)


def with_stored(design: Design, stored: StoredDesign) -> Design:
    """design.json is complete, so it replaces what the C++ or its blindmap.toml suggested."""
    inputs = Inputs(design.inputs.shape) if stored.inputs.shape else design.inputs
    design = with_settings(replace(design, inputs=inputs, scaling=None, score=None, thresholds=()), stored)
    features = (
        RecipeJetFeatures(stored.jet_recipe, tuple(stored.probe_features)) if stored.jet_recipe else None
    )
    flags = {"is_from_cpp": stored.is_from_cpp, "is_exact_shape": stored.is_exact_shape}
    formats = {node.name: node.format for node in design.graph.nodes if node.name in stored.derived}
    return replace(
        design,
        inputs=replace(design.inputs, jet_features=features, **flags),  # type: ignore[arg-type]
        reads_float32=stored.reads_float32,
        departures=tuple(stored.departures),
        precision=ChosenPrecision(formats, basis="as stored") if formats else None,
    )


def emulated(name: str, graph: Graph, stored: StoredDesign) -> Design:
    """A design of which only the graph is at hand."""
    design = Design(
        name=name, inputs=port_inputs(graph), graph=graph, supplied={"emulator": EmulatorStage(graph)}
    )
    return with_stored(design, stored)
