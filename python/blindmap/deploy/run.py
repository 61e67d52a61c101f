"""One deployment, from its options to its files."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from blindmap import bundled
from blindmap.data.event_files import data_stamp
from blindmap.deploy.flow import deploy_trigger
from blindmap.deployments.folder import no_rtl
from blindmap.deployments.options import DeployOptions, Origin, parse_stages
from blindmap.deployments.outputs import DESIGN_FOLDERS, deployment_outputs
from blindmap.deployments.result import Deployment
from blindmap.deployments.summary import seal
from blindmap.errors import InputError
from blindmap.files import (
    Code,
    changed_files,
    forcing,
    require_cache,
    require_not_input,
    result_key,
    sole_use,
    write_text,
)
from blindmap.files.globs import expand
from blindmap.hls.precision import parse_precisions
from blindmap.hls.settings import Target
from blindmap.networks.model_files import require_model_file
from blindmap.networks.recipe_files import recipe_files
from blindmap.progress import log
from blindmap.questions.rates import Questions
from blindmap.runner.score import ScoreRule
from blindmap.settings import StoredDesign
from blindmap.sources.opening import require_apart
from blindmap.sources.recipes import Trained, find_source, is_recipe, load_recipe, shipped_names
from blindmap.toolchain import programs
from blindmap.toolchain.process import DEFAULT_THREADS


def deploy_model(
    model: str | Path,
    out: str | Path | None = None,
    *,
    data: str | Path | Iterable[str | Path] = (),
    force: bool = False,
    **options: Any,
) -> Deployment:
    """Do what `blindmap deploy` does. If the stages differ, the result's `failure` says where.

    `model` is a name in models/, or a file or folder that `convert` takes. `out` is by default build/MODEL.
    `options` are the command's, such as `reference`, `precision`, `alpha`, `stages` and `rtl_events`.
    """
    source, files = find_source(str(model)), [data] if isinstance(data, str | Path) else data
    options.setdefault("questions", Questions.taken_from(options))
    options.setdefault("threads", DEFAULT_THREADS)
    codes = options.get("threshold")
    options["threshold"] = () if codes is None else tuple(np.atleast_1d(codes).tolist())
    options["stages"] = parse_stages(options.get("stages"))
    options["config"] = Path(options["config"]) if options.get("config") else None
    name = source.resolve().name if source.is_dir() else source.stem
    folder = Path(out or Path("build") / name)
    found, globbed = expand(list(map(Path, files)))
    return deploy(DeployOptions(name, source, folder, found, globbed=globbed, **options), force)


def deploy(options: DeployOptions, force: bool = False) -> Deployment:
    """Check what can be checked quickly, then run the recipe. `force` replaces outputs edited by hand."""
    out = options.out
    if options.source.is_dir():
        require_apart(options.source, out)
    with forcing(force):
        outputs = deployment_outputs(out, *DESIGN_FOLDERS, keep=options.source)
        outputs.check()
        StoredDesign.outputs(out).check()
        require_not_input(outputs.present(), [*options.data, options.config, options.source])
        recipe = _checked_recipe(options)
        if isinstance(model := getattr(recipe, "model", None), str | Path):
            require_not_input(outputs.present(), [Path(model)])
        with sole_use(out), outputs.recording():
            deployment = (
                recipe.deploy(options) if hasattr(recipe, "deploy") else deploy_trigger(recipe, options)
            )
            summary = seal(out, deployment.summary)
            anywhere = replace(
                options,
                source=options.source.resolve(),
                data=tuple(map(Path.resolve, options.data)),
                globbed={file.resolve(): name for file, name in options.globbed.items()},
                config=options.config and options.config.resolve(),
            )
            origin = Origin(
                options=anywhere,
                inputs_key=inputs_key(options),
                failure=deployment.failure,
                recipe_files=recipe_files(options.source),
            )
            write_text(out / "origin.json", origin.model_dump_json(indent=2) + "\n")
    return replace(deployment, summary=summary, report=out / "report.html")


def current_deployment(model: str, out: Path | None) -> Path:
    """The folder that `model` names, as it is; or its deployment, made first if it is missing or stale."""
    if model not in shipped_names() and not Path(model).is_file():
        folder = Path(model) if Path(model).is_dir() else out or Path("build") / model
        if not folder.is_dir():
            find_source(model)
        if out and out.resolve() != folder.resolve():
            raise InputError(f"The results go into the deployment's own folder, {folder}. Leave out --out.")
        return folder

    source = find_source(model)
    folder = out or Path("build") / source.stem
    origin = Origin.read(folder)
    if origin and origin.options.name == source.stem:
        if not origin.options.runs("rtl"):
            raise InputError(no_rtl(folder))
        options = replace(origin.options, source=source, out=folder)
        if is_recipe(source):
            load_recipe(source)
        is_current = origin.inputs_key == inputs_key(options) and not changed_files(origin.recipe_files)
        if is_current and all((folder / n).is_dir() for n in DESIGN_FOLDERS):
            return folder
        log.info("The design in %s is out of date. Deploying it again, with the same options.", folder)
        log.info("To take it as it is, name the folder in place of the model.")
    else:
        options = DeployOptions(source.stem, source, folder, threads=DEFAULT_THREADS)
        log.info("There is no deployment of %s in %s. Making one first.", source.stem, folder)
    deploy(options)
    return folder


def _checked_recipe(options: DeployOptions) -> Any:
    if not options.source.is_dir():
        require_model_file(options.source)
    if options.target:
        Target.named(options.target)
    ScoreRule.parse(options.score or "output")
    parse_precisions(options.precision)
    options.require_stages()
    options.limits  # noqa: B018  They are checked as they are made.
    for file in options.data:
        if not file.exists():
            raise InputError(f"There is no data file {file}.")
    recipe = load_recipe(options.source) if is_recipe(options.source) else Trained(options.source)
    # Now, and not after minutes of training.
    require_cache()
    if options.runs("hls") or options.runs("rtl"):
        programs.compiler()
    if options.runs("rtl"):
        programs.require("make")
        programs.require("verilator")
    return recipe


def inputs_key(options: DeployOptions) -> str:
    """Of the model, the data and the code. A recipe must have been loaded, since it may extend sys.path."""
    stamps = list(filter(None, map(data_stamp, options.data)))
    code = Code(deploy_trigger, *([options.source] if is_recipe(options.source) else []))
    sources = [*bundled.folder("firmware").glob("*.sv"), bundled.folder("hls") / "targets.toml"]
    # A project is copied, and `synth` takes the copy as it is.
    model = None if options.source.is_dir() else options.source
    return result_key(model, options.config, stamps, code, sorted(sources))
