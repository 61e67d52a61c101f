"""A requirement's region, from the user's numbers to the codes at the design's port and back."""

from dataclasses import replace

import numpy as np

from blindmap.data.kinds import Kind
from blindmap.data.level1.events import input_grid
from blindmap.design import Design
from blindmap.errors import InputError
from blindmap.graph.casting import cast_reals
from blindmap.labels import find
from blindmap.proof.decide import Question
from blindmap.proof.ladder import Ladder
from blindmap.proof.requirements import Requirement

MOST_EVENTS, MOST_EVENT_VALUES = 200_000, 20_000_000
_BISECTIONS = 80


def input_limits(design: Design) -> np.ndarray:
    """(2, inputs): the least and the most that each input's type holds, in the user's units."""
    if design.inputs.kind is Kind.LEVEL1:
        return input_grid()[:2]
    limits = design.runner.users_rows(_port_codes(design) * design.graph.input_steps)
    # Rounded to float32, an end may fall just outside its type, and wrap.
    for tries in range(_BISECTIONS):
        if not (outside := ~_are_held(design, limits)).any():
            return limits
        inwards = np.spacing(np.abs(limits).astype(np.float32)) * np.array([[1], [-1]]) * 2.0 ** (tries // 2)
        limits = np.where(outside, (limits + inwards).astype(np.float32), limits)
    raise InputError(
        f"No float32 number falls within the type of an input of {design.name}, once it is scaled."
    )


def _are_held(design: Design, rows: np.ndarray) -> np.ndarray:
    """For each value, whether its port rounds it to a code with no overflow."""
    scaled, held = design.runner.network_rows(rows).astype(float), []
    for port, span in design.graph.input_columns:
        to, reach = port.format, 2.0 ** (port.format.integer + 1)
        wide = replace(to, signed=True, integer=to.integer + 2)
        codes = cast_reals(scaled[:, span].clip(-reach, reach).ravel(), wide).reshape(len(rows), -1)
        held.append((codes >= to.min_code) & (codes <= to.max_code))
    return np.hstack(held).astype(bool)


def _port_codes(design: Design) -> np.ndarray:
    return np.hstack(
        [np.tile([[x.format.min_code], [x.format.max_code]], x.size) for x in design.graph.inputs]
    )


class Region:
    """A Level-1 input takes the hardware's values. Any other takes every number in its range."""

    def __init__(self, design: Design, requirement: Requirement, data: np.ndarray | None = None) -> None:
        self.design, self.requirement, self._is_level1 = (
            design,
            requirement,
            design.inputs.kind is Kind.LEVEL1,
        )
        self.threshold, self._limits = self._threshold(), input_limits(design)
        self.ranges: dict[int, tuple[float, float]] = {}
        """Of the inputs that it names, by their numbers."""
        for name, ends in requirement.inputs.items():
            try:
                number = design.inputs.labels.index(find(name, design.inputs.labels, "input"))
            except InputError as error:
                raise requirement.refuse(name, error) from None
            if number in self.ranges:
                raise requirement.refuse(name, f"{name} is given twice.")
            self.ranges[number] = self._checked(name, number, *ends)
        others = [n for n in range(design.inputs.size) if n not in self.ranges]
        if others and not requirement.others:
            said = 'Say what the other inputs are: others = "empty" (all 0), "data" (as in --data) or "any".'
            raise requirement.refuse("inputs", said)
        self.others = requirement.others if others else None
        self._free = self.ranges | {n: tuple(self._limits[:, n]) for n in others if self.others == "any"}
        self._events = self._given(data) if self.others == "data" else np.zeros((1, design.inputs.size))
        self._events[:, list(self._free)] = [low for low, _ in self._free.values()]
        self.question = self._question()

    def _threshold(self) -> int:
        requirement, own = self.requirement, self.design.thresholds
        if requirement.threshold is not None:
            return requirement.threshold
        if not own:
            raise requirement.refuse("", f"Give a threshold, since {self.design.name} has none of its own.")
        return max(own) if requirement.fires else min(own)

    def _checked(self, name: str, number: int, low: float, high: float) -> tuple[float, float]:
        least, most = self._limits[:, number].tolist()
        low, high = least if low == -np.inf else low, most if high == np.inf else high
        is_held = _are_held(self.design, np.tile([[low], [high]], self.design.inputs.size))[:, number].all()
        if not (least <= low <= high <= most if self._is_level1 else is_held):
            said = (
                f"{name} holds {least:.10g} to {most:.10g}, and the range goes outside that. [-inf, inf] "
                "is all of it."
            )
            raise self.requirement.refuse(name, said)
        if self._is_level1:
            step = input_grid()[2, number]
            low, high = np.ceil(low / step) * step + 0, np.floor(high / step) * step
            if low > high:
                raise self.requirement.refuse(
                    name, f"The range of {name} is empty: its values are {step:g} apart."
                )
        return float(low), float(high)

    def _given(self, data: np.ndarray | None) -> np.ndarray:
        if data is None or not len(data):
            raise self.requirement.refuse("others", "This takes its other inputs from events. Give --data.")
        require_few(len(data), data.shape[1])
        return data.astype(np.float64)

    def _question(self) -> Question:
        design, codes, ends = self.design, self.design.encode(self._events), _port_codes(self.design)
        low, ladders = np.zeros_like(codes), []
        for n in range(design.inputs.size):
            if n not in self._free:
                listed, low[:, n] = np.unique(codes[:, n], return_inverse=True)
                ladders.append(Ladder.of(listed))
            elif self._is_level1:
                ladders.append(Ladder.of(self._codes(n, self._rungs(n))))
            else:
                # A type's own ends are taken as they are: float32 may not reach them.
                given = np.array(self._free[n])
                first, last = np.where(
                    given == self._limits[:, n], ends[:, n], self._codes(n, given)
                ).tolist()
                ladders.append(Ladder(last - first + 1, first))
        high = low.copy()
        high[:, list(self._free)] = [ladders[n].size - 1 for n in self._free]
        return Question(
            design.emulator,
            design.require_score(),
            ladders,
            low,
            high,
            self.threshold,
            self.requirement.fires,
        )

    def _rungs(self, number: int) -> np.ndarray:
        (low, high), step = self._free[number], input_grid()[2, number]
        return np.arange(low, high + step / 2, step)

    def _codes(self, number: int, values: np.ndarray) -> np.ndarray:
        rows = np.tile(self._events[0], (len(values), 1))
        rows[:, number] = values
        return self.design.encode(rows)[:, number]

    def value(self, number: int, place: int, rounds_down: bool = False) -> float:
        """A number that gives this place. If no float32 does, the next above it, or else below."""
        value = float(self.values(number, np.array([place]))[0])
        if self._is_level1:
            return value
        sign, (low, high) = -1 if rounds_down else 1, self._free[number]
        code = self.question.ladders[number].first + place
        if (got := self._codes(number, np.array([value]))[0]) == code or (got - code) * sign > 0:
            return value
        enough = low if rounds_down else high
        for _ in range(_BISECTIONS):
            middle = (value + enough) / 2
            value, enough = (
                (value, middle)
                if (self._codes(number, np.array([middle]))[0] - code) * sign >= 0
                else (middle, enough)
            )
        return float(np.clip(float(np.float32(enough)), low, high))

    def values(self, number: int, places: np.ndarray) -> np.ndarray:
        """In the user's units, to within float32's rounding."""
        if self._is_level1:
            return self._rungs(number)[places]
        values = self.question.ladders[number].codes(places) * self.design.graph.input_steps[number]
        if scaling := self.design.scaling:
            values = (values * scaling.scale[number] + scaling.mean[number]).astype(np.float32).astype(float)
        return values.clip(*self._free[number])

    def event(self, places: np.ndarray, origin: int, rising: int | None = None) -> np.ndarray:
        """(inputs,), as `Design.predict` takes it."""
        event = self._events[origin].copy()
        for n in self._free:
            event[n] = self.value(n, int(places[n]), n == rising)
        return event

    def events(self, places: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Many at once, to within float32's rounding."""
        events = self._events[origins]
        for n in self._free:
            events[:, n] = self.values(n, places[:, n])
        return events

    def drawn(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Events from all over it, and the box of each."""
        origins = rng.integers(len(self._events), size=count)
        return self.events(
            rng.integers(self.question.low[origins], self.question.high[origins], endpoint=True), origins
        ), origins

    def holds(self, events: np.ndarray) -> np.ndarray:
        """Whether each event lies in it. Other inputs count only if they are to be empty."""
        others = {n: (0, 0) for n in range(events.shape[1]) if self.others == "empty"}
        return np.all(
            [(events[:, n] >= a) & (events[:, n] <= b) for n, (a, b) in (others | self.ranges).items()]
            or [np.ones(len(events), bool)],
            axis=0,
        )

    def from_the_bottom(self, number: int) -> "Region":
        """With one named input's range begun at the least that it holds."""
        name = list(self.requirement.inputs)[list(self.ranges).index(number)]
        inputs = {**self.requirement.inputs, name: (-np.inf, self.ranges[number][1])}
        return Region(self.design, replace(self.requirement, inputs=inputs), self._events)


def require_few(events: int, inputs: int) -> None:
    if events > (most := min(MOST_EVENTS, MOST_EVENT_VALUES // inputs)):
        raise InputError(f"A proof takes up to {most:,} events of --data for this design, not {events:,}.")
