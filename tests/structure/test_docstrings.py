"""Every name in the API reference says what it is. The sources are read, so no framework loads."""

import re
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[2]


def exported(module):
    for name in module.exports or ():
        member = module.members[name]
        # A name from another library, such as `keras`, is that library's to describe.
        if not member.is_alias or member.target_path.partition(".")[0] == module.package.name:
            yield member.final_target if member.is_alias else member
    for member in module.members.values():
        if not member.is_alias and member.is_module:
            yield from exported(member)


def undocumented(things):
    """A field or attribute may be described where it stands, or by `name` in its class's docstring."""
    for thing in things:
        if not thing.docstring:
            yield thing.path
        for name, member in thing.all_members.items() if thing.is_class else ():
            if name.startswith("_") or member.docstring or name == "model_config":
                continue
            member = member.final_target if member.is_alias else member
            described = member.parent.docstring and f"`{name}`" in member.parent.docstring.value
            if not (described and member.is_attribute and "property" not in member.labels):
                yield member.path


def test_every_public_name_has_a_docstring():
    package = griffe.load("blindmap", search_paths=[ROOT / "python"], allow_inspection=False)
    listed = re.findall(r"^::: blindmap\.(\S+)", (ROOT / "docs/api.md").read_text(), re.M)
    public = [*exported(package), *(package[name] for name in listed)]
    public = [thing.final_target if thing.is_alias else thing for thing in public]
    public = [thing for thing in public if not thing.is_module]
    assert {"convert", "scan_run", "retention", "Trigger"} <= {thing.name for thing in public}
    assert sorted(set(undocumented(public))) == []


def test_a_missing_docstring_is_seen():
    code = """
        __all__ = ["Box", "bare"]
        def bare(): ...
        def internal(): ...
        class Box:
            'Has a `width`, and can `open`.'
            width: int
            height: int
            def open(self): ...
            def _private(self): ...
    """
    with griffe.temporary_visited_module(code) as module:
        assert list(undocumented(exported(module))) == ["module.Box.height", "module.Box.open", "module.bare"]
