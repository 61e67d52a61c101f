"""The blind map in an audit's sentences, pictures and JSON."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from blindmap.audit.blind_map import MOST_INPUTS, Mapper, Sweep, angle_bins
from blindmap.audit.part import AuditPart
from blindmap.design import Design
from blindmap.graph import Graph, Overflow, ops
from blindmap.graph.ranges import Accumulation, analyse
from blindmap.labels import listing
from blindmap.metrics.blind_spots import ENERGY_NAME
from blindmap.questions.overflows import layer_names
from blindmap.report import Plot, Section, Table
from blindmap.report.wording import joined

SHOWN_INPUTS = 6
OBJECTS_METHOD = (
    "One object is put into each event, at a random eta and phi, and its energy is raised until it "
    "saturates. It "
    "takes its place in its collection by pT. A jet or e/gamma changes the missing energy, unless it "
    "is balanced: "
    "then its recoil is taken to be too soft or too far forward to be seen as an object."
)
INPUTS_METHOD = (
    "One input at a time is set to the same value in every event, from its median to the most that "
    "its type holds."
)


@dataclass(frozen=True, eq=False)
class BlindMap:
    part: AuditPart
    sweeps: Sequence[Sweep] = ()
    is_level1: bool = False

    @property
    def leading(self) -> Sweep:
        """The jet that is kept least, or the input that moves the efficiency most."""
        if self.is_level1:
            return min((x for x in self.sweeps if "jet" in x.name), key=lambda x: x.efficiency[-1])
        return max(self.sweeps, key=lambda x: np.ptp(x.efficiency))

    @property
    def loss(self) -> Sweep | None:
        """Every trigger is meant to keep a hard jet. Not every one is meant to keep a muon."""
        if self.is_level1 and self.leading.is_hole:
            return self.leading
        return next(iter(_faults(self.sweeps, self.is_level1)), None)

    def in_words(self, briefly: bool = False) -> str:
        """What follows the design's name."""
        jet = self.leading
        if self.is_level1 and jet.is_hole:
            return (
                f"drops {1 - jet.efficiency[-1]:.0%} of events with {_an(jet.name)} of "
                f"{_at(jet, jet.values[-1])}"
            )
        if (loss := self.loss) and (fall := loss.fall):
            said = f"keeps less as {_an(loss.name) if self.is_level1 else loss.name} rises"
            ends = (
                f"{share:.0%} at {_at(loss, value)}"
                for share, value in zip(fall.efficiencies, fall.values, strict=True)
            )
            return said if briefly else f"{said}{fall.where and ', at '}{fall.where}: {', then '.join(ends)}"
        if not self.is_level1 and (falls := _falls(self.sweeps)):
            return f"keeps less as {falls[0].name} rises, which may be intended, since no wrap was seen"
        if not self.is_level1:
            return "keeps no less as any one input rises"
        kept, start = _plateau([x for x in self.sweeps if "jet" in x.name])
        lost = [_an(x.name) for x in self.sweeps if x.efficiency[-1] < 0.5 and not briefly]
        return f"keeps {kept} events with a jet of {start:g} GeV or more" + (
            f", but drops most with just {' or '.join(lost)} added" if lost else ""
        )


def _falls(sweeps: Sequence[Sweep]) -> list[Sweep]:
    return sorted(
        (x for x in sweeps if x.fall), key=lambda x: np.diff(x.fall.efficiencies)[0] if x.fall else 0
    )


def _faults(sweeps: Sequence[Sweep], is_level1: bool) -> list[Sweep]:
    """A fall along an energy, or one from a wrap. A tagger is meant to fall along its mass or its tau32."""
    return [
        each
        for each in _falls(sweeps)
        if is_level1 or ENERGY_NAME.search(each.name) or (each.fall and each.fall.example.cause == "wrap")
    ]


def _plateau(jets: Sequence[Sweep]) -> tuple[str, float]:
    """The share that is kept of the hardest jets, in words, and the energy from which it is."""
    start = max(x.values[np.flatnonzero(x.efficiency < x.efficiency[-1]).max(initial=-1) + 1] for x in jets)
    share = min(each.efficiency[-1] for each in jets)
    return "all" if share == 1 else f"{np.floor(share * 1000) / 10:g}% of", start


def blind_map(design: Design, base: np.ndarray, into: str, is_level1: bool, threads: int) -> BlindMap:
    """`into` says what the events of `base` are."""
    name, wrapping = design.name, wrapping_layers(design.graph)
    wraps = (
        "Range analysis cannot rule out a wrap in "
        f"{listing(dict.fromkeys(map(layer_names(design.graph).__getitem__, wrapping)))}."
        if wrapping
        else "It is proved that no wrap can occur, for any event within the inputs' formats."
    )
    if design.inputs.size > MOST_INPUTS:
        said = f"{name}: there is no blind map for over {MOST_INPUTS} inputs. {wraps}"
        return BlindMap(AuditPart({"blind_map": None}, [], [said], [], []))
    mapper = Mapper(design, base, threads)
    sweeps = mapper.objects() if is_level1 else list(mapper.inputs())
    mapper.confirm(sweeps)
    faults = _faults(sweeps, is_level1)
    falls = [*faults, *(each for each in _falls(sweeps) if each not in faults)]
    findings = _object_findings(name, mapper.threshold, sweeps, into) if is_level1 else []
    findings += [_fall_sentence(name, mapper.threshold, each, is_level1, into) for each in falls[:3]]
    method = (
        f"These events are made from {into}, and judged at code {mapper.threshold}. "
        f"{OBJECTS_METHOD if is_level1 else INPUTS_METHOD}"
    )
    shown = sweeps if is_level1 else [*falls, *(x for x in sweeps if not x.fall)][:SHOWN_INPUTS]
    plots = _object_plots(name, shown) if is_level1 else [_input_plot(name, shown)] if shown else []
    summary = {
        "threshold": mapper.threshold,
        "events": into,
        #: The layers that range analysis cannot show to be free of wraps.
        "may_wrap": wrapping,
        "sweeps": list(map(_json, sweeps)),
    }
    blocks: list[str | Table | Plot] = [
        method,
        *plots,
        _table(name, shown),
        wraps,
        "`blindmap prove` decides such questions for every event.",
    ]
    sections = [Section(f"Blind map: {name}", blocks)]
    found = BlindMap(AuditPart({"blind_map": summary}, findings, [], sections, []), sweeps, is_level1)
    has_hole = is_level1 and found.leading.is_hole
    alarms = findings[:1] if has_hole else findings[is_level1:][:1] if faults else []
    return replace(found, part=replace(found.part, alarms=alarms))


def wrapping_layers(graph: Graph) -> list[str]:
    """Those that range analysis cannot clear, for any event within the inputs' formats."""
    bounds = analyse(graph)

    def sums_wrap(name: str) -> bool:
        accumulator = getattr(graph[name].op, "accumulator", None)
        return bool(
            accumulator
            and accumulator.overflow is Overflow.WRAP
            and bounds[name].accumulation is not Accumulation.EXACT
        )

    inner = (node for node in graph.nodes if not isinstance(node.op, ops.Input))
    return [
        n.name
        for n in inner
        if sums_wrap(n.name) or (bounds[n.name].overflows and n.format.overflow is Overflow.WRAP)
    ]


def _at(sweep: Sweep, value: float) -> str:
    return f"{value:.5g} {sweep.unit}".rstrip()


def _object_findings(name: str, threshold: int, sweeps: Sequence[Sweep], into: str) -> list[str]:
    def lost(each: Sweep) -> str:
        return f"{1 - each.efficiency[-1]:.0%} with {_an(each.name)} of {_at(each, each.values[-1])}"

    jets, others = (
        [x for x in sweeps if "jet" in x.name],
        [x for x in sweeps if "jet" not in x.name and x.is_hole],
    )
    if holes := [each for each in jets if each.is_hole]:
        said = (
            f"{name} has a hole for hard jets. At code {threshold}, of {into} it drops "
            f"{joined(list(map(lost, holes)))}."
        )
    else:
        kept, start = _plateau(jets)
        said = (
            f"At code {threshold}, {name} keeps {kept.removesuffix(' of')} of {into} once a jet of "
            f"{start:g} GeV or more is put in."
        )
    return [f"{said} It drops {joined(list(map(lost, others)))}." if others else said]


def _an(called: str) -> str:
    return called if called.endswith("energy") else f"{'an' if called.startswith('e') else 'a'} {called}"


def _fall_sentence(name: str, threshold: int, sweep: Sweep, is_object: bool, into: str) -> str:
    fall = sweep.fall
    assert fall
    what = _an(sweep.name) if is_object else sweep.name
    cause = (
        f" One such event has a {fall.example.cause} in {fall.example.layer!r}." if fall.example.cause else ""
    )
    return (
        f"{name} keeps less as {what}{fall.where and ' at '}{fall.where} rises: {fall.efficiencies[0]:.0%} "
        f"of {into} at "
        f"{_at(sweep, fall.values[0])}, and {fall.efficiencies[1]:.0%} at {_at(sweep, fall.values[1])} "
        f"(code {threshold}).{cause}"
    )


def _json(sweep: Sweep) -> dict[str, Any]:
    return {
        "name": sweep.name,
        "unit": sweep.unit,
        "events": sweep.fires.shape[1],
        "values": sweep.values.tolist(),
        "efficiency": sweep.efficiency.tolist(),
        "is_hole": sweep.is_hole,
        "lost_at_top": sweep.lost_at_top and asdict(sweep.lost_at_top),
        "fall": sweep.fall and asdict(sweep.fall),
    }


def _table(name: str, sweeps: Sequence[Sweep]) -> Table:
    rows = [
        (
            x.name,
            _at(x, x.values[-1]),
            f"{x.fires[-1].sum():,} of {x.fires.shape[1]:,}",
            f"{x.efficiency.max():.1%}",
        )
        for x in sweeps
    ]
    return Table(f"What {name} keeps", ("swept", "up to", "kept there", "most at any value"), rows)


def _object_plots(name: str, sweeps: Sequence[Sweep]) -> list[Plot]:
    from blindmap.report.figures import drawing, new_figure

    @drawing
    def by_energy() -> Any:
        figure, (curves, worst) = new_figure(2)
        for sweep in sweeps:
            curves.plot(sweep.values, 100 * sweep.efficiency, label=sweep.name)
        curves.set(
            xscale="log", xlabel="energy of the added object [GeV]", ylabel="efficiency [%]", ylim=(-3, 103)
        )
        curves.legend()
        draw_map(worst, min((x for x in sweeps if "jet" in x.name), key=lambda x: x.efficiency[-1]), "eta")
        return figure

    @drawing
    def by_angle() -> Any:
        maps = [(sweep, angle) for sweep in sweeps for angle in sweep.angles]
        figure, panels = new_figure(len(maps), columns=3, width=3.8, height=2.7)
        for axes, each in zip(panels, maps, strict=True):
            draw_map(axes, *each)
        return figure

    return [
        Plot(
            f"blind-map-{name}", by_energy(), f"The share of events that {name} keeps with one object added."
        ),
        Plot(f"blind-map-angles-{name}", by_angle(), "The same for each object, by its eta and by its phi."),
    ]


def draw_map(axes: Any, sweep: Sweep, angle: str) -> None:
    edges, efficiency = angle_bins(sweep.fires, sweep.angles[angle])
    energies = np.concatenate([[0], (sweep.values[1:] + sweep.values[:-1]) / 2, sweep.values[-1:]])
    mesh = axes.pcolormesh(
        energies, edges, 100 * efficiency.T, vmin=0, vmax=100, cmap="viridis", rasterized=True
    )
    axes.set(xlabel=f"{sweep.name} [GeV]", ylabel=angle)
    axes.minorticks_off()
    axes.figure.colorbar(mesh, ax=axes, label="efficiency [%]").minorticks_off()


def _input_plot(name: str, sweeps: Sequence[Sweep]) -> Plot:
    from blindmap.report.figures import drawing, new_figure, plain, version_colour

    @drawing
    def draw() -> Any:
        figure, panels = new_figure(len(sweeps), columns=3, width=3.6, height=2.6)
        for axes, sweep in zip(panels, sweeps, strict=True):
            axes.plot(sweep.values, 100 * sweep.efficiency, color=version_colour(name))
            label = f"{sweep.name} [{sweep.unit}]" if sweep.unit else sweep.name
            axes.set(xlabel=plain(label), ylabel="efficiency [%]", ylim=(-3, 103))
        return figure

    return Plot(
        f"blind-map-{name}",
        draw(),
        "The share of events that fire along an input. Those where it falls most come first.",
    )
