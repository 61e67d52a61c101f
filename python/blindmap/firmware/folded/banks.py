"""Gives each tensor its banks and its address. Tensors that are never alive together share words."""

from collections import defaultdict
from typing import NamedTuple

from blindmap.firmware.folded.adapt import refuse
from blindmap.firmware.folded.records import WORD_WIDTH, Place
from blindmap.firmware.folded.steps import Buffer, EnginePlan
from blindmap.graph import ops

A, B = Place.BANK_A, Place.BANK_B


class Location(NamedTuple):
    place: Place
    address: int

    def uses(self, bank: Place) -> bool:
        return self.place in (bank, Place.BOTH_BANKS, Place.WIDE)


def allocate(plan: EnginePlan, depth: int, monitored: bool) -> dict[Buffer, Location]:
    """Largest first, each at the lowest free address."""
    lifetimes = _lifetimes(plan, monitored)
    needs = _needs(plan, monitored)
    located: dict[Buffer, Location] = {}

    def lowest(tensor: Buffer, place: Place) -> Location:
        banks = [bank for bank in (A, B) if Location(place, 0).uses(bank)]
        taken = sorted(
            (location.address, location.address + other.size)
            for other, location in located.items()
            if any(map(location.uses, banks))
            and lifetimes[other].start < lifetimes[tensor].stop
            and lifetimes[tensor].start < lifetimes[other].stop
        )
        address = 0
        for start, end in taken:
            if address + tensor.size > start:
                address = max(address, end)
        return Location(place, address)

    for tensor in sorted(lifetimes, key=lambda tensor: -tensor.size):
        if tensor.width > WORD_WIDTH:
            places = [Place.WIDE]
        else:
            places = [Place.BOTH_BANKS] if needs[tensor] == {A, B} else list(needs[tensor]) or [A, B]
        location = min((lowest(tensor, place) for place in places), key=lambda location: location.address)
        if location.address + tensor.size > depth:
            raise refuse(
                tensor.name, f"with the layers alive beside it, it overfills a bank of {depth:,} words"
            )
        located[tensor] = location
    return located


def _lifetimes(plan: EnginePlan, monitored: bool) -> dict[Buffer, range]:
    """The steps during which each tensor must be kept."""
    lifetimes = {plan.inputs: range(1)}
    for number, step in enumerate(plan.steps):
        for tensor in (step.target, *(view.tensor for view in step.reads)):
            lifetimes[tensor] = range(lifetimes[tensor].start if tensor in lifetimes else number, number + 1)
    for tensor in (plan.outputs, plan.inputs) if monitored else (plan.outputs,):
        lifetimes[tensor] = range(lifetimes[tensor].start, len(plan.steps))
    return lifetimes


def _needs(plan: EnginePlan, monitored: bool) -> dict[Buffer, set[Place]]:
    """Two tensors that are read in one cycle lie in different banks."""
    needs: dict[Buffer, set[Place]] = defaultdict(set)
    if monitored:
        needs[plan.outputs], needs[plan.inputs] = {A}, {B}

    def copies(in_a: Buffer, in_b: Buffer) -> int:
        return in_a.size * (needs[in_a] == {B}) + in_b.size * (needs[in_b] == {A})

    for step in plan.steps:
        if isinstance(step.op, ops.Dot):
            one, other = (view.tensor for view in step.reads)
            in_a, in_b = (one, other) if copies(one, other) <= copies(other, one) else (other, one)
            needs[in_a].add(A)
            needs[in_b].add(B)
    return needs
