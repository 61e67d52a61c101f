from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from blindmap.cli.help import grouped
from blindmap.cli.output import ForceOption, JsonOption, conclude, print_json, print_line
from blindmap.cli.question_options import (
    AlphaOption,
    ByOption,
    InputRateOption,
    MenuOption,
    RateOption,
    SearchOption,
    WeightOption,
    option,
)
from blindmap.errors import InputError
from blindmap.progress import log, step


def retention(
    table: Annotated[Path, typer.Argument(help="A row per event: CSV, TSV, Parquet, npz, HDF5 or ROOT.")],
    reference: Annotated[str, option("CLASS", "The background class, which sets thresholds.")],
    alpha: AlphaOption = None,
    rate: RateOption = None,
    input_rate: InputRateOption = None,
    score: Annotated[
        list[str] | None,
        option("COLUMN", "Use only this column as a selector. Repeatable. [default: all numeric columns]"),
    ] = None,
    low: Annotated[
        list[str] | None, option("COLUMN", "A selector whose low scores are the anomalous ones. Repeatable.")
    ] = None,
    partner: Annotated[
        list[str] | None, option("CLASS", "Use only this class as a signal. Repeatable.")
    ] = None,
    class_column: Annotated[str, option("COLUMN", "The column with each event's class.")] = "class",
    weight: WeightOption = None,
    split: Annotated[
        str | None,
        option(
            "COLUMN", "The column that marks calibration and evaluation events. [default: split, if present]"
        ),
    ] = None,
    seed_column: Annotated[
        str | None,
        option(
            "COLUMN",
            "For a table that repeats its events for each training seed: that column, or `none` to "
            "pool the rows.",
        ),
    ] = None,
    tree: Annotated[str | None, option("NAME", "The ROOT tree or HDF5 group, if there are several.")] = None,
    by: ByOption = None,
    first: Annotated[
        str | None, option("COLUMN", "The selector to which a second is added. [default: the best]")
    ] = None,
    reverse: Annotated[
        list[str] | None,
        option("SELECTOR=COLUMN[@CLASS]", "COLUMN is SELECTOR trained on CLASS; gives the directional gap."),
    ] = None,
    baseline: Annotated[
        str | None, option("COLUMN", "Measure drift from this selector. [default: float, if present]")
    ] = None,
    max_drift: Annotated[
        float | None, option("SHARE", "Exit 1 if a stage loses more of a class than this, such as 0.02.")
    ] = None,
    gate_on: Annotated[
        Literal["recalibrated", "fixed", "both"],
        typer.Option(
            help="Judge --max-drift with each stage's threshold set again, with the baseline's, or both ways."
        ),
    ] = "recalibrated",
    report: Annotated[Path | None, option("FILE.html", "Write a report, with PDF and PNG figures.")] = None,
    seed: Annotated[
        int, typer.Option(min=0, help="The seed of the resampling. It moves only the intervals.")
    ] = 0,
    json: JsonOption = False,
    force: ForceOption = False,
    max_rate_rise: Annotated[
        float | None,
        option("FACTOR", "With --gate-on fixed or both: the most that the rate may grow. [default: 1.5]"),
    ] = None,
    menu: MenuOption = None,
    search: SearchOption = None,
) -> None:
    """Compare selectors at matched rates, from a table of their scores."""
    from blindmap.cli import retention_options as options
    from blindmap.cli.retention_output import print_analysis
    from blindmap.files import forcing, require_not_input
    from blindmap.metrics import analyse, gate
    from blindmap.metrics.rates import operating_alphas
    from blindmap.report.page import require_page, write_page
    from blindmap.scores import open_table, weight_column

    alphas = operating_alphas(alpha or [], rate or [], input_rate)
    if max_drift is None and (gate_on != "recalibrated" or max_rate_rise is not None):
        raise InputError("--gate-on and --max-rate-rise belong to a gate. Give --max-drift too.")
    if gate_on == "recalibrated" and max_rate_rise is not None:
        raise InputError("A recalibrated threshold fixes the rate. For --max-rate-rise, give --gate-on both.")
    if report is not None:
        require_not_input([report], [table])
        with forcing(force):
            require_page(report)
    with open_table(table, class_column=class_column, tree=tree) as columns:
        classes = columns.labels(class_column)
        split = split or columns.optional("split")
        edges = options.binnings(columns, by or [])
        reversals = options.reversals(
            columns, reverse or [], partner or options.other_classes(classes, reference)
        )
        implied = [baseline, first, *(low or []), *(name for name, _ in reversals), *reversals.values()]
        named = [columns.find(name) for name in (*(score or ()), *implied) if name]
        taken = named + [columns.find(name) for name in (class_column, split) if name]
        weight = weight_column([name for name in columns.names if name not in taken], weight, table)
        if weight:
            log.info("Events are weighted by %r.", weight)
        seed_column = options.seed_column(columns, seed_column, [*taken, *edges])
        jobs = class_column, weight, split, seed_column, *edges, *(menu or ()), *(search or ())
        in_use = [columns.find(name) for name in jobs if name] + columns.descriptive
        scores = {} if score else options.default_selectors(columns, classes, in_use, max_drift is not None)
        scores |= {name: columns.numbers(name) for name in named if name not in scores}
        if baseline is None and columns.optional("float") in scores:
            baseline = "float"
        if max_drift is not None and baseline is None:
            raise InputError("--max-drift needs --baseline, the selector from which drift is measured.")
        analysis = analyse(
            classes,
            scores,
            reference,
            alphas,
            split=columns.labels(split) if split else None,
            baseline=baseline,
            by={name: columns.numbers_or_labels(name) for name in edges},
            edges=edges,
            weights=columns.numbers(weight) if weight else None,
            low_is_anomalous=low or (),
            partners=partner or (),
            first=first,
            reverse=reversals,
            seeds=columns.labels(seed_column) if seed_column else None,
            input_rate=input_rate,
            # Only a default may be skipped, and a gate must check all that it claims to.
            skip_small=not (alpha or rate) and max_drift is None,
            curves=report is not None,
            seed=seed,
            menu={columns.find(name): columns.flags(name) for name in menu or ()},
            search={columns.find(name): columns.numbers(name) for name in search or ()},
        )
    if not analysis.alphas:
        raise InputError(f"{analysis.operating_points[0].skipped} Give a larger --alpha.")
    for warning in analysis.warnings:
        log.warning("%s", warning)

    document, breaches, rises = analysis.to_json(), [], []
    if max_drift is not None:
        breaches = gate.drift_breaches(analysis, max_drift, gate.ThresholdMode(gate_on))
        if gate_on != "recalibrated":
            rises = gate.rate_breaches(
                analysis, gate.DEFAULT_RATE_FACTOR if max_rate_rise is None else max_rate_rise
            )
        document["gate"] = {
            "max_drift": max_drift,
            "passed": not (breaches or rises),
            "rate_breaches": [*map(asdict, rises)],
            "breaches": [*map(asdict, breaches)],
        }
    if json:
        print_json(document)
    else:
        print_analysis(analysis)
        if max_drift is not None and not (breaches or rises):
            print_line(f"\nGate passed: no stage loses more than {max_drift:g} of any class.")
    if report is not None:
        from blindmap.report.retention import retention_page

        with step(f"Writing {report}"), forcing(force):
            write_page(retention_page(analysis, f"Retention in {table.name}"), report)
    headings: dict[str, list[Any]] = {
        f"The drift from {analysis.baseline} is above the limit of {max_drift or 0:g}:": breaches,
        f"The rate at {analysis.baseline}'s threshold is above its limit:": rises,
    }
    conclude([], ["\n  ".join([heading, *map(str, found)]) for heading, found in headings.items() if found])


def register(app: typer.Typer) -> None:
    app.command(
        cls=grouped(
            "retention scores.csv --reference qcd --alpha 0.01 --report report.html",
            {
                "Table": "reference partner score low class-column weight split seed-column tree",
                "Rates and blind spots": "alpha rate input-rate by search menu",
                "Comparisons": "baseline first reverse seed",
                "Release gate": "max-drift gate-on max-rate-rise",
                "Output": "report json force",
            },
        )
    )(retention)
