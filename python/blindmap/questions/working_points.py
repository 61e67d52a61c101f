"""Working points as tables, and against pile-up."""

from collections.abc import Sequence

import numpy as np

from blindmap.metrics.working_points import Share, WorkingPoint
from blindmap.report import Plot, Table
from blindmap.report.answers import Versions, rate_words


def point_tables(versions: Versions, reference: str, input_hz: float | None) -> list[Table]:
    every = [(name, point) for name, points in versions.items() for point in points]
    has_menu = any(point.pure for _, point in every)

    def cells(point: WorkingPoint, name: str, hz: float | None) -> list[str]:
        pure = point.pure.get(name)
        return [
            rate_words(point.total[name], hz),
            *([rate_words(pure, hz) if pure else "unknown"] if has_menu else []),
        ]

    rates = [(name, x.label, *cells(x, reference, input_hz)) for name, x in every if reference in x.total]
    signals = [
        (each, name, x.label, *cells(x, each, None))
        for name, x in every
        for each in x.total
        if each != reference
    ]
    kind = "rate" if input_hz else "share"
    tables = [
        Table(
            f"Rate on {reference}",
            ("design", "threshold", f"total {kind}", *([f"pure {kind}"] if has_menu else [])),
            rates,
        ),
        Table(
            "Efficiency",
            ("class", "design", "threshold", "efficiency", *(["added to the menu"] if has_menu else [])),
            sorted(signals, key=lambda row: row[0]),
        ),
    ]
    return [table for table in tables if table.rows]


def pileup_plots(versions: Versions, input_hz: float | None) -> list[Plot]:
    from blindmap.report.figures import drawing, new_figure, plain, version_colour

    @drawing
    def plot(name: str, points: Sequence[WorkingPoint]) -> Plot:
        figure, panels = new_figure(1 + bool(points[0].pileup[0].pure))
        scale, unit = (input_hz / 1e3, "rate [kHz]") if input_hz else (100, "share [%]")
        for axes, kind in zip(panels, ("total", "pure"), strict=False):
            for point, marker in zip(points, "os^Dv<>p" * len(points), strict=False):
                shares: list[Share] = [getattr(each, kind) for each in point.pileup]
                value, low, high = scale * np.array([each[:3] for each in shares]).T
                centres = [(each.low + each.high) / 2 for each in point.pileup]
                look = {"marker": marker, "color": version_colour(name), "linewidth": 1}
                axes.errorbar(centres, value, (value - low, high - value), label=point.label, **look)
            axes.set(xlabel="pile-up", ylabel=f"{kind} {unit}", ylim=(0, None), title=plain(name))
        panels[0].legend()
        caption = "The rate if every crossing had this pile-up, with 95% intervals."
        return Plot(f"pileup-{name}", figure, caption)

    return [plot(name, points) for name, points in versions.items() if points and points[0].pileup]
