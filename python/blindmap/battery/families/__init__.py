"""The families that ship, and finding a user's own. A module loads only when one of its families is used."""

import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

from blindmap.battery.family import Family
from blindmap.errors import InputError
from blindmap.files import Code, content_key

BUILT_IN = {
    "ae": "autoencoders:Autoencoder",
    "vae": "autoencoders:VariationalAutoencoder",
    "gmm": "baselines:GaussianMixture",
    "flow": "flow:Flow",
    "nae": "normalized:NormalizedAutoencoder",
    "wnae": "normalized:WassersteinAutoencoder",
    "student": "student:Student",
    "mlp": "supervised:Mlp",
    "gnn": "supervised:Gnn",
    "geometric": "baselines:Geometric",
}


def family_code(use: str, folder: Path) -> Code:
    """For keys: what this family runs, and no other family's code. A user's file is relative to `folder`."""
    file, _, name = use.rpartition(":")
    return Code(f"{__name__}.{BUILT_IN[use]}" if use in BUILT_IN else (folder / file, name))


@cache
def family_class(use: str, source: str = "") -> type[Family]:
    """A built-in name, or `file.py:Class` with that file's text, which so reaches workers that lack it."""
    if use in BUILT_IN:
        module_name, name = BUILT_IN[use].split(":")
        return getattr(import_module(f"{__name__}.{module_name}"), name)
    file, _, name = use.rpartition(":")
    module = ModuleType(f"blindmap_family_{content_key(source)}")
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, file, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"{file} failed to load: {type(error).__name__}: {error}") from error
    found = getattr(module, name, None)
    if not (isinstance(found, type) and issubclass(found, Family)) or found.__abstractmethods__:
        raise InputError(f"{file} needs a subclass of blindmap.battery.Family, {name}, with fit and score.")
    return found
