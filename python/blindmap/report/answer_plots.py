"""The small pictures of the first screen. A version's colour goes by its place among them all."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from blindmap.metrics.working_points import Share, WorkingPoint
from blindmap.report.figures import COLOURS, drawing, new_figure, plain, version_colour
from blindmap.report.plots import legend_above

MOST_BARS, LONGEST_TICK = 12, 18
Bar = tuple[str, Share, Share | None]
"""A version, what it keeps, and the pure part of that."""


def small_figure() -> tuple[Figure, Axes]:
    figure, (axes,) = new_figure(width=3.5, height=2.7)
    axes.tick_params(labelsize=9)
    return figure, axes


def _label_rows(axes: Axes, places: Sequence[float], labels: Sequence[str]) -> None:
    axes.set_yticks(places, [plain(each, LONGEST_TICK) for each in labels])
    axes.tick_params(axis="y", which="both", length=0)
    # One bar alone would fill the panel.
    low, high = axes.get_ylim()
    room = max(0, 3 - (high - low)) / 2
    axes.set_ylim(high + room, low - room)


def _bars(axes: Axes, bars: Sequence[Bar], places: Sequence[float], scale: float) -> dict[str, Patch]:
    """Returns the legend."""
    for place, (name, total, pure) in zip(places, bars, strict=True):
        colour = version_colour(name)
        axes.barh(place, total.value * scale, 0.8, color=colour, alpha=0.45 if pure else 1, linewidth=0)
        if pure:
            axes.barh(place, pure.value * scale, 0.8, color=colour, linewidth=0)
        if total.upper_limit is None:
            axes.plot([total.low * scale, total.high * scale], [place] * 2, color="0.15", linewidth=1)
        else:
            axes.plot(total.upper_limit * scale, place, "<", color=colour)
    handles = {plain(name, LONGEST_TICK): Patch(color=version_colour(name)) for name, _, _ in bars}
    if any(pure for _, _, pure in bars):
        handles |= {"total": Patch(color="0.3", alpha=0.45, linewidth=0), "pure": Patch(color="0.3")}
    return handles


@drawing
def rate_bars(
    versions: Mapping[str, Sequence[WorkingPoint]], reference: str, input_hz: float | None
) -> Figure:
    figure, axes = small_figure()
    shown = [
        (name, x) for name, points in versions.items() for x in points[: max(1, MOST_BARS // len(versions))]
    ]
    bars = [(name, point.total[reference], point.pure.get(reference)) for name, point in shown]
    handles = _bars(axes, bars, range(len(bars)), input_hz / 1e3 if input_hz else 100)
    _label_rows(axes, range(len(bars)), [point.label for _, point in shown])
    axes.set(
        xlabel="rate [kHz]" if input_hz else f"rate [% of {plain(reference, LONGEST_TICK)}]", xlim=(0, None)
    )
    axes.xaxis.set_major_locator(MaxNLocator(4))
    legend_above(figure, handles, keeps_size=True)
    return figure


@drawing
def signal_bars(versions: Mapping[str, WorkingPoint], signals: Sequence[str]) -> Figure:
    """Of many signals, the first and the last few."""
    figure, axes = small_figure()
    half = max(1, MOST_BARS // len(versions) // 2)
    signals = [*signals[:half], *signals[half:][-half:]]
    bars = [(name, x.total[each], x.pure.get(each)) for each in signals for name, x in versions.items()]
    places = np.arange(len(versions)) + (len(versions) + 0.4) * np.arange(len(signals))[:, None]
    handles = _bars(axes, bars, places.ravel().tolist(), 100)
    _label_rows(axes, places.mean(axis=1).tolist(), signals)
    axes.set(xlabel="efficiency [%]", xlim=(0, min(100, 115 * max(each.high for _, each, _ in bars))))
    legend_above(figure, handles, keeps_size=True)
    return figure


@drawing
def stage_bars(stages: Sequence[tuple[str, str, int, int]]) -> Figure:
    """Each is a version, a stage's name, its events and its mismatches."""
    figure, axes = small_figure()
    stages = sorted(stages, key=lambda each: not each[3])[:MOST_BARS]
    for place, (name, _, events, differing) in enumerate(stages):
        axes.barh(place, 100, 0.8, color=version_colour(name), alpha=0.45, linewidth=0)
        # A few events in many must still show.
        axes.barh(place, differing and max(2, 100 * differing / events), 0.8, color=COLOURS[2], linewidth=0)
        said = f"{differing:,} of {events:,} differ" if differing else f"all {events:,} equal"
        axes.text(50, place, said, ha="center", va="center", size=10)
    _label_rows(axes, range(len(stages)), [each[1] for each in stages])
    axes.set(xlabel="events compared [%]", xlim=(0, 100))
    handles = {plain(x[0], LONGEST_TICK): Patch(color=version_colour(x[0]), alpha=0.45) for x in stages}
    legend_above(figure, handles, keeps_size=True)
    return figure


@drawing
def efficiency_curves(
    curves: Mapping[str, tuple[np.ndarray, np.ndarray]], along: str, of: str = ""
) -> Figure:
    """Each version's values, and its share kept at each."""
    figure, axes = small_figure()
    handles = {
        plain(name, LONGEST_TICK): axes.plot(values, 100 * kept, color=version_colour(name), linewidth=2)[0]
        for name, (values, kept) in curves.items()
    }
    axes.set(xlabel=plain(along), ylabel=f"{plain(of, LONGEST_TICK)} efficiency [%]".lstrip(), ylim=(-3, 103))
    legend_above(figure, handles, keeps_size=True)
    return figure
