"""From a model, in any form that users have it, to a `Design`."""

import os
from pathlib import Path
from typing import Any

from blindmap.design.stages import RTL_STYLES, Design, scratch_folder
from blindmap.design.written import WrittenDesign
from blindmap.errors import InputError
from blindmap.files import require_ours
from blindmap.firmware.folded.engine import DEFAULT_ENGINE, Engine
from blindmap.graph import Format, Graph
from blindmap.graph.read import read_graph
from blindmap.hls.exactness import DEFAULT_PRECISION, Approximation, Departure, describe
from blindmap.hls.limits import unroll_warnings
from blindmap.hls.project import HlsProject
from blindmap.hls.settings import HlsSettings
from blindmap.networks.network import Network, as_network, is_from
from blindmap.progress import log, step
from blindmap.written import WrittenProject, read_project


def convert(
    model: Any,
    out: str | Path | None = None,
    *,
    name: str | None = None,
    settings: HlsSettings | None = None,
    rtl: str = "unrolled",
    input_shape: tuple[int, ...] | None = None,
    float_model: Any = None,
    precision: str = DEFAULT_PRECISION,
    approximate: bool = False,
    write: bool = True,
    engine: Engine | None = None,
    config: str | Path | None = None,
    vendor: str | Path | None = None,
) -> Design:
    """Convert a Keras or Brevitas model, a saved one (.keras, .h5, .json, .onnx), or an hls4ml ModelGraph.

    `model` may also be the folder of a written hls4ml project. That is compiled, so its code runs. `config`
    is then a TOML file in place of its blindmap.toml, and `vendor` a folder of RTL made from it.

    The Vitis project goes to `out`/hls, and RTL to `out`/rtl; without `out`, to a temporary folder.
    `input_shape` (one event's) is for a Brevitas model that does not start with a linear layer.
    `float_model` scores the `float` stage, in place of `model` with its quantizers off.
    `precision` is for values that no quantizer bounds. With `approximate`, a quantizer's scale that is no
    power of two is rounded, not refused. `departures` of the result names every layer so changed.
    With `write=False`, the project waits for `design.write_hls()`. `engine` sizes folded RTL.
    """
    if rtl not in RTL_STYLES:
        raise InputError(f"The RTL style is {' or '.join(RTL_STYLES)}, not {rtl!r}.")
    if engine and rtl != "folded":
        raise InputError(
            "An engine's size applies to folded RTL only. Choose that style, or leave the engine out."
        )
    approximation = Approximation(Format.parse(precision), approximate)
    folder = None if out is None else Path(out).absolute()
    if folder:
        require_ours(folder / "rtl")
    float_network = None if float_model is None else as_network(float_model, input_shape)
    design: Design
    if is_project(model):
        if approximation != Approximation() or (settings and settings.layers) or input_shape:
            raise InputError(
                f"The C++ in {model} fixes its own types, shapes and layer options, so precision, "
                "approximate, input_shape and layer settings do not apply."
            )
        if folder:
            require_apart(Path(model), folder)
        project = read_project(Path(model), config)
        design = _written(project, folder, name, settings, rtl, engine, float_network, vendor)
    elif config or vendor:
        raise InputError("--config and --vendor apply to the folder of a written hls4ml project only.")
    else:
        settings = settings or HlsSettings()
        network = None if is_from(model, "hls4ml") else as_network(model, input_shape)
        name = name or (network.name if network else model.config.get_project_name())
        with step(f"Converting {name} with hls4ml"):
            model_graph, departures = (
                _model_graph(network, name, settings, approximation) if network else (model, ())
            )
            graph = read_graph(model_graph)
        for warning in (*describe(departures), *unroll_warnings(model_graph)):
            log.warning("%s", warning)
        if not (network or float_network) and (source := model.config.config.get("KerasModel")) is not None:
            float_network = as_network(source)
        folder = folder or scratch_folder()
        hls, engine = HlsProject(model_graph, folder / "hls"), engine or DEFAULT_ENGINE
        design = Design(
            name, folder, hls, graph, network, float_network, settings.target, rtl, departures, engine
        )
    if out is None:
        design.own_folder()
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


def _written(
    project: WrittenProject,
    folder: Path | None,
    name: str | None,
    settings: HlsSettings | None,
    rtl: str,
    engine: Engine | None,
    float_network: Network | None,
    vendor: str | Path | None,
) -> WrittenDesign:
    project.check_reading()
    for warning in filter(None, (project.unread and project.limitation, *project.stale_weights)):
        log.warning("%s", warning)
    design = WrittenDesign(project, folder or scratch_folder(), name, rtl, vendor)
    design.target, design.engine = settings.target if settings else design.target, engine or DEFAULT_ENGINE
    design._float_network = float_network
    return design


def graph_of(model: Any, settings: HlsSettings | None = None) -> Graph:
    """A Keras or Brevitas model's fixed-point graph, by way of hls4ml. Writes and compiles nothing."""
    network = as_network(model)
    return read_graph(_model_graph(network, network.name, settings or HlsSettings(), Approximation())[0])


def _model_graph(
    network: Network, name: str, settings: HlsSettings, approximation: Approximation
) -> tuple[Any, tuple[Departure, ...]]:
    from blindmap.hls.convert import to_model_graph

    return to_model_graph(network, name, settings, approximation)
