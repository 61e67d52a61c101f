"""Looking for an event on which RTL that is not proved differs."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from blindmap.equivalence.events import PortEvents
from blindmap.equivalence.gates import Assignment
from blindmap.equivalence.matching import Matching
from blindmap.equivalence.samples import unpacked

# A layer's fault shows at the output only on some events, so each guess is tried with many other inputs.
COMPLETIONS, MOST_GUESSES = 24, 128
MOST_INVERTED, INVERSION_SECONDS = 8, 5


def suspects(matching: Matching, deadline: float) -> Iterator[PortEvents]:
    """Batches of events where the solver saw logic of the RTL part from the graph's, the cheapest first."""
    circuit, gates = matching.circuit, matching.circuit.gates
    inputs = {circuit.literal(bit) & ~1 for bit in matching.event.values()}
    misses = [miss for miss in circuit.near_misses if miss.bit not in circuit.matched]
    direct = [miss.example for miss in misses if inputs & miss.example.keys()][:MOST_GUESSES]
    yield completed(matching, [*[{}] * 8, *direct])

    # These depend on sums, so the solver must also find inputs that give those.
    found = []
    for miss in [miss for miss in misses if miss.example.keys() - inputs][:MOST_INVERTED]:
        if (now := time.monotonic()) < deadline:
            found.append(gates.satisfy(miss.differs, min(deadline, now + INVERSION_SECONDS)))
    if examples := [each for each in found if isinstance(each, dict)]:
        yield completed(matching, examples)


def completed(matching: Matching, assignments: Sequence[Assignment]) -> PortEvents:
    """Several events for each, which take the bits that it leaves open from the samples."""
    circuit, ports, count = matching.circuit, matching.ports, len(assignments) * COMPLETIONS

    def values(place: tuple[str, int]) -> np.ndarray:
        literal = circuit.literal(matching.event[place])
        bits = np.resize(unpacked(circuit.gates.samples(literal)), (len(assignments), COMPLETIONS))
        # Open bits are 0 in the first event of each, which makes it the plainest.
        bits[:, 0] = literal & 1
        for row, assignment in zip(bits, assignments, strict=True):
            if literal & ~1 in assignment:
                row[:] = assignment[literal & ~1] ^ literal & 1
        return bits.ravel().astype(np.int64)

    codes, spare = np.zeros((count, len(ports.inputs)), np.int64), dict(matching.event)
    for column, place in enumerate(ports.inputs):
        for at in range(place.width if place else 0):
            assert place
            worth = -(1 << at) if place.signed and at == place.width - 1 else 1 << at
            codes[:, column] += worth * values((place.port, place.lowest_bit + at))
            del spare[place.port, place.lowest_bit + at]
    words = {port: np.zeros(count, np.uint64) for port in ports.words}
    for port, at in (each for each in spare if each[0] in words and each[1] < 64):
        words[port] |= values((port, at)).astype(np.uint64) << at
    return PortEvents(ports, PortEvents.nearest(ports, matching.graph, codes * ports.steps).codes, words)
