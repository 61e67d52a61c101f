"""The study's page and its figures."""

import numpy as np
from matplotlib.axes import Axes

from blindmap.dqm.evaluation import LIMIT_RATE, Proportion
from blindmap.dqm.study import tables
from blindmap.dqm.study.plan import BY_LENGTH, CLEAN, SINGLE, STRATEGIES
from blindmap.dqm.study.summary import StudyResults
from blindmap.report import Page, Plot, Section
from blindmap.report.figures import new_figure, plain, styled

Curves = dict[str, list[Proportion]]
_MARKERS = "os^vD"
_MAX_TICKS = 13


@styled()
def study_page(results: StudyResults) -> Page:
    clean, faulty = (results.flagged("calibrated", case).total for case in (CLEAN, SINGLE[0.0]))
    notes = []
    if results.simulated:
        notes.append("The runs are simulated. The paper's figures come from CMS data, and are context only.")
    notes.append(
        "Faults are injected into test windows. Brackets are 95% intervals that take windows as "
        f"independent. The counting limit knows every true mean, and flags {LIMIT_RATE:.0%} of good windows."
    )
    papers = [
        _one_by_run(results, "static", "Figure 8. The first run's pair on every run."),
        _one_by_run(results, "refreshed", "Figure 9. The same pair, with each run's statistics."),
    ]
    rules = [tables.rule_table(results), tables.many_table(results), tables.ahead_table(results)]
    return Page(
        results.labelled("Continual-learning study"),
        f"{len(results.outcomes)} runs, {sum(results.lumisections):,} lumisections, "
        f"{results.plan.size} networks; {clean:,} good windows, and {faulty:,} for each fault.",
        notes,
        tables.findings(results),
        [
            Section("Overview", [tables.overview(results), _strategies_by_run(results)]),
            Section("Decision rules", [table for table in rules if table.rows]),
            Section("The paper's tables and figures", [*tables.paper_tables(results), *papers]),
            Section("Window length", [_by_length(results), tables.length_table(results)]),
        ],
    )


def _strategies_by_run(results: StudyResults) -> Plot:
    names = ("static", "refreshed", "both", "calibrated")
    alarms = {STRATEGIES[name]: results.by_run(name, CLEAN) for name in names}
    misses = {STRATEGIES[name]: results.by_run(name, SINGLE[0.8], missed=True) for name in names}
    caption = "False alarms, and misses at factor 0.8, on each run."
    return _run_plot(results, "by run", alarms, misses, "FNR at factor 0.8", caption)


def _one_by_run(results: StudyResults, name: str, caption: str) -> Plot:
    cases = [SINGLE[factor] for factor in (0.0, 0.4, 0.8, 1.5, 2.0)]
    misses = {f"factor {case.name}": results.by_run(name, case, missed=True) for case in cases}
    return _run_plot(results, name, {"": results.by_run(name, CLEAN)}, misses, "FNR", caption)


def _run_plot(
    results: StudyResults, name: str, alarms: Curves, misses: Curves, label: str, caption: str
) -> Plot:
    plan = results.plan
    figure, panels = new_figure(2)
    places = np.arange(len(plan.names))
    step = -(-len(places) // _MAX_TICKS)
    for axes, curves, quantity in zip(panels, (alarms, misses), ("FPR", label), strict=True):
        _draw(axes, places, curves)
        axes.set(xlabel=results.labelled("run"), ylabel=quantity)
        axes.set_xticks(
            places[::step], map(plain, plan.names[::step]), rotation=90 * (max(map(len, plan.names)) > 3)
        )
        if plan.shift:
            axes.axvline(plan.shift - 0.5, color="black", linestyle="--", linewidth=1)
    figure.legend(*panels[1].get_legend_handles_labels(), loc="outside upper center", ncols=len(misses))
    shift = " The dashed line is the large shift." if plan.shift else ""
    return Plot(name, figure, f"{caption} Bands are 95% intervals.{shift}")


def _by_length(results: StudyResults) -> Plot:
    figure, panels = new_figure(2)
    titles = ("persistent fault, factor 0.9", "fault in one lumisection, factor 0.8")
    for column, (axes, title) in enumerate(zip(panels, titles, strict=True), start=1):
        curves = {
            STRATEGIES[name]: [results.flagged(name, cases[column]) for cases in BY_LENGTH.values()]
            for name in tables.BY_LENGTH_STRATEGIES
        }
        _draw(axes, np.array(list(BY_LENGTH)), curves)
        axes.set(xscale="log", xlabel="T (lumisections)", ylabel="recall", title=results.labelled(title))
        axes.set_xticks(list(BY_LENGTH), map(str, BY_LENGTH))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return Plot("window length", figure, "Recall against window length. Bands are 95% intervals.")


def _draw(axes: Axes, x: np.ndarray, curves: Curves) -> None:
    for (label, shares), marker in zip(curves.items(), _MARKERS, strict=False):
        tried = [share.total > 0 for share in shares]
        if any(tried):
            low, high, value = np.array([(*share.interval, share.value) for share in shares])[tried].T
            (line,) = axes.plot(x[tried], value, marker=marker, markersize=4, label=label)
            axes.fill_between(x[tried], low, high, color=line.get_color(), alpha=0.12, linewidth=0)
    axes.set_ylim(-0.03, 1.03)
    axes.tick_params(axis="x", which="minor", length=0)
