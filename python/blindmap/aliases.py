"""Released names that have since moved or changed. They keep working, and new code does not use them.

Add a row for any name that the docs, a shipped recipe or an `__all__` offered. Nothing else is needed:
importing blindmap installs a finder that adds the old names as each module loads.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

MODULES: dict[str, str] = {
    "blindmap.battery.observables": "blindmap.data.observables",
    "blindmap.score_rule": "blindmap.discriminant",
    "blindmap.scoring": "blindmap.predict_file",
}
"""Modules that moved whole."""

NAMES: dict[str, str] = {
    "blindmap.cli.retention_options:operating_points": "blindmap.metrics.rates:operating_alphas",
    "blindmap.deploy.trigger_report:ALPHAS": "blindmap.metrics.rates:DEFAULT_ALPHAS",
    "blindmap.graph.ops:Table": "blindmap.graph.ops:LookupTable",
    "blindmap.metrics.gate:Reading": "blindmap.metrics.gate:ThresholdMode",
}
"""Names that changed or moved. Their old module need not exist any more."""

MEMBERS: dict[str, str] = {
    "blindmap.battery.family:Training.lessons": "distillation_events",
}
"""Methods and attributes, under the module that defines their class today."""


def current_name(module: str, name: str) -> tuple[str, str]:
    """Where `from module import name` leads today."""
    module, name = NAMES.get(f"{module}:{name}", f"{MODULES.get(module, module)}:{name}").split(":")
    return module, name


def _rows(table: dict[str, str], module: str) -> dict[str, str]:
    return {old.partition(":")[2]: new for old, new in table.items() if old.startswith(f"{module}:")}


def _forward(new: str) -> property:
    return property(lambda self: getattr(self, new), doc=f"The released name of `{new}`.")


class _AliasLoader(Loader):
    def __init__(self, real: Loader | None) -> None:
        self._real = real

    def exec_module(self, module: ModuleType) -> None:
        here = module.__name__
        if self._real and module.__spec__:
            module.__loader__ = module.__spec__.loader = self._real
            self._real.exec_module(module)
        own = vars(module).get("__getattr__")

        def look_up(name: str) -> Any:
            home, new = current_name(here, name)
            if (home, new) != (here, name) and not name.startswith("__"):
                return getattr(import_module(home), new)
            if own:
                return own(name)
            raise AttributeError(f"module {here!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = look_up
        for old, new in _rows(MEMBERS, here).items():
            owner, member = old.split(".")
            kind = getattr(module, owner)
            setattr(kind, member, vars(kind)[new] if callable(vars(kind).get(new)) else _forward(new))


class _AliasFinder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name not in MODULES and not _rows(NAMES | MEMBERS, name):
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=True)
        spec.loader = _AliasLoader(spec.loader)
        return spec


def install() -> None:
    """Make the old names importable."""
    sys.meta_path.insert(0, _AliasFinder())
