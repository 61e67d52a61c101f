"""Every retention statistic of a table of scores, in one call."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from blindmap.errors import InputError
from blindmap.labels import Labels, find, listing
from blindmap.metrics.binning import DEFAULT_BINS, Bin, make_bins
from blindmap.metrics.blind_spots import search_blind_spots
from blindmap.metrics.distributions import distributions
from blindmap.metrics.events import CALIBRATION, Events, equal_columns, require_length, split_rows
from blindmap.metrics.measurement import Measurement
from blindmap.metrics.pooling import pooled
from blindmap.metrics.rates import DEFAULT_ALPHAS, events_needed, hertz, shortfall
from blindmap.metrics.results import Analysis, OperatingPoint
from blindmap.metrics.sample import as_numbers, as_scores, as_weights
from blindmap.metrics.turn_on import turn_ons

MAX_SEARCHED = 64
MAX_SELECTORS, MAX_CLASSES, MAX_SEEDS = 64, 200, 200
FEW_EVENTS = 10
CURVE_ALPHAS = [float(f"{step}e{power}") for power in range(-8, 0) for step in (1, 2, 5)]


def analyse(
    classes: ArrayLike | Labels,
    scores: Mapping[str, ArrayLike],
    reference: str,
    alphas: Sequence[float] = DEFAULT_ALPHAS,
    *,
    split: ArrayLike | Labels | None = None,
    baseline: str | None = None,
    by: Mapping[str, ArrayLike | Labels] | None = None,
    edges: Mapping[str, int | Sequence[float]] | None = None,
    weights: ArrayLike | None = None,
    low_is_anomalous: Collection[str] = (),
    partners: Sequence[str] = (),
    first: str | None = None,
    reverse: Mapping[tuple[str, str], str] | None = None,
    seeds: ArrayLike | Labels | None = None,
    input_rate: str | float | None = None,
    skip_small: bool = False,
    curves: bool = True,
    seed: int = 0,
    menu: Mapping[str, ArrayLike] | None = None,
    search: Mapping[str, ArrayLike] | None = None,
) -> Analysis:
    """Compare selectors, or the stages of one, at matched rates. Every column has one entry an event.

    scores      Each selector's scores, by name.
    split       "calibration" events set thresholds, "evaluation" events are judged, "training" ones are left.
    baseline    The selector from which the others' drift is measured, such as "float" or a teacher.
    by, edges   Columns in whose bins detection is mapped; and for any of them, edges or a number of bins.
    partners    The classes to judge; by default all but the reference.
    first       The selector to which a second is added; by default the one that detects most.
    reverse     {(selector, partner): the column of the same model trained on that partner}, for the gap.
    seeds       The training seed of each row, where a table stacks the same events for several.
    input_rate  Such as "40MHz", to state each alpha as a rate too.
    skip_small  Report an alpha that needs more events as skipped, and do not refuse it.
    curves      Also compute what only the report's figures need.
    menu        For each trigger that runs already, whether it keeps the event. Gives the pure rates.
    search      Columns in which to search for blind spots.
    """
    labels = _checked_classes(classes)
    reference = find(reference, labels.names, "class")
    partners = _checked_partners(labels, reference, partners)
    low = [find(name, scores, "selector") for name in low_is_anomalous]
    columns = _oriented_columns(scores, low, len(labels))
    reverse = {
        (find(selector, scores, "selector"), find(partner, partners, "partner")): find(
            column, scores, "column"
        )
        for (selector, partner), column in (reverse or {}).items()
    }
    only_reversed = set(reverse.values()) - {selector for selector, _ in reverse}
    selectors = [name for name in columns if name not in only_reversed]
    baseline = None if baseline is None else find(baseline, selectors, "selector")
    first = None if first is None else find(first, selectors, "selector")

    event_weights, roles = as_weights(weights, len(labels), "The weight"), split_rows(split, len(labels))
    seed_rows = _seed_rows(seeds, len(labels))
    runs = [Events(labels, columns, event_weights, roles, rows) for rows in seed_rows.values()]
    points = [
        OperatingPoint(
            alpha=alpha,
            rate_hz=None if input_rate is None else float(f"{alpha * hertz(input_rate):.12g}"),
            events_needed=events_needed(alpha),
            skipped=_shortfall(runs, selectors[0], reference, alpha, skip_small),
        )
        for alpha in dict.fromkeys(map(float, alphas))
    ]
    # The baseline leads, so that a stage equal to it is named after it.
    ordered = sorted(selectors, key=lambda name: name != baseline)
    analysis = Analysis(
        reference=reference,
        partners=partners,
        selectors=selectors,
        same_as=equal_columns({name: columns[name] for name in ordered}, low),
        low_is_anomalous=low,
        baseline=baseline,
        seeds=[] if seeds is None else list(seed_rows),
        weighted=weights is not None,
        calibration_events=int(np.count_nonzero(runs[0].rows(reference, CALIBRATION))),
        evaluation_events={
            name: int(np.count_nonzero(runs[0].rows(name)))
            for name in ([reference, *partners] if runs[0].has_held_out(reference) else partners)
        },
        operating_points=points,
    )
    maps = _maps(by or {}, edges or {}, runs, [*partners, reference])
    analysis.menu, searched = list(menu or ()), _checked_columns(search or {}, len(labels))
    if searched and (seeds is not None or len(searched) > MAX_SEARCHED):
        raise InputError(f"A search takes up to {MAX_SEARCHED} columns, and the events of one training seed.")
    in_menu = menu_rows(menu, len(labels)) if menu else None
    measurements = [Measurement(analysis, run, seed, in_menu) for run in runs]
    analysis.rows = pooled((each.rows() for each in measurements), seed)
    analysis.drift = pooled((each.drift() for each in measurements), seed)
    analysis.overlap = pooled((each.overlap() for each in measurements), seed)
    firsts = _firsts(analysis, first)
    analysis.second_selectors = pooled((each.second_selectors(firsts) for each in measurements), seed)
    for row in pooled((each.bins(maps) for each in measurements), seed):
        (analysis.rate_bins if row.partner == reference else analysis.bins).append(row)
    analysis.turn_ons = list(turn_ons(analysis.bins))
    if searched:
        analysis.blind_spots, analysis.searches = search_blind_spots(analysis, runs[0], searched, seed)
    analysis.warnings = list(_warnings(analysis, labels))
    for (selector, partner), column in reverse.items():
        reasons = {alpha: _shortfall(runs, column, partner, alpha, skip_small) for alpha in analysis.alphas}
        analysis.warnings += [f"Skipped a directional gap. {reason}" for reason in reasons.values() if reason]
        usable = [alpha for alpha, reason in reasons.items() if not reason]
        analysis.gaps += pooled((m.gaps({(selector, partner): column}, usable) for m in measurements), seed)
    if curves:
        grid = sorted({*CURVE_ALPHAS, *analysis.alphas})
        analysis.curves = pooled((each.curves(grid) for each in measurements), seed)
        _add_distributions(analysis, runs)
    return analysis


def _checked_classes(classes: ArrayLike | Labels) -> Labels:
    labels = Labels.of(classes)
    if not len(labels):
        raise InputError("There are no events.")
    if len(labels.names) > MAX_CLASSES:
        raise InputError(
            f"There are {len(labels.names):,} classes, and the limit is {MAX_CLASSES}. "
            "Is that the class column?"
        )
    if "" in labels.names:
        raise InputError(f"The event at index {np.argmax(labels.rows(''))} has no class.")
    return labels


def _checked_partners(labels: Labels, reference: str, wanted: Sequence[str]) -> list[str]:
    others = [name for name in labels.names if name != reference]
    if not others:
        raise InputError(f"Every event is of the background class {reference!r}; a second class is needed.")
    return list(dict.fromkeys(find(name, others, "signal class") for name in wanted)) or others


def _oriented_columns(
    scores: Mapping[str, ArrayLike], low: Collection[str], events: int
) -> dict[str, np.ndarray]:
    if not 1 <= len(scores) <= MAX_SELECTORS:
        raise InputError(f"Give 1 to {MAX_SELECTORS} selectors, not {len(scores):,}.")
    columns = {}
    for name, values in scores.items():
        column = as_scores(values, f"The score {name!r}")
        require_length(column, events, f"The score {name!r}")
        columns[name] = -column if name in low else column
    return columns


def _checked_columns(columns: Mapping[str, ArrayLike], events: int) -> dict[str, np.ndarray]:
    checked = {name: as_numbers(values, f"The column {name!r}") for name, values in columns.items()}
    for name, column in checked.items():
        require_length(column, events, f"The column {name!r}")
    return checked


def menu_rows(menu: Mapping[str, ArrayLike], events: int) -> np.ndarray:
    rows = np.zeros(events, bool)
    for name, column in _checked_columns(menu, events).items():
        if (odd := column[(column != 0) & (column != 1)]).size:
            raise InputError(
                f"The menu's column {name!r} holds {odd[0]:g}. It must be true or false, 1 or 0."
            )
        rows |= column == 1
    return rows


def _seed_rows(seeds: ArrayLike | Labels | None, events: int) -> dict[str, np.ndarray | None]:
    if seeds is None:
        return {"": None}
    labels = Labels.of(seeds)
    require_length(labels, events, "The seed column")
    if len(labels.names) > MAX_SEEDS:
        raise InputError(f"There are {len(labels.names):,} training seeds, and the limit is {MAX_SEEDS}.")
    return {name: labels.rows(name) for name in labels.names}


def _shortfall(runs: Sequence[Events], selector: str, reference: str, alpha: float, skip: bool) -> str | None:
    reasons = (shortfall(run.calibration(selector, reference), alpha) for run in runs)
    if (reason := next(filter(None, reasons), None)) is None:
        return None
    if not skip:
        raise InputError(f"With {reference!r} as the background, {reason} Use a higher rate or more events.")
    return f"With {reference!r} as the background, {reason}"


def _maps(
    by: Mapping[str, ArrayLike | Labels],
    edges: Mapping[str, int | Sequence[float]],
    runs: Sequence[Events],
    partners: Sequence[str],
) -> dict[tuple[str, str], list[Bin]]:
    edges = {find(name, by, "binning column"): value for name, value in edges.items()}
    maps = {}
    for name, values in by.items():
        column = values if isinstance(values, Labels) else np.asarray(values)
        for partner in partners:
            rows = np.any([run.judged(partner) for run in runs], axis=0)
            require_length(column, len(rows), f"The column {name!r}")
            maps[name, partner] = make_bins(name, column, rows, edges.get(name, DEFAULT_BINS))
    return maps


def _firsts(analysis: Analysis, first: str | None) -> dict[tuple[str, float], str]:
    best_last = sorted(reversed(analysis.rows), key=lambda row: row.detection)
    return {(row.partner, row.alpha): first or row.selector for row in best_last}


def _warnings(analysis: Analysis, labels: Labels) -> Iterable[str]:
    if labels.merged:
        yield f"Class names that differ only in letter case were merged: {listing(labels.merged)}."
    for name in analysis.partners:
        if (events := analysis.evaluation_events[name]) < FEW_EVENTS:
            yield f"The class {name!r} has only {events} of the events. Is its name mistyped?"
    yield from (f"Skipped. {point.skipped}" for point in analysis.operating_points if point.skipped)
    affected: dict[str, dict[str, None]] = {}
    for row in analysis.rows:
        for warning in row.warnings if row.selector in analysis.distinct else ():
            affected.setdefault(warning, {})[row.selector] = None
    for warning, names in affected.items():
        yield warning if len(names) == len(analysis.distinct) else f"{', '.join(names)}: {warning}"


def _add_distributions(analysis: Analysis, runs: Sequence[Events]) -> None:
    for selector in analysis.distinct:
        samples = {analysis.reference: [run.calibration(selector, analysis.reference) for run in runs]}
        samples |= {name: [run.evaluation(selector, name) for run in runs] for name in analysis.partners}
        thresholds = [row.threshold for row in analysis.rows if row.selector == selector]
        sign = -1 if selector in analysis.low_is_anomalous else 1
        analysis.distributions += distributions(selector, samples, thresholds, sign)
