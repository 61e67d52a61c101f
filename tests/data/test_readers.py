import pickle
from pathlib import Path

import awkward
import h5py
import hdf5plugin
import numpy as np
import pytest
import uproot

from blindmap import InputError
from blindmap.data import arrays
from blindmap.data.jets import constituents_from_p4, p4_from_constituents
from blindmap.data.kinds import Kind
from blindmap.data.panel import make_panel
from blindmap.data.readers import source
from blindmap.data.sample import load_sample

SHARED = Path(__file__).parents[3] / "shared" / "data" / "formats"
RNG = np.random.default_rng(0)
# Twenty jets of three particles, across the phi seam, and a row of padding.
PARTICLES = np.pad(RNG.uniform([20, 0.8, 3.0], [300, 1.2, 3.3], (20, 3, 3)), [(0, 0), (0, 1), (0, 0)])
P4, TOP = p4_from_constituents(PARTICLES), np.arange(20) % 2
OBJECTS = np.zeros((20, 19, 4), np.float32)
OBJECTS[:, 0], OBJECTS[:, 9:12, :3], OBJECTS[:, 9:12, 3] = (
    [40, 0, 1, 1],
    -np.sort(-PARTICLES[:, :3], axis=1),
    4,
)
MOMENTA = [f"{axis}_{at}" for at in range(4) for axis in ("E", "PX", "PY", "PZ")]


def hdf5(path, content):
    with h5py.File(path, "w") as file:
        for name, values in content.items():
            file.create_dataset(name, data=values, **(hdf5plugin.Blosc() if np.size(values) else {}))


def frame(path, key, *blocks):
    content = {f"{key}/axis1": np.arange(len(blocks[0][1]))}
    for at, (names, values) in enumerate(blocks):
        content |= {f"{key}/block{at}_items": names, f"{key}/block{at}_values": values}
    hdf5(path, content)
    with h5py.File(path, "a") as file:
        file[key].attrs["nblocks"] = len(blocks)


def top_fixed(path, labels=TOP, p4=P4):
    flags = np.array(["ttv", "is_signal_new"], "S"), np.column_stack([0 * labels, labels])
    frame(path, "table", (np.array(MOMENTA, "S"), p4.reshape(20, -1)), flags)


def top_table(path):
    table = np.zeros(20, [("index", "i8"), ("values_block_0", "f4", 16), ("values_block_1", "i8", 2)])
    table["values_block_0"], table["values_block_1"][:, 1] = P4.reshape(20, -1), TOP
    hdf5(path, {"table/table": table})
    with h5py.File(path, "a") as file:
        for at, names in enumerate([MOMENTA, ["ttv", "is_signal_new"]]):
            file["table/table"].attrs[f"values_block_{at}_kind"] = np.bytes_(pickle.dumps(names, 0))


def olympics(path):
    events = np.zeros((20, 700, 3))
    events[:, 1:5], events[:, 0] = PARTICLES, [15, -2, 0]  # That one is outside the jet.
    frame(path, "df", (np.arange(2101), np.column_stack([events.reshape(20, -1), TOP])))


def hls4ml_jets(path):
    jets = np.zeros((20, 59))
    jets[np.arange(20), 53 + 4 * TOP] = 1
    names = np.array(["j1_e", "j1_px", "j1_py", "j1_pz"], "S")
    hdf5(path, {"jetConstituentList": P4, "particleFeatureNames": names, "jets": jets})


def jagged(values):
    return awkward.from_regular(awkward.from_numpy(np.ascontiguousarray(values)))


def tree(path, name, branches):
    with uproot.recreate(path) as file:
        file.mktree(name, branches)


def jet_class(path):
    branches = {f"part_p{axis}": jagged(P4[:, :3, at]) for at, axis in enumerate("xyz", start=1)}
    tree(path, "tree", branches | {"label_QCD": 1.0 - TOP, "label_Hbb": 0 * TOP, "label_Tbqq": TOP})


def nano_aod(path, met="MET", **more):
    branches = {f"{met}_pt": OBJECTS[:, 0, 0].copy(), f"{met}_phi": OBJECTS[:, 0, 2].copy(), **more}
    for at, name in enumerate(("pt", "eta", "phi")):
        branches[f"Jet_{name}"] = jagged(OBJECTS[:, 11:8:-1, at])
        branches |= {f"{kind}_{name}": jagged(OBJECTS[:, :0, at]) for kind in ("Electron", "Muon")}
    tree(path, "Events", branches)


JET_FILES = [
    (top_fixed, "a.h5", ["qcd", "top"]),
    (top_table, "a.H5", ["qcd", "top"]),
    (olympics, "a.h5", ["background", "signal"]),
    (hls4ml_jets, "a.hdf5", ["gluon", "top"]),
    (jet_class, "a.root", ["QCD", "Tbqq"]),
]


@pytest.mark.parametrize(("write", "name", "classes"), JET_FILES)
def test_every_jet_format_gives_the_same_jets_and_refuses_a_cut_file(
    tmp_path, monkeypatch, write, name, classes
):
    monkeypatch.setattr(source, "BLOCK_EVENTS", 7)
    write(tmp_path / name)
    for limit in (None, 6):
        sample = load_sample([tmp_path / name], limit)
        assert sample.are_jets and list(sample.classes) == classes
        for label, jets in enumerate(sample.classes.values()):
            assert np.allclose(jets[:, :4], constituents_from_p4(P4)[label::2][:limit], atol=1e-3)
            assert not jets[:, 3:].any()
    whole = (tmp_path / name).read_bytes()
    for damaged in (b"", whole[: len(whole) // 3], b"pt,eta,phi\n1,2,3\n"):
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(InputError, match="may be cut short or of another kind"):
            load_sample([tmp_path / name])


def test_every_object_format_gives_the_same_57_inputs(tmp_path):
    hdf5(tmp_path / "background.h5", {"Particles": OBJECTS})
    nano_aod(tmp_path / "nano.root")
    np.savez(tmp_path / "own.npz", particles=OBJECTS)
    sample = load_sample([tmp_path / name for name in ("background.h5", "nano.root", "own.npz")])
    assert sample.kind is Kind.OBJECTS and list(sample.classes) == ["background", "nano", "own"]
    assert all(np.array_equal(events, OBJECTS) for events in sample.classes.values())
    assert make_panel(sample, sample.reference(None), 19).rows.shape == (36, 57)


@pytest.mark.parametrize("met", ["MET", "PFMET"])
def test_nanoaod_gives_its_reconstructed_objects_even_beside_level1_ones(tmp_path, met):
    nano_aod(tmp_path / "nano.root", met, L1Jet_pt=jagged(np.ones((20, 2))))
    assert np.array_equal(load_sample([tmp_path / "nano.root"]).classes["nano"], OBJECTS)


def test_calorimeter_regions_keep_only_accepted_events(tmp_path):
    regions = RNG.integers(0, 1024, (20, 18, 14))
    hdf5(tmp_path / "signal.h5", {"CaloRegions": regions, "AcceptanceFlag": TOP})
    sample = load_sample([tmp_path / "signal.h5"])
    assert np.array_equal(sample.classes["signal"], regions[1::2])
    assert make_panel(sample, "signal", 19).rows.shape == (6, 252)
    hdf5(tmp_path / "data.h5", {"CaloRegions": regions, "AcceptanceFlag": TOP[:0]})
    assert np.array_equal(load_sample([tmp_path / "data.h5"]).classes["data"], regions)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.h5", lambda p: hdf5(p, {"weights": TOP}), "holds 'weights', and none of 'table'"),
        ("a.h5", lambda p: hdf5(p, {"Particles": P4}), r"not \(20, 4, 4\)"),
        ("a.h5", lambda p: hdf5(p, {"Particles": OBJECTS - 999}), "negative values"),
        ("a.h5", lambda p: hdf5(p, {"Particles": OBJECTS[:0]}), "holds no events"),
        ("a.h5", lambda p: hdf5(p, {"CaloRegions": np.ones((9, 14, 18))}), r"not \(9, 14, 18\)"),
        ("a.h5", lambda p: hdf5(p, {"jetConstituentList": P4}), "lacks 'particleFeatureNames'"),
        ("a.h5", lambda p: top_fixed(p, labels=2 * TOP), "only 0 and 1"),
        (
            "a.h5",
            lambda p: top_fixed(p, p4=np.where(TOP[:, None, None], np.nan, P4)),
            "row 1 of 'table' holds NaN",
        ),
        ("a.h5", lambda p: frame(p, "df", (np.arange(3), np.ones((20, 3)))), "has 3 columns"),
        ("a.root", lambda p: tree(p, "Indices", {"Run": TOP}), "holds 'Indices', and neither"),
        ("a.root", lambda p: tree(p, "Events", {"run": TOP}), "lacks the branch 'MET_pt'"),
        ("a.csv", lambda p: p.write_text("1,2"), "Cannot tell the format"),
        ("a.h5", lambda p: p.mkdir(), "a folder"),
    ],
)
def test_a_wrong_file_is_named_with_its_cause(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(InputError, match=message):
        load_sample([tmp_path / name])


def test_kinds_do_not_mix_and_a_limit_lets_an_oversized_file_through(tmp_path, monkeypatch):
    top_fixed(tmp_path / "jets.h5")
    hdf5(tmp_path / "objects.h5", {"Particles": OBJECTS})
    with pytest.raises(InputError, match="hold jets and others trigger objects"):
        load_sample([tmp_path / "jets.h5", tmp_path / "objects.h5"])
    monkeypatch.setattr(arrays, "MAX_LOADED_BYTES", OBJECTS.nbytes // 2)
    with pytest.raises(InputError, match="are loaded at once"):
        load_sample([tmp_path / "objects.h5"])
    assert len(load_sample([tmp_path / "objects.h5"], 10).classes["objects"]) == 10


@pytest.mark.skipif(not SHARED.exists(), reason="the sample files are not beside the checkout")
def test_real_olympics_and_nanoaod_files():
    jets = load_sample([SHARED / "events_anomalydetection_tiny.h5"]).classes
    assert {name: len(each) for name, each in jets.items()} == {"background": 907, "signal": 93}
    # The set's trigger asks for a jet above 1.2 TeV.
    assert 1150 < np.median(jets["background"][..., 0].sum(axis=1)) < 1400
    path = SHARED / "nanoAOD_2015_CMS_Open_Data_ttbar.root"
    (events,) = load_sample([path]).classes.values()
    with uproot.open(path) as file:
        assert np.array_equal(
            (events[..., 3] == 4).sum(axis=1), np.minimum(file["Events/nJet"].array(library="np"), 10)
        )


def test_nanoaod_keeps_the_ten_hardest_of_many_jets(tmp_path):
    pt = np.tile(np.arange(20, 32, dtype=np.float32), (5, 1))
    branches = {"MET_pt": pt[:, 0].copy(), "MET_phi": np.zeros(5, np.float32)}
    for name, values in {"pt": pt, "eta": pt / 100, "phi": pt / 100}.items():
        branches |= {f"{kind}_{name}": jagged(values[:, :0]) for kind in ("Electron", "Muon")}
        branches[f"Jet_{name}"] = jagged(values)
    tree(tmp_path / "busy.root", "Events", branches)
    (events,) = load_sample([tmp_path / "busy.root"]).classes.values()
    assert np.array_equal(events[events[..., 3] == 4][:, 0].reshape(5, 10), pt[:, :1:-1])
