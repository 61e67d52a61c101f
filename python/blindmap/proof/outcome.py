"""One requirement, decided and confirmed, in the user's own names and units."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from blindmap.errors import CheckFailed
from blindmap.progress import step
from blindmap.proof.decide import decide
from blindmap.proof.region import Region, input_limits
from blindmap.report.wording import joined

PROVED, VIOLATED, UNDECIDED = "proved", "violated", "undecided"
DEFAULT_SECONDS = 240.0
SHOWN_INPUTS, MOST_SIMPLIFIED = 9, 1000
_OTHERS = {
    "empty": "with all other inputs 0",
    "data": "with the other inputs of each event in the data",
    "any": "whatever the other inputs are",
}


@dataclass(frozen=True)
class Counterexample:
    inputs: tuple[float, ...]
    """One whole event, as `predict` takes it."""
    code: int
    """Its score, from the design's own C++."""
    data_event: int | None = None
    """The event of the data that its other inputs are from, counted from 0."""


@dataclass(frozen=True)
class Lowest:
    input: str
    value: float | None
    """From here up, the requirement is proved. None if it is not proved even at the top of the range."""
    is_exact: bool
    """Whether no lower value would do. Otherwise the true one lies between `event_below` and `value`."""
    event_below: Counterexample | None


@dataclass(frozen=True, eq=False)
class Outcome:
    """What is known of one requirement."""

    region: Region
    status: str = UNDECIDED
    """"proved", "violated" or "undecided"."""
    counterexample: Counterexample | None = None
    lowest: Lowest | None = None
    settled: float = 0.0
    """The share of the region that is proved."""
    bound: int | None = None
    """If it is undecided: no score lies further on the wrong side than this."""
    closest: int | None = None
    """The score furthest that way of all that were met."""
    methods: tuple[str, ...] = ()
    seconds: float = 0.0
    was_stopped: bool = False

    @property
    def name(self) -> str:
        return self.region.requirement.name

    def to_json(self) -> dict[str, Any]:
        region, is_open = self.region, self.status == UNDECIDED
        return {
            "name": self.name,
            #: `proved`, `violated` or `undecided`.
            "status": self.status,
            "threshold": region.threshold,
            "fires": region.requirement.fires,
            "inputs": {region.design.inputs.labels[n]: list(ends) for n, ends in region.ranges.items()},
            "others": region.others,
            "counterexample": self.counterexample and asdict(self.counterexample),
            "lowest": self.lowest and asdict(self.lowest),
            #: The share of the region that is proved.
            "settled": None if self.status == VIOLATED else self.settled,
            #: If undecided: no score lies beyond `proved`, and `reached` is the worst that was found.
            "bounds": {"proved": self.bound, "reached": self.closest} if is_open else None,
            "methods": list(self.methods),
            "seconds": round(self.seconds, 1),
        }

    def claim(self) -> str:
        """What the requirement says."""
        region = self.region
        ranges = [
            f"{self._label(n)} {self._number(n, low)}"
            if low == high
            else f"{self._label(n)} from {low:.10g} to {self._number(n, high)}"
            for n, (low, high) in region.ranges.items()
        ]
        fires = f"{'fires' if region.requirement.fires else 'is dropped'} at code {region.threshold}"
        if not ranges:
            events = {"empty": "The empty event", "data": "Every event in the data"}
            return f"{events.get(str(region.others), 'Every event')} {fires}"
        return ", ".join(
            filter(None, [f"Every event with {joined(ranges)} {fires}", _OTHERS.get(str(region.others))])
        )

    def sentence(self) -> str:
        said = f"{self.name}: {self.status}."
        if self.status == PROVED:
            said += f" {self.claim()}."
        elif self.counterexample:
            verb = "drops" if self.region.requirement.fires else "fires on"
            said += (
                f" The C++ {verb} {self.described(self.counterexample)}, and the threshold is "
                f"{self.region.threshold}."
            )
        else:
            said += f" {self._progress()}"
        return f"{said} {self._lowest_sentence(self.lowest)}" if self.lowest else said

    def _progress(self) -> str:
        if self.bound is None:
            return (
                "It was stopped before it began."
                if self.was_stopped
                else "Only codes that no float32 gives were found to break it."
            )
        side, furthest = ("under", "lowest") if self.region.requirement.fires else ("over", "highest")
        met = "" if self.closest is None else f", and the {furthest} found is {self.closest}"
        # Rounded down, so that an open question never shows as 100%.
        share = min(np.floor(self.settled * 1e6) / 1e4, 99.9999)
        return (
            f"After {self.seconds:.0f} s it holds on {share:g}% of the region. No score is {side} "
            f"{self.bound}{met}."
        )

    def _lowest_sentence(self, lowest: Lowest) -> str:
        number, below = self.region.design.inputs.labels.index(lowest.input), lowest.event_below
        fails = f"it fails at {self._number(number, below.inputs[number])}" if below else ""
        if lowest.value is None:
            return (
                f"No {lowest.input} is high enough: {fails}."
                if lowest.is_exact
                else f"No lowest {lowest.input} was proved{fails and ', and '}{fails}."
            )
        holds = f"It holds from {lowest.input} = {self._number(number, lowest.value)} up"
        if lowest.is_exact:
            return f"{holds}, and {fails}." if below else f"{holds}, which is the least that it can be."
        return f"{holds}. Below that it is undecided{fails and ', but '}{fails}."

    def described(self, event: Counterexample) -> str:
        """By the inputs that tell it from others of the region."""
        region = self.region
        own = [
            *region.ranges,
            *(
                n
                for n, x in enumerate(event.inputs)
                if x and region.others == "any" and n not in region.ranges
            ),
        ]
        shown = [f"{self._label(n)} = {self._number(n, event.inputs[n])}" for n in own[:SHOWN_INPUTS]]
        shown += [f"{len(own) - SHOWN_INPUTS} more inputs"] if len(own) > SHOWN_INPUTS else []
        which = "the event" if event.data_event is None else f"event {event.data_event} of the data"
        which = (
            f"{which} with {joined(shown)}"
            if shown
            else "the empty event"
            if event.data_event is None
            else which
        )
        return f"{which}: its score is {event.code}"

    def _label(self, number: int) -> str:
        return self.region.design.inputs.labels[number]

    def _number(self, number: int, value: float) -> str:
        units = self.region.design.inputs.units
        return f"{value:.10g} {units[number] if units and units[number] != 'hardware steps' else ''}".rstrip()


def prove_each(regions: Sequence[Region], seconds: float, lowest: int | None = None) -> list[Outcome]:
    """After Ctrl-C, the rest are undecided and `was_stopped`."""
    outcomes: list[Outcome] = []
    for region in regions:
        outcome = Outcome(region, was_stopped=True)
        try:
            if not any(each.was_stopped for each in outcomes):
                with step(f"Proving {region.requirement.name!r}"):
                    start = time.monotonic()
                    outcome = _proved(region, seconds, lowest if lowest in region.ranges else None)
                    outcome = replace(outcome, seconds=time.monotonic() - start)
        except KeyboardInterrupt:
            pass
        outcomes.append(outcome)
    return outcomes


def _proved(region: Region, seconds: float, rising: int | None) -> Outcome:
    asked = region if rising is None else region.from_the_bottom(rising)
    decision = decide(asked.question, seconds, rising)
    event = None if decision.event is None else _confirmed(asked, decision.event, decision.origin, rising)
    is_sound = decision.event is None or event is not None
    outcome = Outcome(
        region,
        VIOLATED if event else PROVED if decision.is_complete and is_sound else UNDECIDED,
        event,
        None,
        decision.settled if is_sound else 0,
        decision.bound,
        decision.closest,
        decision.methods,
        was_stopped=decision.was_stopped,
    )
    if rising is None:
        return outcome
    size, start = asked.question.ladders[rising].size, region.question.ladders[rising].size
    value = asked.value(rising, decision.holds_from) if decision.holds_from < size else None
    lowest = Lowest(region.design.inputs.labels[rising], value, decision.is_complete and is_sound, event)
    if decision.holds_from <= size - start:
        return replace(outcome, status=PROVED, counterexample=None, lowest=lowest, settled=1)
    if event and decision.event is not None and decision.event[rising] >= size - start:
        inputs = list(event.inputs)
        inputs[rising] = max(inputs[rising], region.ranges[rising][0])
        return replace(outcome, counterexample=replace(event, inputs=tuple(inputs)), lowest=lowest)
    return replace(
        outcome,
        status=UNDECIDED,
        counterexample=None,
        lowest=lowest,
        # It may have been met below the requirement's own range.
        closest=None,
        settled=(size - decision.holds_from) / start,
    )


def _confirmed(region: Region, places: np.ndarray, origin: int, rising: int | None) -> Counterexample | None:
    """None if the port has these codes, but no number that a user can give reaches them."""
    design, event = region.design, _simplest(region, region.event(places, origin, rising))
    ours, theirs = (
        int(design.codes(design.scorer(x, 1).scores(event[None]))[0]) for x in ("emulator", "hls")
    )
    if ours != theirs:
        raise CheckFailed(
            f"The C++ gives {theirs} for the event {event.tolist()}, and the emulator {ours}. Audit it."
        )
    if (theirs >= region.threshold) == region.requirement.fires:
        return None
    return Counterexample(tuple(event.tolist()), theirs, origin if region.others == "data" else None)


def _simplest(region: Region, event: np.ndarray) -> np.ndarray:
    """With 0 for each other input that it does not need to break the requirement."""
    design, (least, most) = region.design, input_limits(region.design)
    spare = [n for n in np.flatnonzero((least <= 0) & (most >= 0)) if n not in region.ranges]
    for n in spare * 2 if region.others == "any" and len(spare) <= MOST_SIMPLIFIED else ():
        tried = np.where(np.arange(len(event)) == n, 0, event)
        fires = design.codes(design.scorer("emulator", 1).scores(tried[None]))[0] >= region.threshold
        event = event if fires == region.requirement.fires else tried
    return event
