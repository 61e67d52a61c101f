"""What `deploy` and `audit` are asked about a trigger's scores, and the integer thresholds that answer it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.errors import InputError
from blindmap.labels import Labels, find
from blindmap.metrics import Analysis, analyse, binomial_interval
from blindmap.metrics.binning import parse_binning
from blindmap.metrics.rates import check_alpha, hertz, operating_alphas
from blindmap.questions.columns import event_weight
from blindmap.report import Table
from blindmap.report.wording import rate


@dataclass(frozen=True)
class Questions:
    """As the options of `blindmap retention` of the same names."""

    alpha: tuple[float, ...] = ()
    rate: tuple[str, ...] = ()
    input_rate: str | None = None
    by: tuple[str, ...] = ()
    search: tuple[str, ...] = ()
    menu: tuple[str, ...] = ()
    weight: str | None = None

    def __post_init__(self) -> None:
        for alpha in self.alphas:
            check_alpha(alpha)
        if self.input_rate:
            hertz(self.input_rate)

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "Questions":
        """Removes its own keys from a call's keyword arguments. One value may stand for a list of one."""
        given = {
            name: value for name in cls.__annotations__ if (value := options.pop(name, None)) is not None
        }
        lists = given.keys() - {"input_rate", "weight"}
        given.update({name: tuple(np.atleast_1d(given[name]).tolist()) for name in lists})
        return cls(**given)

    def weighted_as(self, files: Sequence[Path]) -> "Questions":
        """With `weight` as the column that these files' events are weighted by, if any."""
        return replace(self, weight=event_weight(files, self.weight))

    @property
    def are_asked(self) -> bool:
        return self not in (Questions(), Questions(weight="none"))

    @property
    def alphas(self) -> list[float]:
        return operating_alphas(self.alpha, self.rate, self.input_rate)

    @property
    def columns(self) -> list[str]:
        """Those that are named."""
        names = [*(parse_binning(each)[0] for each in self.by), *self.search, *self.menu, self.weight]
        return list(dict.fromkeys(filter(None, names)))

    def analyse(
        self,
        classes: np.ndarray | Labels,
        scores: Mapping[str, np.ndarray],
        reference: str,
        columns: Mapping[str, np.ndarray],
        searched: Sequence[str] = (),
        **more: Any,
    ) -> Analysis:
        """The first of `scores` is the baseline. `searched` are the columns to search if none is named."""

        def picked(names: Sequence[str]) -> dict[str, np.ndarray]:
            return {(name := find(each, columns, "column")): columns[name] for each in names}

        edges = dict(map(parse_binning, self.by))
        return analyse(
            classes,
            scores,
            reference,
            self.alphas,
            baseline=next(iter(scores)) if len(scores) > 1 else None,
            by=picked(list(edges)),
            edges=edges,
            search=picked(self.search or searched),
            menu=picked(self.menu),
            weights=next(iter(picked([self.weight]).values())) if self.weight else None,
            input_rate=self.input_rate,
            skip_small=True,
            **more,
        )


def operating_points(
    analysis: Analysis | None,
    stage: str,
    step: float | None,
    given: Sequence[int],
    reference: tuple[np.ndarray, np.ndarray | None],
    judged: Mapping[str, np.ndarray],
    input_rate: str | None,
) -> list[dict[str, Any]]:
    """For each alpha of `analysis`, and each `given` code. The firmware fires if its code >= threshold_code.

    `reference` has the scores and weights that set the thresholds, and `judged` each other class's scores.
    A score with no `step` has no codes, and fires above a real `threshold`.
    """
    thresholds = (
        {row.alpha: row.threshold for row in analysis.rows if row.selector == stage} if analysis else {}
    )
    points: list[tuple[float | None, Any]] = [
        (a, round(x / step) + 1 if step else x) for a, x in thresholds.items()
    ]

    def fires(scores: np.ndarray, at: float) -> np.ndarray:
        return scores >= at * step if step else scores > at

    found = []
    for alpha, code in [*points, *((None, code) for code in given)]:
        looser, achieved, tighter = (
            float(np.average(fires(reference[0], code + n), weights=reference[1])) for n in (-1, 0, 1)
        )
        kept = {name: int(fires(scores, code).sum()) for name, scores in judged.items()}
        found.append(
            {
                "alpha": achieved if alpha is None else alpha,
                #: The integer to load. The firmware fires if its score's code is at least this.
                "threshold_code": step and code,
                "comparison": ">=" if step else ">",
                "threshold": code * (step or 1),
                #: The share of the background that fires.
                "achieved_alpha": achieved,
                "alpha_one_code_lower": step and looser,
                "alpha_one_code_higher": step and tighter,
                "rate_hz": input_rate and achieved * float(hertz(input_rate)),
                #: Unweighted counts of the signal events that fire.
                "kept": {
                    name: {
                        "events": k,
                        "of": len(judged[name]),
                        "ci": list(binomial_interval(k, len(judged[name]))),
                    }
                    for name, k in kept.items()
                },
            }
        )
    return found


def threshold_words(point: Mapping[str, Any]) -> str:
    if point["threshold_code"] is None:
        return f"score {point['comparison']} {point['threshold']!r}"
    return f"code {point['comparison']} {point['threshold_code']}"


def threshold_table(points: Sequence[Mapping[str, Any]], title: str = "Thresholds to load") -> Table:
    rows = [
        (
            f"{p['alpha']:.4g}" + (f" ({rate(p['rate_hz'])})" if p["rate_hz"] else ""),
            threshold_words(p),
            *(
                "-" if p[key] is None else f"{p[key]:.3g}"
                for key in ("achieved_alpha", "alpha_one_code_lower", "alpha_one_code_higher")
            ),
            "; ".join(f"{name}: {each['events']:,} of {each['of']:,}" for name, each in p["kept"].items()),
        )
        for p in points
    ]
    return Table(
        title, ("rate", "fires if", "achieved", "one code lower", "one code higher", "events kept"), rows
    )


def require_classes(questions: Questions, classes: int) -> None:
    if questions.are_asked and classes < 2:
        raise InputError("Rates, maps and searches need a background class and another. The data hold one.")
