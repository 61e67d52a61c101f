"""Saturations and wraps by layer. A remedy is named only if it was tried on the user's events, and worked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from blindmap.design import Design
from blindmap.emulation import OverflowCount, count_overflows
from blindmap.emulation.events import spread
from blindmap.emulation.trial import Trial, try_wider
from blindmap.graph import Graph
from blindmap.report import Table

# Training lets a quantizer clip a few values on purpose. A wrap is never harmless.
TOLERATED_SATURATION = 1e-3
MOST_TRIALS, TRIAL_EVENTS, TRIAL_PRODUCTS = 4, 20_000, 1 << 28
SATURATIONS_NAMED = 3


def layer_names(graph: Graph) -> dict[str, str]:
    """For each node, the layer that a user knows it as. One that the reader made up belongs to the next."""
    names, following = {}, ""
    for node in reversed(graph.nodes):
        own = node.name.partition("#")[0].rstrip(".")
        following = names[node.name] = following or own if re.fullmatch(r"tmp\d+", own) else own
    return names


@dataclass(frozen=True, eq=False)
class Overflows:
    graph: Graph
    counts: Sequence[OverflowCount]
    trials: dict[int, Trial] = field(default_factory=dict)
    """By the place in `counts`."""

    @classmethod
    def of(cls, design: Design, events: np.ndarray, are_the_users: bool) -> "Overflows":
        """Made-up events overflow by design, and so give no reason to change anything."""
        graph, rows = design.graph, design.runner.network_rows(events)
        counts = count_overflows(graph, rows)
        notable = sorted(
            (n for n, x in enumerate(counts) if _is_notable(x)), key=lambda n: not counts[n].wraps
        )
        if not (are_the_users and notable):
            return cls(graph, counts)
        some = spread(len(rows), min(TRIAL_EVENTS, TRIAL_PRODUCTS // (graph.products + 1)))
        before = counts if len(some) == len(rows) else count_overflows(graph, rows[some])

        def fires(outputs: np.ndarray) -> np.ndarray:
            return design.runner.scores(events[some], outputs) >= min(design.thresholds) * design.score_step

        tried = {
            n: try_wider(graph, rows[some], before, counts[n], fires if design.thresholds else None)
            for n in notable[:MOST_TRIALS]
        }
        return cls(graph, counts, {n: trial for n, trial in tried.items() if trial})

    @cached_property
    def _names(self) -> dict[str, str]:
        return layer_names(self.graph)

    def warnings(self) -> list[str]:
        """Every wrap, and the layers that saturate most."""
        saturating = [x for x in self.counts if _is_notable(x) and not x.wraps]
        lesser = sorted(saturating, key=lambda x: -x.saturations / x.values)[SATURATIONS_NAMED:]
        said = []
        for n, count in enumerate(self.counts):
            if _is_notable(count) and count not in lesser:
                hits, verb = count.wraps + count.saturations, "wraps" if count.wraps else "saturates"
                said.append(
                    f"Layer {self._names[count.layer]!r} {verb} {hits:,} of {count.values:,} values "
                    f"({hits / count.values:.2%}) in its {count.where}, {count.format}. {self._tried(n)}"
                )
        if lesser:
            said.append(
                f"The table of overflows has {len(lesser)} more saturations. They do no harm if the model "
                "was trained with them."
            )
        return list(map(str.rstrip, said))

    def _fix(self, number: int) -> str:
        """Weights were trained with a saturation in place, so only a wrap is known to be a fault."""
        trial = self.trials.get(number)
        if not (trial and self.counts[number].wraps and trial.changed) or trial.worsened or trial.lost:
            return ""
        return (
            f"Give it {trial.wider}: in the emulator, that ends it on these events, and nothing else "
            "overflows more."
        )

    def _tried(self, number: int) -> str:
        if not (trial := self.trials.get(number)) or self._fix(number):
            return self._fix(number)
        if trial.worsened:
            effect = f"{self._names[trial.worsened[0]]!r} then overflows more"
        elif trial.lost or trial.gained:
            effect = f"{trial.lost:,} events then stop firing, and {trial.gained:,} start"
        else:
            effect = f"it changes the outputs of {trial.changed:,} events"
        return f"{trial.wider} was tried in the emulator: {effect}."

    def to_json(self) -> list[dict[str, Any]]:
        keys = ("where", "values", "saturations", "wraps")
        return [
            {
                "layer": self._names[c.layer],
                **{key: getattr(c, key) for key in keys},
                "format": str(c.format),
                "fix": self._fix(n),
            }
            for n, c in enumerate(self.counts)
        ]

    def table(self, only_met: bool = False) -> Table:
        rows = []
        for c in (c for c in self.counts if c.wraps + c.saturations or not only_met):
            place = self._names[c.layer] + ("" if c.where == "result" else f" ({c.where})")
            rows.append((place, c.format, f"{c.values:,}", f"{c.saturations:,}", f"{c.wraps:,}"))
        header = ("layer", "format", "values", "saturations", "wraps")
        return Table("Overflows (layers not listed cannot overflow)", header, rows)


def _is_notable(count: OverflowCount) -> bool:
    return bool(count.wraps) or count.saturations > TOLERATED_SATURATION * count.values
