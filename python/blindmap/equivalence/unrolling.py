"""The RTL's wires, cycle by cycle, as bits of a circuit. Only what an output depends on is made."""

from collections.abc import Callable, Iterator, Mapping

from blindmap.equivalence.circuit import Bit, Circuit, constant_bits, digits, extended, inverse
from blindmap.equivalence.gates import FALSE, TRUE
from blindmap.equivalence.netlist import GATE_CELLS, REGISTER, SHIFT_CELLS, WORD_CELLS, Cell, Net, Netlist
from blindmap.errors import InputError

Drive = Callable[[str, int, int], Bit]
"""The bit that an input port is given at this place, in this cycle."""


class Unrolling:
    """In `first_cycle`, the registers in `steady` have those values, and all others have any."""

    def __init__(
        self,
        circuit: Circuit,
        netlist: Netlist,
        clock: str | None,
        drive: Drive,
        first_cycle: int,
        steady: Mapping[Net, int],
    ) -> None:
        self._circuit, self._netlist, self._drive = circuit, netlist, drive
        self._first_cycle, self._steady = first_cycle, steady
        self._clock = netlist.ports[clock] if clock else None
        self._bits: dict[tuple[Net, int], Bit] = {}

    def port(self, name: str, cycle: int) -> list[Bit]:
        return [self.bit(net, cycle) for net in self._netlist.ports[name]]

    def bit(self, net: Net, cycle: int) -> Bit:
        # Without recursion, since logic can be thousands of cells deep.
        path = {(net, cycle): self._make(net, cycle)} if (net, cycle) not in self._bits else {}
        while path:
            needed = next(path[next(reversed(path))], None)
            if needed is None:
                path.popitem()
            elif needed in path:
                raise InputError("The RTL has a loop of logic with no register in it.")
            elif needed not in self._bits and isinstance(needed[0], int):
                path[needed] = self._make(*needed)
        return self._read(net, cycle)

    def _read(self, net: Net, cycle: int) -> Bit:
        if isinstance(net, int):
            return self._bits[net, cycle]
        return int(net) if net in "01" else self._circuit.gates.variable()

    def _make(self, net: Net, cycle: int) -> Iterator[tuple[Net, int]]:
        """Yields each wire that must be made first."""
        if net in self._netlist.inputs:
            self._bits[net, cycle] = self._drive(*self._netlist.inputs[net], cycle)
            return
        cell = self._netlist.drivers.get(net, (None,))[0]
        if cell and cell.kind == REGISTER and cell.pins["C"] != self._clock:
            raise InputError("A register of the RTL is not clocked by the rising edge of its one clock.")
        if net in self._steady:
            self._bits[net, cycle] = self._steady[net]
        elif not cell or (cell.kind == REGISTER and cycle == self._first_cycle):
            self._bits[net, cycle] = self._circuit.gates.variable()
        elif cell.kind == REGISTER:
            yield cell.pins["D"][0], cycle - 1
            self._bits[net, cycle] = self._read(cell.pins["D"][0], cycle - 1)
        elif cell.kind == "$_MUX_":
            yield from self._multiplex(cell, cycle)
        elif cell.kind in GATE_CELLS + WORD_CELLS + SHIFT_CELLS:
            nets = [cell.pins[pin] for pin in "AB" if pin in cell.pins]
            yield from ((each, cycle) for pin in nets for each in pin)
            made = self._cell(cell, [[self._read(each, cycle) for each in pin] for pin in nets])
            outputs = cell.pins["Y"]
            self._bits.update(
                zip(((n, cycle) for n in outputs), extended(made, len(outputs), False), strict=True)
            )
        else:
            raise InputError(f"The RTL has a cell that a proof cannot read: {cell.kind}.")

    def _multiplex(self, cell: Cell, cycle: int) -> Iterator[tuple[Net, int]]:
        """A side that is never chosen is not made: it may lead to earlier events."""
        (select_net,), sides = cell.pins["S"], [cell.pins["A"][0], cell.pins["B"][0]]
        yield select_net, cycle
        select = self._circuit.settled(self._read(select_net, cycle))
        sides = [sides[select]] * 2 if isinstance(select, int) and select <= TRUE else sides
        yield from ((side, cycle) for side in sides)
        if_clear, if_set = (self._read(side, cycle) for side in sides)
        self._bits[cell.pins["Y"][0], cycle] = self._circuit.merged(
            self._circuit.choose(select, if_set, if_clear)
        )

    def _cell(self, cell: Cell, operands: list[list[Bit]]) -> list[Bit]:
        circuit, width = self._circuit, len(cell.pins["Y"])
        match cell.kind, operands:
            case kind, [a, b] if kind in SHIFT_CELLS:
                return self._shifted(cell, a, b, width)
            case "$_BUF_" | "$_NOT_", [[a]]:
                return [inverse(a, cell.kind == "$_NOT_")]
            case "$_AND_", [[a], [b]]:
                return [circuit.choose(a, b, FALSE)]
            case "$_OR_", [[a], [b]]:
                return [circuit.choose(a, TRUE, b)]
            case "$_XOR_" | "$_XNOR_", [[a], [b]]:
                return [inverse(circuit.differ(a, b), cell.kind == "$_XNOR_")]
            case "$reduce_or" | "$reduce_bool", [a]:
                return a if len(a) == 1 else [circuit.less([FALSE], a, signed=False)]
            case "$eq" | "$ne", [a, b]:
                a, b = (extended(each, max(len(a), len(b)), cell.is_signed) for each in (a, b))
                return [inverse(circuit.unequal(a, b), cell.kind == "$eq")]
            case "$lt" | "$ge", [a, b]:
                return [inverse(circuit.less(a, b, cell.is_signed), cell.kind == "$ge")]
            case "$gt" | "$le", [a, b]:
                return [inverse(circuit.less(b, a, cell.is_signed), cell.kind == "$le")]
        a, b = (extended(each, width, cell.is_signed) for each in (constant_bits(0, 1), *operands)[-2:])
        number = circuit.multiply(a, b) if cell.kind == "$mul" else circuit.add(a, b, cell.kind != "$add")
        circuit.sums.append(number)
        return digits(number, width)

    def _shifted(self, cell: Cell, bits: list[Bit], by: list[Bit], width: int) -> list[Bit]:
        """A barrel shifter. `$shiftx` is a part-select, which is undefined outside its vector."""
        circuit, is_left = self._circuit, cell.kind in ("$shl", "$sshl")
        if cell.kind != "$shiftx":
            bits = extended(bits, max(len(bits), width), cell.signed["A"])
        sign = bits[-1] if cell.kind == "$sshr" and cell.signed["A"] else FALSE

        def filling(count: int) -> list[Bit]:
            return [circuit.gates.variable() if cell.kind == "$shiftx" else sign for _ in range(count)]

        if cell.kind in ("$shift", "$shiftx") and cell.signed["B"]:
            # Up to `width` to the left is a shift to the right of more bits. Any further is out of range.
            size = max(len(by), (len(bits) + width).bit_length()) + 2
            by = digits(circuit.add(extended(by, size), constant_bits(width, size)), size)
            bits = filling(width) + bits
        bits = bits[::-1] if is_left else bits
        for place, select in reversed(list(enumerate(by))):
            moved = bits[1 << place :] if place < len(bits).bit_length() else []
            # The lower places can move no more than this into the result.
            kept = bits if is_left else bits[: width + (1 << place) - 1 if place < 32 else None]
            moved += filling(len(kept) - len(moved))
            bits = [circuit.choose(select, a, b) for a, b in zip(moved, kept, strict=False)]
        return (bits[::-1] if is_left else bits + filling(width - len(bits)))[:width]


def steady_registers(netlist: Netlist, clock: str | None, ties: Mapping[str, int]) -> dict[Net, int]:
    """Those that never leave their initial values, whatever the ports are given: found by induction."""
    steady = {
        net: value
        for net, value in netlist.initial.items()
        if net in netlist.drivers and netlist.drivers[net][0].kind == REGISTER
    }
    while steady:
        circuit = Circuit()

        def drive(port: str, place: int, cycle: int, circuit: Circuit = circuit) -> Bit:
            return ties[port] >> place & 1 if port in ties else circuit.gates.variable()

        step = Unrolling(circuit, netlist, clock, drive, 0, steady)
        kept = {
            net: value
            for net, value in steady.items()
            if circuit.settled(step.bit(netlist.drivers[net][0].pins["D"][0], 0)) == value
        }
        if kept == steady:
            break
        steady = kept
    return steady
