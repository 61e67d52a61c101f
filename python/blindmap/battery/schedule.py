"""A layout as tasks. A task's key covers all that its result depends on, and nothing else of the plan."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any

from blindmap.battery import work
from blindmap.battery.families import family_code
from blindmap.battery.layout import Layout, Setting
from blindmap.battery.reading import Recipe
from blindmap.battery.view import View, Viewer
from blindmap.files import result_key
from blindmap.tasks import Result, Shared, Task


class Schedule:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.tasks: list[Task] = []
        self.cells: dict[tuple[Setting, int], str] = {}
        """Keys by setting and seed; `checks` adds the stage."""
        self.checks: dict[tuple[Setting, int, str], str] = {}
        self.descriptions: dict[tuple[str, str, str], str] = {}
        """Keys by reference, representation and partner."""
        self._viewer, self._code_key = Shared(Viewer(layout.classes)), cache(result_key)
        folder, recipes = layout.checked.folder, layout.checked.recipes
        self._family_keys = {
            name: result_key(family_code(each.use, folder)) for name, each in recipes.items()
        }
        by_view = sorted(layout.settings, key=lambda setting: setting[:2])
        for (reference, representation), settings in groupby(by_view, key=lambda setting: setting[:2]):
            self._add_view(reference, representation, list(settings))

    def _add_view(self, reference: str, representation: str, settings: list[Setting]) -> None:
        layout, plan, recipes = self.layout, self.layout.checked.plan, self.layout.checked.recipes
        known, panel = (layout.beside(reference, names) for names in (plan.known, plan.panel))
        partners = list(dict.fromkeys(name for setting in settings for name in layout.settings[setting]))
        view = View(reference, representation, plan.sizes, partners, known, panel)
        teachers = {recipes[setting.family].teacher for setting in settings}
        view_key = view.key(layout.classes)

        def add(
            label: str,
            function: Callable[..., Result],
            *arguments: Any,
            needs: tuple[str, ...] = (),
            family: str = "",
        ) -> str:
            # A plug-in counts by its family's code, and not by the text of its whole file.
            given = [replace(each, source="") if isinstance(each, Recipe) else each for each in arguments]
            key = result_key(self._code_key(function), self._family_keys.get(family), view_key, given, needs)
            self.tasks.append(Task(key, label, function, (self._viewer, view, *arguments), needs))
            return key

        for partner in partners:
            label = f"the complexity of {reference} and {partner} {representation}"
            self.descriptions[reference, representation, partner] = add(label, work.describe, 0, partner)
        for setting in settings:
            recipe = recipes[setting.family]
            for seed in plan.seeds:
                label = f"{setting}, seed {seed}"
                if setting.bits:
                    arguments = seed, setting.bits, setting.pruning, plan.tuning_steps
                    key = add(label, work.deploy, *arguments, needs=(self.cells[setting.trained, seed],))
                else:
                    taught_by = [setting._replace(family=recipe.teacher)] if recipe.teacher else []
                    needs = tuple(self.cells[teacher, seed] for teacher in taught_by)
                    key = add(
                        label,
                        work.train,
                        seed,
                        recipe,
                        setting.family in teachers,
                        needs=needs,
                        family=setting.family,
                    )
                self.cells[setting, seed] = key
                for stage in layout.checks.get((setting, seed), ()):
                    self.checks[setting, seed, stage] = add(
                        f"{label}, stage {stage}", work.simulate, seed, stage, needs=(key,)
                    )
