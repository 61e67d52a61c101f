"""A run's statistics as plain records: a row for each seed, and a summary over the seeds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from blindmap.battery.comparisons import Comparisons, distillations, overlaps
from blindmap.battery.hypotheses import Evidence, judge
from blindmap.battery.outcome import FinishedCells
from blindmap.battery.packets import Packets, measure, pool, quantities
from blindmap.battery.plan import NULL
from blindmap.battery.registration import Frozen, Registration
from blindmap.metrics import Estimate
from blindmap.metrics.distributions import distributions
from blindmap.metrics.sample import ScoreSample
from blindmap.progress import track

FORMAT = 1
Record = dict[str, Any]


@dataclass(frozen=True)
class BatteryResults:
    summary: Record
    rows: list[Record]
    distributions: list[Record]


def gather(outcome: FinishedCells, registration: Registration, frozen: Frozen) -> BatteryResults:
    plan, layout, packets = outcome.plan, outcome.layout, measure(outcome)
    evidence = Evidence(
        packets, overlaps(outcome), distillations(outcome), outcome.descriptions, plan.complexity_axis
    )
    rows, cells = _packet_records(outcome, packets)
    summary = {
        "format": FORMAT,
        "name": plan.name,
        "hash": frozen.hash,
        "registered": frozen.hash == registration.registered.hash,
        "registered_hash": registration.registered.hash,
        "plan_hash": frozen.plan_hash,
        #: Each one's verdict and parts.
        "hypotheses": judge(evidence, plan.hypotheses),
        "seeds": plan.seeds,
        "alphas": plan.alphas,
        "pairs": plan.pairs,
        "complexity_axis": plan.complexity_axis,
        "trained_cells": sum(not setting.bits for setting in layout.settings) * len(plan.seeds),
        "deployed_cells": sum(bool(setting.bits) for setting in layout.settings) * len(plan.seeds),
        "cpu_seconds": round(outcome.seconds),
        "failures": [{"task": label, "reason": reason} for label, reason in outcome.failures.items()],
        "data": [
            {"class": name, "kind": each.kind, "hash": each.hash, "origin": each.origin}
            | {split: len(rows) for split, rows in each.rows.items()}
            for name, each in layout.classes.items()
        ],
        #: The stages' mismatches.
        "agreement": [
            {**setting._asdict(), "seed": seed, "stage": stage, **counts}
            for (setting, seed), stages in outcome.agreement.items()
            for stage, counts in stages.items()
        ],
        "convergence": [
            {**setting._asdict(), "seed": seed, "converged": found["converged"], **_plain(found["figures"])}
            for (setting, seed), found in outcome.convergence.items()
        ],
        "complexity": [
            dict(zip(("reference", "representation", "partner"), names, strict=True))
            | {"separation": found.separation, "separation_ci": found.separation_ci}
            | {"of_reference": _plain(found.reference), "of_partner": _plain(found.partner)}
            for names, found in outcome.descriptions.items()
        ],
        #: Pooled over seeds.
        "cells": cells,
        "distillation": _pooled(evidence.distillations),
        "overlap": _pooled(evidence.overlaps),
    }
    return BatteryResults(summary, rows, list(_distributions(outcome)))


def _plain(values: Record, ends: bool = False) -> Record:
    """An estimate `x` gains `x_ci`, or with `ends` `x_low` and `x_high`. What is undefined is None."""

    def number(value: float | None) -> float | None:
        return float(value) if value is not None and math.isfinite(value) else None

    record: Record = {}
    for name, value in values.items():
        record[name] = number(value)
        if isinstance(value, Estimate):
            low, high = map(number, value.ci)
            record |= {f"{name}_low": low, f"{name}_high": high} if ends else {f"{name}_ci": [low, high]}
    return record


def _packet_records(outcome: FinishedCells, packets: Packets) -> tuple[list[Record], list[Record]]:
    rows, cells, axis = [], [], outcome.plan.complexity_axis
    for case, by_seed in track(packets.items(), "pooling seeds", len(packets)):
        measured = {seed: quantities(packets, case, seed) for seed in by_seed}
        found = outcome.descriptions.get((*case.setting[:2], case.partner))
        described = {
            "separation": found and found.separation,
            "reference_complexity": float(found.reference[axis])
            if found and axis in found.reference
            else None,
            "partner_complexity": float(found.partner[axis]) if found and axis in found.partner else None,
        }
        for seed, values in measured.items():
            converged = by_seed[seed].converged
            rows.append(
                case.names | {"seed": seed, "converged": converged} | _plain(values, True) | described
            )
        seeds = {"seeds": len(by_seed), "unconverged": sum(not each.converged for each in by_seed.values())}
        cells.append(case.names | seeds | _plain(pool(list(measured.values()))))
    return rows, cells


def _pooled(comparisons: Comparisons) -> list[Record]:
    return [
        between._asdict()
        | {"seeds": len(by_seed), "unconverged": sum(not each.converged for each in by_seed.values())}
        | _plain(pool([each.quantities for each in by_seed.values()]))
        for between, by_seed in comparisons.items()
    ]


def _distributions(outcome: FinishedCells) -> Iterator[Record]:
    """Of the float stage or the emulator, as the mean over the seeds."""
    for setting, partners in outcome.layout.settings.items():
        stage, seeds = "emulator" if setting.bits else "float", outcome.seeds(setting)
        scores = [outcome.stages(setting, seed)[stage] for seed in seeds]
        samples = {
            name: [ScoreSample(each.of(name).astype(float)) for each in scores] for name in (NULL, *partners)
        }
        for found in distributions(setting.family, samples, [], 1) if seeds else ():
            name = setting.reference if found.name == NULL else found.name
            histogram = {"edges": found.edges, "shares": found.shares, "logarithmic": found.logarithmic}
            yield {**setting._asdict(), "stage": stage, "class": name, **histogram}
