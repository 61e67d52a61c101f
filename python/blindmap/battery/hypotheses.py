"""H1 to H7 as effects. Only converged cells count, and the null takes no part."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import permutations
from statistics import NormalDist
from typing import Any

import numpy as np
from scipy.special import betaincinv

from blindmap.battery import plan as rules
from blindmap.battery.comparisons import Between, Comparisons
from blindmap.battery.effects import Part, Term, decide, mean_effect, size_of
from blindmap.battery.outcome import Description
from blindmap.battery.packets import CellStatistics, Condition, Packets, gap
from blindmap.metrics import Estimate, across_seeds, difference
from blindmap.metrics.estimate import DRAWS, SIGNED


@dataclass(frozen=True)
class Evidence:
    packets: Packets
    overlaps: Comparisons
    distillations: Comparisons
    descriptions: dict[tuple[str, str, str], Description]
    axis: str

    def cells(
        self, families: list[str], alpha: float, stage: str = "float"
    ) -> Iterator[tuple[Condition, int, CellStatistics]]:
        for case, by_seed in self.packets.items():
            wanted = (case.stage, case.alpha) == (stage, alpha) and case.setting.family in families
            if wanted and case.partner != rules.NULL:
                yield from ((case, seed, each) for seed, each in by_seed.items() if each.converged)

    def gap(self, case: Condition, seed: int) -> Estimate | None:
        both = (self.packets.get(each, {}).get(seed) for each in (case, case.reversed))
        return gap(self.packets, case, seed) if all(each and each.converged for each in both) else None

    def gap_sizes(self, family: str, alpha: float) -> dict[tuple[str, str, str, int], Estimate]:
        """By the two classes, representation and seed."""
        return {
            (case.setting.reference, case.partner, case.setting.representation, seed): size_of(signed)
            for case, seed, _ in self.cells([family], alpha)
            if case.setting.reference < case.partner and (signed := self.gap(case, seed)) is not None
        }

    def rise(self, case: Condition, min_separation: float) -> tuple[int, float]:
        """1 or -1 if the partner is clearly the more or the less complex, else 0; and their separation."""
        found = self.descriptions.get((*case.setting[:2], case.partner))
        if not found or self.axis not in found.partner or found.separation < min_separation:
            return 0, 0.0
        change = difference(found.partner[self.axis], found.reference[self.axis])
        return int(np.sign(change)) * change.excludes_zero, found.separation


def _smaller_gaps(evidence: Evidence, rule: rules.BaselineRule) -> Iterator[Part]:
    baseline = evidence.gap_sizes(rule.against, rule.alpha)
    for family in rule.families:
        sizes = evidence.gap_sizes(family, rule.alpha)
        terms = [
            Term(at[3], at[:2], difference(baseline[at], size))
            for at, size in sizes.items()
            if at in baseline
        ]
        yield Part(f"size of the gap, {rule.against} less {family}", rule.margin, *mean_effect(terms))


def _gaps(evidence: Evidence, rule: rules.Rule) -> Iterator[Part]:
    for family in rule.families:
        terms = [Term(at[3], at[:2], size) for at, size in evidence.gap_sizes(family, rule.alpha).items()]
        yield Part(f"size of the gap, {family}", rule.margin, *mean_effect(terms))


def _complexity(evidence: Evidence, rule: rules.ComplexityRule) -> Iterator[Part]:
    """Reversing a pair keeps its separation exactly. Two partners of one reference must be matched in it."""
    reversals: list[Term] = []
    sides: dict[tuple[Any, int], list[tuple[Condition, int, float, CellStatistics]]] = {}
    for case, seed, packet in evidence.cells(rule.families, rule.alpha):
        rise, apart = evidence.rise(case, rule.min_separation)
        sides.setdefault((case.setting, seed), []).append((case, rise, apart, packet))
        if rise < 0 and (signed := evidence.gap(case, seed)) is not None:
            reversals.append(Term(seed, (case.setting.reference, case.partner), signed))
    yield Part(
        "assimilation of a pair's simpler class, less its other's", rule.margin, *mean_effect(reversals)
    )
    matched = [
        Term(seed, (setting.reference, case.partner), difference(above.detection, below.detection))
        for (setting, seed), partners in sides.items()
        for (case, fall, near, below), (_, rise, far, above) in permutations(partners, 2)
        if fall < 0 < rise and abs(near - far) <= rule.separation_within
    ]
    if matched:
        yield Part("assimilation below one reference, less above it", rule.margin, *mean_effect(matched))


def _inheritance(evidence: Evidence, rule: rules.InheritanceRule) -> Iterator[Part]:
    """A student that misses nearly everything inherits nearly every miss, so phi must also beat chance."""
    close = [
        (seed, (between.reference, between.partner), each.quantities)
        for between, by_seed in evidence.distillations.items()
        if between.alpha == rule.alpha and between.b in rule.families
        for seed, each in by_seed.items()
        if each.converged
        and abs(each.quantities["teacher_auc"] - each.quantities["student_auc"]) <= rule.auc_within
    ]
    for name, key, margin in (
        ("share of the teacher's misses inherited", "inherited_misses", rule.margin),
        ("phi of the teacher's and student's misses", "phi", rule.phi_margin),
    ):
        yield Part(name, margin, *mean_effect(Term(seed, pair, found[key]) for seed, pair, found in close))


def expected_drift(detection: float, area: float, new_area: float) -> float:
    """The drift if the partner's scores, taken as normal, only slid by what the change in AUC implies."""
    unit = NormalDist()
    was, before, after = (unit.inv_cdf(min(max(p, 1e-6), 1 - 1e-6)) for p in (detection, area, new_area))
    return detection - unit.cdf(was + 2**0.5 * (after - before))


def _drift(evidence: Evidence, rule: rules.DriftRule) -> Iterator[Part]:
    unexplained: dict[int, list[bool]] = {}
    for case, seed, packet in evidence.cells(rule.families, rule.alpha, "emulator"):
        before = evidence.packets[case._replace(setting=case.setting.trained, stage="float")][seed]
        if packet.drift is not None and before.detection >= rule.min_detection:
            expected = expected_drift(before.detection, before.auc, packet.auc)
            unexplained.setdefault(seed, []).append(not packet.drift.ci[0] <= expected <= packet.drift.ci[1])
    quantiles = np.arange(1, DRAWS + 1) / (DRAWS + 1)
    shares = [
        Estimate.from_draws(
            sum(each) / len(each), betaincinv(sum(each) + 0.5, each.count(False) + 0.5, quantiles)
        )
        for each in unexplained.values()
    ]
    effect, cells = across_seeds(shares) if shares else None, sum(map(len, unexplained.values()))
    yield Part("share of cells whose drift the AUC does not explain", rule.margin, effect, cells)


def _plurality(evidence: Evidence, rule: rules.BaselineRule) -> Iterator[Part]:
    def phi(between: Between, a: str, b: str, seed: int) -> Estimate | None:
        found = evidence.overlaps.get(between._replace(a=a, b=b), {}).get(seed)
        return found.quantities["phi"] if found and found.converged else None

    for family in rule.families:
        terms = []
        for at, by_seed in evidence.overlaps.items():
            for seed in by_seed if at.alpha == rule.alpha and {at.a, at.b} == {family, rule.against} else ():
                first, second, across = (
                    phi(at, a, b, seed) for a, b in ((at.a, at.a), (at.b, at.b), at[-2:])
                )
                if first is not None and second is not None and across is not None:
                    within = Estimate.from_draws(
                        (first + second) / 2, (first.draws + second.draws) / 2, SIGNED
                    )
                    terms.append(Term(seed, (at.reference, at.partner), difference(within, across)))
        name = f"phi within a family, less between {rule.against} and {family}"
        yield Part(name, rule.margin, *mean_effect(terms), tries=len(rule.families))


# The claim, its parts, and whether it needs all of them or any one.
_HYPOTHESES: dict[str, tuple[str, Callable[[Evidence, Any], Iterator[Part]], bool]] = {
    "H1": ("The directional gap belongs to reconstruction", _smaller_gaps, True),
    "H2": ("The gap appears across families", _gaps, True),
    "H3": ("Normalized autoencoders shrink the gap", _smaller_gaps, True),
    "H4": ("Simpler classes are assimilated more", _complexity, True),
    "H5": ("Students inherit their teachers' misses", _inheritance, True),
    "H6": ("Deployment moves retention in ways that AUC does not show", _drift, True),
    "H7": ("Some different families share fewer misses than one family's seeds", _plurality, False),
}


def judge(evidence: Evidence, hypotheses: rules.Hypotheses) -> dict[str, dict[str, Any]]:
    verdicts = {}
    for label, (claim, parts_of, needs_all) in _HYPOTHESES.items():
        rule = getattr(hypotheses, label.lower())
        parts = list(parts_of(evidence, rule)) if rule else []
        verdict, deciding = decide(parts, needs_all)
        verdicts[label] = {
            "claim": claim,
            **_record(deciding),
            "verdict": verdict,
            "rule": rule and rule.model_dump(),
            "parts": [_record(part) | {"verdict": part.verdict, "terms": part.terms} for part in parts],
        }
    return verdicts


def _record(part: Part | None) -> dict[str, Any]:
    if part is None:
        return dict.fromkeys(("effect_is", "effect", "effect_ci", "margin"))
    effect = None if part.effect is None else float(part.effect)
    return {
        "effect_is": part.name,
        "effect": effect,
        "effect_ci": part.ci and list(map(float, part.ci)),
        "margin": part.margin,
    }
