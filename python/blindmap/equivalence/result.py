"""What a proof found."""

from enum import StrEnum

import pydantic


class Status(StrEnum):
    EQUAL = "equal"
    DIFFERS = "differs"
    UNDECIDED = "undecided"


class Cause(StrEnum):
    INPUT_ORDER = "input order"
    INPUT_SCALE = "input scale"
    WEIGHT = "weight"
    ROUNDING = "rounding"
    OVERFLOW = "overflow"
    ANOTHER_MODEL = "another model"
    UNKNOWN = "unknown"


class Counterexample(pydantic.BaseModel):
    """An event on which the RTL's simulation differs from the graph."""

    inputs: list[float] | None
    """In the units that `predict` takes. Null if the design's scaling never gives these codes."""
    codes: list[int]
    """The same event as the RTL's port takes it."""
    words: dict[str, str] | None = None
    """The Global Trigger's words in hexadecimal, by port, for RTL that takes those."""
    expected: list[float]
    """The graph's outputs."""
    got: list[float]
    """The RTL's outputs."""


class Departure(pydantic.BaseModel):
    """Where RTL that differs leaves the graph."""

    layer: str
    """The first that the RTL does not compute."""
    source: str | None = None
    """Its file and line in the C++."""
    kind: Cause
    """The likely cause."""
    text: str
    """The cause in a sentence."""


class Proof(pydantic.BaseModel):
    """Whether RTL equals the graph for every input."""

    status: Status
    """`equal`, `differs` or `undecided`."""
    reason: str | None = None
    """Why it is undecided."""
    proved_layers: list[str] = []
    """Those whose values the RTL is proved to compute."""
    unproved_layers: list[str] = []
    """The others, in order."""
    assumptions: list[str] = []
    """What the proof takes for granted."""
    counterexample: Counterexample | None = None
    departure: Departure | None = None
    seconds: float = 0
    """How long it took."""

    def difference(self, stage: str, is_sampled: bool) -> str | None:
        """A sentence or two, if it differs. That `is_sampled` if the compared events showed it already."""
        if not (example := self.counterexample):
            return None
        said = []
        if not is_sampled:
            at = next(n for n, value in enumerate(example.got) if value != example.expected[n])
            said.append(
                f"{stage} differs from the graph on an event that the proof found: output {at} is "
                f"{example.got[at]!r} in place of {example.expected[at]!r}."
            )
        if departure := self.departure:
            place = f" ({departure.source})" if departure.source else ""
            said.append(f"{stage} first departs at layer {departure.layer!r}{place}: {departure.text}.")
        return " ".join(said) or None
