"""What `deploy` is asked, and the record of it from which a deployment can be made again."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pydantic

from blindmap.comparison.faithful import FaithLimits
from blindmap.comparison.run import require_rtl_events
from blindmap.errors import InputError
from blindmap.files import read_stored
from blindmap.labels import find
from blindmap.questions.rates import Questions
from blindmap.stages.stage import STAGES


@dataclass(frozen=True)
class DeployOptions:
    name: str
    source: Path
    """The recipe file, saved model or folder. Its bytes belong in the key of any cached training."""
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
    """The TOML that stands for a folder's blindmap.toml."""
    target: str | None = None
    """A name in hls/targets.toml. None leaves the part and clock to the recipe."""
    register_inputs: bool = False
    stages: tuple[str, ...] = ()
    """Those to run. By default, all that the design has."""
    rtl_events: int | None = None
    """The most events that the RTL runs."""
    globbed: dict[Path, str] = field(default_factory=dict)
    """The class of each file of `data` that a glob matched, unless the file names its own."""

    def runs(self, stage: str) -> bool:
        """Whether `stages` allows it."""
        return not self.stages or stage in self.stages

    @property
    def limits(self) -> FaithLimits:
        given = {name: getattr(self, name) for name in ("min_rank_correlation", "max_changed")}
        return FaithLimits(**{name: value for name, value in given.items() if value is not None})

    def require_stages(self) -> None:
        """Refuse stages that give no firmware's scores, and options of a stage that does not run."""
        if not (self.runs("hls") or self.runs("emulator")):
            raise InputError("--stages needs emulator or hls, for the firmware's scores.")
        for name in ("rtl", "rtl_events", "register_inputs", "waves"):
            if getattr(self, name) and not self.runs("rtl"):
                raise InputError(f"--{name.replace('_', '-')} needs the rtl stage. Add it to --stages.")
        require_rtl_events(self.rtl_events)


def parse_stages(given: str | Iterable[str] | None) -> tuple[str, ...]:
    """From names, which commas may join, in the order in which they run. None stands for all."""
    if given is None:
        return ()
    words = (given if isinstance(given, str) else ",".join(given)).replace(",", " ").split()
    if not (named := {find(word, STAGES, "stage") for word in words}):
        raise InputError(f"--stages names no stage. There are: {', '.join(STAGES)}.")
    return tuple(stage for stage in STAGES if stage in named)


class Origin(pydantic.BaseModel):
    """origin.json, which is written last."""

    format: Literal[1] = 1
    options: DeployOptions
    inputs_key: str
    failure: str | None
    recipe_files: dict[str, str] = {}
    """The data files that its recipe read, each with a fingerprint."""

    @classmethod
    def read(cls, out: Path) -> "Origin | None":
        """None unless a deployment has finished in `out`."""
        path = out / "origin.json"
        return read_stored(path, cls, "Deploy the model again.") if path.is_file() else None
