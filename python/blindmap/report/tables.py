"""The tables of an analysis, the same on the page and in the terminal. Equal columns appear once."""

from dataclasses import replace
from typing import Any

from blindmap.metrics import Analysis
from blindmap.report.page import Table
from blindmap.report.wording import number, operating_point, percent, points


def shown(analysis: Analysis, partner: str | None = None, alpha: float | None = None) -> Analysis:
    """Without the columns that equal another, and narrowed to one class and alpha if they are given."""

    def narrowed(rows: list[Any], *columns: str) -> list[Any]:
        here = (row for row in rows if partner in (None, row.partner) and alpha in (None, row.alpha))
        return [row for row in here if not any(getattr(row, each) in analysis.same_as for each in columns)]

    return replace(
        analysis,
        rows=narrowed(analysis.rows, "selector"),
        drift=narrowed(analysis.drift, "selector"),
        overlap=narrowed(analysis.overlap, "a", "b"),
        second_selectors=narrowed(analysis.second_selectors),
        gaps=narrowed(analysis.gaps),
        bins=narrowed(analysis.bins),
    )


def retention_tables(analysis: Analysis) -> list[Table]:
    header = ["selector", "rate", "threshold", "achieved rate", "efficiency", "missed", "AUC"]
    held_out = analysis.reference in analysis.evaluation_events
    tables = []
    for partner in analysis.partners:
        rows = [
            [
                row.selector,
                operating_point(analysis, row.alpha),
                ("< " if row.selector in analysis.low_is_anomalous else "> ")
                + str(row.threshold.whole or f"{row.threshold:z.7g}"),
                f"{row.achieved_alpha:.3g}",
                percent(row.detection),
                percent(row.assimilation).partition(" [")[0],
                number(row.auc) + (" inverted" if row.auc.inverted else ""),
                *([] if row.evaluation_alpha is None else [f"{row.evaluation_alpha:.3g}"]),
            ]
            for row in shown(analysis, partner).rows
        ]
        title = f"Retention of {partner}, with {analysis.reference} as the background"
        tables.append(Table(title, header + (["held-out rate"] if held_out else []), rows))
    return _filled(tables)


def drift_tables(analysis: Analysis) -> list[Table]:
    rows, baseline = shown(analysis).drift, analysis.baseline
    names = ["stage", "class", "rate"]
    cases = [([row.selector, row.partner, operating_point(analysis, row.alpha)], row) for row in rows]
    recalibrated = Table(
        f"Drift from {baseline}, each stage recalibrated (points of efficiency; positive is a loss)",
        [*names, "drift", "events lost", "events gained", "tail kept", "background tail kept"],
        [
            [
                *case,
                points(row.drift),
                f"{row.lost:,}",
                f"{row.gained:,}",
                percent(row.tail_survival),
                percent(row.reference_tail_survival),
            ]
            for case, row in cases
        ],
    )
    fixed = Table(
        f"Drift at the threshold of {baseline}",
        [*names, "drift", "events lost", "events gained", "rate moves to"],
        [
            [*case, points(r.fixed_drift), f"{r.fixed_lost:,}", f"{r.fixed_gained:,}", number(r.fixed_alpha)]
            for case, r in cases
        ],
    )
    ordering = Table(
        f"Ordering against {baseline}",
        ["stage", "class", "AUC change", "Spearman", f"Spearman on {analysis.reference}"],
        [
            [
                *case[:2],
                number(r.auc_change, "+"),
                number(r.rank_correlation),
                number(r.reference_rank_correlation),
            ]
            for case, r in cases
            if r.alpha == rows[0].alpha
        ],
    )
    return _filled([recalibrated, fixed, ordering])


def overlap_tables(analysis: Analysis) -> list[Table]:
    misses = Table(
        "Miss overlap (q is the share missed; excess is q_AB - q_A q_B)",
        ["A", "B", "class", "rate", "q_A", "q_B", "q_AB", "excess", "phi"],
        [
            [
                *(row.a, row.b, row.partner, operating_point(analysis, row.alpha)),
                *(f"{share:.4f}" for share in (row.q_a, row.q_b, row.q_ab)),
                number(row.excess, "+"),
                number(row.phi, "+"),
            ]
            for row in shown(analysis).overlap
        ],
    )
    seconds = Table(
        "A second selector at the same total rate (both thresholds are set again; --menu leaves them fixed)",
        ["first", "second", "class", "rate", "efficiency together", "gain (points)"],
        [
            [
                *(row.first, row.second, row.partner, operating_point(analysis, row.alpha)),
                percent(row.detection),
                points(row.gain),
            ]
            for row in analysis.second_selectors
        ],
    )
    return _filled([misses, seconds])


def gap_tables(analysis: Analysis) -> list[Table]:
    rows = [
        [
            *(row.selector, row.reverse_selector, row.partner, operating_point(analysis, row.alpha)),
            percent(row.forward_assimilation),
            percent(row.reverse_assimilation),
            points(row.gap),
            number(row.reverse_auc) + (" inverted" if row.reverse_auc.inverted else ""),
        ]
        for row in analysis.gaps
    ]
    header = ["selector", "reversed", "class", "rate", "missed", "reversed", "gap (points)", "reversed AUC"]
    return _filled([Table("Directional gap", header, rows)])


def bin_tables(analysis: Analysis) -> list[Table]:
    maps: dict[tuple[str, str, float], dict[str, list[str]]] = {}
    for row in analysis.bins:
        lines = maps.setdefault((row.column, row.partner, row.alpha), {})
        lines.setdefault(row.label, [row.label, f"{row.events:,}"]).append(percent(row.detection))
    return [
        Table(
            f"Efficiency for {partner} by {column}, at a rate of {operating_point(analysis, alpha)}",
            [column, "events", *analysis.distinct],
            list(lines.values()),
        )
        for (column, partner, alpha), lines in maps.items()
    ]


def _filled(tables: list[Table]) -> list[Table]:
    return [table for table in tables if table.rows]
