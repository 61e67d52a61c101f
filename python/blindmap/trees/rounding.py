"""Trees with fixed-point inputs, thresholds and leaves, and choosing those formats."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from blindmap.errors import InputError
from blindmap.files import write_json
from blindmap.graph import Format, Overflow, Rounding
from blindmap.hls.exactness import Approximation
from blindmap.hls.precision import (
    MAX_DERIVED_WIDTH,
    ChosenPrecision,
    fewest_bits,
    integer_bits,
)
from blindmap.hls.values import rounded_to
from blindmap.trees.ensemble import LEAF, TreeEnsemble
from blindmap.trees.libraries import TreeModel, conifer_dictionary

PROBED_EVENTS = 1000
BATCH_EVENTS = 1 << 14
# One event on the wrong side of one cut is far out, so cuts get more bits than scores do.
EXTRA_CUT_BITS = 4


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
    def of(cls, source: TreeModel, input: Format, threshold: Format, score: Format) -> "RoundedTrees":
        given = source.ensemble
        trees = [
            [
                replace(t, threshold=rounded_to(t.threshold, threshold), value=rounded_to(t.value, score))
                for t in each
            ]
            for each in given.trees
        ]
        scale = float(rounded_to(np.array([given.scale]), score)[0])
        rounded = replace(given, trees=trees, start=rounded_to(given.start, score), scale=scale)
        return cls(source.name, rounded, input, threshold, score)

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


def round_trees(source: TreeModel, approximation: Approximation) -> tuple[RoundedTrees, ChosenPrecision]:
    """A format is the one that the user names, else that of a conifer model, else derived."""
    given, ensemble = dict(approximation.named), source.ensemble
    if unknown := given.keys() - {"input", "threshold", "score"}:
        raise InputError(
            f"A tree model takes a precision for input, threshold or score, not {unknown.pop()!r}."
        )
    everywhere = dict.fromkeys(("input", "score"), approximation.precision) if approximation.precision else {}
    given = dict(source.formats) | everywhere | given
    if "input" in approximation.named or approximation.precision:
        given["threshold"] = approximation.named.get("threshold", given["input"])
    sample = approximation.sample(ensemble.features)
    events = ensemble.events_near_cuts(PROBED_EVENTS) if sample is None else sample
    every, expected = ensemble.every_tree, source.predict(events.astype(np.float32))
    used = np.unique(np.concatenate([tree.feature[tree.left != LEAF] for tree in every]))
    spreads = events[:, used].std(axis=0)
    # An input that saturates past every threshold decides nothing differently.
    whole = integer_bits(max(np.abs(tree.threshold).max() for tree in every)) + 1
    most = np.abs(ensemble.start) + np.sum(
        [[np.abs(t.value).max() for t in each] for each in ensemble.trees], axis=0
    )
    total = max(integer_bits(1.01 * most.max() * max(abs(ensemble.scale), 1)), 1)

    def build(bits: int) -> tuple[RoundedTrees, np.ndarray]:
        fine = bits + EXTRA_CUT_BITS - integer_bits(spreads[spreads > 0].min(initial=2.0**whole))
        # conifer multiplies each input by 1 and adds it to 0, in the input's own format.
        cuts = Format(
            True, max(whole, 1), np.clip(fine, 0, MAX_DERIVED_WIDTH - whole), Rounding.TRN, Overflow.SAT
        )
        fraction = np.clip(bits + 2 - integer_bits(expected.std(axis=0).max()), 0, MAX_DERIVED_WIDTH - total)
        port = given.get("input") or cuts
        score = given.get("score") or Format(True, total, fraction, Rounding.RND_CONV, Overflow.WRAP)
        rounded = RoundedTrees.of(source, port, given.get("threshold") or port, score)
        return rounded, rounded.predict(events)

    rounded, error = fewest_bits(build, expected, approximation.budget)
    basis = "derived from the thresholds" if sample is None else "derived from the events"
    formats = {"input": rounded.input, "threshold": rounded.threshold, "score": rounded.score}
    return rounded, ChosenPrecision(
        formats, 0, "as given" if {"input", "score"} <= given.keys() else basis, error
    )
