"""What a trigger review asks: blind spots, what is added to the menu, turn-on curves and rates."""

from collections.abc import Iterator, Sequence

from blindmap.metrics import Analysis
from blindmap.metrics.regions import Cut
from blindmap.metrics.results import BlindSpot
from blindmap.report.page import Plot, Section, Table
from blindmap.report.tables import shown
from blindmap.report.wording import joined, named, number, operating_point, percent, rate

MOST_SAID, MOST_DRAWN = 3, 6
SEARCH = (
    "Regions of up to three cuts are sought in half of the events, and tested on the other half, which also "
    "gives their efficiency. The chance of any false report is under 1%. The control is the blindest leaf of "
    "a decision tree of depth three, fitted and measured in the same way, but not tested."
)
MENU = "The menu is held as it is. An event is pure if the selector keeps it and no column of the menu does."


def cuts_in_words(cuts: Sequence[Cut]) -> str:
    def one(cut: Cut) -> str:
        if cut.low is not None and cut.high is not None:
            return f"{cut.low:g} <= {cut.column} < {cut.high:g}"
        return f"{cut.column} < {cut.high:g}" if cut.low is None else f"{cut.column} >= {cut.low:g}"

    return joined(list(map(one, cuts)))


def spot_in_words(analysis: Analysis, spot: BlindSpot) -> str:
    events = f"the {named(spot.partner)} that {spot.baseline} keeps" if spot.baseline else named(spot.partner)
    return (
        f"Blind spot at a rate of {operating_point(analysis, spot.alpha)}: where {cuts_in_words(spot.cuts)}, "
        f"which is {spot.share:.1%} of {events}, {spot.selector} keeps {percent(spot.detection)}, against "
        f"{percent(spot.elsewhere)} elsewhere."
    )


def review_findings(analysis: Analysis) -> Iterator[str]:
    yield from (spot_in_words(analysis, spot) for spot in analysis.blind_spots[:MOST_SAID])
    for partner in analysis.partners:
        searches = [each for each in analysis.searches if each.partner == partner and not each.baseline]
        if searches and not any(spot.partner == partner for spot in analysis.blind_spots):
            reach = min((each.smallest_share for each in searches if each.smallest_share), default=None)
            limit = "Too few of its events are kept for any to be found."
            limit = (
                f"A region that keeps none would be found from about {reach:.2%} of the class."
                if reach
                else limit
            )
            yield f"No blind spot was confirmed in {named(partner)}. {limit}"
    tightest = shown(analysis, alpha=min(analysis.alphas))
    for row in tightest.rows:
        if row.pure_detection is not None and row.pure_alpha is not None:
            yield (
                f"With the menu held fixed, {row.selector} at a rate of "
                f"{operating_point(analysis, row.alpha)} "
                f"adds {percent(row.pure_detection)} of {named(row.partner)}, "
                f"for {_rate(analysis, row.pure_alpha)}."
            )
    for each in (each for each in analysis.turn_ons if each.alpha == min(analysis.alphas)):
        top = "a plateau of" if each.is_level else "its last bin, which may not be the plateau, at"
        yield (
            f"{each.selector} turns on for {named(each.partner)} at {each.column} = {each.half_way:.4g}, "
            f"half-way to {top} {percent(each.plateau)}."
        )


def _rate(analysis: Analysis, share: float) -> str:
    point = analysis.operating_points[0]
    hertz = f" ({rate(share * point.rate_hz / point.alpha)})" if point.rate_hz else ""
    return f"a pure rate of {share:.3g} of {named(analysis.reference)}{hertz}"


def review_tables(analysis: Analysis) -> list[Table]:
    def line(spot: BlindSpot, method: str) -> list[str]:
        events = f"{spot.partner} kept by {spot.baseline}" if spot.baseline else spot.partner
        figures = f"{spot.share:.1%}", percent(spot.detection), percent(spot.elsewhere)
        return [
            spot.selector,
            events,
            operating_point(analysis, spot.alpha),
            method,
            cuts_in_words(spot.cuts),
            *figures,
        ]

    found = {(spot.selector, spot.partner, spot.alpha, spot.baseline) for spot in analysis.blind_spots}
    controls = [
        s.tree for s in analysis.searches if s.tree and (s.selector, s.partner, s.alpha, s.baseline) in found
    ]
    spots = [line(spot, "search") for spot in analysis.blind_spots] + [
        line(spot, "tree") for spot in controls
    ]
    pure = [
        [
            r.selector,
            r.partner,
            operating_point(analysis, r.alpha),
            number(r.pure_alpha),
            percent(r.detection),
            percent(r.pure_detection),
        ]
        for r in shown(analysis).rows
        if r.pure_alpha is not None and r.pure_detection is not None
    ]
    rates = [
        [
            r.selector,
            operating_point(analysis, r.alpha),
            r.column,
            r.label,
            f"{r.events:,}",
            number(r.detection),
        ]
        for r in analysis.rate_bins
    ]
    tables = [
        Table(
            "Blind spots, and a decision tree's as the control",
            ["selector", "class", "rate", "by", "cuts", "share", "efficiency", "elsewhere"],
            spots,
        ),
        Table(
            f"Added to the menu ({', '.join(analysis.menu)})",
            ["selector", "class", "rate", "pure rate", "efficiency", "pure efficiency"],
            pure,
        ),
        Table(
            f"Rate, as a share of {analysis.reference}",
            ["selector", "overall rate", "column", "bin", "events", "rate"],
            rates,
        ),
    ]
    return [table for table in tables if table.rows]


def review_sections(analysis: Analysis) -> Iterator[Section]:
    from blindmap.report import review_plots as plots

    tables = {table.title.split()[0].rstrip(","): table for table in review_tables(analysis)}
    if analysis.searches:
        drawn = enumerate(analysis.blind_spots[:MOST_DRAWN], 1)
        figures = [
            Plot(f"blind-spot-{n}", plots.spot_map(spot), spot_in_words(analysis, spot)) for n, spot in drawn
        ]
        yield Section("Blind spots", [SEARCH, *figures, tables.get("Blind") or "None was confirmed."])
    if "Added" in tables:
        yield Section("The menu", [MENU, tables["Added"]])
    curves = [
        Plot(
            f"turn-on-{column}",
            plots.turn_on_curves(analysis, column),
            f"Efficiency, and rate, against {column}.",
        )
        for column in dict.fromkeys(row.column for row in analysis.bins if row.centre is not None)
    ]
    if analysis.curves and analysis.alphas:
        curves.append(
            Plot(
                "rate", plots.rate_curves(analysis), "The share of the background that each threshold keeps."
            )
        )
    if curves:
        yield Section("Turn-on and rate", [*curves, *filter(None, [tables.get("Rate")])])
