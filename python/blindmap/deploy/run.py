"""One deployment from its options, and the record from which it can be made again."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pydantic

from blindmap import bundled
from blindmap.deploy.claim import seal
from blindmap.deploy.outputs import DESIGN_FOLDERS, deployment_outputs
from blindmap.deploy.questions import Questions
from blindmap.deploy.recipe import Deployment, DeployOptions, Recipe, find_source, load_recipe
from blindmap.deploy.stage_choice import parse_stages, require_stage_options
from blindmap.design.conversion import require_apart
from blindmap.discriminant import ScoreRule
from blindmap.errors import InputError
from blindmap.files import (
    Code,
    forcing,
    require_cache,
    result_key,
    sole_use,
    write_text,
)
from blindmap.files.keys import file_stamp
from blindmap.hls.precision import parse_precisions
from blindmap.hls.settings import Target
from blindmap.networks.network import require_model_file
from blindmap.toolchain import programs
from blindmap.toolchain.process import DEFAULT_THREADS


class Origin(pydantic.BaseModel):
    """origin.json, which is written last."""

    format: Literal[1] = 1
    options: DeployOptions
    inputs_key: str
    failure: str | None

    @classmethod
    def read(cls, out: Path) -> "Origin | None":
        """None unless a deployment has finished in `out`."""
        try:
            return cls.model_validate_json((out / "origin.json").read_bytes())
        except (FileNotFoundError, NotADirectoryError, pydantic.ValidationError):
            return None


def deploy_model(
    model: str | Path,
    out: str | Path | None = None,
    *,
    data: str | Path | Iterable[str | Path] = (),
    force: bool = False,
    **options: Any,
) -> Deployment:
    """Do what `blindmap deploy` does. If the stages differ, the result's `failure` says where.

    `model` is a name in models/, a recipe file, a saved model or a written hls4ml project. `out` is by
    default build/MODEL. `options` are the command's, such as `reference`, `precision`, `alpha`, `stages`
    and `rtl_events`.
    """
    source, files = find_source(str(model)), [data] if isinstance(data, str | Path) else data
    options.setdefault("questions", Questions.taken_from(options))
    options.setdefault("threads", DEFAULT_THREADS)
    codes = options.get("threshold")
    options["threshold"] = () if codes is None else tuple(np.atleast_1d(codes).tolist())
    options["stages"] = parse_stages(options.get("stages"))
    name = source.resolve().name if source.is_dir() else source.stem
    folder = Path(out or Path("build") / name)
    return deploy(DeployOptions(name, source, folder, tuple(map(Path, files)), **options), force)


def deploy(options: DeployOptions, force: bool = False) -> Deployment:
    """Check what can be checked quickly, then run the recipe. `force` replaces outputs edited by hand."""
    if options.source.is_dir():
        require_apart(options.source, options.out)
    with forcing(force):
        outputs = deployment_outputs(options.out, *DESIGN_FOLDERS, keep=options.source)
        outputs.check()
        recipe = _checked_recipe(options)
        with sole_use(options.out), outputs.recording():
            key = inputs_key(options)
            deployment = recipe.deploy(options)
            summary = seal(options.out, deployment.summary)
            anywhere = replace(
                options, source=options.source.resolve(), data=tuple(map(Path.resolve, options.data))
            )
            origin = Origin(options=anywhere, inputs_key=key, failure=deployment.failure)
            write_text(options.out / "origin.json", origin.model_dump_json(indent=2) + "\n")
    return replace(deployment, summary=summary, report=options.out / "report.html")


def _checked_recipe(options: DeployOptions) -> Recipe:
    if not options.source.is_dir():
        require_model_file(options.source)
        if options.config:
            raise InputError("--config applies to the folder of a written hls4ml project only.")
    if options.target:
        Target.named(options.target)
    ScoreRule.parse(options.score or "output")
    parse_precisions(options.precision)
    require_stage_options(options)
    options.limits  # noqa: B018  They are checked as they are made.
    for file in options.data:
        if not file.is_file():
            raise InputError(f"There is no data file {file}.")
    recipe: Recipe
    if _is_recipe(options.source):
        recipe = load_recipe(options.source)
    else:
        from blindmap.deploy.trigger import Trained

        recipe = Trained(options.source)
    # Now, and not after minutes of training.
    require_cache()
    if options.runs("hls") or options.runs("rtl"):
        programs.compiler()
    for name in ("make", "verilator") * options.runs("rtl"):
        programs.require(name)
    return recipe


def inputs_key(options: DeployOptions) -> str:
    """Of the model, the data and the code. A recipe must have been loaded, since it may extend sys.path."""
    stamps = list(filter(None, map(file_stamp, options.data)))
    code = Code(options.source if _is_recipe(options.source) else "blindmap.deploy.trigger:Trained")
    sources = [*bundled.folder("firmware").glob("*.sv"), bundled.folder("hls") / "targets.toml"]
    # A project is copied, and `synth` takes the copy as it is.
    model = None if options.source.is_dir() else options.source
    return result_key(model, stamps, code, sorted(sources))


def _is_recipe(source: Path) -> bool:
    return source.suffix == ".py" and source.is_file()
