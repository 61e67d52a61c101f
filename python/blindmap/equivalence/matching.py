"""The graph and the RTL in one circuit, on one event: what is proved at once, and what is left to ask."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from blindmap.equivalence.circuit import Bit, Circuit, Digit, NearMiss, Number, digits, extended
from blindmap.equivalence.forms import Form, OddTerms, Range
from blindmap.equivalence.gates import FALSE, TRUE, NoAssignment
from blindmap.equivalence.netlist import Netlist
from blindmap.equivalence.reference import Element, Reference
from blindmap.equivalence.unrolling import Unrolling, steady_registers
from blindmap.firmware.pipeline_ports import PipelinePorts
from blindmap.graph import Graph

# Registers hold anything this long before the event. Some only delay a constant, such as a clock enable.
EARLIER_CYCLES = 2
OUTPUT_NODES = 500_000


class Matching:
    """The event comes in cycle 0. In every other cycle, any event may come, or none."""

    def __init__(self, graph: Graph, ports: PipelinePorts) -> None:
        self.graph, self.ports, self.circuit = graph, ports, Circuit()
        self._netlist = Netlist.read(ports.hdl)
        self._steady = steady_registers(self._netlist, ports.clock, ports.ties)
        self.event: dict[tuple[str, int], Bit] = {}
        """By port and place."""
        self._inputs = self._free_inputs()
        self.reference = Reference(self.circuit, graph, self._inputs)
        self.circuit.begin_rtl()
        rtl = self._unrolled(TRUE)
        self.handshake_faults = self._check_handshake(rtl)
        self.doubts: dict[Element, int] = {}
        """For each output that is not proved, a literal that is true where the RTL differs."""
        outputs = (element for node in graph.outputs for element in self.reference.layers[node.name])
        for element, place in zip(outputs, ports.outputs, strict=True):
            nets = self._netlist.ports[place.port][place.lowest_bit :][: place.width]
            bits = [rtl.bit(net, ports.latency) for net in nets]
            if doubt := self._doubt(bits, element.value):
                self.doubts[element] = doubt

    def _free_inputs(self) -> list[tuple[Number, int]]:
        numbers = []
        formats = (node.format for node in self.graph.inputs for _ in range(node.size))
        for place, to in zip(self.ports.inputs, formats, strict=True):
            if place is None:
                numbers.append((self.circuit.number(Form({}), Range(0, 0), iter(())), to.fraction))
                continue
            number = self.circuit.free_word(
                Range(*place.limits) if self.ports.words else Range(to.min_code, to.max_code)
            )
            bits = enumerate(digits(number, place.width), place.lowest_bit)
            self.event |= {(place.port, at): bit for at, bit in bits}
            numbers.append((number, place.fraction))
        return numbers

    def _unrolled(self, is_offered: int) -> Unrolling:
        ports, gates = self.ports, self.circuit.gates
        offers = defaultdict(gates.variable, {0: is_offered})

        def drive(port: str, place: int, cycle: int) -> Bit:
            if port in ports.ties:
                return ports.ties[port] >> place & 1
            if port in ports.offered:
                return offers[cycle]
            if port == ports.reset and cycle >= 0:
                return ports.reset_level ^ 1
            if cycle or not is_offered or port == ports.clock:
                return gates.variable()
            if port in ports.words:
                return self.event.setdefault((port, place), gates.variable())
            # Padding may hold anything.
            return self.event[port, place] if (port, place) in self.event else gates.variable()

        return Unrolling(self.circuit, self._netlist, ports.clock, drive, -EARLIER_CYCLES, self._steady)

    def _check_handshake(self, rtl: Unrolling) -> list[str]:
        ports, latency = self.ports, self.ports.latency
        claims = [(rtl, flag, 0, TRUE, "is high whenever an event is offered") for flag in ports.taken]
        claims += [
            (rtl, flag, latency, TRUE, f"is high {latency} cycles after each event") for flag in ports.valid
        ]
        if ports.offered:
            idle = self._unrolled(FALSE)
            claims += [(idle, flag, latency, FALSE, "is low when there is no result") for flag in ports.valid]
        return [
            f"{flag} {claim}"
            for unrolled, flag, cycle, level, claim in claims
            if self.circuit.settled(unrolled.port(flag, cycle)[0]) != level
        ]

    def _doubt(self, bits: list[Bit], expected: Number) -> int:
        circuit, gates, doubts = self.circuit, self.circuit.gates, []
        for got, wanted in zip(bits, extended(digits(expected), len(bits)), strict=True):
            differs = gates.differ(circuit.literal(got), circuit.literal(wanted))
            answer = (
                NoAssignment.GAVE_UP if gates.samples(differs) else gates.satisfy(differs, 0, OUTPUT_NODES)
            )
            if isinstance(answer, dict):
                circuit.near_misses.insert(0, NearMiss(frozenset(), differs, answer))
            doubts += [] if answer is NoAssignment.IMPOSSIBLE else [differs]
        return gates.any_of(doubts)

    @cached_property
    def _in_rtl(self) -> set[OddTerms]:
        numbers = [
            *(number for number, _ in self._inputs),
            *(x for x in self.circuit.sums if not x.is_foreign),
        ]
        return {frozenset(), *self.circuit.matched, *(bit for x in numbers for bit in self._identities(x))}

    def _identities(self, number: Number) -> Iterable[OddTerms]:
        return (self.circuit.identity(Digit(number, place)) for place in range(number.width))

    def has_twin(self, number: Number) -> bool:
        """Whether each of its bits is proved to be in the RTL."""
        return self._in_rtl.issuperset(self._identities(number))

    @cached_property
    def unproved(self) -> dict[str, list[int]]:
        """By layer, the elements that the outputs need and that the RTL is not proved to have.

        RTL may merge a layer into the next. It then counts as proved when that one is.
        """
        layers = self.reference.layers
        needed = {element for node in self.graph.outputs for element in layers[node.name]}
        proved = needed - self.doubts.keys()
        for element in (each for layer in reversed(layers.values()) for each in layer):
            if element in needed and element.value.span.low < element.value.span.high:
                needed.update(element.sources)
                if element in proved or (element not in self.doubts and self.has_twin(element.value)):
                    proved.update((element, *element.sources))
            elif element not in self.doubts:
                proved.add(element)
        found = {name: [n for n, x in enumerate(layer) if x not in proved] for name, layer in layers.items()}
        return {name: elements for name, elements in found.items() if elements}
