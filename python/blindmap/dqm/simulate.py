"""Simulated HE occupancy: a plausible stand-in for data that are not public, and no model of CMS.

A channel is hit in an event with probability 1 - exp(-gain x rate x pile-up), so its count is binomial in
the number of events. The rate rises towards the beam and falls with depth, so the map changes shape as the
luminosity falls. The number of events steps during a run, and the profile changes from run to run.

An `ideal` run is for the paper's tables: Poisson counts, a steady number of events, and no exposure.
"""

import numpy as np

from blindmap.dqm.exposure import BEAM, EVENTS, LUMINOSITY, unknown
from blindmap.dqm.geometry import hcal_endcap
from blindmap.dqm.runs import Run
from blindmap.errors import InputError

RUNS_2018, RUNS_2022 = 6, 20
CAMPAIGN_RUNS = RUNS_2018 + RUNS_2022
DEAD_IN_2018 = ("HEM15", "HEM16")
# Three days of beam; the longest fills last about two.
MAX_LUMISECTIONS = 12_000

# Sets how hard the task is: at this value, Z-scores with no network find about 3 in 4 faults of factor 0.9.
MEAN_EVENTS = 5_000
_GAIN_SPREAD = 0.08
_GAIN_STEP_BETWEEN_RUNS = 0.01
_GAIN_STEP_BETWEEN_YEARS = 0.10
_AGEING_A_RUN = 0.012
_PILEUP_LEFT_AT_END = 0.6
_JITTER = 0.01
# Both as in ten real lumisections of HCAL.
EVENT_STEP, _EVENT_JITTER = 1.4, 0.025
_LUMISECTIONS_A_STEP = 150
# Between runs. Three good runs of the CMS pixel detector differ by about this much in entries.
_LEVEL_SPREAD = 0.1
_PROFILE_SPREAD, _RING_SPREAD = 0.1, 0.02


def simulate_run(
    index: int = 0, lumisections: int = 1500, seed: int = 0, repeat: int = 0, *, ideal: bool = False
) -> Run:
    """Run `index` of the campaign on detector `seed`. Runs 0-5 are "2018", and 6-25 "2022".

    Each `repeat` is an independent recording of the same run, with the same gains and beam.
    """
    if not 0 <= index < CAMPAIGN_RUNS:
        raise InputError(f"The campaign has runs 1 to {CAMPAIGN_RUNS}, not {index + 1}.")
    if not 1 <= lumisections <= MAX_LUMISECTIONS:
        raise InputError(f"A simulated run has 1 to {MAX_LUMISECTIONS:,} lumisections, not {lumisections:,}.")
    if min(seed, repeat) < 0:
        raise InputError(f"A seed is 0 or more, not {min(seed, repeat)}.")
    first_pileup, mean_events = _beam(index, seed)
    noise = np.random.default_rng([seed, 3, index, repeat])
    pileup = first_pileup * _PILEUP_LEFT_AT_END ** np.linspace(0, 1, lumisections)
    pileup, events = (level * noise.normal(1, _JITTER, lumisections) for level in (pileup, mean_events))
    numbers = np.arange(1, lumisections + 1)
    if ideal:
        expected = events[:, None] * _gains(index, seed) * -np.expm1(-pileup[:, None] * _rates(index))
        counts = noise.poisson(expected).astype(np.int32)
        return Run(hcal_endcap(), counts, numbers, index + 1, True, expected.astype(np.float32))
    conditions = np.random.default_rng([seed, 4, index])
    more_pileup, more_events = conditions.lognormal(0, _LEVEL_SPREAD, 2)
    rates = _gains(index, seed) * _rates(index) * _profile(conditions)
    events = more_events * mean_events * _steps(lumisections, conditions)
    exposure = unknown(lumisections)
    exposure[:, EVENTS] = np.rint(events * noise.normal(1, _EVENT_JITTER, lumisections))
    exposure[:, LUMINOSITY], exposure[:, BEAM] = more_pileup * pileup, 1
    chance = -np.expm1(-exposure[:, [LUMINOSITY]] * rates)
    counts = noise.binomial(exposure[:, [EVENTS]].astype(np.int64), chance).astype(np.int32)
    expected = (exposure[:, [EVENTS]] * chance).astype(np.float32)
    return Run(hcal_endcap(), counts, numbers, index + 1, True, expected, exposure)


def _steps(lumisections: int, rng: np.random.Generator) -> np.ndarray:
    """The number of events, over its mean: it jumps between two levels, as when a prescale changes."""
    jumps = rng.random(lumisections) < 1 / _LUMISECTIONS_A_STEP
    jumps[rng.integers(lumisections)] = True
    return EVENT_STEP ** ((rng.integers(2) + jumps.cumsum()) % 2 - 0.5)


def _profile(rng: np.random.Generator) -> np.ndarray:
    """One run's own tilt along eta and depth, and its shift of each ring."""
    ieta, _, depth = hcal_endcap().coordinates.T
    rings = np.unique(ieta * 8 + depth, return_inverse=True)[1]
    tilt = rng.normal(0, _PROFILE_SPREAD, 2) @ (np.stack(_position()) - 0.5)
    return np.exp(tilt + rng.normal(0, _RING_SPREAD, rings.max() + 1)[rings])


def _beam(index: int, seed: int) -> tuple[float, float]:
    """Pile-up at the start of the run, relative to 2018's, and events a lumisection."""
    # After the shutdown occupancy starts 60% down, and ends above 2018's.
    ramp = 1.0 if index < RUNS_2018 else 1.1 - 0.5 * np.exp(-(index - RUNS_2018) / 3)
    pileup, events = ramp * np.random.default_rng([seed, 2, index]).lognormal(0, [0.05, 0.02])
    return pileup, MEAN_EVENTS * events


def _position() -> tuple[np.ndarray, np.ndarray]:
    """Each channel's place from the outer ring to the inner, and from the front to the back, in [0, 1]."""
    ieta, _, depth = hcal_endcap().coordinates.T
    return (abs(ieta) - 16) / 13, (depth - 1) / 6


def _rates(index: int) -> np.ndarray:
    forward, deep = _position()
    # New thresholds after the shutdown change the profile in depth.
    attenuation = 1.5 if index < RUNS_2018 else 1.3
    return 0.24 * np.exp(2.0 * forward - attenuation * deep)


def _gains(index: int, seed: int) -> np.ndarray:
    detector = hcal_endcap()
    forward, deep = _position()
    steps = np.full(CAMPAIGN_RUNS, _GAIN_STEP_BETWEEN_RUNS)
    steps[0], steps[RUNS_2018] = _GAIN_SPREAD, _GAIN_STEP_BETWEEN_YEARS
    log_steps = np.random.default_rng([seed, 1]).normal(size=(CAMPAIGN_RUNS, detector.size)) * steps[:, None]
    # Radiation darkens the scintillator most near the beam and at the front.
    ageing = _AGEING_A_RUN * index * forward**2 * (1 - deep)
    gains = np.exp(log_steps[: index + 1].sum(axis=0) - ageing)
    if index < RUNS_2018:
        gains[np.concatenate([detector.box(name) for name in DEAD_IN_2018])] = 0
    return gains
