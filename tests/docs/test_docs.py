"""The manual's examples run, its commands exist, and its links lead somewhere."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pytest
import typer.main

from blindmap import cli

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in (*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md")))}
TUTORIALS = sorted((ROOT / "docs/tutorials").glob("*.*"))


def blocks(name, language):
    """Whole programs are fenced as `python`, and fragments as `py`."""
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[name].read_text(), re.M | re.S)


def commands(name):
    lines = (line for block in blocks(name, "sh") for line in block.replace("\\\n", "").splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("blindmap ")]


@pytest.mark.parametrize("name", [name for name in PAGES if blocks(name, "python")])
def test_the_python_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(name, "python")), {"__name__": __name__})


def test_the_example_plan_is_valid(tmp_path, capsys):
    (tmp_path / "plan.toml").write_text(*blocks("battery.md", "toml"))
    assert cli.run(["battery", str(tmp_path / "plan.toml"), "--dry-run"]) == 0
    assert "60 cells" in capsys.readouterr().out


def test_the_retention_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (header, *_), scores = (
        blocks("review.md", "text")[0].splitlines(),
        np.random.default_rng(0).random(4000),
    )
    rows = (f"{n},{'top' if n % 2 else 'qcd'},{x + n % 2},{x * x}" for n, x in enumerate(scores))
    Path("scores.csv").write_text("\n".join([header, *rows]))
    assert cli.run(commands("review.md")[0]) == 0
    assert "vae" in Path("report.html").read_text()


@pytest.mark.parametrize("name", [name for name in PAGES if commands(name)])
def test_every_command_and_option_exists(name):
    root = typer.main.get_command(cli.build_app())
    for words in commands(name):
        command = root
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {option for parameter in command.params for option in parameter.opts}
        assert {word for word in words if word.startswith("-")} <= known


def test_every_option_that_a_page_names_exists():
    named = {option for page in PAGES.values() for option in re.findall(r"`(--[a-z-]+)", page.read_text())}
    known = set(re.findall(r"--[a-z-]+", PAGES["commands.md"].read_text()))
    assert len(named) > 50 and named - known == set()


def test_the_generated_pages_are_current():
    for page, text in runpy.run_path(str(ROOT / ".ci/reference.py"))["pages"]().items():
        assert page.read_text() == text, "Run `make docs`."


def test_each_group_of_options_names_only_its_commands_own():
    root = typer.main.get_command(cli.build_app())
    for command in (*root.commands.values(), *root.commands["dqm"].commands.values()):
        grouped = {f"--{name}" for names in getattr(command, "groups", {}).values() for name in names.split()}
        assert grouped <= {option for parameter in command.params for option in parameter.opts}


@pytest.mark.parametrize(("command", "arguments"), [("deploy", "MODEL"), ("audit", "FOLDERS...")])
def test_the_usage_line_names_the_arguments_as_their_list_does(command, arguments, capsys):
    assert cli.run([command, "--help"]) == 0
    assert capsys.readouterr().out.splitlines()[0].endswith(f" {command} [OPTIONS] {arguments}")


def test_the_changelog_and_the_citation_have_the_packages_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert re.findall(r"^## (.*)", PAGES["CHANGELOG.md"].read_text(), re.M)[0] == version
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text()


@pytest.mark.parametrize("page", [*PAGES.values(), *TUTORIALS], ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
