from pathlib import Path

import numpy as np
import pytest

from blindmap import InputError, cli
from blindmap.data import arrays
from blindmap.data.jets import constituents_from_p4, leading_constituents, p4_from_constituents
from blindmap.data.panel import make_panel
from blindmap.data.sample import load_sample, shipped_jets

SHARED_JETS = Path(__file__).parents[3] / "shared" / "data" / "jets" / "qcd_top.npz"
# Two constituents on either side of phi = pi, the harder one second, and padding.
JET = np.array([[100, 1.0, 3.1], [300, 1.0, -3.1], [0, 0, 0]])
P4 = np.repeat(p4_from_constituents(JET[None]), 10, axis=0)
LABELS = np.repeat([0, 1], 5)


def saved(tmp_path, name="data.npz", **content):
    np.savez(tmp_path / name, **content)
    return tmp_path / name


def test_constituents_are_sorted_and_centred_across_the_phi_seam():
    gap = 2 * np.pi - 6.2
    assert np.allclose(
        constituents_from_p4(P4)[0], [[300, 0, gap / 4], [100, 0, -3 * gap / 4], [0, 0, 0]], atol=1e-3
    )


def test_features_are_padded_and_an_empty_jet_is_all_zero():
    features = leading_constituents(np.array([[[75, 0.1, -0.2], [25, 0, 0]], [[0, 0, 0]] * 2], np.float32), 3)
    assert np.allclose(features, [[4 * 0.75**0.5, 0.4, -0.8, 2, 0, 0, 0, 0, 0], [0] * 9])


def test_the_shipped_jets_are_small_enough_recorded_and_split_apart():
    assert shipped_jets().stat().st_size <= 15_000_000
    sample = load_sample([])
    assert "simulated" in sample.origin and "blindmap generate qcd top --jets 25000 --seed 0" in sample.origin
    panel = make_panel(sample, sample.reference(None), 19)
    assert (panel.reference, panel.training.shape) == ("qcd", (10_000, 57))
    for name in ("qcd", "top"):
        assert [((panel.classes == name) & (panel.splits == s)).sum() for s in np.unique(panel.splits)] == [
            10_000,
            5000,
        ]
    assert len({row.tobytes() for row in (*panel.training, *panel.rows)}) == 40_000
    assert np.array_equal(make_panel(sample, "qcd", 19, training=False).rows, panel.rows)


@pytest.mark.parametrize(
    ("name", "extra", "classes"),
    [
        ("qcd_top.npz", {"label": LABELS}, ["qcd", "top"]),
        ("my_jets.npz", {"label": LABELS * 1.0}, ["label_0", "label_1"]),
        ("x.npz", {"Label": LABELS[:, None], "classes": ["gluon", "Z'"]}, ["gluon", "Z'"]),
        ("x.npz", {"labels": np.repeat([b"bkg ", b"sig"], 5)}, ["bkg", "sig"]),
        ("higgs.npz", {}, ["higgs"]),
    ],
)
def test_classes_are_named(tmp_path, name, extra, classes):
    assert list(load_sample([saved(tmp_path, name, p4=P4, **extra)]).classes) == classes


def test_pt_eta_phi_give_the_jets_that_p4_does(tmp_path):
    pt, eta, phi = np.repeat(JET.T[:, None], 10, axis=1)
    angles, p4 = saved(tmp_path, "a.npz", pt=pt, eta=eta, phi=phi), saved(tmp_path, "b.npz", p4=P4)
    assert np.allclose(*load_sample([angles, p4]).classes.values(), atol=1e-4)


def test_plain_features_are_standardized_on_training_events_only(tmp_path):
    rng = np.random.default_rng(0)
    ordinary = np.column_stack([rng.normal(500, 40, 100), np.ones(100)])
    sample = load_sample([saved(tmp_path, QCD=ordinary, odd=ordinary + 400)])
    panel = make_panel(sample, sample.reference("qcd"), 19)
    assert np.allclose(panel.training.mean(axis=0), 0, atol=1e-5) and np.allclose(
        panel.training.std(axis=0), [1, 0]
    )
    assert np.allclose(panel.rows[panel.classes == "odd", 1], 400)
    assert len(make_panel(sample, "QCD", 19, training=False).rows) == 200


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"p4": P4[..., [1, 2, 3, 0]]}, "order must be E, px, py, pz"),
        ({"p4": P4[..., :3]}, r"not \(10, 3, 3\)"),
        ({"p4": P4, "label": LABELS[:9]}, "one for each of the 10 jets"),
        ({"p4": P4, "label": LABELS + 0.5}, "whole numbers or names"),
        ({"p4": P4, "label": LABELS, "classes": ["one"]}, "a name of its own"),
        ({"p4": np.where(np.arange(10)[:, None, None] == 7, np.nan, P4)}, "row 7 of 'p4' holds NaN"),
        ({"X": np.ones((10, 3)), "y": LABELS}, "array 'y' is shaped"),
        ({"a": np.ones((10, 3)), "b": np.ones((10, 4))}, "same number of features"),
        ({"a": np.ones((2, 3))}, "Class 'a' has 2 events"),
        ({"a": np.array([[{}]])}, "never loaded"),
        ({}, "0 classes"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load_sample([saved(tmp_path, **content)])


def test_cut_repeated_and_oversized_files_are_refused(tmp_path, monkeypatch):
    path = saved(tmp_path, p4=P4)
    for size in (0, 200):
        (tmp_path / "cut.npz").write_bytes(path.read_bytes()[:size])
        with pytest.raises(InputError, match="not a complete NumPy file"):
            load_sample([tmp_path / "cut.npz"])
    with pytest.raises(InputError, match="given twice"):
        load_sample([path, path])
    monkeypatch.setattr(arrays, "MAX_LOADED_BYTES", 100)
    with pytest.raises(InputError, match="are loaded at once"):
        load_sample([path])


@pytest.mark.skipif(not SHARED_JETS.exists(), reason="the sample files are not beside the checkout")
def test_another_generators_jets_resemble_ours():
    theirs, ours = load_sample([SHARED_JETS]).classes, load_sample([]).classes
    for name in ("qcd", "top"):
        counts = [(jets[name][..., 0] > 0).sum(axis=1).mean() for jets in (theirs, ours)]
        assert abs(counts[0] - counts[1]) < 3


def test_the_shipped_jets_have_that_other_generators_multiplicities():
    ours = load_sample([]).classes
    for name, theirs in {"qcd": 57.0, "top": 73.1}.items():
        assert abs((ours[name][..., 0] > 0).sum(axis=1).mean() - theirs) < 3


def test_generating_is_seeded_and_matches_the_shipped_jets(tmp_path, capsys):
    assert cli.run(["generate", "gluino"]) == 2
    assert "Jets: qcd, top" in capsys.readouterr().err
    pytest.importorskip("pythia8mc", reason="the generate extra is not installed")
    for name, seed in (("same.npz", "0"), ("other.npz", "1")):
        assert cli.run(["generate", "top", "--jets", "5", "--seed", seed, "--out", str(tmp_path / name)]) == 0
    same, other = (load_sample([tmp_path / name]).classes["top"] for name in ("same.npz", "other.npz"))
    assert np.array_equal(same, load_sample([]).classes["top"][:5]) and not np.array_equal(same, other)


def test_whole_events_are_generated_as_trigger_objects(tmp_path, capsys):
    assert cli.run(["generate", "qcd", "ttbar"]) == 2
    assert "jets or whole events, not both" in capsys.readouterr().err
    pytest.importorskip("pythia8mc", reason="the generate extra is not installed")
    out = tmp_path / "events.npz"
    assert cli.run(["generate", "dijet", "wlnu", "--events", "20", "--workers", "1", "--out", str(out)]) == 0
    dijet, wlnu = load_sample([out]).classes.values()
    with_lepton = [events[:, 1:9, 0].any(axis=1).mean() for events in (dijet, wlnu)]
    assert with_lepton[0] < 0.2 < 0.4 < with_lepton[1] and np.median(dijet[:, 9, 0]) > 40
