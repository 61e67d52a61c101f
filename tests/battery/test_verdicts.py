"""Each hypothesis, on evidence made to support it and on evidence made to contradict it."""

import pytest

from blindmap.battery.comparisons import Between, SharedMisses
from blindmap.battery.effects import Part, Term, decide, mean_effect
from blindmap.battery.hypotheses import Evidence, expected_drift, judge
from blindmap.battery.layout import Setting
from blindmap.battery.outcome import Description
from blindmap.battery.packets import CellStatistics, Condition
from blindmap.battery.plan import Hypotheses
from blindmap.metrics.estimate import UNBOUNDED, Estimate, normal_draws

SEEDS, ALPHA = range(5), 0.01


def near(value, error=0.004):
    return Estimate.from_draws(value, value + error * normal_draws(), UNBOUNDED)


def both_ways(family, forward, backward, converged=True, partner="q"):
    return {
        Condition(Setting(reference, "features", family), other, "float", ALPHA): {
            seed: CellStatistics(converged, near(0.8), near(detection), 0, ALPHA) for seed in SEEDS
        }
        for reference, other, detection in (("p", partner, forward), (partner, "p", backward))
    }


def verdict(label, families, margin=0.05, packets=None, overlaps=None, taught=None, described=None):
    rules = Hypotheses(**{label: {"alpha": ALPHA, "margin": margin, "families": families}})
    verdicts = judge(Evidence(packets or {}, overlaps or {}, taught or {}, described or {}, "entropy"), rules)
    found = verdicts.pop(label)
    assert {each["verdict"] for each in verdicts.values()} == {"not tested"}
    return found["verdict"], found["effect"] and round(found["effect"], 2)


def test_the_gap_hypotheses():
    packets = both_ways("ae", 0.5, 0.1) | both_ways("gmm", 0.3, 0.3) | both_ways("flow", 0.2, 0.6)
    assert verdict("H1", ["gmm"], packets=packets) == ("supported", 0.4)
    assert verdict("H1", ["gmm", "flow"], packets=packets) == ("contradicted", 0)
    assert verdict("H2", ["ae", "flow"], packets=packets) == ("supported", 0.4)
    assert verdict("H2", ["ae", "gmm"], packets=packets) == ("contradicted", 0)
    assert verdict("H2", ["ae"], 0.4, packets=packets) == ("inconclusive", 0.4)


def test_unconverged_cells_decide_nothing():
    packets = both_ways("ae", 0.5, 0.1) | both_ways("nae", 0.9, 0.1, False) | both_ways("wnae", 0.4, 0.4)
    assert verdict("H3", ["nae"], packets=packets) == ("not tested", None)
    assert verdict("H3", ["wnae"], packets=packets) == ("supported", 0.4)
    assert verdict("H3", ["nae", "wnae"], packets=packets) == ("inconclusive", 0.4)


def test_complexity_orients_the_gap_and_unseparated_pairs_do_not_count():
    def described(partner, entropy, separation=0.9):
        own, other = {"entropy": near(10)}, {"entropy": near(entropy)}
        return {
            ("p", "features", partner): Description(separation, (0, 1), own, other),
            (partner, "features", "p"): Description(separation, (0, 1), other, own),
        }

    packets = both_ways("ae", 0.5, 0.1)
    assert verdict("H4", ["ae"], packets=packets, described=described("q", 20)) == ("supported", 0.4)
    assert verdict("H4", ["ae"], packets=packets, described=described("q", 5)) == ("contradicted", -0.4)
    assert verdict("H4", ["ae"], packets=packets, described=described("q", 20, 0.55))[0] == "not tested"
    # A simpler partner of the same reference, which is the easier to find.
    packets |= both_ways("ae", 0.7, 0.9, partner="r")
    for separation, expected in ((0.88, ("contradicted", -0.2)), (0.7, ("supported", 0.3))):
        sides = described("q", 20) | described("r", 5, separation)
        assert verdict("H4", ["ae"], packets=packets, described=sides) == expected


def compared(a, b, **quantities):
    return {Between("p", "features", "q", ALPHA, a, b): dict.fromkeys(SEEDS, SharedMisses(True, quantities))}


@pytest.mark.parametrize(
    ("phi", "student_auc", "expected"),
    [(0.6, 0.8, "supported"), (0, 0.8, "contradicted"), (0.6, 0.6, "not tested")],
)
def test_inheritance_must_beat_chance_at_a_matched_auc(phi, student_auc, expected):
    found = {"teacher_auc": 0.8, "student_auc": student_auc, "inherited_misses": near(0.97), "phi": near(phi)}
    assert verdict("H5", ["student"], 0.8, taught=compared("ae", "student", **found))[0] == expected


@pytest.mark.parametrize(("new_auc", "expected"), [(0.8, ("supported", 1)), (0.7, ("contradicted", 0))])
def test_drift_counts_only_where_the_auc_does_not_explain_it(new_auc, expected):
    loss, packets = expected_drift(0.5, 0.8, 0.7), both_ways("ae", 0.5, 0.5)
    assert loss == pytest.approx(0.173, abs=1e-3)
    for bits in range(2, 12):
        packet = CellStatistics(True, near(new_auc), near(0.5 - loss), 0, ALPHA, near(loss))
        packets[Condition(Setting("p", "features", "ae", bits, 0), "q", "emulator", ALPHA)] = dict.fromkeys(
            SEEDS, packet
        )
    assert verdict("H6", ["ae"], 0.3, packets=packets) == expected


def test_one_diverse_family_is_enough_for_plurality():
    overlaps = {}
    for a, b, phi in [
        ("ae", "ae", 0.8),
        ("vae", "vae", 0.6),
        ("gmm", "gmm", 0.8),
        ("ae", "vae", 0.7),
        ("gmm", "ae", 0.3),
    ]:
        overlaps |= compared(a, b, phi=near(phi))
    assert verdict("H7", ["vae", "gmm"], overlaps=overlaps) == ("supported", 0.5)
    assert verdict("H7", ["vae"], overlaps=overlaps) == ("contradicted", 0)


def test_several_chances_widen_an_interval():
    parts = [Part("", 0, near(2.1, 1), 1, tries) for tries in (1, 4)]
    assert [decide([part], needs_all=False)[0] for part in parts] == ["supported", "inconclusive"]


def test_event_noise_averages_out_only_between_pairs_that_share_no_class():
    def half_width(*pairs):
        return mean_effect(Term(0, pair, near(0, 0.1)) for pair in pairs)[0].ci[1]

    assert half_width("ab", "cd", "bc", "de") == pytest.approx(0.196, abs=0.002)
    assert half_width("ab", "cd", "ef", "gh") == pytest.approx(0.098, abs=0.01)
