"""The statistics of one seed's events, table by table. Equal columns are measured once."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import combinations, product
from typing import Any

import numpy as np

from blindmap.metrics import results
from blindmap.metrics.binning import Bin
from blindmap.metrics.detection import Retention, directional_gap, measure_retention
from blindmap.metrics.estimate import Estimate
from blindmap.metrics.events import CALIBRATION, Events
from blindmap.metrics.paired import Drift, Overlap, Overlaps, Pair, measure_drift, measure_second
from blindmap.metrics.ranking import Auc, measure_auc, measure_auc_change, measure_rank_correlation
from blindmap.metrics.rates import shortfall
from blindmap.metrics.resampling import draw_thresholds, share_above
from blindmap.metrics.sample import WEIGHT, ScoreSample
from blindmap.progress import track

# A curve stops where fewer background events would lie above the threshold, and its band would mislead.
CURVE_TAIL_EVENTS = 5


class Measurement:
    """`plan` is an `Analysis` whose tables are still empty: it names what to measure."""

    def __init__(
        self, plan: results.Analysis, events: Events, seed: int, menu: np.ndarray | None = None
    ) -> None:
        """`menu` marks the events that the existing triggers keep."""
        self._menu = menu
        self.plan, self.events, self.seed = plan, events, seed
        self._auc = cache(self._measure_auc)
        self._drift = cache(self._measure_drift)
        self._ranking = cache(self._measure_ranking)
        self._reference_correlation = cache(self._correlate_reference)
        self._overlaps = lru_cache(1)(self._prepare_overlaps)
        self._overlap = cache(self._measure_overlap)

    def _source(self, selector: str) -> str:
        return self.plan.same_as.get(selector, selector)

    def _sign(self, selector: str) -> int:
        return -1 if selector in self.plan.low_is_anomalous else 1

    def _references(self, a: str, b: str) -> Pair:
        return self.events.calibration(a, self.plan.reference), self.events.calibration(
            b, self.plan.reference
        )

    def _partners(self, a: str, b: str, partner: str) -> Pair:
        return self.events.evaluation(a, partner), self.events.evaluation(b, partner)

    def _retention(self, selector: str, reference: str, partner: str, alpha: float) -> Retention:
        samples = self.events.calibration(selector, reference), self.events.evaluation(selector, partner)
        return measure_retention(*samples, alpha, self.seed, self._sign(selector))

    def _kept(self, selector: str, sample: ScoreSample, alpha: float) -> Estimate:
        rng = np.random.default_rng(self.seed)
        thresholds = draw_thresholds(self.events.calibration(selector, self.plan.reference), alpha, rng)
        return Estimate.of(share_above(sample, thresholds, rng))

    def _pure(self, selector: str, rows: np.ndarray, alpha: float) -> Estimate | None:
        if self._menu is None:
            return None
        sample = self.events.subset(selector, rows)
        return self._kept(
            selector, ScoreSample(np.where(self._menu[rows], -np.inf, sample.values), sample.weights), alpha
        )

    def _measure_auc(self, selector: str, reference: str, partner: str) -> Auc:
        return measure_auc(self.events.ranked(selector, reference), self.events.evaluation(selector, partner))

    def _measure_drift(self, a: str, b: str, partner: str, alpha: float) -> Drift:
        return measure_drift(self._references(a, b), self._partners(a, b, partner), alpha, self.seed)

    def _measure_overlap(self, a: str, b: str, partner: str, alpha: float) -> Overlap:
        return self._overlaps(partner, alpha).of(*map(self.plan.distinct.index, (a, b)))

    def _prepare_overlaps(self, partner: str, alpha: float) -> Overlaps:
        references = [self.events.calibration(each, self.plan.reference) for each in self.plan.distinct]
        partners = [self.events.evaluation(each, partner) for each in self.plan.distinct]
        return Overlaps(references, partners, alpha, self.seed)

    def _correlate_reference(self, a: str, b: str) -> Estimate:
        return measure_rank_correlation(self._references(a, b), self.seed)

    def _measure_ranking(self, a: str, b: str, partner: str) -> dict[str, Any]:
        reference, partners = self.plan.reference, self._partners(a, b, partner)
        ranked = self.events.ranked(a, reference), self.events.ranked(b, reference)
        return {
            "auc_change": measure_auc_change(ranked, partners),
            "rank_correlation": measure_rank_correlation(partners, self.seed),
            "reference_rank_correlation": self._reference_correlation(a, b),
        }

    def _cases(self, subjects: Sequence, doing: str) -> Iterator[tuple]:
        cases = list(product(self.plan.partners, self.plan.alphas, subjects))
        return track(cases, doing, len(cases))

    def rows(self) -> Iterator[results.Row]:
        reference = self.plan.reference
        for partner, alpha, selector in self._cases(self.plan.selectors, "detection"):
            source, rate = self._source(selector), None
            if self.events.has_held_out(reference):
                rate = self._kept(source, self.events.evaluation(source, reference), alpha)
            yield results.Row(
                **vars(self._retention(source, reference, partner, alpha)),
                selector=selector,
                partner=partner,
                auc=self._auc(source, reference, partner),
                evaluation_alpha=rate,
                pure_alpha=self._pure(source, self.events.rows(reference, CALIBRATION), alpha),
                pure_detection=self._pure(source, self.events.rows(partner), alpha),
            )

    def drift(self) -> Iterator[results.DriftRow]:
        if (baseline := self.plan.baseline) is None:
            return
        stages = [name for name in self.plan.selectors if name != baseline]
        for partner, alpha, selector in self._cases(stages, "drift"):
            pair = self._source(baseline), self._source(selector)
            yield results.DriftRow(
                **vars(self._drift(*pair, partner, alpha)),
                **self._ranking(*pair, partner),
                baseline=baseline,
                selector=selector,
                partner=partner,
            )

    def overlap(self) -> Iterator[results.OverlapRow]:
        for partner, alpha, (a, b) in self._cases(list(combinations(self.plan.selectors, 2)), "overlap"):
            measured = self._overlap(self._source(a), self._source(b), partner, alpha)
            yield results.OverlapRow(**vars(measured), a=a, b=b, partner=partner)

    def second_selectors(self, firsts: Mapping[tuple[str, float], str]) -> Iterator[results.SecondRow]:
        for partner, alpha, second in self._cases(self.plan.distinct, "second selectors"):
            first = firsts[partner, alpha]
            if second != (source := self._source(first)):
                samples = self._references(source, second), self._partners(source, second, partner)
                measured = vars(measure_second(*samples, alpha, self.seed))
                measured["first_threshold"] *= self._sign(first)
                measured["second_threshold"] *= self._sign(second)
                yield results.SecondRow(**measured, first=first, second=second, partner=partner)

    def gaps(
        self, reverse: Mapping[tuple[str, str], str], alphas: Sequence[float]
    ) -> Iterator[results.GapRow]:
        reference = self.plan.reference
        for ((selector, partner), column), alpha in product(reverse.items(), alphas):
            forward = self._retention(selector, reference, partner, alpha)
            backward = self._retention(column, partner, reference, alpha)
            yield results.GapRow(
                **vars(directional_gap(forward, backward, self.seed)),
                selector=selector,
                reverse_selector=column,
                partner=partner,
                reverse_auc=self._auc(column, partner, reference),
            )

    def bins(self, maps: Mapping[tuple[str, str], Sequence[Bin]]) -> Iterator[results.BinRow]:
        for (column, partner), bins in track(maps.items(), "blind-spot maps", len(maps)):
            for selector, each in product(self.plan.distinct, bins):
                sample = self.events.subset(selector, each.rows & self.events.judged(partner))
                for alpha in self.plan.alphas if sample.total[WEIGHT] > 0 else ():
                    yield results.BinRow(
                        selector=selector,
                        partner=partner,
                        alpha=alpha,
                        column=column,
                        label=each.label,
                        low=each.low,
                        high=each.high,
                        events=sample.size,
                        centre=each.centre,
                        detection=self._kept(selector, sample, alpha),
                    )

    def curves(self, alphas: Sequence[float]) -> Iterator[results.CurvePoint]:
        for selector, partner, alpha in product(self.plan.distinct, self.plan.partners, alphas):
            reference = self.events.calibration(selector, self.plan.reference)
            if alpha in self.plan.alphas or not shortfall(reference, alpha / CURVE_TAIL_EVENTS):
                detection = self._kept(selector, self.events.evaluation(selector, partner), alpha)
                cut = self._sign(selector) * reference.cut(reference.budget(alpha))
                yield results.CurvePoint(
                    selector=selector, partner=partner, alpha=alpha, detection=detection, threshold=cut
                )
