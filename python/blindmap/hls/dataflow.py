"""A DATAFLOW region played through in time: its layers run side by side, and wait on each other's FIFOs.

C simulation cannot show this, since it runs the layers one after another, with FIFOs that never fill.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

# A FIFO of one word cannot be written and read in the same cycle.
LEAST_DEPTH = 2
# Enough for every branch to fill.
STEADY_EVENTS = 8


@dataclass(frozen=True, eq=False)
class Order:
    """A layer's steps for one event. Each reads a beat from every input, or writes one to every output."""

    needs: np.ndarray
    """For each write, how many reads come before it."""
    reads: int
    read_cycles: int = 1
    work: np.ndarray | int = 0
    """For each write, the cycles since the step before it."""
    delay: int = 1
    """From a write until it can be read. A pipeline takes its next beat meanwhile."""

    def steps(self) -> Iterator[tuple[bool, int]]:
        """Whether each is a write, and the cycles before it."""
        done = 0
        for needed, work in zip(
            self.needs.tolist(), np.broadcast_to(self.work, self.needs.shape).tolist(), strict=True
        ):
            yield from [(False, self.read_cycles)] * (needed - done)
            yield True, work
            done = needed
        yield from [(False, self.read_cycles)] * (self.reads - done)

    @property
    def cycles(self) -> int:
        """For an event, if it never waits."""
        return self.reads * self.read_cycles + int(np.broadcast_to(self.work, self.needs.shape).sum())


@dataclass(frozen=True)
class Process:
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    order: Order


@dataclass(frozen=True)
class Run:
    written: Mapping[str, list[int]]
    """For each stream, the cycle of each beat."""
    read: Mapping[str, list[int]]
    finished: list[int]
    """The cycle at which each event's last result was written."""
    full: list[str]
    """The FIFOs that layers wait on for ever. Empty unless the design has deadlocked."""


def play(processes: Sequence[Process], depths: Mapping[str, int], events: int, interval: int = 0) -> Run:
    """A stream with no depth never fills. Events are offered `interval` cycles apart."""
    written, read = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
    delays = {name: each.order.delay for each in processes for name in each.outputs}

    def run(process: Process) -> Iterator[str]:
        """Gives the stream that it waits on, whenever it cannot go on."""
        now, steps = 0, list(process.order.steps())
        for event in range(events):
            now = max(now, event * interval)
            for is_write, cycles in steps:
                now += cycles
                # A step is one stage of a pipeline, which waits until all of its FIFOs are ready.
                for name in process.outputs if is_write else process.inputs:
                    if is_write and (freed := len(written[name]) - depths.get(name, 1 << 62)) >= 0:
                        while len(read[name]) <= freed:
                            yield name
                        now = max(now, read[name][freed] + 1 - delays[name])
                    elif not is_write and name in delays:
                        while len(written[name]) <= len(read[name]):
                            yield name
                        now = max(now, written[name][len(read[name])] + delays[name])
                for name in process.outputs if is_write else process.inputs:
                    (written if is_write else read)[name].append(now)

    running, beats = {each: run(each) for each in processes}, -1
    waits: dict[Process, str] = {}
    while running and beats < (beats := sum(map(len, [*written.values(), *read.values()]))):
        waits = {each: name for each, steps in running.items() if (name := next(steps, None))}
        running = {each: running[each] for each in waits}
    full = [name for each, name in waits.items() if name in each.outputs]
    results = set(delays) - {name for each in processes for name in each.inputs}
    ends = (
        [] if waits else [np.reshape(written[name], (events, -1))[:, -1] + delays[name] for name in results]
    )
    return Run(written, read, np.max(ends, axis=0).tolist() if ends else [], full)


def needed_depths(processes: Sequence[Process]) -> dict[str, int]:
    """The most that each FIFO holds, when events come as fast as the slowest layer takes them.

    With these depths no layer ever waits for room, so the design cannot deadlock at any other pace either:
    whether layers that block on reads and writes can finish does not depend on their timing.
    """
    run = play(processes, {}, STEADY_EVENTS, max(each.order.cycles for each in processes))
    depths = {}
    for name in run.written.keys() & run.read.keys():
        written, read = run.written[name], run.read[name]
        held = np.arange(1, len(written) + 1) - np.searchsorted(read, written)
        depths[name] = max(int(held.max()), LEAST_DEPTH)
    return depths
