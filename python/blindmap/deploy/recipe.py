"""What a file in models/ defines, and how the name on the command line finds it."""

import difflib
import runpy
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from blindmap import bundled
from blindmap.deploy.faithful import FaithLimits
from blindmap.deploy.questions import Questions
from blindmap.errors import BlindmapError, InputError
from blindmap.report import Table
from blindmap.report.page import framed


@dataclass(frozen=True)
class DeployOptions:
    name: str
    source: Path
    """The recipe file, saved model or project folder. Its bytes belong in the key of any cached training."""
    out: Path
    data: tuple[Path, ...] = ()
    reference: str | None = None
    rtl: str | None = None
    """None leaves the style to the recipe."""
    threads: int = 1
    waves: bool = False
    score: str | None = None
    precision: str | None = None
    """`TYPE` or `NAME=TYPE`; several are joined by `;`."""
    approximate: bool = False
    error_budget: float | None = None
    min_rank_correlation: float | None = None
    max_changed: float | None = None
    questions: Questions = field(default_factory=Questions)
    threshold: tuple[int, ...] = ()
    config: Path | None = None
    """For a written project, the TOML that stands for its blindmap.toml."""
    target: str | None = None
    """A name in hls/targets.toml. None leaves the part and clock to the recipe."""
    register_inputs: bool = False
    stages: tuple[str, ...] = ()
    """Those to run. By default, all that the design has."""
    rtl_events: int | None = None
    """The most events that the RTL runs."""

    def runs(self, stage: str) -> bool:
        """Whether `stages` allows it."""
        return not self.stages or stage in self.stages

    @property
    def limits(self) -> FaithLimits:
        given = {name: getattr(self, name) for name in ("min_rank_correlation", "max_changed")}
        return FaithLimits(**{name: value for name, value in given.items() if value is not None})


@dataclass(frozen=True)
class Deployment:
    """What a deployment found. Its files are already written, and a notebook shows its report."""

    summary: dict[str, Any]
    """The contents of summary.json."""
    tables: Sequence[Table]
    """Those that the command prints."""
    findings: Sequence[str]
    """The report's opening sentences."""
    failure: str | None = None
    """Why the stages do not agree, or the firmware is not faithful to its model."""
    report: Path | None = None
    """Where report.html is."""

    def _repr_html_(self) -> str | None:
        return framed(self.report.read_text(encoding="utf-8")) if self.report else None


class Recipe(Protocol):
    def deploy(self, options: DeployOptions) -> Deployment: ...


def shipped_names() -> list[str]:
    return sorted(file.stem for file in bundled.folder("models").glob("[!_]*.py"))


def find_source(model: str) -> Path:
    if model in shipped_names():
        return bundled.folder("models") / f"{model}.py"
    if Path(model).exists():
        return Path(model)
    close = difflib.get_close_matches(model.lower(), shipped_names(), 1)
    raise InputError(
        f"{model!r} is neither a file nor one of the models {', '.join(shipped_names())}."
        + (f" Did you mean {close[0]}?" if close else "")
    )


def load_recipe(source: Path) -> Recipe:
    """Run a recipe file, which is Python, and take its `recipe`."""
    try:
        recipe = runpy.run_path(str(source), run_name="recipe").get("recipe")
    except BlindmapError:
        raise
    except Exception as error:
        lines = [
            frame.lineno
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == str(source)
        ]
        place = f", line {lines[-1]}" if lines else ""
        raise InputError(f"The recipe {source}{place} raised {type(error).__name__}: {error}") from error
    if recipe is None or not hasattr(recipe, "deploy"):
        raise InputError(f"{source} defines no `recipe`. See models/vae_q8.py for one.")
    return recipe
