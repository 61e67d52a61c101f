import json
import math
from pathlib import Path

import awkward
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

from blindmap import InputError, cli
from blindmap.data.level1 import LEVEL1_INPUT_NAMES, is_level1, random_level1, read_level1
from blindmap.data.level1 import nano as nano_reader
from blindmap.data.sample import load_sample

SHARED = Path(__file__).parents[3] / "shared" / "data"
# Hardware pT, eta and phi, with quality or isolation bits set beside them.
MUON = 0xAB << 52 | (-200 & 0x1FF) << 23 | 12 << 19 | 41 << 10 | 575
EGAMMA = 3 << 25 | 143 << 17 | (-3 & 0xFF) << 9 | 511
JET = 1 << 27 | 72 << 19 | 50 << 11 | 201
MET = 7 << 20 | 100 << 12 | 4095
EXPECTED = {
    **{"mu0_pt": 41, "mu0_eta": -200, "mu0_phi": 575, "eg0_pt": 511, "eg0_eta": -3, "eg0_phi": 143},
    **{"jet0_pt": 201, "jet0_eta": 50, "jet0_phi": 72, "met_pt": 4095, "met_phi": 100},
}


def vector(taus=12, sums=12):
    """Six crossings from 10, each with the objects above. Bit 0 is always set, and 421 in the odd ones."""
    words = [f"{word:016x}" for word in [MUON, *[0] * 7]]
    calorimeter = [EGAMMA, *[0] * (11 + taus), JET, *[0] * 11, 0, 600, MET, *[0] * (sums - 3)]
    words += [*(f"{word:08x}" for word in calorimeter), "0" * 64]
    return "".join(f"{n:04} {' '.join(words)} {n % 2 << 421 | 1:0128x} 1\n" for n in range(10, 16))


def read(path, text=None, menu=None):
    if text is not None:
        path.write_bytes(text.encode())
    if menu is not None:
        path.with_name("menu.csv").write_bytes(menu.encode())
    (events,) = read_level1(path, menu and path.with_name("menu.csv")).values()
    return events


def objects_of(events, row=0):
    return {k: v[row] for k, v in events.columns.items() if v[row] and k != "bx" and k not in events.bits}


def same(a, b):
    pairs = ((a.columns, b.columns), (a.words(), b.words()))
    return all(list(x) == list(y) and all(np.array_equal(x[k], y[k]) for k in x) for x, y in pairs)


@pytest.mark.parametrize("text", [vector(), vector(taus=8, sums=4)], ids=["today", "early"])
def test_a_test_vector_gives_its_objects_words_and_bits(tmp_path, text):
    events = read(tmp_path / "orbit.txt", text)
    assert is_level1(tmp_path / "orbit.txt") and objects_of(events) == EXPECTED
    assert events.columns["bx"].tolist() == [10, 11, 12, 13, 14, 15] and len(events.columns) == 135 + 2
    assert list(events.bits) == ["bit_0", "bit_421"] and events.place(1) == "crossing 11 of orbit.txt"
    assert events.bit(421).tolist() == events.bit("bit_421").tolist() == [False, True] * 3
    assert not events.bit(511).any()
    assert [int(words[0, 0]) for words in events.words().values()] == [MUON, EGAMMA, 0, JET, 0]
    half, whole = (dict(zip(LEVEL1_INPUT_NAMES, events.rows(pt)[0], strict=True)) for pt in ("half", "whole"))
    assert LEVEL1_INPUT_NAMES[::3][:7] == (
        "met_pt",
        "eg0_pt",
        "eg1_pt",
        "eg2_pt",
        "eg3_pt",
        "mu0_pt",
        "mu1_pt",
    )
    assert (half["mu0_pt"], half["jet0_pt"], half["met_eta"], half["eg0_eta"]) == (20.5, 100.5, 0, -3)
    assert (whole["mu0_pt"], whole["jet0_pt"], whole["eg0_eta"]) == (20, 100, -3)
    assert [each[0] for each in events.kinematics().values()] == [100.5, 300, 2047.5, 255.5, 20, 1, 1, 1]
    assert np.array_equal(load_sample([tmp_path / "orbit.txt"]).classes["orbit"], events.rows())
    for wanted, message in ((512, "0 to 511"), ("L1_AXO", "have no names")):
        with pytest.raises(InputError, match=message):
            events.bit(wanted)


def test_a_test_vector_reads_the_same_however_it_was_saved(tmp_path):
    clean = vector()
    for text in (
        "\ufeff" + clean.replace("\n", "\r\n"),
        "# a menu\n\n" + clean.upper().replace("\n", "  # note\n\n"),
        clean.replace(" ", "\t").rstrip(),
    ):
        assert same(read(tmp_path / "a.txt", text), read(tmp_path / "b.txt", clean))
        assert is_level1(tmp_path / "a.txt")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (vector()[:-300], "a.txt, line 6: it has 46 words"),
        (vector()[:-20], "a.txt, line 6: it has 59 words"),
        (vector().replace("0012 ", "", 1), "a.txt, line 3: it has 59 words"),
        (vector().replace(" 00000000 ", " ", 1), "a.txt, line 1: it has 59 words"),
        (vector().replace(" 00000000 ", " 0000000g ", 1), "line 1: word 11 is '0000000g'"),
        ("# nothing\n", "holds no events"),
    ],
    ids=range(6),
)
def test_a_damaged_test_vector_exits_2_with_its_line_and_writes_nothing(tmp_path, capsys, text, message):
    (tmp_path / "a.txt").write_text(text)
    assert cli.run(["events", str(tmp_path / "a.txt"), "--out", str(tmp_path / "a.parquet")]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "a.parquet").exists()


@pytest.mark.parametrize(
    "menu",
    [
        "bit,name\n421,L1_AXO\n7,L1_Never\n",
        '\ufeffMenu 2025;;\r\n;;\r\nName;Prescale;Index\r\n" L1_AXO ";1;421,0\r\nL1_Never;0;7\r\n;;\r\n',
        "421\tL1_AXO\n7\tL1_Never",
    ],
)
def test_menu_names(tmp_path, menu):
    events = read(tmp_path / "a.txt", vector(), menu)
    assert list(events.bits) == ["bit_0", "L1_AXO"] and not events.bit("L1_Never").any()
    assert events.bit("l1_axo").tolist() == events.bit(421).tolist() == [False, True] * 3
    with pytest.raises(InputError, match="Did you mean 'L1_AXO'"):
        events.bit("L1_AX")


@pytest.mark.parametrize(
    ("menu", "message"),
    [
        ("bit,name\n512,A\n", "line 2: '512' is not a bit"),
        ("bit,name\n1,A\n1,B\n", "line 3: bit 1 or the name 'B' is already listed"),
        ("# a comment\nbit,name\n#REF!,A\n", "line 3: '#REF!' is not a bit"),
        ("bit,name\n1,met_pt\n", "already means another column"),
        ("a,b,c\n", "needs a column headed `bit`"),
    ],
)
def test_a_bad_menu_is_refused(tmp_path, menu, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.txt", vector(), menu)


def test_events_writes_a_parquet_that_reads_back_and_takes_edits(tmp_path, capsys):
    events, out = read(tmp_path / "a.txt", vector(), "421,L1_AXO\n7,L1_Never"), tmp_path / "b.parquet"
    options = ["--out", str(out), "--menu-names", str(tmp_path / "menu.csv"), "--json"]
    assert cli.run(["events", str(tmp_path / "a.txt"), *options]) == 0
    assert json.loads(capsys.readouterr().out)["bits"] == ["bit_0", "L1_AXO"]
    assert is_level1(out) and list(read_level1(out)) == ["b"] and same(read(out), events)
    assert not read(out).bit("L1_Never").any() and list(read(out, menu="0,First").bits) == [
        "First",
        "bit_421",
    ]
    table = pq.read_table(out)
    at = table.column_names.index("jet0_pt")
    pq.write_table(table.set_column(at, "jet0_pt", pa.array([5] * 6)).replace_schema_metadata(), out)
    assert read(out).words()["jet"][0, 0] == JET - 201 + 5 and read(out).bit("L1_AXO").sum() == 3
    for damaged, message in (
        (table.set_column(at, "jet0_pt", pa.array([2048] * 6)), "row 0 of 'jet0_pt' is 2048"),
        (table.drop_columns("eg3_phi"), "lacks the column 'eg3_phi'"),
        (table.replace_schema_metadata({"blindmap.format": "2"}), "upgrade blindmap"),
    ):
        pq.write_table(damaged, out)
        with pytest.raises(InputError, match=message):
            read(out)


def nano_collections(hardware):
    """The objects above in CMSSW's physical units, each after an object of the crossing before."""
    wrapped = lambda phi: math.remainder(phi, math.tau)  # noqa: E731
    muon = {
        "pt": 20.0,
        "eta": 1.0,
        "phi": 1.0,
        "etaAtVtx": -200 * 0.010875,
        "phiAtVtx": wrapped(575 * 0.010908),
    }
    objects = {
        "L1Mu": muon,
        "L1EG": {"pt": 255.5, "eta": -3 * 0.0435, "phi": wrapped(143 * 0.0435)},
        "L1Jet": {"pt": 100.5, "eta": 50 * 0.0435, "phi": 72 * 0.0435},
        "L1EtSum": {"pt": 2047.5, "phi": wrapped(100 * 0.0435), "etSumType": 2},
    }
    if hardware:
        objects["L1Mu"] = {"hwPt": 41, "hwEta": 9, "hwPhi": 9, "hwEtaAtVtx": -200, "hwPhiAtVtx": 575}
    early = {name: {key: value * 0 + 2 for key, value in each.items()} for name, each in objects.items()}
    return {
        name: awkward.Array([[early[name] | {"bx": -1}, each | {"bx": 0}]] * 5 + [[]])
        for name, each in objects.items()
    }


@pytest.mark.parametrize("hardware", [False, True])
@pytest.mark.parametrize("container", ["tree", "flat rntuple", "nested rntuple"])
def test_nanoaod_gives_the_in_time_objects_in_hardware_units(tmp_path, monkeypatch, container, hardware):
    monkeypatch.setattr(nano_reader, "BLOCK_EVENTS", 5)
    branches, path = nano_collections(hardware), tmp_path / "nano.root"
    if container != "nested rntuple":
        branches = {f"{name}_{key}": each[key] for name, each in branches.items() for key in each.fields}
    branches |= {
        "L1_AXO": np.arange(6) > 3,
        "L1_Never": np.zeros(6, bool),
        "L1_FinalOR_BXmin1": np.ones(6, bool),
    }
    with uproot.recreate(path) as file:
        (file.mktree if container == "tree" else file.mkrntuple)("Events", branches)
    events = read(path, menu="421,L1_AXO")
    assert is_level1(path) and objects_of(events, 4) == EXPECTED and objects_of(events, 5) == {}
    assert list(events.bits) == ["L1_AXO"] and events.bit(421).sum() == 2 and not events.bit("L1_Never").any()
    assert "no L1Tau" in events.origin and ("drops soft objects" in events.origin) != hardware
    assert np.array_equal(load_sample([path]).classes["nano"], events.rows())
    with pytest.raises(InputError, match="records bits by name"):
        events.bit(3)


def test_the_simulated_panel_is_rounded_saturated_and_labelled(tmp_path):
    particles = np.zeros((6, 19, 4), np.float32)
    particles[:, 0], particles[:, 1] = [9000, 0, 100 * math.tau / 144, 1], [300, -0.13, -0.04, 2]
    particles[:, 5], particles[:, 9] = [20.1, -2.175, -0.011, 3], [100.4, 2.17, math.pi, 4]
    path, out = tmp_path / "panel.npz", tmp_path / "panel.parquet"
    np.savez(
        path, particles=particles, label=[0, 0, 0, 0, 1, 1], classes=["ttbar", "dijet"], command="generate"
    )
    assert is_level1(path) and cli.run(["events", str(path), "--out", str(out)]) == 0
    for classes in (read_level1(path), read_level1(out)):
        assert {name: len(each) for name, each in classes.items()} == {"ttbar": 4, "dijet": 2}
        assert objects_of(classes["dijet"]) == EXPECTED
        assert "simulated, with no detector simulation" in classes["dijet"].origin
        assert classes["dijet"].kinematics()["HT [GeV]"][0] == 100.5
    (tmp_path / "menu.csv").write_text("1,A")
    assert cli.run(["events", str(path), "--out", str(out), "--menu-names", str(tmp_path / "menu.csv")]) == 2


def test_random_events_span_the_hardware():
    events = random_level1(5000, seed=1)
    ranges = {name: (each.min(), each.max()) for name, each in events.columns.items()}
    assert [ranges[name] for name in ("jet0_pt", "mu0_pt", "met_pt")] == [(0, 2047), (0, 511), (1, 4095)]
    assert [ranges[name] for name in ("jet0_eta", "mu0_eta", "eg0_phi")] == [
        (-128, 127),
        (-256, 255),
        (0, 255),
    ]
    assert "random" in events.origin and same(events, random_level1(5000, seed=1))


@pytest.mark.skipif(not SHARED.exists(), reason="the sample files are not beside the checkout")
def test_real_bits_follow_from_the_decoded_objects_and_real_nanoaod_loads():
    events = read_level1(SHARED / "l1/TestVector_ttBar_000.txt", next(SHARED.glob("l1/*_bits.csv")))
    (events,) = events.values()
    kinematics, muons = events.kinematics(), events.words()["mu"]
    assert np.array_equal(events.bit("L1_SingleJet180"), kinematics["leading jet ET [GeV]"] >= 180)
    assert np.array_equal(events.bit("L1_HTT360er"), kinematics["HT [GeV]"] >= 360)
    # 22 GeV is a hardware pT of 45, not 44.
    pt = np.stack([events.columns[f"mu{slot}_pt"] for slot in range(8)], axis=1) * (muons >> 19 & 15 >= 12)
    assert np.array_equal(events.bit("L1_SingleMu22"), pt.max(axis=1) >= 45)
    for name, count in (("nano_tt_v15", 200), ("scouting_nano", 40)):
        path = SHARED / "formats" / f"{name}.root"
        assert load_sample([path]).classes[name].shape == (count, 19, 4)
    assert not is_level1(path)
    with pytest.raises(InputError, match="has no Level-1 objects"):
        read_level1(path)
