"""The report's figures."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, PowerNorm

from blindmap.battery.report.records import ARROW, UNCONVERGED, Record, distinct, marked, real, where
from blindmap.report import Plot
from blindmap.report.figures import COLOURS, drawing, new_figure, plain

MAX_PANELS = 12


def _grid(
    axes: Axes,
    values: np.ndarray,
    rows: Sequence[str],
    columns: Sequence[str],
    colours: str,
    norm: Normalize,
    texts: Mapping[tuple[int, ...], str],
) -> None:
    palette = colormaps[colours].with_extremes(bad="white")
    axes.imshow(values, palette, norm, aspect="auto")
    for row, column in np.argwhere(np.isfinite(values)):
        dark = np.dot(palette(norm(values[row, column]))[:3], (0.3, 0.6, 0.1)) < 0.5
        axes.text(
            column,
            row,
            texts[row, column],
            ha="center",
            va="center",
            size=8,
            color="white" if dark else "black",
        )
    axes.set_xticks(
        range(len(columns)), list(map(plain, columns)), rotation=45, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(range(len(rows)), rows)
    axes.minorticks_off()
    axes.tick_params(length=0)


@drawing
def retention_map(summary: Record, alpha: float, with_auc: bool) -> Plot:
    cells = real(where(summary["cells"], stage="float", alpha=alpha))
    place = {
        tuple(pair[::step]): 2 * at + (step < 0)
        for at, pair in enumerate(summary["pairs"])
        for step in (1, -1)
    }
    representations = [name for (name,) in distinct(cells, "representation")]
    rows = distinct(cells, "representation", "reference", "partner")
    rows.sort(key=lambda row: (representations.index(row[0]), place[row[1:]]))
    families = [name for (name,) in distinct(cells, "family")]
    at = {
        (rows.index((c["representation"], c["reference"], c["partner"])), families.index(c["family"])): c
        for c in cells
    }
    panels = [
        ("detection", f"Efficiency at a rate of {alpha:g} (%)", "Blues", PowerNorm(0.5, 0, 1), 100, ".1f"),
        ("auc", "AUC (red is inverted)", "RdBu", Normalize(0, 1), 1, ".2f"),
    ][: 1 + with_auc]
    width = min(0.42 * len(families) + 2.2 / len(panels) + 0.4, 20)
    figure, all_axes = new_figure(len(panels), width=width, height=min(0.24 * len(rows) + 1.5, 60))
    labels = [f"{name}: {plain(reference)} {ARROW} {plain(partner)}" for name, reference, partner in rows]
    for axes, (name, title, colours, norm, scale, style) in zip(all_axes, panels, strict=True):
        values = np.full((len(rows), len(families)), np.nan)
        texts: dict[tuple[int, ...], str] = {}
        for spot, cell in at.items():
            values[spot], texts[spot] = cell[name], marked(format(scale * cell[name], style), cell)
        shown = labels if axes is all_axes[0] else [""] * len(rows)
        _grid(axes, values, shown, families, colours, norm, texts)
        for row in range(2, len(rows), 2):
            axes.axhline(row - 0.5, color="black", linewidth=1.2 if rows[row][0] != rows[row - 1][0] else 0.3)
        axes.set_title(title)
    caption = (
        f"Background {ARROW} signal, at the float stage, as the mean over seeds. A pair's two directions are "
        f"adjacent. Blank: not run. {UNCONVERGED}: some seeds did not converge."
    )
    return Plot(f"retention-map-{alpha:g}", figure, caption)


@drawing
def complexity_plot(summary: Record, alpha: float) -> Plot | None:
    axis, cells = (
        summary["complexity_axis"],
        where(summary["cells"], stage="float", alpha=alpha, unconverged=0),
    )
    described = [
        each for each in summary["complexity"] if each["of_partner"].get(axis) and each["of_reference"][axis]
    ]
    if not described:
        return None
    figure, (left, right) = new_figure(2)
    for each in described:
        ratio = each["of_partner"][axis] / each["of_reference"][axis]
        found = where(cells, **{name: each[name] for name in ("reference", "partner", "representation")})
        for axes, name in ((left, "auc"), (right, "assimilation")):
            colours: dict[str, Any] = {
                "c": [each["separation"]] * len(found),
                "cmap": "viridis",
                "vmin": 0.5,
                "vmax": 1,
            }
            dots = axes.scatter([ratio] * len(found), [cell[name] for cell in found], s=14, **colours)
    for axes, label in ((left, "AUC"), (right, f"Inefficiency at a rate of {alpha:g}")):
        axes.axvline(1, color="grey", linewidth=0.8)
        axes.set(
            xlabel=f"The signal's {axis.replace('_', ' ')} over the background's",
            ylabel=label,
            ylim=(-0.03, 1.03),
        )
    figure.colorbar(dots, label="Separation")
    return Plot("complexity", figure, "One dot for each family, representation and direction.")


@drawing
def drift_plot(summary: Record) -> Plot | None:
    cells = real(where(summary["cells"], stage="emulator"))
    if not cells:
        return None
    figure, all_axes = new_figure(len(summary["alphas"]))
    for axes, alpha in zip(all_axes, summary["alphas"], strict=True):
        for index, (bits, pruning) in enumerate(distinct(cells, "bits", "pruning")):
            found = where(cells, alpha=alpha, bits=bits, pruning=pruning)
            change, drift = (np.array([cell[name] for cell in found]) for name in ("auc_change", "drift"))
            errors = np.abs(np.array([cell["drift_ci"] for cell in found]).T - drift)
            style: dict[str, Any] = {
                "color": COLOURS[index % len(COLOURS)],
                "elinewidth": 0.5,
                "markersize": 4,
            }
            axes.errorbar(change, drift, errors, fmt="o", label=f"{bits} bits, {pruning:.0%} pruned", **style)
        axes.axhline(0, color="grey", linewidth=0.8)
        axes.set(xlabel="Change in AUC", ylabel="Efficiency lost", title=f"Rate of {alpha:g}")
    all_axes[0].legend()
    return Plot(
        "drift", figure, "From float to the emulator, each recalibrated to the rate. Above zero is a loss."
    )


@drawing
def overlap_plot(summary: Record, alpha: float) -> Plot | None:
    records = [
        each for each in where(summary["overlap"], alpha=alpha, unconverged=0) if each["phi"] is not None
    ]
    families = list(dict.fromkeys(each[side] for each in records for side in "ab"))
    if not records:
        return None
    values = np.full((len(families),) * 2, np.nan)
    for a, b in distinct(records, "a", "b"):
        phi = fmean(each["phi"] for each in records if {each["a"], each["b"]} == {a, b})
        values[families.index(a), families.index(b)] = values[families.index(b), families.index(a)] = phi
    size = min(0.42 * len(families) + 2, 20)
    figure, (axes,) = new_figure(width=size, height=size - 0.5)
    texts = {spot: f"{phi:.2f}" for spot, phi in np.ndenumerate(values)}
    _grid(axes, values, list(map(plain, families)), families, "RdBu_r", Normalize(-1, 1), texts)
    axes.set_title(f"Correlation of misses (phi) at a rate of {alpha:g}")
    caption = "The mean over all that two families were both judged on. The diagonal compares seeds."
    return Plot("overlap", figure, caption)


@drawing
def distribution_plot(histograms: list[Record], pair: list[str]) -> Plot | None:
    """Of the pair's first representation."""
    found = [
        each for each in where(histograms, stage="float") if {each["reference"], each["class"]} <= set(pair)
    ]
    if not found:
        return None
    representation = found[0]["representation"]
    found = where(found, representation=representation)
    panels = [(name, side) for (name,) in distinct(found, "family")[:MAX_PANELS] for side in pair]
    figure, all_axes = new_figure(len(panels), columns=4, width=2.7, height=2.0)
    for axes, (family, reference) in zip(all_axes, panels, strict=True):
        for each in where(found, family=family, reference=reference):
            axes.stairs(
                each["shares"],
                each["edges"],
                color=COLOURS[pair.index(each["class"])],
                label=plain(each["class"]),
            )
            axes.set_xscale("log" if each["logarithmic"] else "linear")
        axes.set(title=f"{plain(family)} on {plain(reference)}", yticks=[])
    if all_axes[0].patches:
        all_axes[0].legend(all_axes[0].patches, [str(patch.get_label()) for patch in all_axes[0].patches])
    caption = (
        f"Scores of {pair[0]} and {pair[1]}, as {representation}. distributions.parquet holds every cell's."
    )
    return Plot("distributions", figure, caption)
