"""Trees with fixed-point inputs, thresholds and leaves, and choosing those formats."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from blindmap.errors import InputError
from blindmap.files import write_json
from blindmap.graph import Format, Overflow, Rounding
from blindmap.graph.format import fraction_bits
from blindmap.hls.event_sample import EventSample, Yardstick
from blindmap.hls.exactness import Approximation
from blindmap.hls.precision import (
    AS_GIVEN,
    FEWEST_COUNTED,
    MAX_DERIVED_WIDTH,
    ChosenPrecision,
    fewest_bits,
    integer_bits,
)
from blindmap.hls.values import rounded_to
from blindmap.trees.ensemble import TreeEnsemble, TreeModel
from blindmap.trees.libraries import conifer_dictionary
from blindmap.trees.made_events import between_cuts

PROBED_EVENTS = 1000
BATCH_EVENTS = 1 << 14
# Events whose values all need no more fraction bits than this are on a grid, as a trigger's are.
GRID_BITS = 12
MAX_MARKER = 2.0**24


@dataclass(frozen=True, eq=False)
class RoundedTrees:
    """The `quantized` stage of a tree model: each rounded tree is walked from its root, in NumPy."""

    name: str
    model: TreeEnsemble
    input: Format
    threshold: Format
    score: Format
    suffix = ".json"

    @classmethod
    def of(cls, source: TreeModel, input: Format, threshold: Format | None, score: Format) -> "RoundedTrees":
        """With no format of their own, thresholds part the input's values as the library's do."""
        given = source.ensemble

        def cuts(thresholds: np.ndarray) -> np.ndarray:
            if threshold:
                return rounded_to(thresholds, threshold)
            first_right = np.ceil(given.first_right(thresholds).astype(np.float64) / input.step)
            return np.clip(first_right - given.ties_go_left, input.min_code, input.max_code) * input.step

        trees = [
            [replace(t, threshold=cuts(t.threshold), value=rounded_to(t.value, score)) for t in each]
            for each in given.trees
        ]
        scale = float(rounded_to(np.array([given.scale]), score)[0])
        if (missing := given.missing) is not None:
            if not input.min_code < missing / input.step < input.max_code:
                raise InputError(f"The missing marker, {missing:g}, does not lie inside {input}. Widen that.")
            missing = float(rounded_to(np.array([missing]), input)[0])
        rounded = replace(
            given, trees=trees, start=rounded_to(given.start, score), scale=scale, missing=missing
        )
        return cls(source.name, rounded, input, threshold or input, score)

    @property
    def precisions(self) -> dict[str, str]:
        """In conifer's words."""
        formats = {
            "input": self.input,
            "threshold": self.threshold,
            "score": self.score,
            "weight": "ap_fixed<2,2>",
        }
        return {f"{role}_precision": str(to) for role, to in formats.items()}

    def predict(self, rows: np.ndarray) -> np.ndarray:
        parts = []
        for batch in np.array_split(rows.astype(np.float64), -(-len(rows) // BATCH_EVENTS)):
            total = self._sum(self.model.tree_scores(rounded_to(batch, self.input)))
            parts.append(
                rounded_to(rounded_to(total + self.model.start, self.score) * self.model.scale, self.score)
            )
        return np.concatenate(parts)

    def _sum(self, scores: np.ndarray) -> np.ndarray:
        """In conifer's order, which matters if the score saturates."""
        if len(scores) == 1:
            return scores[0]
        half = 1 << ((len(scores) - 1).bit_length() - 1)
        return rounded_to(self._sum(scores[:half]) + self._sum(scores[half:]), self.score)

    def trace(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {"score": self.predict(rows)}

    def without_quantizers(self) -> "RoundedTrees":
        return self

    def save(self, path: Path) -> None:
        """As conifer's JSON."""
        config = {"backend": "xilinxhls", "output_dir": "hls", "project_name": "trees"} | self.precisions
        write_json(path, conifer_dictionary(self.model) | {"config": config})


def round_trees(
    source: TreeModel, approximation: Approximation, sample: EventSample | None
) -> tuple[RoundedTrees, ChosenPrecision]:
    """A format is the one that the user names, else that of a conifer model, else derived."""
    given, ensemble = dict(approximation.named), source.ensemble
    if unknown := given.keys() - {"input", "threshold", "score"}:
        raise InputError(
            f"A tree model takes a precision for input, threshold or score, not {unknown.pop()!r}."
        )
    if approximation.precision:
        given = dict.fromkeys(("input", "score"), approximation.precision) | given
    own = {role: to for role, to in source.formats.items() if role != "threshold" or "input" not in given}
    given = own | given
    port = given.get("input") or _input_format(ensemble, sample)
    measured = yardstick_of(source, sample)
    total = max(integer_bits(1.01 * ensemble.reach), 1)
    spread = measured.expected.std(axis=0).max()

    def build(bits: int) -> tuple[RoundedTrees, np.ndarray]:
        fraction = int(np.clip(bits + 2 - integer_bits(spread), 0, MAX_DERIVED_WIDTH - total))
        score = given.get("score") or Format(True, total, fraction, Rounding.RND_CONV, Overflow.WRAP)
        rounded = RoundedTrees.of(source, port, given.get("threshold"), score)
        return rounded, rounded.predict(measured.events)

    if "score" in given:
        rounded, outputs = build(0)
        errors = measured.errors(outputs)
    else:
        rounded, errors = fewest_bits(build, measured, approximation.budget)
    basis = "derived from the thresholds" if sample is None else "derived from the events"
    formats = {"input": rounded.input, "threshold": rounded.threshold, "score": rounded.score}
    return rounded, ChosenPrecision(
        formats, 0, AS_GIVEN if {"input", "score"} <= given.keys() else basis, *errors
    )


def yardstick_of(source: TreeModel, sample: EventSample | None) -> Yardstick:
    """The library's scores on the user's events, or else on some between the thresholds."""
    typical = sample.typical if sample else between_cuts(source.ensemble, PROBED_EVENTS)
    pool = sample.pool if sample else typical
    return Yardstick(typical, pool, source.predict if source.takes_batches else source.ensemble.scores)


def _input_format(ensemble: TreeEnsemble, sample: EventSample | None) -> Format:
    """One event on the wrong side of one cut is far out. So every float32 goes the library's way."""
    features, thresholds = ensemble.splits
    edges = ensemble.first_right(thresholds)
    marker = np.array([] if ensemble.missing is None else [ensemble.missing], np.float32)
    if (np.abs(marker) > MAX_MARKER).any():
        raise InputError(
            f"The missing marker, {marker[0]:g}, is too large for fixed point. Use one such as -999."
        )
    edges = np.concatenate([edges, marker, np.nextafter(marker, np.inf)])
    # An input that saturates past every threshold decides nothing differently.
    whole, fraction = max(integer_bits(np.abs(edges).max(initial=0)) + 1, 1), fraction_bits(edges)
    if sample and len(sample.typical) >= FEWEST_COUNTED:
        seen = np.vstack([sample.typical, sample.pool])[:, np.unique(features)]
        if not (np.ldexp(seen, GRID_BITS) % 1).any():
            fraction = min(fraction, max(fraction_bits(np.unique(seen)), fraction_bits(marker)))
    return Format(
        True, whole, int(np.clip(fraction, 0, max(MAX_DERIVED_WIDTH - whole, 0))), Rounding.TRN, Overflow.SAT
    )
