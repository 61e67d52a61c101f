"""The figures of a comparison of two versions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from blindmap.audit.versions_changes import BASES, OWN, Change, KinematicBin
from blindmap.audit.versions_study import VersionStudy
from blindmap.metrics.sample import WEIGHT, ScoreSample
from blindmap.report.figures import drawing, new_figure, plain, version_colour
from blindmap.report.plots import legend_above

MAX_DOTS = 20_000
# Scores that reach this many times their lower quartile get a logarithmic axis.
LONG_TAIL = 30


def _colours(study: VersionStudy) -> dict[str, Any]:
    """What only one version keeps has that version's colour."""
    return {
        "lost": version_colour(study.baseline.name),
        "both": "0.75",
        "gained": version_colour(study.newer.name),
    }


def _outcome_labels(study: VersionStudy) -> dict[str, str]:
    old, new = plain(study.baseline.name), plain(study.newer.name)
    return {"lost": f"lost: only {old}", "both": "kept by both", "gained": f"gained: only {new}"}


@drawing
def overview(study: VersionStudy, names: Sequence[str]) -> Figure:
    """A row of panels for each class, and a bar for each working point."""
    bases = [basis for basis in BASES if study.select(basis, study.reference)]
    tallest = max(len(study.select(basis, study.reference)) for basis in bases)
    figure, panels = new_figure(
        len(names) * len(bases),
        columns=len(bases),
        width=5.4 if len(bases) > 1 else 7,
        height=1.2 + 0.3 * tallest,
    )
    handles: dict[str, Any] = {}
    for axes, (name, basis) in zip(panels, ((n, b) for n in names for b in bases), strict=True):
        changes = study.select(basis, name)
        places, ends = np.arange(len(changes)), np.zeros(len(changes))
        for outcome, label in _outcome_labels(study).items():
            widths = np.array([100 * each.share(outcome) for each in changes])
            handles[label] = axes.barh(places, widths, 0.7, left=ends, color=_colours(study)[outcome])
            ends = ends + widths
        for place, (end, each) in enumerate(zip(ends, changes, strict=True)):
            text = f"  \N{MINUS SIGN}{each.counts['lost']:,}  +{each.counts['gained']:,}"
            axes.text(end, place, text, va="center", size=9)
        widest = max(100 * (c.before | c.after).mean() for c in study.changes if c.name == name) or 1
        axes.set_yticks(places, ["{} / {}".format(*each.point.thresholds) for each in changes])
        # The room past the longest bar is for its label, and no share lies beyond 100%.
        axes.set_xticks([tick for tick in MaxNLocator(5).tick_values(0, widest) if tick <= 100])
        axes.tick_params(axis="y", which="both", length=0)
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set(
            xlim=(0, 1.35 * widest),
            ylim=(len(changes) - 0.4, -0.6),
            title=BASES[basis].capitalize(),
            xlabel=f"% of {plain(name)}",
            ylabel="Thresholds",
        )
    legend_above(figure, handles)
    return figure


@drawing
def rate_curves(study: VersionStudy, names: Sequence[str]) -> Figure:
    """The share kept of each of these classes against that of the reference, with the thresholds marked."""
    figure, panels = new_figure(len(names), width=7 if len(names) == 1 else 5.2)
    handles: dict[str, Any] = {}
    for axes, name in zip(panels, names, strict=True):
        for version in (study.baseline, study.newer):
            colour = version_colour(version.name)
            samples = [
                ScoreSample(version.codes[rows], None if study.weights is None else study.weights[rows])
                for rows in (study.classes[study.reference], study.classes[name])
            ]
            ranks = np.unique(np.geomspace(1, samples[0].size, 400).astype(int))
            curve, marks = (
                [100 * each.at_or_above(cuts)[WEIGHT] / each.total[WEIGHT] for each in samples]
                for cuts in (samples[0].ascending[-ranks], np.array(version.thresholds, int))
            )
            (handles[plain(version.name)],) = axes.plot(*curve, color=colour)
            if len(version.thresholds):
                (handles[f"thresholds of {plain(version.name)}"],) = axes.plot(*marks, "o", color=colour)
        axes.set(
            xscale="log",
            ylim=(0, 104),
            xlabel=f"Rate [% of {plain(study.reference)}]",
            ylabel=f"Efficiency for {plain(name)} [%]",
        )
        axes.xaxis.set_major_formatter("{x:g}")
    legend_above(figure, handles)
    return figure


@drawing
def score_against_score(study: VersionStudy, changes: Sequence[Change]) -> Figure:
    """A panel for each change, with a dot for each event."""
    figure, panels = new_figure(len(changes), width=7 if len(changes) == 1 else 5.2, height=4)
    for axes in panels[1:]:
        axes.sharex(panels[0])
        axes.sharey(panels[0])
    labels = {"neither": "kept by neither"} | _outcome_labels(study)
    handles: dict[str, Any] = {}
    for axes, change in zip(panels, changes, strict=True):
        x, y = study.baseline.codes[change.rows], study.newer.codes[change.rows]
        for outcome, mask in {"neither": ~change.before & ~change.after, **change.outcomes}.items():
            shown = np.flatnonzero(mask)[:MAX_DOTS]
            colour = {**_colours(study), "neither": "0.82", "both": "0.4"}[outcome]
            (handles[labels[outcome]],) = axes.plot(
                x[shown], y[shown], ".", markersize=4, markeredgewidth=0, color=colour, rasterized=True
            )
        axes.axvline(change.point.thresholds[0], color="black", linewidth=0.8, linestyle="--")
        axes.axhline(change.point.thresholds[1], color="black", linewidth=0.8, linestyle="--")
        for set_scale, codes in (
            (axes.set_xscale, study.baseline.codes),
            (axes.set_yscale, study.newer.codes),
        ):
            if codes.min() >= 0 and codes.max() > LONG_TAIL * max(np.quantile(codes, 0.25), 1):
                set_scale("symlog", linthresh=10)
        axes.set(
            title=plain(change.name),
            xlabel=f"Score code of {plain(study.baseline.name)}",
            ylabel=f"Score code of {plain(study.newer.name)}",
        )
    legend_above(figure, handles)
    return figure


def _column_panels(columns: Sequence[str]) -> tuple[Figure, list[Axes]]:
    return new_figure(len(columns), columns=4, width=2.75 if len(columns) > 2 else 5.2, height=2.9)


def _shares_by_bin(bins: Sequence[KinematicBin], count: str) -> tuple[np.ndarray, np.ndarray]:
    """Percentages, and their (2, bins) errors."""
    shares = [each.shares[count] for each in bins]
    return 100 * np.array(shares), 100 * np.array([(s - s.ci[0], s.ci[1] - s) for s in shares]).T


def _label_bins(axes: Axes, column: str, bins: Sequence[KinematicBin]) -> None:
    labels = [plain(each.label) for each in bins]
    turned: dict[str, Any] = (
        {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if max(map(len, labels)) > 3 else {}
    )
    axes.set_xticks(range(len(bins)), labels, size=8, **turned)
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set(title=plain(column), xlim=(-0.6, len(bins) - 0.4))


@drawing
def turn_on_curves(study: VersionStudy, name: str, columns: Sequence[str]) -> Figure:
    """The share of one class that each version keeps, by bin of each column."""
    figure, panels = _column_panels(columns)
    leading, (old, new) = study.leading(name), (plain(study.baseline.name), plain(study.newer.name))
    series: list[tuple[Change, str, str, dict[str, Any]]] = [
        (
            leading[0],
            "before",
            f"{old}, threshold {leading[0].point.thresholds[0]}",
            {"color": _colours(study)["lost"]},
        )
    ]
    for change in leading:
        look = {} if change.point.basis == OWN else {"markerfacecolor": "white", "linestyle": "--"}
        label = f"{new}, threshold {change.point.thresholds[1]}{' (equal rate)' if look else ''}"
        series.append((change, "after", label, {"color": _colours(study)["gained"], **look}))
    handles: dict[str, Any] = {}
    for axes, column in zip(panels, columns, strict=True):
        for at, (change, count, label, style) in enumerate(series):
            bins = study.bins[change][column]
            places = np.arange(len(bins)) + 0.12 * (at - 1)
            handles[label] = axes.errorbar(
                places, *_shares_by_bin(bins, count), marker="o", markersize=4, linewidth=1, **style
            )
        axes.set_ylim(-3, 103)
        _label_bins(axes, column, bins)
    figure.supylabel(f"Efficiency for {plain(name)} [%]", size=11)
    legend_above(figure, handles)
    return figure


@drawing
def exchange_map(study: VersionStudy, change: Change, columns: Sequence[str]) -> Figure:
    """The share of each bin that is gained, upward, and lost, downward."""
    figure, panels = _column_panels(columns)
    labels = _outcome_labels(study)
    handles: dict[str, Any] = {}
    for axes, column in zip(panels, columns, strict=True):
        bins = study.bins[change][column]
        for outcome, sign in (("lost", -1), ("gained", 1)):
            values, errors = _shares_by_bin(bins, outcome)
            handles[labels[outcome]] = axes.bar(
                range(len(bins)), sign * values, color=_colours(study)[outcome]
            )
            axes.errorbar(
                range(len(bins)), sign * values, errors[::sign], linestyle="none", color="0.2", linewidth=0.8
            )
        # The error bar of a nearly empty bin runs off the panel, or it would flatten the rest.
        reach = 140 * max(max(each.lost, each.gained) / each.events for each in bins)
        axes.set_ylim(*np.clip(axes.get_ylim(), -reach, reach))
        axes.axhline(0, color="black", linewidth=0.8)
        _label_bins(axes, column, bins)
    figure.supylabel("% of the bin lost (below 0) and gained", size=11)
    legend_above(figure, handles)
    return figure
