"""Two selectors on the same events: a teacher and its student, two families, or two seeds of one family."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

from blindmap.battery.layout import Setting
from blindmap.battery.outcome import FinishedCells
from blindmap.metrics import auc, drift, overlap, rank_correlation
from blindmap.progress import track


class Between(NamedTuple):
    reference: str
    representation: str
    partner: str
    alpha: float
    a: str
    b: str


@dataclass(frozen=True)
class SharedMisses:
    converged: bool
    quantities: dict[str, Any]


Comparisons = dict[Between, dict[int, SharedMisses]]


def _judged_together(outcome: FinishedCells) -> Iterator[tuple[Setting, Setting, str]]:
    views: dict[tuple[str, str, str], list[Setting]] = {}
    for setting, partners in outcome.layout.settings.items():
        for partner in partners if not setting.bits else ():
            views.setdefault((setting.reference, setting.representation, partner), []).append(setting)
    for (*_, partner), settings in views.items():
        yield from ((a, b, partner) for a, b in combinations_with_replacement(settings, 2))


def overlaps(outcome: FinishedCells) -> Comparisons:
    """At the float stage. A family is compared with itself by taking each seed with the next."""
    found: Comparisons = {}
    cases = list(_judged_together(outcome))
    for a, b, partner in track(cases, "miss overlap", len(cases)):
        seeds = outcome.seeds(a, b)
        for first, second in zip(seeds, seeds[1:] + seeds[:1] if a == b else seeds, strict=True):
            if (a, first) == (b, second):
                continue
            both = outcome.float_scores(a, first), outcome.float_scores(b, second)
            converged = outcome.converged(a, first) and outcome.converged(b, second)
            for alpha in outcome.plan.alphas:
                shared = overlap([s.calibration for s in both], [s.of(partner) for s in both], alpha, first)
                shares = {name: float(getattr(shared, name)) for name in ("q_a", "q_b", "q_ab")}
                between = Between(a.reference, a.representation, partner, alpha, a.family, b.family)
                found.setdefault(between, {})[first] = SharedMisses(
                    converged, shares | {"excess": shared.excess, "phi": shared.phi}
                )
    return found


def distillations(outcome: FinishedCells) -> Comparisons:
    """`a` is the teacher, and `b` its student."""
    found: Comparisons = {}
    cases = [(a, b, partner) for a, b, partner in _judged_together(outcome) if outcome.teacher(b) == a]
    for teacher, student, partner in track(cases, "distillation", len(cases)):
        for seed in outcome.seeds(student):
            both = outcome.float_scores(teacher, seed), outcome.float_scores(student, seed)
            references, judged = [s.calibration for s in both], [s.of(partner) for s in both]
            areas = [float(auc(s.ranked_against(partner), s.of(partner))) for s in both]
            ranking = {
                "teacher_auc": areas[0],
                "student_auc": areas[1],
                "rank_correlation": rank_correlation(judged[0], judged[1]),
            }
            for alpha in outcome.plan.alphas:
                moved = drift(references, judged, alpha, seed)
                shared = overlap(references, judged, alpha, seed)
                between = Between(*student[:2], partner, alpha, teacher.family, student.family)
                found.setdefault(between, {})[seed] = SharedMisses(
                    outcome.converged(student, seed),
                    ranking
                    | {"assimilation_change": moved.drift, "inherited_misses": moved.inherited_misses}
                    | {"joint_miss": shared.q_ab, "excess": shared.excess, "phi": shared.phi},
                )
    return found
