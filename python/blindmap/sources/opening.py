"""The one function that opens a `Design`."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from blindmap.data.scaling import Scaling
from blindmap.deployments.folder import MODEL_FILES, stored_design
from blindmap.design import Design
from blindmap.errors import InputError
from blindmap.files import require_ours
from blindmap.firmware.folded.engine import Engine
from blindmap.hls.exactness import DEFAULT_ERROR_BUDGET, Approximation
from blindmap.hls.precision import Precisions, parse_precisions
from blindmap.hls.settings import HlsSettings, Target
from blindmap.networks.network import is_from
from blindmap.progress import log
from blindmap.settings import DESIGN_NAME, ProjectSettings
from blindmap.sources import graph_cache
from blindmap.sources.recipes import Trained, trained_recipe
from blindmap.sources.stated import restated, with_settings
from blindmap.sources.user_events import UserEvents
from blindmap.stages.rtl import RtlOptions
from blindmap.stages.workspace import Workspace


def convert(
    model: Any,
    out: str | Path | None = None,
    *,
    name: str | None = None,
    scaling: Scaling | None = None,
    score: str | None = None,
    thresholds: Sequence[int] = (),
    config: str | Path | None = None,
    data: Iterable[str | Path] | None = None,
    reference: str | None = None,
    input_shape: Any = None,
    float_model: Any = None,
    precision: Precisions = None,
    approximate: bool = False,
    events: Any = None,
    error_budget: float | None = None,
    settings: HlsSettings | None = None,
    target: str | None = None,
    rtl: str | None = None,
    engine: Engine | None = None,
    register_inputs: bool = False,
    vendor: str | Path | None = None,
    port: str | Path | None = None,
    write: bool = True,
    emulator_only: bool = False,
    as_it_is: bool = False,
) -> Design:
    """Open a design from any source.

    `model` is a Keras, HGQ2, Brevitas or tree model, a saved one, an hls4ml ModelGraph, a recipe, or the
    folder of a written hls4ml project, a deployment or an export. A recipe or a folder runs its code.
    The Vitis project goes to `out`/hls, and RTL to `out`/rtl; without `out`, to a temporary folder.

    `scaling`, `score` and `thresholds` replace the source's own. So does the TOML file `config`, which
    stands for a folder's blindmap.toml. A recipe that trains does so on the class `reference` of the files
    `data`, where `[]` stands for the shipped jets.

    `input_shape` (one event's, or a list for several inputs) is for a Brevitas model that does not start
    with a linear layer. `float_model` scores the `float` stage, in place of `model` with its quantizers off.

    A model is compared with its own call, on `events` and on made ones, and refused if it differs.
    Where no quantizer bounds a value, its format is derived: from `events`, shaped as `Design.predict` takes
    them, so that 95% of outputs stay within `error_budget` (0.003) of their standard deviation; or else by
    range analysis. `precision` overrides that: "TYPE" for all such values, or {"input" or a layer: TYPE}.
    With `approximate`, a quantizer's scale that is no power of two is rounded, not refused. The result's
    `precision` has what was chosen, and its `departures` every layer that is not exact.

    `target` names a part and clock. `rtl` is "unrolled" or "folded"; `engine` sizes folded RTL, and
    `register_inputs` gives unrolled RTL a register at its port. `vendor` is a folder of RTL that someone
    made from a written project, and `port` the `board` stage's serial port.

    With `write=False`, the project waits for `design.write_hls()`. With `emulator_only`, a file's or folder's
    graph is cached, so that it opens again with no framework or compiler, and other stages may be left out.
    With `as_it_is`, a folder's files are not checked against each other, since an audit is to compare them.
    """
    recipe = trained_recipe(model, data, reference)
    model, layers = recipe.model, (settings or recipe.hls_settings).layers
    is_folder = isinstance(model, str | os.PathLike) and Path(model).is_dir()
    is_typed = is_folder or is_from(model, "hls4ml")
    input_shape, float_model = input_shape or recipe.input_shape, _either(float_model, recipe.float_model)
    events, chosen_target = _either(events, recipe.events), _target(target, settings, recipe)
    engine = engine or (None if rtl == "unrolled" else recipe.engine)
    rtl_options = RtlOptions(rtl or recipe.rtl, engine, register_inputs)

    everywhere, named = parse_precisions(precision)
    if is_typed and (precision or approximate or error_budget or input_shape or layers):
        raise InputError(
            "An hls4ml project or ModelGraph fixes its own types, shapes and layer options, so precision, "
            "approximate, input_shape and layer settings do not apply."
        )
    if error_budget is not None and (everywhere or events is None or not 0 < error_budget < 1):
        raise InputError(
            "An error budget is above 0 and under 1. It needs events, and no precision for all values."
        )
    if vendor and not is_folder:
        raise InputError("--vendor applies to the folder of a written hls4ml project only.")
    workspace = Workspace(None if out is None else Path(out))
    if workspace.out:
        require_ours(workspace.out / "rtl")
        if is_folder:
            require_apart(Path(model), workspace.out)
    is_cached = emulator_only and out is None and isinstance(model, str | os.PathLike)

    if is_folder:
        folder, toml = Path(model), Path(config) if config else None
        opened = partial(
            _open_folder, folder, toml, vendor, workspace, name, chosen_target, rtl_options, as_it_is
        )
        design = graph_cache.of_folder(folder, toml, opened) if is_cached else opened()
    else:
        stated = ProjectSettings.read(Path(), Path(config)) if config else ProjectSettings()
        stated.require_no_cpp()
        own = UserEvents(events, recipe.inputs, stated, scaling or stated.stated_scaling() or recipe.scaling)
        budget = error_budget or DEFAULT_ERROR_BUDGET
        approximation = Approximation(everywhere, approximate, named, budget=budget)
        hls = HlsSettings(chosen_target or HlsSettings().target, layers)
        opened = partial(
            _open_model, model, workspace, name, hls, approximation, own, input_shape, rtl_options
        )
        design = graph_cache.of_model(Path(model), hls, approximation, own, opened) if is_cached else opened()

    design = restated(design, recipe.inputs, recipe.scaling, recipe.score, recipe.thresholds)
    if config:
        design = with_settings(design, ProjectSettings.read(Path(), Path(config)))
    design = restated(design, None, scaling, score, thresholds)
    design.name, design.port = name or design.name, str(port) if port else None
    if isinstance(model, str | os.PathLike):
        _note_lost_scaling(Path(model), design)
    if float_model is not None and not emulator_only:
        from blindmap.sources.model import with_float_model

        design = with_float_model(design, float_model, input_shape, None if is_folder else own)
    if write and (out is not None or not (is_folder or emulator_only)):
        design.write_hls()
    return design


def require_apart(project: Path, out: Path) -> None:
    """Refuse an output folder whose files would replace, or lie among, those of a written project."""
    project, out = project.resolve(), out.resolve()
    if out.is_relative_to(project) or project.is_relative_to(out / "hls"):
        raise InputError(f"The results would go into the project, {project}. Choose another --out.")


def _either(given: Any, default: Any) -> Any:
    return default if given is None else given


def _target(name: str | None, settings: HlsSettings | None, recipe: Trained) -> Target | None:
    """None leaves it to a written project, as does a recipe that keeps the default."""
    if name:
        return Target.named(name)
    if settings:
        return settings.target
    return None if recipe.target == Trained.target else recipe.hls_settings.target


# These import only when they run, so that emulating a cached graph does not wait for the converters.


def _open_model(*arguments: Any) -> Design:
    from blindmap.sources.model import ModelSource

    return ModelSource(*arguments).open()


def _open_folder(*arguments: Any) -> Design:
    from blindmap.sources.folder import FolderSource

    return FolderSource(*arguments).open()


def _note_lost_scaling(model: Path, design: Design) -> None:
    """A deployment's model.keras and hls/ are the network alone, which is easily forgotten."""
    folder = model.absolute().parent
    is_part = model.name in (*MODEL_FILES, "hls") and (folder / DESIGN_NAME).is_file()
    if is_part and not design.scaling and (stored := stored_design(folder)) and stored.scaling:
        log.warning("%s is the network alone, and takes scaled inputs. For raw ones, name %s.", model, folder)
