"""A deployment's first screen."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from blindmap.comparison.faithful import Faithfulness
from blindmap.comparison.result import Comparison
from blindmap.comparison.views import firmware_answer
from blindmap.data.panel import Panel
from blindmap.design import Design
from blindmap.metrics import Analysis
from blindmap.metrics.analysis import menu_rows
from blindmap.metrics.rates import hertz
from blindmap.metrics.working_points import ClassEvents, WorkingPoint, measure_point
from blindmap.proof.outcome import PROVED, Outcome
from blindmap.questions.rates import Questions
from blindmap.report.answers import BLIND, rate_answer, signal_answer
from blindmap.report.page import Answer, State
from blindmap.report.retention_answers import blind_answer, loss_from_baseline


def working_points(
    design: Design,
    scores: np.ndarray,
    panel: Panel,
    points: Sequence[Mapping[str, Any]],
    questions: Questions,
    columns: Mapping[str, np.ndarray],
) -> list[WorkingPoint]:
    """On the events that set no threshold. The design's own thresholds come first."""
    menu = (
        menu_rows({name: columns[name] for name in questions.menu}, len(scores)) if questions.menu else None
    )
    classes = {}
    for name in dict.fromkeys(panel.classes.tolist()):
        rows = (panel.classes == name) & (panel.splits == "evaluation")
        weights = columns[questions.weight][rows] if questions.weight else None
        classes[name] = ClassEvents(scores[rows], weights, None if menu is None else menu[rows])
    measured = []
    for point in sorted(points, key=lambda each: each["threshold_code"] not in design.thresholds):
        code, least = point["threshold_code"], point["threshold"]
        label, least = (
            (f"score {least:.3g}", np.nextafter(least, np.inf)) if code is None else (f"code {code}", least)
        )
        measured.append(measure_point(label, least, classes, panel.reference))
    return measured


def answers(
    design: Design,
    comparison: Comparison,
    faith: Faithfulness,
    points: Sequence[WorkingPoint],
    panel: Panel,
    questions: Questions,
    analysis: Analysis | None,
    outcomes: Sequence[Outcome],
) -> list[Answer]:
    equal = firmware_answer({design.name: comparison}, len(panel.raw_rows))
    if equal.state is not State.BAD and faith.failures:
        equal = replace(
            equal, text=f"No. {faith.failures[0]}", state=State.BAD, reason="it does not follow its model"
        )
    elif equal.state is not State.BAD and design.departures:
        said = f"Not exactly: the model has layers with no quantizer. {equal.text.removeprefix('Yes. ')}"
        equal = replace(equal, text=said)
    versions, input_hz = (
        {design.name: points},
        float(hertz(questions.input_rate)) if questions.input_rate else None,
    )
    loss = loss_from_baseline(analysis, [comparison.firmware]) if analysis else ""
    loss = loss and f"the firmware{loss.removeprefix(comparison.firmware)}"
    return [
        equal,
        rate_answer(versions, panel.reference, input_hz, advice="--input-rate gives it in kHz."),
        signal_answer(versions, panel.reference, loss and f"T{loss[1:]}."),
        _blind(analysis, comparison.firmware, outcomes),
    ]


def _blind(analysis: Analysis | None, firmware: str, outcomes: Sequence[Outcome]) -> Answer:
    found = Answer(
        BLIND,
        "No search was made, since that takes a sample of signal.",
        None,
        State.UNKNOWN,
        "no search for blind spots was made",
    )
    if analysis and analysis.rows:
        found = blind_answer(analysis, firmware)
    if failed := next((each for each in outcomes if each.status != PROVED), None):
        reason = f"its requirement {failed.name!r} is {failed.status}"
        return replace(found, text=failed.sentence(), state=State.BAD, reason=reason)
    if not outcomes:
        return found
    said = (
        "Its requirement is proved"
        if len(outcomes) == 1
        else f"All {len(outcomes)} of its requirements are proved"
    )
    state = State.DOUBT if found.state is State.DOUBT else State.GOOD
    return replace(found, text=f"{said}, for every event. {found.text}", state=state)
