"""From a plan's file, or a shipped plan's name, to a checked plan and its hash. No data are touched."""

import json
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from blindmap.battery.families import BUILT_IN, family_class
from blindmap.battery.family import Family
from blindmap.battery.plan import MEASURES, NULL, BatteryPlan
from blindmap.battery.representations import REPRESENTATIONS
from blindmap.errors import InputError
from blindmap.files import content_key
from blindmap.labels import find

M = TypeVar("M", bound=BaseModel)
MAX_PLAN_BYTES = 1 << 20
MAX_FAULTS_LISTED = 5


@dataclass(frozen=True)
class FamilySpec:
    """All that a worker needs to make a family."""

    use: str
    source: str
    settings: dict[str, Any]

    def make(self) -> Family:
        return family_class(self.use, self.source)(**self.settings)

    @property
    def teacher(self) -> str | None:
        return self.settings.get("teacher")


@dataclass(frozen=True)
class CheckedPlan:
    plan: BatteryPlan
    recipes: dict[str, FamilySpec]
    folder: Path
    """Files that the plan names are relative to this."""

    @property
    def content(self) -> dict[str, Any]:
        """What the plan means, with every default filled in. Comments and layout are no part of it."""
        families = {name: vars(recipe) for name, recipe in self.recipes.items()}
        return self.plan.model_dump(mode="json") | {"families": families}

    @property
    def hash(self) -> str:
        return content_key(json.dumps(self.content, sort_keys=True))


def find_plan(name: str) -> Path:
    folder = Path(str(resources.files("blindmap.battery.plans")))
    shipped = {file.stem: file for file in sorted(folder.glob("*.toml"))}
    if Path(name).is_file():
        return Path(name)
    try:
        return shipped[find(name, shipped, "shipped plan")]
    except InputError as error:
        raise InputError(f"There is no plan file {name}. {error}") from None


def read_plan(path: Path) -> CheckedPlan:
    if path.stat().st_size > MAX_PLAN_BYTES:
        raise InputError(f"{path} is over {MAX_PLAN_BYTES >> 20} MiB, so it is not a plan.")
    try:
        plan = _validated(BatteryPlan, tomllib.loads(path.read_text(encoding="utf-8-sig")), ())
        _check_names(plan)
        return CheckedPlan(plan, _recipes(plan, path.parent), path.parent)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. A plan is a TOML file, saved as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _validated(model: type[M], values: Mapping[str, Any], place: tuple[str, ...]) -> M:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        faults = []
        for fault in error.errors()[:MAX_FAULTS_LISTED]:
            steps = (f" #{at + 1}" if isinstance(at, int) else f".{at}" for at in (*place, *fault["loc"]))
            where, why = "".join(steps).lstrip("."), fault["msg"].removeprefix("Value error, ").rstrip(".")
            if fault["type"] == "missing":
                faults.append(f"{where} is missing.")
            else:
                given = "" if isinstance(fault["input"], dict) else f" (it is {fault['input']!r:.60})"
                faults.append(f"{where}{given}: {why}.".lstrip(": ").replace("?.", "?"))
        raise InputError(" ".join(faults)) from None


def _require_distinct(values: Iterable[Any], what: str) -> None:
    seen = []
    for value in values:
        if value in seen:
            raise InputError(f"{what} lists {value} twice.")
        seen.append(value)


def _check_names(plan: BatteryPlan) -> None:
    pairs = [sorted(pair) for pair in plan.pairs]
    for what, values in (("seeds", plan.seeds), ("alphas", plan.alphas), ("pairs", pairs)):
        _require_distinct(values, what)
    for first, second in plan.pairs:
        if first == second or NULL in (first, second):
            raise InputError(
                f"{[first, second]} is not a pair. Every background gets its {NULL!r} control anyway."
            )
    find(plan.complexity_axis, MEASURES, "complexity_axis")
    for grid in plan.grid:
        for name in grid.representations:
            find(name, REPRESENTATIONS, "representation")
        for pair in grid.pairs or ():
            if sorted(pair) not in pairs:
                raise InputError(f"A grid has the pair {pair}, which is not among the plan's pairs.")
        if any(grid.pruning) and not grid.bits:
            raise InputError("A grid has pruning and no bits. Pruning is part of deployment, so give both.")
    run = list(dict.fromkeys(name for grid in plan.grid for name in grid.families))
    for name in run:
        find(name, dict.fromkeys([*BUILT_IN, *plan.families]), "family")
    for label, rule in plan.hypotheses:
        if rule is None:
            continue
        if rule.alpha not in plan.alphas:
            raise InputError(f"{label.upper()} is judged at a rate of {rule.alpha:g}, which alphas lacks.")
        for name in [*rule.families, *([rule.against] if hasattr(rule, "against") else [])]:
            find(name, run, f"grid family, as {label.upper()} needs, called")


def _recipes(plan: BatteryPlan, folder: Path) -> dict[str, FamilySpec]:
    recipes: dict[str, FamilySpec] = {}

    def add(name: str, pupils: tuple[str, ...]) -> None:
        if name in pupils:
            raise InputError(f"The family {name!r} is its own teacher.")
        recipe = recipes[name] = recipes.get(name) or _recipe(name, plan.families.get(name, {}), folder)
        if recipe.teacher:
            add(find(recipe.teacher, dict.fromkeys([*BUILT_IN, *plan.families]), "teacher"), (*pupils, name))

    for name in [*(name for grid in plan.grid for name in grid.families), *plan.families]:
        add(name, ())
    for name in plan.hypotheses.h5.families if plan.hypotheses.h5 else ():
        if not recipes[name].teacher:
            raise InputError(f"H5 is about students, and {name!r} has no teacher.")
    return recipes


def _recipe(name: str, table: Mapping[str, Any], folder: Path) -> FamilySpec:
    settings = dict(table)
    use, source = str(settings.pop("use", name)), ""
    if ":" in use:
        file = folder / use.rpartition(":")[0]
        if not file.is_file():
            raise InputError(f"The family {name!r} uses {file}, which is not there.")
        source = file.read_text(encoding="utf-8-sig")
    else:
        try:
            use = find(use, BUILT_IN, "built-in family")
        except InputError as error:
            raise InputError(f'{error} Your own needs use = "file.py:Class".') from None
    if isinstance(settings.get("teacher"), str):
        settings["teacher"] = settings["teacher"].strip().casefold()
    family = _validated(family_class(use, source), settings, ("families", name))
    return FamilySpec(use, source, family.model_dump(mode="json"))
