"""A layout as tasks. A task's key covers all that its result depends on, and nothing else of the plan."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import groupby

from blindmap.battery import work
from blindmap.battery.families import family_code
from blindmap.battery.layout import CellLayout, Setting
from blindmap.battery.reading import FamilySpec
from blindmap.battery.view import EventView, Viewer
from blindmap.files import result_key
from blindmap.tasks import Result, Shared, Task


class CellTasks:
    def __init__(self, layout: CellLayout) -> None:
        self.layout = layout
        self.tasks: list[Task] = []
        self.cells: dict[tuple[Setting, int], str] = {}
        """Keys by setting and seed."""
        self.descriptions: dict[tuple[str, str, str], str] = {}
        """Keys by reference, representation and partner."""
        self._viewer, self._code_key = Shared(Viewer(layout.classes)), cache(result_key)
        uses = {each.use for each in layout.checked.recipes.values()}
        self._family_keys = {use: result_key(family_code(use, layout.checked.folder)) for use in uses}
        by_view = sorted(layout.settings, key=lambda setting: setting[:2])
        for (reference, representation), settings in groupby(by_view, key=lambda setting: setting[:2]):
            self._add_view(reference, representation, list(settings))

    def _add_view(self, reference: str, representation: str, settings: list[Setting]) -> None:
        layout, plan, recipes = self.layout, self.layout.checked.plan, self.layout.checked.recipes
        known, panel = (layout.beside(reference, names) for names in (plan.known, plan.panel))
        partners = list(dict.fromkeys(name for setting in settings for name in layout.settings[setting]))
        view = EventView(reference, representation, plan.sizes, partners, known, panel)
        teachers = {recipes[setting.family].teacher for setting in settings}
        view_key = view.key(layout.classes)

        def add(label: str, function: Callable[..., Result], arguments: tuple, *needs: str) -> str:
            # A plug-in counts by its family's code, and not by the text of its whole file.
            given = [replace(each, source="") if isinstance(each, FamilySpec) else each for each in arguments]
            code = [self._family_keys[each.use] for each in arguments if isinstance(each, FamilySpec)]
            key = result_key(self._code_key(function), code, view_key, given, needs)
            self.tasks.append(Task(key, label, function, (self._viewer, view, *arguments), needs))
            return key

        for partner in partners:
            label = f"the complexity of {reference} and {partner} {representation}"
            self.descriptions[reference, representation, partner] = add(label, work.describe, (0, partner))
        for setting in settings:
            recipe = recipes[setting.family]
            for seed in plan.seeds:
                label = f"{setting}, seed {seed}"
                if setting.bits:
                    arguments = seed, setting, plan.tuning_steps, layout.checks.get((setting, seed), [])
                    key = add(label, work.deploy, arguments, self.cells[setting.trained, seed])
                else:
                    taught_by = [setting._replace(family=recipe.teacher)] if recipe.teacher else []
                    needs = (self.cells[teacher, seed] for teacher in taught_by)
                    key = add(label, work.train, (seed, recipe, setting.family in teachers), *needs)
                self.cells[setting, seed] = key
