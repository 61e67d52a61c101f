"""Does the firmware do what the framework's model does? Stages can agree and all be wrong."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from blindmap.errors import InputError

# So few decisions can change by chance alone, whatever share they are.
FEWEST_CHANGED = 3


@dataclass(frozen=True)
class FaithLimits:
    """How far firmware may depart from its framework."""

    min_rank_correlation: float = 0.99
    max_changed: float = 0.1
    """Of the events that either keeps at an operating point, the share that only one of them keeps."""

    def __post_init__(self) -> None:
        if not (-1 <= self.min_rank_correlation <= 1 and 0 <= self.max_changed <= 1):
            raise InputError("--min-rank-correlation is -1 to 1, and --max-changed a share from 0 to 1.")


@dataclass(frozen=True)
class Faithfulness:
    facts: dict[str, Any]
    """For summary.json."""
    failures: list[str]
    finding: str = ""

    @property
    def holds(self) -> bool | None:
        """None where there is no framework to follow."""
        return not self.failures if self.facts else None


def judge_faithfulness(
    scores: Mapping[str, np.ndarray],
    framework: str | None,
    reference: np.ndarray,
    alphas: list[float],
    limits: FaithLimits,
    stage: str = "hls",
) -> Faithfulness:
    """`scores` are by stage, and `stage` has the firmware's. `reference` marks the events that set cuts."""
    from scipy.stats import spearmanr

    firmware = scores[stage]
    varying = [each for each in ("quantized", "float") if each in scores and np.ptp(scores[each]) > 0]
    if not np.ptp(firmware) and varying:
        said = (
            f"The firmware's score is constant, {firmware[0]:g} on all {len(firmware):,} events, where the "
            f"{varying[0]} model's varies. Look for a format that saturates or rounds everything away."
        )
        return Faithfulness({"against": varying[0], "constant": True}, [said])
    if framework is None or framework not in scores:
        return Faithfulness({}, [])
    theirs, failures, points = scores[framework], [], []
    is_equal = np.array_equal(theirs, firmware)
    rank = 1.0 if is_equal else float(np.nan_to_num(spearmanr(theirs, firmware).statistic))
    if rank < limits.min_rank_correlation:
        failures.append(
            f"The firmware does not rank events as the {framework} model does: the rank correlation is "
            f"{rank:.4f}, under {limits.min_rank_correlation:g} (--min-rank-correlation)."
        )
    for alpha in alphas:
        cut = _threshold(theirs, theirs[reference], alpha)
        changed, kept = (
            int(op(theirs > cut, firmware > cut).sum()) for op in (np.logical_xor, np.logical_or)
        )
        points.append({"alpha": alpha, "threshold": cut, "changed": changed, "kept_by_either": kept})
        if changed >= FEWEST_CHANGED and changed > limits.max_changed * kept:
            failures.append(
                f"At the {framework} model's threshold for a rate of {alpha:g}, the firmware changes "
                f"{changed:,} of the {kept:,} decisions to keep an event, over {limits.max_changed:.0%} "
                "(--max-changed)."
            )
    changes = "".join(
        f", and changes {p['changed']:,} of {p['kept_by_either']:,} decisions at a rate of {p['alpha']:g}"
        for p in points[:1]
    )
    finding = f"The firmware follows the {framework} model with a rank correlation of {rank:.5f}{changes}."
    facts = {"against": framework, "constant": False, "rank_correlation": rank, "operating_points": points}
    return Faithfulness(facts | vars(limits), failures, "" if is_equal or failures else finding)


def _threshold(scores: np.ndarray, reference: np.ndarray, alpha: float) -> float:
    """Midway between two scores, so that events tied at one are not split by a last bit."""
    cut = np.quantile(reference, 1 - alpha, method="higher")
    above, below = scores[scores > cut], scores[scores < cut]
    return float((cut + (above.min() if above.size else below.max() if below.size else cut)) / 2)
