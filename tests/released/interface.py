"""What a release offered, as {name: parameters}, and what of it today's code would refuse."""

import ast
import dataclasses
import inspect
import pkgutil
import re
from importlib import import_module

import typer.main

import blindmap
from blindmap.cli import build_app

MISSING = object()


def find(name):
    """`module:attribute.member`. A dataclass's field counts as a member."""
    module, _, path = name.partition(":")
    first, _, member = path.partition(".")
    try:
        found = getattr(import_module(module), first, MISSING)
        found = import_module(f"{module}.{first}") if found is MISSING else found
    except ImportError:
        return MISSING
    if member and member in getattr(found, "__dataclass_fields__", ()):
        return None
    return getattr(found, member, MISSING) if member else found


def parameters(target):
    """Such as "a b= * c=", in which = marks a default. None for what is not called."""
    if not (inspect.isfunction(target) or inspect.ismethod(target) or inspect.isclass(target)):
        return None
    try:
        found = inspect.signature(target).parameters.values()
    except ValueError:
        return None
    words = {
        kind: [each.name + "=" * (each.default is not each.empty) for each in found if each.kind == kind]
        for kind in (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    }
    return " * ".join(map(" ".join, words.values())).strip()


def flags(command=None, name="blindmap"):
    command = command or typer.main.get_command(build_app())
    found = {name: [flag for each in command.params for flag in (*each.opts, *each.secondary_opts)]}
    found[name] = " ".join(flag for flag in found[name] if flag.startswith("-"))
    for word, child in getattr(command, "commands", {}).items():
        found |= flags(child, f"{name} {word}")
    return found


def record(checkout):
    """The names in each `__all__` and those that the docs and recipes import, with their members."""
    modules = [each.name for each in pkgutil.walk_packages(blindmap.__path__, "blindmap.") if each.ispkg]
    modules = [name for name in ("blindmap", *modules) if ".bundled" not in name]
    names = {f"{each}:{name}" for each in modules for name in getattr(import_module(each), "__all__", ())}
    sources = [file.read_text() for file in checkout.glob("models/*.py")]
    for page in (checkout / "README.md", *checkout.glob("docs/*.md")):
        sources += re.findall(r"^from blindmap.*$", page.read_text(), re.MULTILINE)
    for node in (node for source in sources for node in ast.walk(ast.parse(source))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("blindmap"):
            names |= {f"{node.module}:{alias.name}" for alias in node.names}
    for name in [name for name in names if inspect.isclass(find(name))]:
        kind = find(name)
        members = [m for base in kind.__mro__ if base.__module__.startswith("blindmap") for m in vars(base)]
        members += (
            [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
        )
        names |= {f"{name}.{member}" for member in members if not member.startswith("_")}
    return {"format": 1, "names": {n: parameters(find(n)) for n in sorted(names)}, "commands": flags()}


def breaks(recorded):
    """A sentence for each way in which a program written against `recorded` would now fail."""
    for name, before in recorded["names"].items():
        if (target := find(name)) is MISSING:
            yield f"{name} is gone"
        elif before is not None and not accepts(parameters(target), before):
            yield f"{name} took ({before}), and takes ({parameters(target)})"
    today = flags()
    for command, before in recorded["commands"].items():
        if command not in today or set(before.split()) - set(today[command].split()):
            yield f"`{command}` or one of its flags is gone"


def accepts(now, before):
    if now is None:
        return False
    places_now, places_before = (each.partition("*")[0].replace("=", "").split() for each in (now, before))
    words_now, words_before = set(now.split()), set(before.split())
    return (
        places_now[: len(places_before)] == places_before
        and all(word in words_now or f"{word}=" in words_now for word in words_before)
        and all(word in words_before or word.endswith("=") for word in words_now)
    )
