"""The figures of a retention analysis. Columns equal to another are left out."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from blindmap.metrics import Analysis, Estimate
from blindmap.report.figures import COLOURS, drawing, new_figure, plain, version_colour
from blindmap.report.tables import shown
from blindmap.report.wording import named, operating_point

DASHES = ("--", ":", "-.", (0, (6, 2, 1, 2, 1, 2)))
# A heat map with more rows or columns has no room for figures in its cells.
MAX_ANNOTATED = 14


def _line(index: int) -> dict:
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": ("-", *DASHES)[index // len(COLOURS) % 5]}


def legend_above(figure: Figure, handles: Mapping[str, Any], keeps_size: bool = False) -> None:
    """Above the panels, where it hides no data. The figure grows to hold it, unless it `keeps_size`."""
    longest = max(map(len, handles))
    if keeps_size:
        tight = {"fontsize": 9, "handlelength": 1, "columnspacing": 0.8, "handletextpad": 0.4, "borderpad": 0}
        columns = len(handles) if sum(len(each) + 4 for each in handles) < 52 else 2
        figure.legend(handles.values(), handles.keys(), loc="outside upper center", ncols=columns, **tight)
        return
    columns = max(1, int(figure.get_figwidth() / (0.7 + 0.075 * longest)))
    figure.set_figheight(figure.get_figheight() + 0.25 * math.ceil(len(handles) / columns))
    figure.legend(handles.values(), handles.keys(), loc="outside upper left", ncols=columns)


def _rate_label(analysis: Analysis, alpha: float) -> str:
    return f"rate {operating_point(analysis, alpha)}"


@drawing
def score_distributions(analysis: Analysis, only: str | None = None, partner: str | None = None) -> Figure:
    """With `only` a selector and a `partner`, a small figure of those."""
    selectors = [only] if only else analysis.distinct
    figure, panels = new_figure(width=3.5, height=2.7) if only else new_figure(len(selectors), height=3.0)
    handles: dict[str, Any] = {}
    wanted = [d for d in analysis.distributions if not partner or d.name in (analysis.reference, partner)]
    for axes, selector in zip(panels, selectors, strict=True):
        for index, each in enumerate(d for d in wanted if d.selector == selector):
            look = _line(index - 1) if index else {"color": "0.8", "fill": True}
            handles[plain(each.name)] = axes.stairs(each.shares, each.edges, linewidth=1.5, **look)
            axes.set_xscale("log" if each.logarithmic else "linear")
        thresholds = {row.alpha: row.threshold for row in analysis.rows if row.selector == selector}
        for index, (alpha, threshold) in enumerate(thresholds.items()):
            if math.isfinite(threshold):
                line = axes.axvline(
                    threshold, color="black", linewidth=1, linestyle=DASHES[index % len(DASHES)]
                )
                handles[_rate_label(analysis, alpha)] = line
        axes.set(xlabel=f"{plain(selector)} score", ylabel="Share of class in bin", yscale="log")
    legend_above(figure, handles, keeps_size=bool(only))
    return figure


@drawing
def detection_curves(analysis: Analysis) -> Figure:
    figure, panels = new_figure(len(analysis.partners), width=6.5 if len(analysis.partners) == 1 else 5.2)
    handles: dict[str, Any] = {}
    for axes, partner in zip(panels, analysis.partners, strict=True):
        for index, selector in enumerate(analysis.distinct):
            curve = [p for p in analysis.curves if (p.selector, p.partner) == (selector, partner)]
            alphas, detection = [p.alpha for p in curve], [p.detection for p in curve]
            look = _line(index) | {"color": version_colour(selector)}
            (handles[plain(selector)],) = axes.plot(alphas, detection, marker=".", **look)
            band = np.array([each.ci for each in detection]).T
            axes.fill_between(alphas, *band, color=look["color"], alpha=0.2, linewidth=0)
        chance = np.geomspace(min(alphas), max(alphas))
        (handles["random choice"],) = axes.plot(chance, chance, color="0.4", linestyle=":", linewidth=1)
        for alpha in analysis.alphas:
            axes.axvline(alpha, color="0.85", linewidth=1, zorder=0)
        axes.set(
            xscale="log",
            ylim=(0, 1.02),
            xlabel=f"Rate, as a share of {plain(named(analysis.reference))}",
            ylabel=f"Efficiency for {plain(named(partner))}",
        )
    legend_above(figure, handles)
    return figure


def _error_bars(axes: Axes, places: np.ndarray, estimates: Sequence[Estimate], marker: str) -> Any:
    errors = 100 * np.array([(each - each.ci[0], each.ci[1] - each) for each in estimates]).T
    return axes.errorbar(
        100 * np.array(estimates), places, xerr=errors, linestyle="none", capsize=3, marker=marker
    )


@drawing
def drift_by_stage(analysis: Analysis, partner: str, only: float | None = None) -> Figure:
    """With `only` an alpha, a small figure of that."""
    stages = [name for name in analysis.distinct if name != analysis.baseline]
    alphas, size = ([only], (3.5, 2.7)) if only else (analysis.alphas, (5.2, 1.3 + 0.5 * len(stages)))
    figure, panels = new_figure(len(alphas), width=size[0], height=size[1])
    places = np.arange(len(stages))
    for axes, alpha in zip(panels, alphas, strict=True):
        rows = shown(analysis, partner, alpha).drift
        handles = {
            "recalibrated": _error_bars(axes, places - 0.15, [r.drift for r in rows], marker="o"),
            "same threshold": _error_bars(axes, places + 0.15, [r.fixed_drift for r in rows], marker="s"),
        }
        axes.axvline(0, color="0.4", linewidth=1)
        axes.set_yticks(places, map(plain, stages))
        axes.tick_params(axis="y", which="both", length=0)
        axes.set(
            ylim=(len(stages) - 0.5, -0.5),
            title=_rate_label(analysis, alpha),
            xlabel=f"Points of {plain(named(partner))} lost",
        )
    legend_above(figure, handles, keeps_size=bool(only))
    return figure


def _heat_map(
    axes: Axes, values: np.ndarray, rows: Sequence[str], columns: Sequence[str], digits: str, **scale: Any
) -> AxesImage:
    image = axes.imshow(values, aspect="auto", **scale)
    axes.set_facecolor("0.93")
    axes.set_xticks(range(len(columns)), map(plain, columns), rotation=30, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(rows)), map(plain, rows))
    axes.tick_params(which="both", length=0)
    for (row, column), value in np.ndenumerate(values) if max(values.shape) <= MAX_ANNOTATED else ():
        if not math.isnan(value):
            dark = np.dot(image.to_rgba(value)[:3], (0.3, 0.59, 0.11)) < 0.5
            colour = "white" if dark else "black"
            axes.text(column, row, f"{value:{digits}}", ha="center", va="center", size=9, color=colour)
    return image


def _room_for(names: Sequence[str]) -> float:
    """Inches that the longest of these tick labels takes."""
    return 0.08 * max(len(plain(name)) for name in names)


@drawing
def overlap_map(analysis: Analysis, partner: str) -> Figure:
    names = analysis.distinct
    room, side = _room_for(names), max(2.0, 0.3 * len(names))
    figure, panels = new_figure(
        len(analysis.alphas), width=1.4 * side + room + 1, height=side + room / 2 + 0.6
    )
    for axes, alpha in zip(panels, analysis.alphas, strict=True):
        phi = np.full((len(names), len(names)), np.nan)
        for row in shown(analysis, partner, alpha).overlap:
            a, b = names.index(row.a), names.index(row.b)
            phi[a, b] = phi[b, a] = row.phi
        image = _heat_map(axes, phi, names, names, "z.2f", cmap="RdBu_r", vmin=-1, vmax=1)
        axes.set_title(_rate_label(analysis, alpha))
    figure.colorbar(image, ax=panels, label="phi of the misses")
    return figure


@drawing
def blind_spot_map(analysis: Analysis, column: str, partner: str) -> Figure:
    rows = [row for row in analysis.bins if (row.column, row.partner) == (column, partner)]
    labels, names = list(dict.fromkeys(row.label for row in rows)), analysis.distinct
    height = 0.9 + _room_for(labels) / 2 + 0.35 * len(names)
    figure, panels = new_figure(
        len(analysis.alphas), columns=1, width=max(9, 0.25 * len(labels)), height=height
    )
    for axes, alpha in zip(panels, analysis.alphas, strict=True):
        kept = np.full((len(names), len(labels)), np.nan)
        for row in rows:
            if row.alpha == alpha:
                kept[names.index(row.selector), labels.index(row.label)] = 100 * row.detection
        # A scale of its own, or a selector that keeps 1% at best would show no pattern.
        image = _heat_map(axes, kept, names, labels, ".1f", cmap="viridis", vmin=0, vmax=np.nanmax(kept) or 1)
        title = f"Efficiency for {plain(named(partner))}, {_rate_label(analysis, alpha)}"
        axes.set(title=title, xlabel=plain(column))
        figure.colorbar(image, ax=axes, pad=0.02, label="%")
    return figure
