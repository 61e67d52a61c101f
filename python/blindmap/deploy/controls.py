"""A trigger beside its plain alternatives: cuts at the same rate, and an OR with a cut in place of repair."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from blindmap.data.kinds import Kind
from blindmap.data.level1.events import input_sums
from blindmap.data.panel import Panel
from blindmap.deploy.repair import Repair
from blindmap.design import Design
from blindmap.metrics import Analysis, analyse
from blindmap.proof.region import Region
from blindmap.questions.rates import Questions
from blindmap.report import Table
from blindmap.report.wording import joined, named, operating_point, percent

TRIGGER, UNREPAIRED = "this trigger", "before repair"


def at_equal_rate(
    design: Design,
    scores: np.ndarray,
    panel: Panel,
    repaired: Repair | None,
    questions: Questions,
    weights: np.ndarray | None,
) -> Analysis | None:
    """None if there is nothing to set beside it."""
    others = input_sums(panel.raw_rows) if design.inputs.kind is Kind.LEVEL1 else {}
    others = {f"a cut on {name}": values for name, values in others.items()}
    if repaired and repaired.rounds:
        others[UNREPAIRED] = repaired.before.scorer("emulator", 1).scores(panel.raw_rows)
    if not others or np.all(panel.classes == panel.reference):
        return None
    selectors = {TRIGGER: scores, **others}
    return analyse(
        panel.classes,
        selectors,
        panel.reference,
        questions.alphas,
        split=panel.splits,
        weights=weights,
        input_rate=questions.input_rate,
        skip_small=True,
    )


def equal_rate_table(analysis: Analysis) -> Table:
    kept = {(row.alpha, row.partner, row.selector): percent(row.detection) for row in analysis.rows}
    rows = [
        (
            operating_point(analysis, alpha),
            partner,
            *(kept[alpha, partner, each] for each in analysis.selectors),
        )
        for alpha in analysis.alphas
        for partner in analysis.partners
    ]
    return Table("Efficiency at equal rate", ("rate", "signal", *analysis.selectors), rows)


def equal_rate_findings(analysis: Analysis) -> list[str]:
    said = []
    for partner in analysis.partners if analysis.alphas else ():
        rows = [x for x in analysis.rows if (x.alpha, x.partner) == (analysis.alphas[0], partner)]
        kept = joined([f"{row.selector} {float(row.detection):.1%}" for row in rows])
        said.append(
            f"Of {named(partner)} at a rate of {operating_point(analysis, analysis.alphas[0])}, these "
            f"keep: {kept}."
        )
    return said


def repair_cost(
    repaired: Repair, regions: Sequence[Region], scores: np.ndarray, panel: Panel, weights: np.ndarray | None
) -> dict[str, Any]:
    """The share of each class that fires at each requirement's threshold, on events that no training saw."""
    before, step = repaired.before.scorer("emulator", 1).scores(panel.raw_rows), repaired.before.score_step
    weights = np.ones(len(scores)) if weights is None else weights

    def shares(fires: np.ndarray) -> dict[str, float]:
        classes = {
            name: panel.classes == name for name in dict.fromkeys([panel.reference, *panel.classes.tolist()])
        }
        return {name: float(np.average(fires[rows], weights=weights[rows])) for name, rows in classes.items()}

    points = []
    for threshold in dict.fromkeys(each.threshold for each in regions):
        with_cuts = unrepaired = before >= threshold * step
        for region in (each for each in regions if each.threshold == threshold):
            with_cuts = np.where(region.holds(panel.raw_rows), region.requirement.fires, with_cuts)
        ways = {
            "before": unrepaired,
            "repaired": scores >= threshold * regions[0].design.score_step,
            "with_cuts": with_cuts,
        }
        points.append({"threshold": threshold, **{way: shares(fires) for way, fires in ways.items()}})
    return {"rounds": repaired.rounds, "counterexamples": repaired.counterexamples, "thresholds": points}


_WAYS = {"before": "before repair", "repaired": "repaired", "with_cuts": "before repair, OR a cut"}


def repair_table(cost: Mapping[str, Any]) -> Table:
    reference, *signals = cost["thresholds"][0]["before"]
    rows = [
        (point["threshold"], called, *(f"{x:.2%}" for x in point[way].values()))
        for point in cost["thresholds"]
        for way, called in _WAYS.items()
    ]
    return Table(
        "What repair costs: the share that fires",
        ("threshold", "trigger", f"{reference} (the rate)", *signals),
        rows,
    )


def repair_finding(cost: Mapping[str, Any], is_proved: bool) -> str:
    if not cost["rounds"]:
        return "It needed no repair."
    point = cost["thresholds"][0]
    before, repaired, with_cuts = (next(iter(point[way].values())) for way in _WAYS)
    outcome = "Repair took" if is_proved else "Repair cannot meet the requirements. It stopped after"
    return (
        f"{outcome} {cost['rounds']} round{('s' if cost['rounds'] > 1 else '')} and "
        f"{cost['counterexamples']:,} "
        "counterexamples. At code "
        f"{point['threshold']} the rate goes from {before:.2%} to {repaired:.2%}. An OR with a cut, in its "
        f"place, gives {with_cuts:.2%}."
    )
