"""Writes the reference for commands and JSON keys from the code. `make docs` runs it, and a test compares."""

import ast
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

import typer.main

from blindmap import cli

ROOT = Path(__file__).resolve().parents[1]
NOTICE = "<!-- Generated from the code by `make docs`. -->"
COMMANDS = """# Commands

The exit status is 0 when done, 1 if a check failed, and 2 for bad input. `--threads` and `--workers` default
to the number of cores."""
JSON = """# JSON

With `--json` a command prints one document, the same as its `summary.json`. Each has a `format`. An estimate
`x` has its 95% interval in `x_ci`, and with several seeds its values in `x_by_seed`. What is undefined is
`null`, and an infinity is `"Infinity"` or `"-Infinity"`. Keys use [the paper's terms](papers.md#terms)."""

# A source is a class, whose fields are keys, or the dictionary that has the keys named after the colon.
DOCUMENTS = {
    "audit": {
        "": "audit/report.py:designs audit/rates.py:input_rate_hz",
        "designs[]": "audit/parts.py:unread files/digests.py:digest",
        "designs[].stages.NAME": "comparison/result.py:StageResult",
        "designs[].stages.NAME.first_mismatch": "comparison/result.py:Mismatch",
        "designs[].stages.NAME.proof": "equivalence/result.py:Proof",
        "designs[].stages.NAME.proof.counterexample": "equivalence/result.py:Counterexample",
        "designs[].stages.NAME.proof.departure": "equivalence/result.py:Departure",
        "designs[].working_points[]": "audit/rates.py:threshold,alpha metrics/working_points.py:pileup",
        "designs[].blind_map": "audit/blind_map_views.py:may_wrap",
        "designs[].recorded": "audit/recorded.py:exact_readings",
        "designs[].recorded.rows[]": "audit/recorded.py:BitComparison",
        "changes.comparisons[].rows[]": "audit/versions_study.py:working_point",
    },
    "deploy": {
        "": "deploy/report.py:faithful files/digests.py:digest",
        "operating_points[]": "questions/rates.py:threshold_code",
        "hls_budget": "budget/result.py:fits",
        "hls_budget.layers[]": "budget/result.py:LayerBudget",
    },
    "deploy, for DepthViT": {"": "dqm/deploy/flow.py:detection"},
    "prove": {
        "": "prove/run.py:input_names",
        "requirements[]": "proof/outcome.py:settled",
        "requirements[].counterexample": "proof/outcome.py:Counterexample",
        "requirements[].lowest": "proof/outcome.py:Lowest",
    },
    "retention": {
        "": "metrics/results.py:Analysis",
        "rows[]": "metrics/results.py:Row metrics/detection.py:Retention",
        "drift[]": "metrics/results.py:DriftRow metrics/paired.py:Drift",
        "overlap[]": "metrics/results.py:OverlapRow metrics/paired.py:Overlap",
        "second_selectors[]": "metrics/results.py:SecondRow metrics/paired.py:SecondSelector",
        "gaps[]": "metrics/results.py:GapRow metrics/detection.py:Gap",
        "bins[]": "metrics/results.py:BinRow",
        "turn_ons[]": "metrics/results.py:TurnOn",
        "blind_spots[]": "metrics/results.py:BlindSpot",
        "searches[]": "metrics/results.py:SpotSearch",
        "operating_points[]": "metrics/results.py:OperatingPoint",
        "gate.breaches[]": "metrics/gate.py:Breach",
        "gate.rate_breaches[]": "metrics/gate.py:RateBreach",
    },
    "synth": {"": "synthesis/results.py:missed_cuts", "routed": "synthesis/routing.py:Routed"},
    "reports": {"": "tool_reports/overview.py:sources"},
    "sweep": {"": "sweep/outcome.py:failed_points"},
    "battery": {"": "battery/results.py:hypotheses"},
    "dqm scan": {
        "": "dqm/monitor/results.py:verdict,file",
        "windows[]": "dqm/monitor/results.py:strangeness,first_ls",
    },
    "dqm status": {"": "dqm/monitor/status.py:ranking"},
}
ONLY_DRAWN = {"picture", "curves", "distributions"}


def _table(header: str, rows: list[tuple[str, str]]) -> str:
    lines = (f"| {name} | {text} |".replace("<", "&lt;") for name, text in rows)
    return "\n".join([f"| {header} | |", "|---|---|", *lines])


def _commands(group: Any, prefix: str = "") -> Iterator[str]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{name} ")
            continue
        for each in command.params:
            each.show_default = each.show_default and each.name not in ("threads", "workers")
        yield from (f"## {prefix}{name}", command.help, f"```sh\nblindmap {command.example}\n```")
        for title, rows in command.sections(typer.Context(command)):
            yield _table(title, [(f"`{usage.replace('|', ', ')}`", text) for usage, text in rows])


def _keys(source: str) -> Iterator[tuple[str, str]]:
    """Each key, with its field's docstring or the `#:` comment above it. That of a `**` names its keys."""
    file, name = source.split(":")
    text = (ROOT / "python/blindmap" / file).read_text("utf-8")
    lines = [line.strip() for line in text.splitlines()]
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ClassDef) and node.name == name:
            for field, after in zip(node.body, [*node.body[1:], None], strict=True):
                if isinstance(field, ast.AnnAssign) and field.target.id not in ONLY_DRAWN:
                    said = after.value.value if isinstance(after, ast.Expr) else ""
                    yield (
                        field.target.id,
                        " ".join(said.split()) or lines[field.lineno - 1].partition("# ")[2],
                    )
            return
        if isinstance(node, ast.Dict) and {*name.split(",")} <= {getattr(x, "value", "") for x in node.keys}:
            for key, value in zip(node.keys, node.values, strict=True):
                before = reversed(lines[: (key or value).lineno - 1])
                above = [line[3:] for line in takewhile(lambda line: line.startswith("#: "), before)]
                said = " ".join(reversed(above))
                if key:
                    yield key.value, said
                elif said:
                    names, _, said = said.partition(": ")
                    yield names.strip("`"), said
            return
    raise LookupError(f"{source} is gone.")


def _documents() -> Iterator[str]:
    for command, parts in DOCUMENTS.items():
        yield f"## {command}"
        for path, sources in parts.items():
            keys = dict(pair for source in sources.split() for pair in _keys(source))
            rows = [(f"`{key}`", text) for key, text in keys.items() if text]
            plain = ", ".join(f"`{key}`" for key, text in keys.items() if not text)
            yield _table(f"In `{path}`" if path else "At the top", [(plain, ""), *rows] if plain else rows)


def pages() -> dict[Path, str]:
    commands = _commands(typer.main.get_command(cli.build_app()))
    return {
        ROOT / "docs/commands.md": "\n\n".join([NOTICE, COMMANDS, *commands]) + "\n",
        ROOT / "docs/json.md": "\n\n".join([NOTICE, JSON, *_documents()]) + "\n",
    }


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
