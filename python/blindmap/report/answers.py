"""The first screen: a verdict, and four questions that are each answered in a few words and one picture."""

from collections.abc import Mapping, Sequence

from blindmap.metrics.working_points import Share, WorkingPoint
from blindmap.report.page import Answer, Plot, State, Verdict
from blindmap.report.wording import joined, named, rate

EQUAL, RATE, ADDS, BLIND = (
    "Does the firmware equal the model?",
    "What does it cost in rate?",
    "What does it add?",
    "Where is it blind?",
)
MOST_SIGNALS_SAID = 2
Versions = Mapping[str, Sequence[WorkingPoint]]
"""Each one's working points. The last version is the one under review, and its first point is described."""


def verdict(name: str, answers: Sequence[Answer], is_over_budget: bool) -> Verdict:
    found = _judged(name, answers, ["its HLS project is over its budget"] if is_over_budget else [])
    return Verdict(" ".join(filter(None, [found.text, *(each.remark for each in answers)])), found.state)


def _judged(name: str, answers: Sequence[Answer], objections: Sequence[str]) -> Verdict:
    bad, doubts, unknown = (
        [each.reason for each in answers if each.state is state and each.reason]
        for state in (State.BAD, State.DOUBT, State.UNKNOWN)
    )
    if bad or objections:
        return Verdict(f"Do not deploy {name}: {joined([*bad, *objections])}.", State.BAD)
    if doubts:
        return Verdict(f"Do not deploy {name} yet: {'; '.join(doubts)}.", State.DOUBT)
    if unknown:
        return Verdict(f"No problem was found in {name}, but {joined(unknown)}.", State.UNKNOWN)
    return Verdict(f"{name} can be deployed, as far as these events show.", State.GOOD)


def rate_words(share: Share, input_hz: float | None, with_interval: bool = True) -> str:
    """In kHz, or with no input rate as a percentage. Where nothing fired it is an upper limit."""
    scale, unit = (input_hz / 1e3, " kHz") if input_hz else (100, "%")
    if share.upper_limit is not None:
        return f"under {_digits(share.upper_limit * scale, 2)}{unit}" + (
            " (95% limit)" if with_interval else ""
        )
    value, low, high = (_digits(each * scale, 3) for each in share[:3])
    return f"{value}{unit}" + (f" [{low}, {high}]" if with_interval else "")


def _digits(value: float, digits: int) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def rate_answer(
    versions: Versions, reference: str, input_hz: float | None, caveat: str = "", advice: str = ""
) -> Answer:
    """`caveat` says why these shares are no true rates, and `advice` how to get them in kHz."""
    from blindmap.report.answer_plots import rate_bars

    shown = {name: points for name, points in versions.items() if points and reference in points[0].total}
    if not shown:
        said = "No rate was measured. That takes a threshold, and background events."
        return Answer(RATE, said, None, State.UNKNOWN, "its rate was not measured")
    sentences: list[str] = []
    for name, (point, *_) in reversed(list(shown.items())[-2:]):
        total, pure = point.total[reference], point.pure.get(reference)
        is_first = not sentences
        said = f"{name} {'takes' if input_hz else 'keeps'} {rate_words(total, input_hz, is_first)}"
        said += f" at {point.label}" if input_hz else f" of {named(reference)} at {point.label}"
        sentences.append(
            f"{said}, and {rate_words(pure, input_hz, is_first)} is pure." if pure else f"{said}."
        )
    plot = Plot(
        "first-rate", rate_bars(shown, reference, input_hz), "The rate at each threshold, with 95% intervals."
    )
    if caveat:
        return Answer(
            RATE, " ".join([*sentences, caveat]), plot, State.UNKNOWN, "its rate needs zero-bias events"
        )
    said = " ".join([*sentences, f"The input rate is {rate(input_hz)}." if input_hz else advice])
    return Answer(RATE, said.strip(), plot, State.PLAIN)


def signal_answer(versions: Versions, reference: str, change: str = "", doubt: str = "") -> Answer:
    """`change` says how the last version compares with the first, and `doubt` why that speaks against it."""
    from blindmap.report.answer_plots import signal_bars

    shown = {
        name: points[0] for name, points in versions.items() if points and set(points[0].total) - {reference}
    }
    if not shown:
        said = change or "No efficiency was measured. That takes a threshold, and a sample of signal."
        return Answer(
            ADDS, said, None, State.DOUBT if doubt else State.UNKNOWN, doubt or "no signal was measured"
        )
    name, point = list(shown.items())[-1]
    gains = point.pure if set(point.pure) - {reference} else point.total
    signals = sorted(set(point.total) - {reference}, key=lambda x: (-gains[x].value if x in gains else 0, x))
    parts = [
        f"{rate_words(point.total[each], None, False)} of {named(each)}"
        + (f" ({rate_words(point.pure[each], None, False)} beyond the menu)" if each in point.pure else "")
        for each in (signals if len(signals) <= MOST_SIGNALS_SAID else (signals[0], signals[-1]))
    ]
    kept = joined(parts) if len(signals) <= MOST_SIGNALS_SAID else f"from {parts[0]} down to {parts[1]}"
    caption = "Each signal's efficiency at the first threshold, with 95% intervals."
    plot = Plot("first-signals", signal_bars(shown, signals), caption)
    said = f"{name} keeps {kept} at {point.label}. {change}".strip()
    if reference in point.total and all(point.total[x].low <= point.total[reference].value for x in signals):
        said += " A random choice at that rate would do as well."
        doubt = doubt or "it keeps no more signal than a random choice would"
    return Answer(ADDS, said, plot, State.DOUBT if doubt else State.PLAIN, doubt)
