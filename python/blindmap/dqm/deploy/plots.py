"""The figures of a DepthViT deployment."""

import numpy as np
from matplotlib.figure import Figure

from blindmap.dqm.deploy.measures import BOTH, Outcomes
from blindmap.dqm.deploy.sample import CLEAN, FACTORS, MapSample
from blindmap.dqm.deploy.tables import FULL, HARD_FACTORS, Summary, columns
from blindmap.dqm.maps import draw_map, mark
from blindmap.dqm.member import Member
from blindmap.report.figures import COLOURS, drawing, new_figure

SHOWN_FACTOR = 0.6
_SHOWN_CHANGE = 50


@drawing
def recall_by_factor(summary: Summary) -> Figure:
    figure, (axes,) = new_figure(width=8.5)
    shown = {name: rows for name, rows in columns(summary).items() if name in FULL}
    for place, ((name, rows), marker) in enumerate(zip(shown.items(), "os^D", strict=False)):
        recall, ends = (np.array([row[key] for row in rows]) for key in ("recall", "recall_ci"))
        x = np.arange(len(rows)) + 0.17 * (place - (len(shown) - 1) / 2)
        axes.errorbar(x, recall, abs(ends.T - recall), fmt=marker, label=name)
    axes.set_xticks(range(len(rows)), [f"{row['factor']:g}" for row in rows])
    axes.tick_params(axis="x", which="minor", length=0)
    axes.set(xlabel="Fault factor", ylabel="Recall")
    axes.legend(loc="lower left")
    return figure


@drawing
def gap_scores(outcomes: Outcomes, threshold: float) -> Figure:
    figure, (spread, pairs) = new_figure(2)
    floating, fixed = (outcomes[stage][BOTH]["score"] for stage in ("float", "emulator"))
    rows = {"clean": CLEAN} | {f"factor {f:g}": FACTORS.index(f) for f in (HARD_FACTORS[0], SHOWN_FACTOR)}
    for (name, row), colour in zip(rows.items(), COLOURS, strict=False):
        spread.hist(fixed[row], 40, range=(0, 1), histtype="step", color=colour, label=name, linewidth=1.5)
        pairs.plot(floating[row], fixed[row], ".", markersize=2, color=colour, rasterized=True)
    for line in (spread.axvline, pairs.axvline, pairs.axhline):
        line(threshold, color="black", linewidth=1, linestyle="--")
    spread.set(xlabel="Gap score, emulator", ylabel="Windows", xlim=(0, 1))
    pairs.set(xlabel="Gap score, float", ylabel="Gap score, emulator", xlim=(0, 1), ylim=(0, 1))
    figure.legend(loc="outside upper left", ncols=len(rows))
    return figure


@drawing
def one_window(member: Member, sample: MapSample) -> Figure:
    """The first window with its fault, in the depth that holds the fault."""
    detector = sample.detector
    counts = sample.part(slice(1)).with_fault(SHOWN_FACTOR)[0]
    seen, expected = counts.mean(axis=0), member.expected_counts(counts).mean(axis=0)
    change = 100 * np.divide(seen - expected, expected, out=np.zeros_like(seen), where=expected > 0)
    depth, faulty = (
        np.nonzero(detector.mask)[2][sample.faulty[0]],
        np.arange(detector.size) == sample.faulty[0],
    )
    in_counts = {"cmap": "viridis", "vmin": 0, "vmax": detector.to_maps(seen)[..., depth].max()}
    in_percent = {"cmap": "RdBu_r", "vmin": -_SHOWN_CHANGE, "vmax": _SHOWN_CHANGE}
    maps = {
        "Counts": (seen, in_counts),
        "Reconstruction": (expected, in_counts),
        "Difference (%)": (change, in_percent),
    }
    figure, panels = new_figure(len(maps), columns=len(maps), width=3.7, height=3.3)
    for axes, (title, (values, look)) in zip(panels, maps.items(), strict=True):
        figure.colorbar(draw_map(axes, detector, np.where(sample.live, values, np.nan), depth, **look))
        mark(axes, detector, faulty, depth, "ro", markersize=12, fillstyle="none")
        axes.set_title(title)
    return figure
