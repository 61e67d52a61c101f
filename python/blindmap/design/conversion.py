"""From a model, in any form that users have it, to a `Design`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.design.stages import RTL_STYLES, Design, scratch_folder
from blindmap.design.written import WrittenDesign
from blindmap.errors import InputError
from blindmap.files import require_ours
from blindmap.firmware.folded.engine import DEFAULT_ENGINE, Engine
from blindmap.graph import Graph
from blindmap.graph.read import read_graph
from blindmap.hls.exactness import DEFAULT_ERROR_BUDGET, Approximation, describe
from blindmap.hls.limits import size_warnings, unroll_warnings
from blindmap.hls.precision import Precisions, output_error, parse_precisions, sample_events
from blindmap.hls.project import HlsProject
from blindmap.hls.settings import HlsSettings
from blindmap.networks.network import as_network, is_from
from blindmap.progress import log, step
from blindmap.quiet import quietly
from blindmap.trees.libraries import is_trees, read_trees
from blindmap.trees.logic import tree_graph
from blindmap.trees.project import ConiferProject
from blindmap.trees.rounding import round_trees
from blindmap.written import read_project


def convert(
    model: Any,
    out: str | Path | None = None,
    *,
    name: str | None = None,
    settings: HlsSettings | None = None,
    rtl: str = "unrolled",
    input_shape: Any = None,
    float_model: Any = None,
    precision: Precisions = None,
    approximate: bool = False,
    write: bool = True,
    engine: Engine | None = None,
    config: str | Path | None = None,
    vendor: str | Path | None = None,
    events: Any = None,
    error_budget: float | None = None,
    register_inputs: bool = False,
    port: str | Path | None = None,
) -> Design:
    """Convert a Keras, HGQ2, Brevitas or tree model, a saved one, or an hls4ml ModelGraph.

    `model` may also be the folder of a written hls4ml project. That is compiled, so its code runs. `config`
    is then a TOML file in place of its blindmap.toml, and `vendor` a folder of RTL made from it.

    The Vitis project goes to `out`/hls, and RTL to `out`/rtl; without `out`, to a temporary folder.
    `input_shape` (one event's, or a list for several inputs) is for a Brevitas model that does not start
    with a linear layer. `float_model` scores the `float` stage, in place of `model` with its quantizers off.

    Where no quantizer bounds a value, its format is derived: from `events`, shaped as `Design.predict` takes
    them, so that 95% of outputs stay within `error_budget` (0.003) of their standard deviation; or else by
    range analysis. `precision` overrides that: "TYPE" for all such values, or {"input" or a layer: TYPE}.
    With `approximate`, a quantizer's scale that is no power of two is rounded, not refused. The result's
    `precision` has what was chosen, and its `departures` every layer that is not exact.

    With `write=False`, the project waits for `design.write_hls()`. `engine` sizes folded RTL, and
    `register_inputs` gives unrolled RTL a register at its port. `port` is the `board` stage's serial port.
    """
    if rtl not in RTL_STYLES:
        raise InputError(f"The RTL style is {' or '.join(RTL_STYLES)}, not {rtl!r}.")
    if engine and rtl != "folded":
        raise InputError(
            "An engine's size applies to folded RTL only. Choose that style, or leave the engine out."
        )
    if register_inputs and rtl != "unrolled":
        raise InputError("The folded engine always registers its inputs. Leave out --register-inputs.")
    everywhere, named = parse_precisions(precision)
    if error_budget is not None and (everywhere or events is None or not 0 < error_budget < 1):
        raise InputError(
            "An error budget is above 0 and under 1. It needs events, and no precision for all values."
        )
    approximation = Approximation(everywhere, approximate, named, budget=error_budget or DEFAULT_ERROR_BUDGET)
    is_typed = is_project(model) or is_from(model, "hls4ml")
    if is_typed and (
        precision or approximate or error_budget or input_shape or (settings and settings.layers)
    ):
        raise InputError(
            "An hls4ml project or ModelGraph fixes its own types, shapes and layer options, so precision, "
            "approximate, input_shape and layer settings do not apply."
        )
    if (config or vendor) and not is_project(model):
        raise InputError("--config and --vendor apply to the folder of a written hls4ml project only.")
    if out is not None:
        require_ours(Path(out) / "rtl")
        if is_project(model):
            require_apart(Path(model), Path(out))
    if events is not None and not is_typed:
        approximation = replace(approximation, events=_rows(events))

    folder = scratch_folder() if out is None else Path(out).absolute()
    try:
        if is_project(model):
            design = _from_project(Path(model), folder, name, config, vendor)
        elif is_trees(model):
            design = _from_trees(model, folder, name, settings or HlsSettings(), approximation)
        else:
            design = _from_network(model, folder, name, settings or HlsSettings(), approximation, input_shape)
    except BaseException:
        if out is None:
            folder.rmdir()
        raise
    if out is None:
        design.own_folder()
    design.target = settings.target if settings else design.target
    design.rtl_style, design.engine = rtl, engine or DEFAULT_ENGINE
    design.register_inputs, design.port = register_inputs, str(port) if port else None
    if float_model is not None:
        design.float_network = as_network(float_model, input_shape)
    if design.precision and (design.precision.formats or design.precision.constant_bits):
        log.info("%s", design.precision)
        if (design.precision.error or 0) > approximation.budget:
            log.warning("No precision that was tried meets the error budget, %g.", approximation.budget)
    if write and not (out is None and is_project(model)):
        design.write_hls()
    return design


def is_project(model: Any) -> bool:
    """Whether `model` names a folder, which must then hold a written hls4ml project."""
    return isinstance(model, str | os.PathLike) and Path(model).is_dir()


def require_apart(project: Path, out: Path) -> None:
    """Refuse an output folder whose files would replace, or lie among, those of a written project."""
    project, out = project.resolve(), out.resolve()
    if out.is_relative_to(project) or project.is_relative_to(out / "hls"):
        raise InputError(f"The results would go into the project, {project}. Choose another --out.")


def graph_of(model: Any, settings: HlsSettings | None = None) -> Graph:
    """A Keras or Brevitas model's fixed-point graph, by way of hls4ml. Writes and compiles nothing."""
    from blindmap.hls.convert import to_model_graph

    network = as_network(model)
    return read_graph(to_model_graph(network, network.name, settings or HlsSettings(), Approximation())[0])


def _rows(events: Any) -> np.ndarray:
    if isinstance(events, list | tuple) and all(
        np.ndim(each) > 1 and hasattr(each, "shape") for each in events
    ):
        events = np.hstack([np.reshape(each, (len(each), -1)) for each in events])
    return np.atleast_2d(events)


def _from_network(
    model: Any,
    folder: Path,
    name: str | None,
    settings: HlsSettings,
    approximation: Approximation,
    input_shape: Any,
) -> Design:
    network = None if is_from(model, "hls4ml") else as_network(model, input_shape)
    name = name or (network.name if network else model.config.get_project_name())
    layers, source = None, None if network else model.config.config.get("KerasModel")
    with step(f"Converting {name} with hls4ml"):
        if network:
            from blindmap.hls.convert import to_layer_list
            from blindmap.hls.layer_list import build_model_graph

            layers = to_layer_list(network, settings, approximation)
            with quietly():
                model = build_model_graph(layers, name, settings)
        graph, departures = read_graph(model), layers.departures if layers else ()
    for warning in (*describe(departures), *unroll_warnings(model), *size_warnings(graph.products)):
        log.warning("%s", warning)
    hls, float_network = HlsProject(model, folder / "hls"), None if source is None else as_network(source)
    design = Design(name, folder, hls, graph, network, float_network, settings.target, "unrolled", departures)
    design.precision = layers.precision if layers else None
    if network and design.precision and design.precision.error is not None:
        # The search judged formats on a model of the firmware. What is stated is the firmware's own.
        events = sample_events(np.asarray(approximation.events))
        error = output_error(design.emulator.predict(events), network.predict(events.astype(np.float32)))
        design.precision = replace(design.precision, error=error)
    design.framework_stage = "quantized" if network else "float" if float_network else None
    return design


def _from_trees(
    model: Any, folder: Path, name: str | None, settings: HlsSettings, approximation: Approximation
) -> Design:
    if settings.layers or approximation.scales:
        raise InputError(
            "Trees have no layers and no quantizers, so layer settings and approximate do not apply."
        )
    with quietly():
        source = read_trees(model)
        rounded, precision = round_trees(source, approximation)
    name, graph = name or source.name, tree_graph(rounded)
    hls = ConiferProject(folder / "hls", graph, name, rounded, settings.target)
    design = Design(name, folder, hls, graph, rounded, source, settings.target, "unrolled")
    design.precision, design.framework_stage = precision, "float"
    return design


def _from_project(source: Path, folder: Path, name: str | None, config: Any, vendor: Any) -> Design:
    project = read_project(source, config)
    project.check_reading()
    for warning in filter(None, (project.unread and project.limitation, *project.stale_weights)):
        log.warning("%s", warning)
    return WrittenDesign(project, folder, name, vendor=vendor)
