"""How often the 95% intervals hold the truth, on simulated Gaussian scores whose truth is known exactly."""

import argparse
import math
from collections import defaultdict
from typing import Any

import numpy as np
from scipy.integrate import quad
from scipy.special import ndtr, ndtri

from blindmap import metrics

EVENTS, ALPHA = 20_000, 1e-3
SHIFTS = (3.0, 2.8)  # Of the signal class, in the two selectors' scores.
STEP = 1 / 16  # 256 codes from -8 to 8.
CASES = {  # Correlation of the two scores, whether they have 8 bits, and whether events have weights.
    "continuous, rho 0.5": (0.5, False, False),
    "continuous, rho 0.9": (0.9, False, False),
    "continuous, rho 0.99": (0.99, False, False),
    "8-bit, rho 0.9": (0.9, True, False),
    "8-bit, rho 0.99": (0.99, True, False),
    "weighted, rho 0.9": (0.9, False, True),
}


def truths(rho: float, eight_bit: bool) -> dict[str, float]:
    cut = ndtri(1 - ALPHA)
    if eight_bit:
        cut = math.ceil(cut / STEP) * STEP
    a, b = (cut - shift for shift in SHIFTS)
    q_ab, _ = quad(lambda x: math.exp(-x * x / 2) * ndtr((b - rho * x) / math.sqrt(1 - rho**2)), -np.inf, a)
    return {
        "detection": ndtr(-a),
        "drift": ndtr(b) - ndtr(a),
        "fixed drift": ndtr(b) - ndtr(a),
        "excess": q_ab / math.sqrt(2 * math.pi) - ndtr(a) * ndtr(b),
        "binomial": ndtr(-a),
    }


def scores(rng: np.random.Generator, rho: float, eight_bit: bool, shifts: tuple[float, float]) -> list:
    x, noise = rng.normal(size=(2, EVENTS))
    pair = [x + shifts[0], rho * x + math.sqrt(1 - rho**2) * noise + shifts[1]]
    return [np.clip(np.ceil(each / STEP), -128, 127) for each in pair] if eight_bit else pair


def intervals(rng: np.random.Generator, rho: float, eight_bit: bool, weighted: bool) -> dict[str, tuple]:
    reference, partner = scores(rng, rho, eight_bit, (0, 0)), scores(rng, rho, eight_bit, SHIFTS)
    weights: dict[str, Any] = {
        f"{role}_weights": rng.lognormal(0, 0.5, EVENTS) for role in ("reference", "partner") if weighted
    }
    seed = int(rng.integers(2**32))
    alone = metrics.retention(reference[0], partner[0], ALPHA, seed, **weights)
    drift = metrics.drift(reference, partner, ALPHA, seed, **weights)
    return {
        "detection": alone.detection_ci,
        "drift": drift.drift.ci,
        "fixed drift": drift.fixed_drift.ci,
        "excess": metrics.overlap(reference, partner, ALPHA, seed, **weights).excess.ci,
        # The control: an interval that ignores the threshold's noise must fail this study.
        "binomial": metrics.binomial_interval(round(alone.detection * EVENTS), EVENTS),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300)
    trials = parser.parse_args().trials
    error = math.sqrt(0.95 * 0.05 / trials)
    print(f"Coverage at N = {EVENTS:,} a class, alpha = {ALPHA:g}; {trials} trials each (+- {error:.1%})")
    for number, (name, (rho, eight_bit, weighted)) in enumerate(CASES.items()):
        rng, truth = np.random.default_rng(number), truths(rho, eight_bit)
        covered: dict[str, int] = defaultdict(int)
        for _ in range(trials):
            for quantity, (low, high) in intervals(rng, rho, eight_bit, weighted).items():
                covered[quantity] += low <= truth[quantity] <= high
        print(f"{name:22}", *(f" {quantity} {n / trials:.1%}" for quantity, n in covered.items()), flush=True)


if __name__ == "__main__":
    main()
