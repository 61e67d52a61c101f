"""A sweep's report.html, with its Pareto fronts, and summary.json."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from blindmap.files import write_json
from blindmap.report import Page, Plot, Section, write_page
from blindmap.report.figures import COLOURS, drawing, new_figure
from blindmap.sweep.choice import Point, pareto_front
from blindmap.sweep.outcome import SweepResult

CHOOSING = (
    "Designs are compared on the training share of every class, with thresholds from the background events "
    "that they were trained on. Each loss is against the float model, for the class on which it is worst. "
    "Pareto marks the designs that no other beats in every column."
)
HELD_OUT = (
    "These events played no part in the choice. Thresholds come from the background class's calibration "
    "share, and efficiencies from the other classes' evaluation share."
)


def write_report(outcome: SweepResult, out: Path) -> None:
    caption = "Each panel has its own Pareto front. Bars are 95% intervals, and dashed lines the budget."
    sections = [
        Section("Designs", [CHOOSING, Plot("pareto", pareto_plot(outcome), caption), outcome.point_table()])
    ]
    if outcome.choice:
        sections.append(Section("The choice, on held-out events", [HELD_OUT, *outcome.held_out_tables()]))
    page = Page(
        f"Sweep of {outcome.model}",
        f"{len(outcome.points)} designs for {outcome.target.part} at {outcome.target.clock_mhz:g} MHz",
        [f"Data: {outcome.origin}.", *outcome.warnings],
        outcome.failures + outcome.findings(),
        sections,
    )
    write_page(page, out / "report.html")
    write_json(out / "summary.json", outcome.to_json())


@drawing
def pareto_plot(outcome: SweepResult) -> Figure:
    figure, (drift, correlation, auc, latency) = new_figure(4, height=3.3)
    budget, points = outcome.options.budget, outcome.points
    low, high = np.transpose([p.drift.ci for p in points])
    drift.vlines([p.estimated_lut for p in points], low, high, colors="0.8", zorder=0)
    _panel(
        drift,
        outcome,
        f"Efficiency lost at a rate of {outcome.options.alpha:g}",
        lambda p: p.drift,
        budget.max_drift,
    )
    _panel(correlation, outcome, "Rank correlation", lambda p: p.correlation, budget.min_correlation, -1)
    _panel(auc, outcome, "AUC lost", lambda p: p.auc_loss, budget.max_auc_loss)
    _panel(latency, outcome, "Latency (cycles)", lambda p: p.latency_cycles, budget.max_latency)
    latency.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    figure.legend(*drift.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def _panel(
    axes: Axes,
    outcome: SweepResult,
    label: str,
    value: Callable[[Point], float],
    limit: float | None,
    sign: int = 1,
) -> None:
    def mark(points: list[Point], style: str, **options: object) -> None:
        if points:
            axes.plot([p.estimated_lut for p in points], list(map(value, points)), style, **options)  # type: ignore[arg-type]

    points, budget = outcome.points, outcome.options.budget
    front = pareto_front(points, lambda p: (p.estimated_lut, sign * value(p)))
    luts = [p.estimated_lut for p in (*front, points[-1])]
    axes.step(luts, list(map(value, (*front, front[-1]))), "0.35", where="post", lw=1, label="Pareto front")
    mark([p for p in points if not budget.breaches(p)], "o", color=COLOURS[0], label="within budget")
    mark(
        [p for p in points if budget.breaches(p)], "o", color="0.45", markerfacecolor="w", label="over budget"
    )
    mark(
        [p for p in points if not p.compression],
        "s",
        color="k",
        markersize=9,
        fillstyle="none",
        label="original",
    )
    if choice := outcome.choice:
        mark([choice.point], "*", color=COLOURS[2], markersize=14, label=f"chosen: {choice.point.name}")
    if limit is not None:
        axes.axhline(limit, color=COLOURS[2], linestyle="--", linewidth=1)
    axes.set(xscale="log", xlabel="LUT (quick estimate)", ylabel=label)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
