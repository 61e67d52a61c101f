"""The whole decision: search, then enumerate, bound and split, while the solver takes what is left."""

import time
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from blindmap.emulation import Emulator
from blindmap.emulation.portable import one_blas_thread
from blindmap.errors import CheckFailed, MissingToolError
from blindmap.progress import SECONDS_BETWEEN_LINES, log
from blindmap.proof.bounds import Bounder, BoxBounds
from blindmap.proof.encoding import Encoding
from blindmap.proof.ladder import Ladder
from blindmap.proof.lowering import lower
from blindmap.proof.program import UNBOUNDED
from blindmap.proof.search import descend
from blindmap.proof.space import Boxes, Space
from blindmap.runner.score import ScoreRule
from blindmap.toolchain.solver import Solver

METHODS = ("search", "enumeration", "bounds", "solver")
SEARCH_ROUNDS, CLIMB_ROUNDS = 160, 60
# A box with so few cells costs less to score than to bound.
FEW_CELLS, BATCH_CELLS = 512, 1 << 17
TURNS, FEW_BOXES = 8, 8
SECONDS_BEFORE_SOLVER = 2.0
# Of the time, once the first search has failed.
SEARCH_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class Question:
    """Whether every event in some boxes has a score's code of at least `threshold`, or none does."""

    emulator: Emulator
    score: ScoreRule
    ladders: Sequence[Ladder]
    low: np.ndarray
    high: np.ndarray
    """(boxes, inputs) places in the ladders."""
    threshold: int
    fires: bool


@dataclass(frozen=True, eq=False)
class Decision:
    event: np.ndarray | None
    """The places of one that breaks the requirement. With a `rising` input, the highest that was found."""
    origin: int
    """Its box."""
    is_complete: bool
    """Whether nothing is left that could change `event`."""
    holds_from: int
    """The place of the rising input from which the requirement is proved."""
    settled: float
    """The share of the region that is proved. With a rising input, that of the part above `event`."""
    bound: int | None
    """No score in the rest lies further on the wrong side than this."""
    closest: int | None
    """The score furthest that way of all that were met."""
    methods: tuple[str, ...]
    """Those that settled any part, or found the event."""
    was_stopped: bool
    """By Ctrl-C."""


def decide(
    question: Question,
    seconds: float,
    rising: int | None = None,
    methods: Collection[str] = METHODS,
    solver: Solver | None = None,
) -> Decision:
    """With `rising`, an input's number, it goes on to find the highest value of that which breaks it."""
    with nullcontext(solver) if solver else Solver() as own, one_blas_thread():
        deadline = time.monotonic() + seconds
        work, was_stopped = _Work(question, rising, methods, own), False
        try:
            work.run(deadline)
        except KeyboardInterrupt:
            was_stopped = True
        finally:
            own.cancel()
        return work.decision(was_stopped)


def closest_events(
    question: Question, searches: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The places and boxes of many events that break it, or come nearer to that than their neighbours."""
    work = _Work(question, None, (), Solver())
    found = [
        descend(
            work.margins, work.whole, SEARCH_ROUNDS, rng, work.hint(work.whole) if n % 2 else None, -np.inf
        )
        for n in range(searches)
    ]
    cells, origins, _ = map(np.concatenate, zip(*found, strict=True))
    return work.places(cells, origins), origins


class _Work:
    def __init__(
        self, question: Question, rising: int | None, methods: Collection[str], solver: Solver
    ) -> None:
        self.question, self._rising, self._methods, self._solver = question, rising, methods, solver
        graph = question.emulator.graph
        self.program = lower(graph, question.score, question.ladders, question.threshold, question.fires)
        self.space = Space(self.program, question.ladders, question.emulator, question.score)
        low, high = map(self.space.cells, (question.low, question.high))
        self.whole = Boxes(low, high, np.arange(len(low)), np.full(len(low), -UNBOUNDED))
        self._axis = self.space.inputs.index(rising) if rising in self.space.inputs else None
        self._open, self._rng = [self.whole], np.random.default_rng(0)
        self._found: tuple[np.ndarray, int] | None = None
        self._closest, self._used = UNBOUNDED, dict[str, None]()
        self._asked: tuple[Encoding, int] | None = None

    @cached_property
    def _bounder(self) -> Bounder:
        return Bounder(self.program, self.space)

    def margins(self, cells: np.ndarray) -> np.ndarray:
        """Negative where the requirement is broken."""
        scores, threshold = (
            self.space.scores(cells),
            int(np.clip(self.question.threshold, -UNBOUNDED, UNBOUNDED)),
        )
        margins = scores - threshold if self.question.fires else threshold - 1 - scores
        self._closest = min(self._closest, int(margins.min(initial=UNBOUNDED)))
        return margins

    def run(self, deadline: float) -> None:
        start = said = time.monotonic()
        splits, searched = bool({"enumeration", "bounds"} & set(self._methods)), 0.0
        if "search" in self._methods and self.whole.cells.sum() > BATCH_CELLS:
            self._search(deadline)
        self._open = self._in_slabs()
        can_solve, start = "solver" in self._methods, time.monotonic()
        while self._open and (now := time.monotonic()) < deadline and (splits or can_solve):
            if can_solve and (not splits or now - start > SECONDS_BEFORE_SOLVER):
                can_solve = self._consult(deadline - now, 0 if splits else deadline - now)
            if self._open and splits:
                self._step()
            if self._open and "search" in self._methods and searched + 1 < SEARCH_SHARE * (now - start):
                self._search(deadline)
                searched += time.monotonic() - now
            if now - said > SECONDS_BETWEEN_LINES and self._open:
                log.info(
                    "  %.3g%% of the region is settled, with %.0f s left",
                    100 * self._settled(),
                    deadline - now,
                )
                said = now

    # Events that break it

    def _search(self, deadline: float) -> None:
        boxes = self._above(self.whole, self._floor)
        self._try(boxes, SEARCH_ROUNDS, self.hint(boxes) if "bounds" in self._methods else None)
        if self._axis is None or not self._found:
            return
        # Halve the way to the top, starting each search from the last event.
        top = int(self.whole.high[:, self._axis].max())
        while self._floor <= top and time.monotonic() < deadline:
            middle = (self._floor + top + 1) // 2
            if not self._try(self._above(self.whole, middle), CLIMB_ROUNDS, self._found[0]):
                top = middle - 1

    def hint(self, boxes: Boxes) -> np.ndarray:
        """Where the bounds on one of these boxes are worst."""
        one = boxes[self._rng.integers(len(boxes), size=1)]
        if not self.space.inputs:
            return one.low[0]
        return BoxBounds(self._bounder, one).lead(self._bounder.most_turns, False)[1][0]

    def _try(self, boxes: Boxes, rounds: int, hint: np.ndarray | None) -> bool:
        cells, box, margins = descend(self.margins, boxes, rounds, self._rng, hint)
        return self._note(cells, boxes.origin[box], margins, "search")

    def _note(self, cells: np.ndarray, origins: np.ndarray, margins: np.ndarray, method: str) -> bool:
        """Whether any of them breaks it. Then only what lies above the highest is still open."""
        heights = np.zeros(len(cells), int) if self._axis is None else cells[:, self._axis]
        if not (broken := np.flatnonzero((margins < 0) & (heights >= self._floor))).size:
            return False
        worst = broken[np.lexsort((margins[broken], -heights[broken]))[0]]
        self._found = cells[worst].copy(), int(origins[worst])
        self._open = [part for each in self._open if len(part := self._above(each, self._floor))]
        self._used[method], self._asked = None, None
        self._solver.cancel()
        return True

    @property
    def _floor(self) -> int:
        """The first cell of the rising axis that is of interest. With no such axis, there is one."""
        return 0 if not self._found else 1 if self._axis is None else int(self._found[0][self._axis]) + 1

    def _above(self, boxes: Boxes, floor: int) -> Boxes:
        if self._axis is None:
            return boxes[: 0 if floor else None]
        boxes = boxes[boxes.high[:, self._axis] >= floor]
        boxes.low[:, self._axis] = boxes.low[:, self._axis].clip(floor)
        return boxes

    def _in_slabs(self) -> list[Boxes]:
        """The highest is taken first, so that an unfinished proof still holds from some value."""
        if self._axis is None or not self._open:
            return self._open
        slabs, top = list[Boxes](), int(self.whole.high[:, self._axis].max())
        while top >= self._floor:
            slabs.insert(0, slab := self._above(self.whole, middle := (self._floor + top + 1) // 2))
            slab.high[:, self._axis], top = top, middle - 1
        return slabs

    # Proving the rest

    def _step(self) -> None:
        """The open boxes change only at the end, so that Ctrl-C loses none."""
        (rest, boxes), floor = self._taken(), self._floor
        few = FEW_CELLS if "bounds" in self._methods and self.whole.cells.sum() > BATCH_CELLS else BATCH_CELLS
        is_small = boxes.cells <= (few if "enumeration" in self._methods else 1)
        is_scored = is_small & (np.cumsum(np.where(is_small, boxes.cells, 0)) <= BATCH_CELLS)
        cells, box = boxes[is_scored].every_cell()
        origins, left, method = boxes.origin[is_scored][box], [boxes[is_small & ~is_scored]], "enumeration"
        if len(large := boxes[~is_small]):
            axes = (large.high - large.low).argmax(axis=1)
            if "bounds" in self._methods:
                turns = self._bounder.most_turns if len(large) <= FEW_BOXES else TURNS
                bound, corners, axes = BoxBounds(self._bounder, large).lead(turns)
                large = replace(large, bound=np.maximum(large.bound, bound))
                cells, origins = np.vstack([cells, corners]), np.append(origins, large.origin)
            is_open = large.bound < self.program.need
            self._used |= {} if is_open.all() else {"bounds": None}
            left.append(large[is_open].halves(axes[is_open]))
        margins = self.margins(cells)
        if len(margins) > len(box) and (margins[len(box) :][~is_open] < 0).any():
            raise CheckFailed(
                "The bounds exclude an event that the emulator gives. That is a fault of blindmap's."
            )
        self._used |= {method: None} if is_scored.any() else {}
        self._note(cells, origins, margins, method if (margins[: len(box)] < 0).any() else "bounds")
        still_open = (
            [*rest, *left] if self._floor == floor else [self._above(x, self._floor) for x in (*rest, *left)]
        )
        self._open = list(filter(len, still_open))

    def _taken(self) -> tuple[list[Boxes], Boxes]:
        rest, taken, room = list(self._open), list[Boxes](), self._bounder.batch
        while rest and room > 0 and (not taken or self._axis is None or rest[-1].bound[-1] > -UNBOUNDED):
            last = rest.pop()
            taken.append(last[-room:])
            rest += [last[:-room]] if len(last) > room else []
            room -= len(taken[-1])
        return rest, Boxes.joined(taken[::-1])

    def _consult(self, seconds: float, wait: float) -> bool:
        """The solver has all that is open of one of the region's boxes. False once it has given up."""
        if not self._asked:
            origin = int(self._open[0].origin[0])
            own = Boxes.joined([each[each.origin == origin] for each in self._open])
            hull = replace(own[:1], low=own.low.min(axis=0)[None], high=own.high.max(axis=0)[None])
            bounds = BoxBounds(self._bounder, hull, by_lines="bounds" in self._methods)
            self._asked = Encoding(self.program, self.space, hull, bounds), origin
            try:
                self._solver.ask(self._asked[0].text, seconds)
            except MissingToolError as error:
                log.warning(
                    "Going on without the solver, so a hard requirement may stay undecided. %s", error
                )
                return False
        if not (answer := self._solver.answer(wait)):
            return True
        (encoding, origin), self._asked = self._asked, None
        if answer.is_infeasible:
            self._open = [part for each in self._open if len(part := each[each.origin != origin])]
            self._used["solver"] = None
        elif answer.solution is not None:
            cells = encoding.cell(answer.solution)[None]
            if not self._note(cells, np.array([origin]), self.margins(cells), "solver"):
                raise CheckFailed(
                    "The solver's event does not break the requirement. That is a fault of blindmap's."
                )
        return answer.is_infeasible or answer.solution is not None

    # What was found

    def _settled(self) -> float:
        asked = self.space.shares(self._above(self.whole, self._floor), self.whole).sum()
        left = sum(self.space.shares(each, self.whole).sum() for each in self._open)
        return float(max(1 - left / asked, 0)) if asked else 1.0

    def places(self, cells: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """The rising input is at its cell's top, and the others at the start, unless their box fixes them."""
        places = self.question.low[origins]
        for n, each in enumerate(self.space.inputs):
            is_rising = n == self._axis
            places[:, each] = self.space.place(n, cells[:, n] + is_rising) - is_rising
        return places.clip(self.question.low[origins], self.question.high[origins])

    def decision(self, was_stopped: bool) -> Decision:
        question, space, axis = self.question, self.space, self._axis
        event, origin, holds_from = None, 0, 0
        if self._found:
            cell, origin = self._found
            event = self.places(cell[None], np.array([origin]))[0]
        if axis is not None:
            highest = max([self._floor - 1, *(int(each.high[:, axis].max()) for each in self._open)])
            holds_from = int(space.place(axis, np.array(highest + 1)))
        elif self._rising is not None and (self._open or event is not None):
            # The score does not depend on it.
            holds_from = question.ladders[self._rising].size
            if event is not None:
                event[self._rising] = holds_from - 1
        least = int(self.program.lead.span(self.program.low, self.program.high)[0][0])
        bound = max(min((int(each.bound.min()) for each in self._open), default=0), least)
        closest = (
            question.threshold + self._closest if question.fires else question.threshold - 1 - self._closest
        )
        return Decision(
            event,
            origin,
            not self._open,
            holds_from,
            self._settled(),
            self.program.score_of(bound) if self._open else None,
            None if self._closest == UNBOUNDED else closest,
            tuple(each for each in METHODS if each in self._used),
            was_stopped,
        )
