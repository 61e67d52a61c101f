"""summary.json as tables and sentences, for the terminal and the page alike."""

from typing import Any

from blindmap.budget.result import HlsBudget
from blindmap.comparison.result import StageResult
from blindmap.comparison.views import IN_WORDS, NOTHING_COMPARED, skipped_note, stage_remark
from blindmap.dqm.deploy.measures import BOTH, CONTROL, LIMIT, Row
from blindmap.dqm.evaluation import decimals
from blindmap.dqm.scaling import SCALINGS
from blindmap.report import Table
from blindmap.report.wording import joined

Summary = dict[str, Any]
Columns = dict[str, list[Row]]

NAMES = {CONTROL: "no network", LIMIT: "counting limit"}
FULL = ("float", "emulator", *NAMES.values())
"""The selectors that judge every window."""
HARD_FACTORS = (0.9, 1.1)


def columns(summary: Summary, scaling: str = BOTH) -> Columns:
    """Each selector's rows, one a factor."""
    found: Columns = {}
    for row in summary["detection"]:
        if row["scaling"] == scaling:
            found.setdefault(NAMES.get(row["selector"], row["selector"]), []).append(row)
    return found


def stages_table(summary: Summary) -> Table:
    counts = ("lumisections", "events", "compared_events", "mismatches")
    rows = [
        (
            stage,
            *(_count(facts.get(key)) for key in counts),
            stage_remark(StageResult(**facts | {"compared_events": None})),
        )
        for stage, facts in summary["stages"].items()
    ]
    header = ("stage", "whole lumisections", "patches", "compared", "mismatches", "")
    against = "quantized" if "quantized" in summary["stages"] else "emulator"
    return Table(f"Stages (an event is a patch; mismatches are against {against})", header, rows)


def recall_table(summary: Summary) -> Table:
    return _by_factor(f"Recall by fault factor ({_rule(summary)})", columns(summary), "recall")


def detection_tables(summary: Summary) -> list[Table]:
    both = columns(summary)
    alone = {
        f"{name}, {s}": columns(summary, s)[name] for name in ("emulator", NAMES[CONTROL]) for s in SCALINGS
    }
    limit = {name: rows for name, rows in both.items() if name == NAMES[LIMIT]}
    return [
        recall_table(summary),
        _by_factor("Precision, with as many faulty windows as clean ones", both, "precision"),
        _by_factor("Share of faults flagged with the right channel named", both, "located"),
        _by_factor("Recall of each scaling alone", alone | limit, "recall"),
    ]


def drift_table(summary: Summary) -> Table:
    drift = summary["drift"]
    selectors = [NAMES.get(name, name) for name in drift[0]["detection"]]
    rows = [
        (
            f"{row['factor']:g}",
            *map(decimals, row["detection"].values()),
            *(_points(row, key) for key in ("drift", "fixed_drift")),
            f"{row['lost']} / {row['gained']}",
        )
        for row in drift
    ]
    header = ("factor", *selectors, "drift, recalibrated", "drift, float's cut", "lost / gained")
    return Table(f"Recall with each score cut at {drift[0]['alpha']:.0%} false alarms", header, rows)


def monitor_table(summary: Summary) -> Table:
    rows = [
        (
            row["scaling"],
            row["simulator"],
            row["dead_channel"] or "none",
            "raised" if row["flag"] else "clear",
            f"{row['gap']:.3f}",
            row["worst_channel"] or "-",
            "yes" if row["equals_reference"] else "NO",
        )
        for row in summary["monitor"]
    ]
    header = ("scaling", "driven by", "dead channel", "flag", "gap", "worst channel", "equals its model")
    return Table("The firmware's own verdicts", header, rows)


def overflow_table(summary: Summary) -> Table:
    rows = [
        (scaling, count["layer"], count["format"], f"{count['saturations']:,}", f"{count['values']:,}")
        for scaling, counts in summary["overflows"].items()
        for count in counts
        if count["saturations"]
    ]
    return Table("Layers that saturated", ("scaling", "layer", "format", "saturations", "values"), rows)


def firmware_table(summary: Summary) -> Table:
    budget, engine = summary["hls_budget"], summary["stages"].get("rtl")
    rows = [
        ("hls4ml project", _count(budget["multipliers"]), _count(budget["lumisection_cycles"]), "estimated")
    ]
    if engine:
        cycles = _count(round(engine["interval_cycles"]))
        rows.append(("folded engine", _count(engine["multipliers"]), cycles, "measured in simulation"))
    return Table(
        "A lumisection through one network", ("firmware", "multipliers", "cycles", "which are"), rows
    )


def findings(summary: Summary, budget: HlsBudget | None) -> list[str]:
    stages, by_selector = summary["stages"], columns(summary)
    emulator = by_selector["emulator"]
    data = "simulated windows" if summary["data"]["simulated"] else "windows with injected faults"
    sentences = [
        _agreement(stages),
        *skipped_note(summary.get("skipped", ())),
        f"On {emulator[0]['windows']:,} {data}, the fixed-point pair raises false alarms in "
        f"{_percent(emulator[0], 'fpr')} of clean ones ({_rule(summary)}).",
    ]
    for place, row in enumerate(emulator):
        if row["factor"] in HARD_FACTORS:
            names = [name for name in FULL if name in by_selector and name != "emulator"]
            others = ", ".join(f"{name} {by_selector[name][place]['recall']:.1%}" for name in names)
            sentences.append(
                f"At factor {row['factor']:g} it finds {_percent(row, 'recall')} of faults: {others}."
            )
    if budget:
        cycles = summary["hls_budget"]["lumisection_cycles"]
        takes = f"It would take an estimated {cycles:,} cycles a lumisection. " if cycles else ""
        sentences += [*budget.findings(), f"{takes}It has not been through Vitis."]
    if "rtl" not in stages:
        return sentences
    clean, dead = summary["monitor"][:2]
    named = "names its channel" if dead["worst_channel"] == dead["dead_channel"] else "names another channel"
    found = f"flags one with a dead channel and {named}" if dead["flag"] else "misses one with a dead channel"
    return [
        *sentences,
        f"Under cocotb the firmware {'flags' if clean['flag'] else 'passes'} a clean window, and {found}.",
        f"The folded engine takes {stages['rtl']['interval_cycles']:,.0f} cycles a lumisection for each "
        f"network, on {stages['rtl']['multipliers']} multipliers. "
        "Its RTL is simulated, and not made by Vitis.",
    ]


def _agreement(stages: dict[str, Row]) -> str:
    if differing := [f"{s} on {f['mismatches']:,} patches" for s, f in stages.items() if f.get("mismatches")]:
        return f"The stages disagree: {', '.join(differing)}."
    if not (compared := [stage for stage, facts in stages.items() if "mismatches" in facts]):
        return NOTHING_COMPARED
    against = IN_WORDS["quantized" if "quantized" in stages else "emulator"]
    whole = min(facts["lumisections"] for facts in stages.values())
    equal = f"{joined(compared)} {'equals' if len(compared) == 1 else 'equal'} {against}"
    return f"{equal} bit for bit, on {whole:,} lumisections or more."


def _rule(summary: Summary) -> str:
    return f"either scaling, T = {summary['window']}, G > {summary['gap']:g}"


def _by_factor(title: str, by_selector: Columns, key: str) -> Table:
    most = max(rows[0]["windows"] for rows in by_selector.values())

    def cell(row: Row, key: str) -> str:
        """A slow stage's few windows are given as a count, which cannot pass for a measured rate."""
        if key == "windows":
            return _count(row[key])
        if row["windows"] < most and key != "precision":
            return f"{round(row[key] * row['windows'])}/{row['windows']}"
        return decimals(row[key])

    def line(label: str, place: int, key: str) -> tuple[str, ...]:
        return (label, *(cell(rows[place], key) for rows in by_selector.values()))

    factors = [row["factor"] for row in next(iter(by_selector.values()))]
    rows = [line(f"{factor:g}", place, key) for place, factor in enumerate(factors)]
    rows += [line("FPR", 0, "fpr"), line("windows", 0, "windows")]
    return Table(title, ("factor", *by_selector), rows)


def _count(value: int | None) -> str:
    return "-" if value is None else f"{value:,}"


def _percent(row: Row, key: str) -> str:
    low, high = row[f"{key}_ci"]
    return f"{row[key]:.1%} [{100 * low:.1f}, {100 * high:.1f}]"


def _points(row: Row, key: str) -> str:
    low, high = row[f"{key}_ci"]
    return f"{row[key]:+z.3f} [{low:+z.3f}, {high:+z.3f}]"
