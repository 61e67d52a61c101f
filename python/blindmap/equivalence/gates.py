"""Boolean logic, simulated on some samples as it is made, and a SAT solver's answers about it.

A literal is twice a node's number, plus 1 if it is inverted.
"""

import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum

from pysat.solvers import Cadical195

FALSE, TRUE = 0, 1
SAMPLES = 1024
_EVERY_SAMPLE = (1 << SAMPLES) - 1
# The solver cannot be interrupted, so it works in turns.
_TURN_CONFLICTS = 5000

Assignment = dict[int, bool]
"""By the literal of each variable that a question depends on."""


class NoAssignment(Enum):
    IMPOSSIBLE = "there is none"
    GAVE_UP = "none was found in time"


class Gates:
    def __init__(self) -> None:
        self.random = random.Random(0)
        self.facts: dict[int, int] = {}
        """For a variable that is part of a number: a literal that always holds, such as its range."""
        self.definitions: dict[int, Callable[[], int]] = {}
        """For a variable that stands for a bit of a sum: what makes that bit's own logic."""
        self.nodes_asked = 0
        """The size of all the questions so far."""
        self._operands: list[tuple[int, ...]] = [()]
        self._samples = [0]
        self._made: dict[tuple[int, int, int], int] = {}

    def variable(self, samples: int | None = None) -> int:
        self._operands.append(())
        self._samples.append(self.random.getrandbits(SAMPLES) if samples is None else samples)
        return 2 * len(self._operands) - 2

    def samples(self, literal: int) -> int:
        """Its value in each sample, a bit for each."""
        return self._samples[literal >> 1] ^ (_EVERY_SAMPLE if literal & 1 else 0)

    def choose(self, select: int, if_set: int, if_clear: int) -> int:
        """The only kind of gate."""
        if select & 1:
            select, if_set, if_clear = select ^ 1, if_clear, if_set
        if select == FALSE:
            return if_clear
        if if_set >> 1 == select >> 1:
            if_set = TRUE ^ (if_set & 1)
        if if_clear >> 1 == select >> 1:
            if_clear &= 1
        if if_set == if_clear:
            return if_set
        if if_set <= TRUE and if_clear <= TRUE:
            return select ^ if_clear
        # AND, OR and XOR commute, and their older operand selects.
        if if_clear <= TRUE and if_set < select:
            return self.choose(if_set ^ if_clear, select ^ if_clear, if_clear)
        if if_set <= TRUE and if_clear < select:
            return self.choose(if_clear ^ if_set, select ^ if_set ^ 1, if_set)
        if if_set == if_clear ^ 1 and if_clear < select:
            return self.choose(if_clear, select ^ 1, select)
        inverted = if_clear & 1
        key = select, if_set ^ inverted, if_clear ^ inverted
        if key not in self._made:
            chosen, one, other = map(self.samples, key)
            self._made[key] = self.variable(chosen & one | ~chosen & other)
            self._operands[-1] = key
        return self._made[key] ^ inverted

    def differ(self, a: int, b: int) -> int:
        return self.choose(a, b ^ 1, b)

    def any_of(self, literals: Iterable[int]) -> int:
        found = FALSE
        for literal in literals:
            found = self.choose(literal, TRUE, found)
        return found

    def added(self, a: Iterable[int], b: Iterable[int], carry: int = FALSE) -> Iterator[int]:
        """The bits of a sum, the lowest first. Each is made when it is asked for."""
        for one, other in zip(a, b, strict=False):
            odd = self.differ(one, other)
            yield self.differ(odd, carry)
            carry = self.choose(odd, carry, one)

    def multiplied(self, a: Sequence[int], b: Sequence[int]) -> list[int]:
        """As many low bits of the product as each factor has."""
        total = [FALSE] * len(a)
        for place, bit in enumerate(b):
            if bit != FALSE:
                total[place:] = self.added(total[place:], (self.choose(bit, each, FALSE) for each in a))
        return total

    def below(self, bits: Sequence[int], bound: int) -> int:
        """Whether the two's-complement `bits` are less than a number that they can hold."""
        less = FALSE
        for place, bit in enumerate(bits):
            is_sign = place == len(bits) - 1
            if (bound >> place & 1) != is_sign:
                less = self.choose(bit ^ is_sign, less, TRUE)
            else:
                less = self.choose(bit ^ is_sign, FALSE, less)
        return less

    def satisfy(self, goal: int, deadline: float, most_nodes: int | None = None) -> Assignment | NoAssignment:
        """Values that make `goal` true.

        With `most_nodes` the question is a local one: the solver has one turn, and a sum may be anything in
        its range. What is then impossible is so in truth, but what is then possible may not be.
        """
        if goal == FALSE:
            return NoAssignment.IMPOSSIBLE
        with Cadical195() as solver:
            nodes = self._state(solver, goal, most_nodes)
            self.nodes_asked += len(nodes)
            while most_nodes is None or len(nodes) <= most_nodes:
                solver.conf_budget(_TURN_CONFLICTS)
                if (found := solver.solve_limited()) is False:
                    return NoAssignment.IMPOSSIBLE
                if found:
                    true = {number for number in solver.get_model() if number > 0}
                    return {2 * n: number in true for n, number in nodes.items() if not self._operands[n]}
                if most_nodes or time.monotonic() > deadline:
                    break
        return NoAssignment.GAVE_UP

    def _state(self, solver: Cadical195, goal: int, most_nodes: int | None) -> dict[int, int]:
        """Give the solver all that `goal` depends on. Returns its number for each node."""
        numbers, waiting = {FALSE: 1}, []

        def stated(literal: int) -> int:
            if literal >> 1 not in numbers:
                numbers[literal >> 1] = len(numbers) + 1
                waiting.append(literal >> 1)
            return -numbers[literal >> 1] if literal & 1 else numbers[literal >> 1]

        solver.append_formula([[-1], [stated(goal)]])
        while waiting and (most_nodes is None or len(numbers) <= most_nodes):
            node = waiting.pop()
            out = numbers[node]
            if self._operands[node]:
                select, one, other = map(stated, self._operands[node])
                solver.append_formula(
                    [[-select, -one, out], [-select, one, -out], [select, -other, out], [select, other, -out]]
                )
                continue
            solver.add_clause([stated(self.facts.get(2 * node, TRUE))])
            if most_nodes is None and 2 * node in self.definitions:
                meant = stated(self.definitions[2 * node]())
                solver.append_formula([[-out, meant], [out, -meant]])
        return numbers
