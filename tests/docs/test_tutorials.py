"""Each tutorial runs from an empty folder, at a small size, and prints what the page shows."""

import json
import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from blindmap import cli

TUTORIALS = Path(__file__).parents[2] / "docs/tutorials"
SMALLER = {
    "blindmap example": "--jets 2500",
    "blindmap deploy": "--rtl-events 200",
    "blindmap audit": "--events 500",
}


def run(line):
    more = next((options for start, options in SMALLER.items() if line.startswith(start)), "")
    words = [*shlex.split(line, comments=True)[1:], *more.split()]
    expanded = [
        each for word in words for each in (sorted(map(str, Path().glob(word))) if "*" in word else [word])
    ]
    assert cli.run(expanded) == ("# exits 1" in line)


def without_figures(text):
    return re.sub(r"-?\d[\d.,]*|[\s-]+", "", text)


@pytest.mark.parametrize("name", ["firmware.md", "audit.md", "monitor.md"])
def test_a_tutorial_prints_what_it_shows(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page, printed = (TUTORIALS / name).read_text(), ""
    for block in re.finditer(r"^```(\w+)\n(.*?)^```", page, re.M | re.S):
        language, text = block.groups()
        if language == "sh":
            for line in text.replace("\\\n", "").splitlines():
                run(line)
            printed = without_figures("".join(capsys.readouterr()))
        elif language == "text":
            assert [line for line in text.splitlines() if without_figures(line) not in printed] == []
        elif language == "python":
            exec(text, {})
        else:
            Path(re.findall(r"`(\w+\.toml)`", page[: block.start()])[-1]).write_text(text)


def test_one_threshold_is_refused_for_scores_with_different_steps(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert cli.run(["example", "e", "--jets", "500"]) == 0
    assert cli.run(["audit", "e/v1", "e/v2", "--threshold", "300000"]) == 2
    assert "different steps" in capsys.readouterr().err


def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", plt.close)
    names = {}
    for cell in json.loads((TUTORIALS / "selectors.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            source = "".join(cell["source"])
            run(source[1:]) if source.startswith("!") else exec(source, names)
    efficiency = names["analysis"].to_dataframe().set_index("selector")["detection"]
    assert efficiency["mixture"] < efficiency["cut"] < efficiency["trees"] and len(names["spots"])
