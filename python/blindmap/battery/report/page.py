"""The page: verdicts and the retention map first, then the evidence."""

from blindmap.battery.report import plots, tables
from blindmap.battery.report.findings import faults, findings, notes
from blindmap.battery.report.records import real, where
from blindmap.battery.results import BatteryResults
from blindmap.report import Page, Plot, Section, Table


def battery_page(results: BatteryResults) -> Page:
    summary = results.summary
    loosest, *others = sorted(summary["alphas"], reverse=True)
    floats = where(summary["cells"], stage="float")
    maps = [plots.retention_map(summary, alpha, alpha == loosest) for alpha in (loosest, *others) if floats]
    sections = [
        _section("Verdicts", tables.verdicts(summary), *maps[:1]),
        _section("Failures", tables.failures(summary)),
        _section(
            "How each was decided",
            tables.parts(summary),
            "A part is supported if its 95% interval lies above the margin, and contradicted if below. "
            "H7 needs any one of its parts, and its intervals are widened for that; the others need all. "
            "The gap is assimilation in one direction, less that in the other.",
        ),
        _section("Tighter rates", *maps[1:]),
        _section("Complexity", plots.complexity_plot(summary, loosest), tables.complexity(summary)),
        _section("Shared misses", plots.overlap_plot(summary, loosest)),
        _section("Scores", plots.distribution_plot(results.distributions, summary["pairs"][0])),
        _section("Deployment", plots.drift_plot(summary), tables.checks(summary), tables.deployment(summary)),
        _section("Distillation", tables.distillation(summary)),
        _section("Convergence", tables.convergence(summary)),
        _section(
            "Null control", tables.packets(where(floats, partner="null"), "On the background's own class")
        ),
        _section("Every selector", tables.packets(real(floats), "At the float stage")),
        _section("Data", tables.data(summary)),
    ]
    return Page(
        f"Retention battery: {summary['name']}",
        f"{summary['trained_cells']:,} trained and {summary['deployed_cells']:,} deployed cells; "
        f"seeds {', '.join(map(str, summary['seeds']))}; hash {summary['hash']}",
        [*faults(summary), *notes(summary)],
        findings(summary),
        [section for section in sections if section],
    )


def _section(title: str, *blocks: str | Table | Plot | None) -> Section | None:
    """Without what the run has nothing for."""
    shown = [block for block in blocks if block and not (isinstance(block, Table) and not block.rows)]
    return None if all(isinstance(block, str) for block in shown) else Section(title, shown)
