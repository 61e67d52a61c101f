"""The bench for RTL that someone else made, with Vitis's handshakes or none.

It reads job.json from the working folder (`blindmap.vendor.bench` writes it), and writes what it saw to
observed.json. It judges only whether results come. Inputs change at the falling edge, and everything is read
just before the rising one.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cocotb
from cocotb.triggers import Timer

JOB = json.loads(Path("job.json").read_text(encoding="utf-8"))
RESET_CYCLES = 8
# Idle cycles in which a result that comes twice would show.
QUIET_CYCLES = 16


class ProtocolFault(Exception):
    """Results did not come as the events were given."""


class Pins:
    """The design's ports by name. A name of None is a port that the design lacks."""

    def __init__(self, dut: Any) -> None:
        self.handles = {name: dut[simulated] for name, simulated in JOB["names"].items()}
        self.driven: dict[str, int] = {}
        self.half_cycle = Timer(5, "ns")

    def drive(self, name: str | None, value: int) -> None:
        if name and self.driven.get(name) != value:
            self.handles[name].value = self.driven[name] = int(value)

    def bits(self, name: str) -> str:
        return str(self.handles[name].value)

    def high(self, name: str) -> bool:
        return self.bits(name) == "1"

    async def edge(self) -> None:
        """The rising edge, and the falling one at which inputs may change."""
        if JOB["clock"]:
            self.drive(JOB["clock"], 1)
            await self.half_cycle
            self.drive(JOB["clock"], 0)

    async def reset(self) -> None:
        for name, value in JOB["idle"].items():
            self.drive(name, value)
        self.drive(JOB["reset"], JOB["reset_level"])
        for _ in range(RESET_CYCLES):
            await self.half_cycle
            await self.edge()
        self.drive(JOB["reset"], 1 - JOB["reset_level"])


class Source:
    """Ports that move together, and the cycle at which each event was first offered on them.

    A beat stays until `ready` takes it. With no `ready`, its valid flags are high for one cycle, and its data
    stays for the interval.
    """

    def __init__(self, pins: Pins, job: dict[str, Any]) -> None:
        self.pins, self.valid, self.ready, self.beats = pins, job["valid"], job["ready"], job["beats"]
        self.data = {name: [int(word, 16) for word in words] for name, words in job["data"].items()}
        self.taken = self.waited = 0
        self.offering = False
        self.offered: list[int] = []

    def offer(self, cycle: int, events: int) -> None:
        """Offer the next beat, if it belongs to one of the first `events`. After the last, start over."""
        self.offering = self.taken < events * self.beats
        if self.offering and not self.waited:
            if self.taken % self.beats == 0:
                self.offered.append(cycle)
            for name, words in self.data.items():
                self.pins.drive(name, words[self.taken % len(words)])
        for name in self.valid:
            self.pins.drive(name, self.offering and bool(self.ready or not self.waited))

    def observe(self) -> bool:
        """Whether the coming edge takes the beat."""
        if not self.offering:
            return False
        self.waited += 1
        if self.pins.high(self.ready) if self.ready else self.waited == JOB["interval"]:
            self.taken, self.waited = self.taken + 1, 0
            return True
        return False


class Sink:
    """Ports that one valid flag covers, with the bits and the cycle of each beat."""

    def __init__(self, pins: Pins, job: dict[str, Any]) -> None:
        self.pins, self.valid, self.beats = pins, job["valid"], job["beats"]
        self.data: dict[str, list[str]] = {name: [] for name in job["data"]}
        self.cycles: list[int] = []

    def observe(self, cycle: int, due: bool) -> bool:
        """Whether a beat comes at this edge. With no valid flag, one comes when it is `due`."""
        if not (self.pins.high(self.valid) if self.valid else due):
            return False
        self.cycles.append(cycle)
        for name, beats in self.data.items():
            beats.append(self.pins.bits(name))
        return True


def why_stalled(pins: Pins, sources: Sequence[Source], sinks: Sequence[Sink], events: int) -> str:
    waited = f"in {JOB['patience']:,} cycles"
    for source in sources:
        if source.offering and source.ready and not source.taken:
            return (
                f"never raised {source.ready} {waited}, so it took no event (it is {pins.bits(source.ready)})"
            )
    for sink in sinks:
        if not sink.cycles:
            return (
                f"never raised {sink.valid} {waited}, so no result is valid (it is {pins.bits(sink.valid)})"
            )
    for sink in sinks:
        given = min(events, *(len(source.offered) for source in sources)) * sink.beats
        if len(sink.cycles) < given:
            return (
                f"loses results: {sink.valid} marked {len(sink.cycles)} of {given}, and no more came {waited}"
            )
    stuck = next(source for source in sources if source.offering)
    return f"stopped taking events: {stuck.ready} stayed low {waited}, after {stuck.taken} transfers"


async def transfer(pins: Pins, events: int, latency: int | None, alone: bool) -> dict[str, Any]:
    """Give events back to back, or each `alone` in the design. Ports with no flag are read at `latency`."""
    await pins.reset()
    sources = [Source(pins, job) for job in JOB["sources"]]
    sinks = [Sink(pins, job) for job in JOB["sinks"]]
    # A free-running pipeline may stall when its input does, so further events push the last ones out.
    endless = JOB["free_running"]
    allowed = 1 if alone else events
    cycle = idle = due_results = 0
    while True:
        for source in sources:
            source.offer(cycle, cycle + 1 if endless else allowed)
        await pins.half_cycle
        offered = sources[0].offered
        due = latency is not None and due_results < len(offered) and offered[due_results] + latency == cycle
        due_results += due
        taken = [source.observe() for source in sources]
        arrived = [sink for sink in sinks if sink.observe(cycle, due)]
        for sink in arrived:
            begun = max(len(source.offered) for source in sources) * sink.beats
            if len(sink.cycles) > begun:
                raise ProtocolFault(
                    f"repeats results: {sink.valid} marked {len(sink.cycles)} where {begun} were due"
                )
        missing = [sink for sink in sinks if len(sink.cycles) < allowed * sink.beats]
        if endless:
            moved = any(sink in missing for sink in arrived)
            if not missing:
                break
        else:
            moved = bool(arrived) or any(taken)
        idle = 0 if moved else idle + 1
        if not missing and idle >= QUIET_CYCLES and not any(source.offering for source in sources):
            if allowed == events:
                break
            allowed, idle = allowed + 1, 0
        if idle > JOB["patience"]:
            raise ProtocolFault(why_stalled(pins, sources, sinks, allowed))
        await pins.edge()
        cycle += 1
    await pins.edge()
    return {
        "started": [min(source.offered[event] for source in sources) for event in range(events)],
        "finished": [max(s.cycles[(event + 1) * s.beats - 1] for s in sinks) for event in range(events)],
        "bits": {name: beats[: events * s.beats] for s in sinks for name, beats in s.data.items()},
    }


async def settling_time(pins: Pins) -> int | None:
    """The most cycles that the ports with no flag take to follow a new event. None if they never move."""
    await pins.reset()
    names = [name for sink in JOB["sinks"] if not sink["valid"] for name in sink["data"]]
    sources = [Source(pins, job) for job in JOB["sources"]]
    changes, before = [], None
    for event in range(JOB["settle_events"]):
        for cycle in range(JOB["settle_cycles"]):
            for source in sources:
                source.taken = event
                source.offer(cycle, event + 1)
            await pins.half_cycle
            now = [pins.bits(name) for name in names]
            # During the first event the design is still filling.
            if event and now != before:
                changes.append(cycle)
            before = now
            await pins.edge()
    return max(changes, default=None)


@cocotb.test()
async def events_through_the_ports(dut: Any) -> None:
    pins, latency = Pins(dut), JOB["latency"]
    seen: dict[str, Any] = {}
    try:
        if JOB["settle_events"]:
            seen["settling"] = await settling_time(pins)
            latency = latency if seen["settling"] is None else seen["settling"]
        if JOB["alone"]:
            seen["alone"] = await transfer(pins, JOB["alone"], latency, alone=True)
        seen["together"] = await transfer(pins, JOB["events"], latency, alone=False)
    except ProtocolFault as fault:
        seen["fault"] = str(fault)
    Path("observed.json").write_text(json.dumps(seen), encoding="utf-8")
