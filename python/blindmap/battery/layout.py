"""The cells that a plan asks for. Whatever could not run is refused here, before any training."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from blindmap.battery.classes import EventClass
from blindmap.battery.plan import Check, Grid
from blindmap.battery.reading import CheckedPlan
from blindmap.battery.representations import available
from blindmap.data.kinds import Kind
from blindmap.errors import InputError
from blindmap.metrics import events_needed

MAX_CELLS = 20_000
MIN_TRAINING_EVENTS = 50


class Setting(NamedTuple):
    """One trained selector, or with `bits` one deployed form of it, whatever the seed."""

    reference: str
    representation: str
    family: str
    bits: int | None = None
    pruning: float | None = None

    @property
    def trained(self) -> "Setting":
        return Setting(*self[:3])

    def __str__(self) -> str:
        deployed = f", {self.bits} bits, {self.pruning:.0%} pruned" if self.bits else ""
        return f"{self.family} on {self.reference} {self.representation}{deployed}"


@dataclass(frozen=True)
class CellLayout:
    checked: CheckedPlan
    classes: dict[str, EventClass]
    settings: dict[Setting, list[str]]
    """With the partners on which each is judged. What a setting is made from comes before it."""
    checks: dict[tuple[Setting, int], list[str]]
    """The slow stages of a setting and seed."""

    def partners(self, reference: str) -> list[str]:
        """In any of the plan's pairs."""
        pairs = self.checked.plan.pairs
        return [name for pair in pairs if reference in pair for name in pair if name != reference]

    def beside(self, reference: str, names: list[str]) -> list[str]:
        """Those of `names` from which a selector of `reference` may learn."""
        withheld = [reference, *self.partners(reference)]
        return [n for n in names if n not in withheld and _alike(self.classes[n], self.classes[reference])]

    @property
    def cells(self) -> int:
        return len(self.settings) * len(self.checked.plan.seeds)


def lay_out(checked: CheckedPlan, classes: dict[str, EventClass]) -> CellLayout:
    plan = checked.plan
    layout = CellLayout(checked, classes, {}, {})
    for first, second in plan.pairs:
        if not _alike(classes[first], classes[second]):
            raise InputError(
                f"{first!r} and {second!r} are different kinds of event, or of different widths."
            )
        for name in (first, second):
            _require_enough(classes[name], min(plan.alphas))
    for grid in plan.grid:
        _add_grid(layout, grid)
    for pair in plan.pairs:
        if not any(s.reference == pair[0] and pair[1] in judged for s, judged in layout.settings.items()):
            raise InputError(f"No grid covers the pair {pair}.")
    for check in plan.check:
        cell = _checked_cell(layout, check)
        layout.checks[cell] = sorted({*layout.checks.get(cell, ()), *check.stages})
    return layout


def _alike(a: EventClass, b: EventClass) -> bool:
    return a.kind == b.kind and (a.kind is Kind.JETS or a.events.shape[1:] == b.events.shape[1:])


def _require_enough(each: EventClass, alpha: float) -> None:
    have, need = len(each.rows["calibration"]), max(events_needed(alpha, 1), MIN_TRAINING_EVENTS)
    if have < need:
        raise InputError(
            f"Of the {len(each.events):,} events of {each.name!r}, {have:,} calibrate, and at "
            f"a rate of {alpha:g} a background needs {need:,}. Give more events, or a higher rate."
        )


def _add_grid(layout: CellLayout, grid: Grid) -> None:
    for representation in grid.representations:
        pairs = grid.pairs or layout.checked.plan.pairs
        kinds = [layout.classes[pair[0]].kind for pair in pairs]
        unable = [kind for kind in kinds if representation not in available(kind)]
        if unable and (grid.pairs or unable == kinds):
            raise InputError(
                f"There is no {representation!r} representation of {unable[0]}. "
                f"They have: {', '.join(available(unable[0]))}."
            )
        able = [pair for pair, kind in zip(pairs, kinds, strict=True) if kind not in unable]
        for pair, step, family in product(able, (1, -1), grid.families):
            reference, partner = pair[::step]
            setting = Setting(reference, representation, family)
            _add(layout, setting, partner)
            for bits, pruning in product(grid.bits, grid.pruning):
                _add(layout, setting._replace(bits=bits, pruning=pruning), partner)


def _add(layout: CellLayout, setting: Setting, partner: str) -> None:
    if setting not in layout.settings:
        _require_possible(layout, setting)
    if teacher := layout.checked.recipes[setting.family].teacher:
        _add(layout, setting.trained._replace(family=teacher), partner)
    partners = layout.settings.setdefault(setting, [])
    if partner not in partners:
        partners.append(partner)
    if layout.cells > MAX_CELLS:
        raise InputError(f"The plan has over {MAX_CELLS:,} cells, which is the limit. Split it.")


def _require_possible(layout: CellLayout, setting: Setting) -> None:
    plan, recipe, name = layout.checked.plan, layout.checked.recipes[setting.family], setting.family
    family = recipe.make()
    if family.only_representation not in (None, setting.representation):
        raise InputError(f"{name} reads only {family.only_representation}. Give it a grid of its own.")
    if setting.bits and not family.has_hardware_form:
        raise InputError(
            f"{name} has no hardware form, so its grid cannot have bits. Distil it: add "
            f'[families.small_{name}] with use = "student" and teacher = "{name}", and deploy that.'
        )
    for key, needed in (("known", family.supervised), ("panel", recipe.settings.get("panel_weight"))):
        if needed and not layout.beside(setting.reference, getattr(plan, key)):
            raise InputError(
                f"{setting} needs a class in `{key}` of the same kind as {setting.reference!r}. "
                "Its partners do not count, since they are withheld from training."
            )


def _checked_cell(layout: CellLayout, check: Check) -> tuple[Setting, int]:
    seeds = layout.checked.plan.seeds
    setting = Setting(check.reference, check.representation, check.family, check.bits, check.pruning)
    seed = seeds[0] if check.seed is None else check.seed
    if setting not in layout.settings or seed not in seeds:
        raise InputError(f"A check names {setting}, seed {seed}, which no grid deploys.")
    return setting, seed
