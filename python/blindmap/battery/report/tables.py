"""The report's tables. Intervals are 95%, over seeds and events."""

from collections.abc import Callable, Iterable, Mapping
from statistics import median

from blindmap.battery.plan import MEASURES
from blindmap.battery.report.records import Record, direction, distinct, interval, marked, number, real, where
from blindmap.report import Table

Columns = Mapping[str, str | Callable[[Record], object]]


def _table(title: str, records: Iterable[Record], columns: Columns) -> Table:
    """A column is a function of the record, or the name of one of its values."""

    def cell(record: Record, column: str | Callable[[Record], object]) -> object:
        if callable(column):
            return column(record)
        if f"{column}_ci" in record:
            return interval(record, column)
        value = record.get(column)
        return number(value, ".3g") if value is None or isinstance(value, float) else value

    return Table(
        title, list(columns), [[cell(each, column) for column in columns.values()] for each in records]
    )


def _family(record: Record) -> str:
    return marked(record["family"], record)


def verdicts(summary: Record) -> Table:
    records = [{"label": label} | found for label, found in summary["hypotheses"].items()]
    columns = {"": "label", "claim": "claim", "verdict": "verdict", "effect": "effect", "margin": "margin"}
    return _table("Verdicts, with the effect that decides each", records, columns)


def parts(summary: Record) -> Table:
    records = [
        {"label": label, "alpha": found["rule"]["alpha"]} | part
        for label, found in summary["hypotheses"].items()
        for part in found["parts"]
    ]
    names = ("alpha", "effect", "margin", "terms", "verdict")
    return _table(
        "Every part", records, {"": "label", "effect is": "effect_is"} | {name: name for name in names}
    )


def packets(cells: list[Record], title: str) -> Table:
    columns: Columns = {
        "direction": direction,
        "representation": "representation",
        "family": _family,
        "alpha": "rate",
        "AUC": "auc",
        "detection": lambda cell: interval(cell, "detection", ".4f"),
        "gap": "gap",
    }
    return _table(title, cells, columns)


def deployment(summary: Record) -> Table:
    columns: Columns = {
        "direction": direction,
        "representation": "representation",
        "family": _family,
        "bits": "bits",
        "pruned": "pruning",
        "alpha": "rate",
        "achieved": "achieved_alpha",
        "AUC change": lambda cell: number(cell["auc_change"], "+.3f"),
        "drift": "drift",
        "drift, same threshold": lambda cell: number(cell["fixed_drift"]),
        "rate, same threshold": "fixed_alpha",
    }
    return _table(
        "Drift of the emulator from float", real(where(summary["cells"], stage="emulator")), columns
    )


def checks(summary: Record) -> Table:
    names = (
        "reference",
        "representation",
        "family",
        "bits",
        "pruning",
        "seed",
        "stage",
        "events",
        "mismatches",
    )
    shown = [each for each in summary["agreement"] if each["stage"] != "emulator" or each["mismatches"]]
    return _table("Checked cells, against the quantized stage", shown, {name: name for name in names})


def distillation(summary: Record) -> Table:
    columns: Columns = {
        "direction": direction,
        "representation": "representation",
        "teacher": "a",
        "student": lambda each: marked(each["b"], each),
        "AUCs": lambda each: f"{each['teacher_auc']:.2f}, {each['student_auc']:.2f}",
        "Spearman": lambda each: number(each["rank_correlation"], ".2f"),
        "change in inefficiency": "assimilation_change",
        "joint miss": "joint_miss",
        "excess": lambda each: number(each["excess"], ".4f"),
    }
    alpha = max(summary["alphas"])
    return _table(
        f"Teachers and students at a rate of {alpha:g}", where(summary["distillation"], alpha=alpha), columns
    )


def complexity(summary: Record) -> Table:
    def both(name: str) -> Callable[[Record], str]:
        return lambda each: ", ".join(
            number(each[side].get(name), ".4g" if "_" in name else ".3g")
            for side in ("of_reference", "of_partner")
        )

    columns: Columns = {
        "pair": direction,
        "representation": "representation",
        "separation": "separation",
        **{name.replace("_", " "): both(name) for name in MEASURES},
    }
    forward = [
        each for each in summary["complexity"] if [each["reference"], each["partner"]] in summary["pairs"]
    ]
    return _table("Each measure, of the first class and of the second", forward, columns)


def convergence(summary: Record) -> Table:
    names = ("reference", "representation", "family")
    figures = [
        name
        for name in ("energy_ratio", "distance_ratio")
        if any(name in each for each in summary["convergence"])
    ]
    records = []
    for group in distinct(summary["convergence"], *names):
        seeds = where(summary["convergence"], **dict(zip(names, group, strict=True)))
        record = seeds[0] | {"converged": f"{sum(each['converged'] for each in seeds)} of {len(seeds)}"}
        for name in figures:
            values = [each[name] for each in seeds if each.get(name) is not None]
            record[name] = median(values) if values else None
        records.append(record)
    return _table(
        "Medians over the seeds",
        records,
        {name.replace("_", " "): name for name in (*names, "converged", *figures)},
    )


def data(summary: Record) -> Table:
    names = ("class", "training", "calibration", "evaluation", "hash", "origin")
    return _table("Events", summary["data"], {name: name for name in names})


def failures(summary: Record) -> Table:
    return _table("Failed tasks", summary["failures"], {"task": "task", "reason": "reason"})
