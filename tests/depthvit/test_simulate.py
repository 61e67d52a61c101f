import json

import numpy as np
import pytest

from blindmap import cli
from blindmap.dqm.exposure import EVENTS
from blindmap.dqm.faults import Fault, inject, inject_windows, live_channels, random_channels
from blindmap.dqm.geometry import hcal_endcap
from blindmap.dqm.readers import open_run
from blindmap.dqm.runs import save_archive
from blindmap.dqm.simulate import CAMPAIGN_RUNS, RUNS_2018, simulate_run
from blindmap.errors import InputError

HE = hcal_endcap()


@pytest.fixture(scope="module")
def run():
    return simulate_run(0, 100, seed=7)


def test_a_seed_fixes_the_run_and_a_repeat_changes_only_its_noise(run):
    assert np.array_equal(run.counts, simulate_run(0, 100, seed=7).counts)
    again, other = simulate_run(0, 100, seed=7, repeat=1), simulate_run(0, 100, seed=8)
    assert not np.array_equal(run.counts, again.counts)
    assert np.allclose(run.expected.mean(axis=0), again.expected.mean(axis=0), rtol=0.01)
    assert not np.allclose(run.expected.mean(axis=0), other.expected.mean(axis=0), rtol=0.1)


@pytest.mark.parametrize("ideal", [False, True])
def test_counts_are_binomial_in_the_events_or_ideally_poisson(ideal):
    run = simulate_run(0, 100, seed=7, ideal=ideal)
    live = live_channels(run.counts)
    variance = run.expected * (1 if ideal else 1 - run.expected / run.exposure[:, [EVENTS]])
    pulls = (run.counts - run.expected)[:, live] / np.sqrt(variance[:, live])
    assert (pulls.mean(), pulls.std()) == pytest.approx((0, 1), abs=0.005)


def test_the_number_of_events_steps(run):
    steps = np.abs(np.diff(np.log(run.exposure[:, EVENTS])))
    assert np.exp(steps.max()) == pytest.approx(1.4, rel=0.1) and np.median(steps) < 0.05


def test_occupancy_follows_eta_and_depth_and_falls_unevenly(run):
    ieta, _, depth = HE.coordinates.T

    def ring(eta, layer):
        return run.expected[:, (ieta == eta) & (depth == layer)].mean(axis=1) / run.exposure[:, EVENTS]

    forward, central, deep = ring(28, 1), ring(19, 1), ring(19, 6)
    assert forward[0] > 2 * central[0] > 4 * deep[0]
    assert deep[-1] / deep[0] + 0.1 < forward[-1] / forward[0] < 0.9


def test_the_campaign_has_a_dead_sector_then_a_large_shift():
    runs = [simulate_run(index, 2, ideal=True) for index in range(CAMPAIGN_RUNS)]
    sector = np.isin(HE.boxes, ["HEM15", "HEM16"])
    assert [np.array_equal(~live_channels(r.counts), sector) for r in runs] == [True] * 6 + [False] * 20
    assert all(live_channels(r.counts).all() for r in runs[RUNS_2018:])
    means = np.log([r.expected[:, ~sector].mean(axis=0) for r in runs])
    assert np.exp(means[6] - means[5]).mean() < 0.55
    assert (means[6] - means[5]).std() > 4 * (means[5] - means[4]).std() > 0.03


def test_a_split_shares_out_every_lumisection(run):
    parts = run.split()
    assert list(map(len, parts)) == [60, 20, 20]
    assert sorted(np.concatenate([part.lumisections for part in parts])) == list(range(1, 101))
    assert all(np.array_equal(part.counts, run.counts[part.lumisections - 1]) for part in parts)


def test_faults_touch_only_their_channels_and_lumisections(run):
    box = HE.box("HEP07")
    faulty = inject(run, [Fault(box, 0, (11, 20)), Fault(np.array([5]), 2)])
    expected = run.counts.copy()
    expected[10:20, box] = 0
    expected[:, 5] *= 2
    assert np.array_equal(faulty.counts, expected)
    assert run.counts[10:20, box].all()


def test_each_window_gets_its_own_fault():
    faulty = inject_windows(np.ones((2, 3, 4)), np.array([[0, 1], [3, 2]]), 0.5, duration=2)
    assert faulty.sum(axis=1).tolist() == [[2, 2, 3, 3], [3, 3, 2, 2]]
    assert (faulty[:, 2] == 1).all()


def test_random_faults_fall_on_distinct_live_channels():
    chosen = random_channels(np.array([True, False, True, True]), 20, 3, np.random.default_rng(0))
    assert (np.sort(chosen) == [0, 2, 3]).all()


def simulate(out, *arguments):
    return cli.run(["dqm", "simulate", "--out", str(out), "--lumisections", "6", *arguments])


def load_run(path):
    with open_run(path) as recording:
        return recording.take(slice(None))


def test_the_command_writes_the_faults_that_it_reports(tmp_path, capsys):
    faults = ["--fault", "-20, 5, 3 = 0", "--fault", "hep07=0@2-3", "--fault", "random4=0@6"]
    assert simulate(tmp_path / "run.npz", "--run", "7", "--json", *faults) == 0
    reported = np.zeros((6, HE.size), bool)
    for fault in json.loads(capsys.readouterr().out)["faults"]:
        channels = [HE.find(c["ieta"], c["iphi"], c["depth"]) for c in fault["channels"]]
        reported[fault["first_ls"] - 1 : fault["last_ls"], channels] = True
    run = load_run(tmp_path / "run.npz")
    assert np.array_equal(run.counts == 0, reported)
    assert reported.sum(axis=1).tolist() == [1, 189, 189, 1, 1, 5]
    assert (run.number, run.simulated, run.detector.label(0)) == (7, True, HE.label(0))

    assert simulate(tmp_path / "run.npy", "--run", "7", *faults) == 0
    assert np.array_equal(HE.to_channels(np.load(tmp_path / "run.npy")), run.counts)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--fault", "HEP07"], "Write WHERE=FACTOR"),
        (["--fault", "1,1,1=0"], "no channel at ieta 1"),
        (["--fault", "HEP07=-1"], "factor is 0 to 1000, not -1"),
        (["--fault", "HEP07=0@9-12"], "no lumisection from 9 to 12"),
        (["--fault", "random0=0"], "not 0"),
        (["--fault", "HEP07=1000"] * 3, "past what a run can hold"),
        (["--run", "27"], "runs 1 to 26, not 27"),
        (["--seed", "-1"], "0 or more"),
        (["--lumisections", "1000000"], "1 to 12,000"),
        (["--out", "run.root"], ".npz or .npy"),
    ],
)
def test_bad_options_write_nothing(tmp_path, capsys, arguments, message):
    assert simulate(tmp_path / "run.npz", *arguments) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_newer_damaged_and_pickled_run_files_are_refused(tmp_path):
    path = tmp_path / "run.npz"
    save_archive(path, {"format": 2}, HE, counts=np.ones((1, HE.size)))
    with pytest.raises(InputError, match="format 2; upgrade"):
        load_run(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match=r"not a zip|cut short|whole"):
        load_run(path)
    save_archive(path, {"format": 1, "number": 1, "simulated": True}, HE, counts=np.array([print], object))
    with pytest.raises(InputError, match="objects"):
        load_run(path)
