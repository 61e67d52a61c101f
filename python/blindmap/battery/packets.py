"""Each cell's own statistics: retention, the reversed direction, and drift from its float stage."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from blindmap.battery.layout import Setting
from blindmap.battery.outcome import FinishedCells, Scores
from blindmap.battery.plan import NULL
from blindmap.metrics import Estimate, across_seeds, auc, auc_change, difference, drift, retention
from blindmap.progress import track


class Condition(NamedTuple):
    setting: Setting
    partner: str
    stage: str
    alpha: float

    @property
    def reversed(self) -> "Condition":
        return self._replace(
            setting=self.setting._replace(reference=self.partner), partner=self.setting.reference
        )

    @property
    def names(self) -> dict[str, Any]:
        return {**self.setting._asdict(), "partner": self.partner, "stage": self.stage, "alpha": self.alpha}


@dataclass(frozen=True)
class CellStatistics:
    """Of one seed. Drift is the rise in assimilation over the float stage, so a positive one is a loss."""

    converged: bool
    auc: Estimate
    detection: Estimate
    threshold: float
    achieved_alpha: float
    drift: Estimate | None = None
    auc_change: Estimate | None = None
    fixed_drift: float | None = None
    fixed_alpha: float | None = None


Packets = dict[Condition, dict[int, CellStatistics]]


def measure(outcome: FinishedCells) -> Packets:
    packets: Packets = {}
    settings = outcome.layout.settings
    for setting, partners in track(settings.items(), "measuring", len(settings)):
        for seed in outcome.seeds(setting):
            last: tuple[Scores, dict[tuple[str, float], CellStatistics]] | None = None
            for stage, scores in outcome.stages(setting, seed).items():
                # Equal scores have equal statistics.
                if last is None or not scores.equals(last[0]):
                    last = scores, dict(_measure(outcome, setting, seed, scores, [*partners, NULL]))
                for (partner, alpha), packet in last[1].items():
                    packets.setdefault(Condition(setting, partner, stage, alpha), {})[seed] = packet
    return packets


def _measure(
    outcome: FinishedCells, setting: Setting, seed: int, scores: Scores, partners: list[str]
) -> Iterator[tuple[tuple[str, float], CellStatistics]]:
    both = outcome.float_scores(setting, seed), scores
    for partner in partners:
        area, change = auc(scores.ranked_against(partner), scores.of(partner)), None
        judged = [each.of(partner) for each in both]
        if setting.bits and partner != NULL:
            change = auc_change([each.ranked_against(partner) for each in both], judged)
        for alpha in outcome.plan.alphas:
            kept = retention(scores.calibration, scores.of(partner), alpha, seed)
            converged = outcome.converged(setting, seed)
            packet = CellStatistics(
                converged, area, kept.detection, float(kept.threshold), kept.achieved_alpha
            )
            if change is not None:
                moved = drift([each.calibration for each in both], judged, alpha, seed)
                fixed, rate = float(moved.fixed_drift), float(moved.fixed_alpha)
                packet = replace(
                    packet, drift=moved.drift, auc_change=change, fixed_drift=fixed, fixed_alpha=rate
                )
            yield (partner, alpha), packet


def gap(packets: Packets, case: Condition, seed: int) -> Estimate | None:
    """Assimilation in this direction, less that in the other."""
    reverse = packets.get(case.reversed, {}).get(seed)
    return difference(reverse.detection, packets[case][seed].detection, seed) if reverse else None


def quantities(packets: Packets, case: Condition, seed: int) -> dict[str, float | None]:
    own, reverse = packets[case][seed], packets.get(case.reversed, {}).get(seed)
    return {
        **{name: value for name, value in vars(own).items() if name != "converged"},
        "assimilation": Estimate.from_draws(1 - own.detection, 1 - own.detection.draws),
        "reverse_auc": reverse and float(reverse.auc),
        "reverse_detection": reverse and float(reverse.detection),
        "reverse_assimilation": reverse and 1 - reverse.detection,
        "gap": gap(packets, case, seed),
    }


def pool(by_seed: list[dict[str, Any]]) -> dict[str, Any]:
    """The mean of each quantity over the seeds that have it. Estimates keep an interval."""
    pooled: dict[str, Any] = {}
    for name in by_seed[0]:
        values = [each[name] for each in by_seed if each[name] is not None and each[name] == each[name]]
        if values and isinstance(values[0], Estimate):
            pooled[name] = across_seeds(values)
        else:
            pooled[name] = sum(values) / len(values) if values else None
    return pooled
