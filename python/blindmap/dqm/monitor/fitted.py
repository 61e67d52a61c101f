"""Fitting the default rule to good runs: which of them are alike, and what each set did when left out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from blindmap.dqm.member import Member
from blindmap.dqm.monitor.conditions import MIN_SCATTERED, NO_WIDER, LikeConditions, like_runs
from blindmap.dqm.monitor.false_alarms import FalseAlarms
from blindmap.dqm.monitor.validation import BLOCKS, CrossValidation, blocks_of
from blindmap.dqm.runs import Run
from blindmap.dqm.zscores import WINDOW


@dataclass(frozen=True)
class FittedRule:
    rule: LikeConditions
    checked: Sequence[CrossValidation]
    """One for each of the rule's own."""
    places: Sequence[list[int]]
    """Of the runs of each."""

    @classmethod
    def of(
        cls,
        runs: Sequence[Run],
        known: np.ndarray,
        floors: Sequence[float],
        members: Sequence[Member] = (),
        trained_on: Sequence[int | None] = (),
        spared: Sequence[bool] = (),
    ) -> "FittedRule":
        """The members serve the last run's set. `trained_on` has the place of each one's run, or None, and
        `spared` whether it never saw that run's last block."""
        sets, scattered = like_runs(runs, floors)
        places = [np.flatnonzero(sets == each).tolist() for each in range(sets.max() + 1)]
        wider = np.full(len(places), NO_WIDER)
        for pool in (scattered == each for each in range(scattered.max() + 1)):
            if len(pooled := np.unique(sets[pool])) >= MIN_SCATTERED:
                wider[pooled] = len(places)
                places.append(np.flatnonzero(pool).tolist())
        checked = []
        for number, own in enumerate(places):
            seen = [_place_in(own, *each) for each in zip(trained_on, spared, strict=True)]
            helping = len(members) if number == sets[-1] else 0
            checked.append(
                CrossValidation([runs[at] for at in own], members[:helping], seen[:helping], known, floors)
            )
        order = [(each, places[each].index(at), runs[at].number, at) for at, each in enumerate(sets)]
        return cls(LikeConditions([each.rule for each in checked], wider, np.array(order)), checked, places)

    def among(self, places: Sequence[int]) -> "FittedRule":
        """Its runs have these places among more."""
        runs = self.rule.runs.copy()
        runs[:, 3] = places
        own = [[places[at] for at in each] for each in self.places]
        return replace(self, rule=replace(self.rule, runs=runs), places=own)

    @property
    def newest(self) -> CrossValidation:
        return self.checked[self.rule.runs[-1, 0]]

    @property
    def widest(self) -> list[int]:
        """The rules that hold each run once, pooled where they can be."""
        return sorted(
            {own if wider == NO_WIDER else wider for own, wider in enumerate(self.rule.wider.tolist())}
        )


def _place_in(places: list[int], trained_on: int | None, is_spared: bool) -> int | None:
    """Of one member, as `CrossValidation` takes it."""
    if trained_on is None or trained_on not in places:
        return None
    return places.index(trained_on) if is_spared or len(places) > 1 else CrossValidation.SAW_ALL


def false_alarms(fitted: Sequence[FittedRule], runs: Sequence[Run], rate: float) -> FalseAlarms:
    """Of histograms that are each judged at `rate`. A window counts once, however many of them flag it."""
    flags: dict[tuple[int, int], bool] = {}
    for each in fitted:
        for own in each.widest:
            places = each.places[own] * (1 if len(each.places[own]) > 1 else BLOCKS)
            for at, part in zip(places, each.checked[own].false_alarms(rate), strict=False):
                for row, is_flagged in zip(
                    np.searchsorted(runs[at].lumisections, list(part)), part.values(), strict=True
                ):
                    flags[at, row // WINDOW] = flags.get((at, row // WINDOW), False) or is_flagged
    starts = [rows[0] // WINDOW for rows in blocks_of(runs[0])]
    parts: dict[int, list[bool]] = {}
    for (at, window), is_flagged in sorted(flags.items()):
        parts.setdefault(at if len(runs) > 1 else int(np.searchsorted(starts, window, "right")), []).append(
            is_flagged
        )
    by_runs = all(len(each.places[own]) > 1 for each in fitted for own in each.widest)
    return FalseAlarms.of([*map(np.array, parts.values())], "runs" if by_runs else "blocks")
