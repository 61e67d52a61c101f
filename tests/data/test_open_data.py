"""CMS's open Level-1 data, L1Ntuples and prescale tables, against what Arrow and uproot give."""

import awkward as ak
import numpy as np
import pyarrow.parquet as pq
import pytest
import uproot

from blindmap import InputError, cli
from blindmap.data.event_files import data_stamp
from blindmap.data.level1 import Level1Events, open_data, random_level1, read_level1
from blindmap.data.level1.prescales import Menu
from blindmap.data.sample import load_sample
from support.open_data import COLLECTIONS, simulate, write_mirror, write_record

SEEDS = ["L1_SingleMu22", "L1_HTT360er", "L1_ETMHF100"]


@pytest.fixture(scope="module")
def folders():
    return simulate(300, SEEDS)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(open_data, "BATCH_EVENTS", 70)


def expected_columns(folders, rows=slice(None)):
    """By plain Python, from the lists."""
    columns = {}
    for kind, (folder, branches, most) in COLLECTIONS.items():
        for field, branch in zip(("pt", "eta", "phi"), branches, strict=True):
            padded = [[*each, *[0] * most] for each in folders[folder][branch][rows].tolist()]
            columns |= {f"{kind}{slot}_{field}": [each[slot] for each in padded] for slot in range(most)}
    plain = {"met_pt": ("MET", "Et"), "met_phi": ("MET", "phi"), "bx": ("event_info", "bx")}
    plain |= {"nPV_True": ("event_info", "nPV_True"), **{name: ("seeds", name) for name in SEEDS}}
    return columns | {name: [x for (x,) in folders[a][b][rows].tolist()] for name, (a, b) in plain.items()}


def converted(source, tmp_path):
    assert cli.run(["events", str(source), "--out", str(tmp_path / "out.parquet")]) == 0
    return pq.read_table(tmp_path / "out.parquet").to_pydict()


@pytest.mark.parametrize("layout", ["record", "mirror", "mirror, seeds cut elsewhere"])
def test_both_layouts_give_the_lists_objects_and_seeds(folders, tmp_path, layout):
    if layout == "record":
        source, rows = write_record(folders, tmp_path / "zerobias/ZB_run1/test"), slice(None)
    else:
        source, rows = (
            write_mirror(folders, tmp_path / "ZB_run1", 3, 3 if layout == "mirror" else 2)[1],
            slice(100, 200),
        )
    expected, got = expected_columns(folders, rows), converted(source, tmp_path)
    assert {name: got[name] for name in expected} == expected and set(got["class"]) == {"zerobias"}
    assert "L1bit" not in got and got["jet3_pt"] != got["jet4_pt"]

    whole, stored = (read_level1(str(each))["zerobias"] for each in (source, tmp_path / "out.parquet"))
    assert whole.are_unprescaled and stored.are_unprescaled and stored.pileup.tolist() == expected["nPV_True"]
    assert whole.kinematics()["HT [GeV]"].tolist() == [x / 2 for (x,) in folders["HT"]["Et"][rows].tolist()]
    for rows_read in (whole.rows(), whole.integers(), load_sample([source]).classes["zerobias"]):
        assert np.array_equal(rows_read, stored.rows())


def test_files_that_do_not_belong_together_are_refused(folders, tmp_path):
    split = write_record(folders, tmp_path / "signal/higgs/test")
    assert list(read_level1(split)) == ["higgs"]
    with pytest.raises(InputError, match="one kind of object"):
        read_level1(split / "jets/00000.parquet")
    stamp = data_stamp(split)
    (split / "jets/00001.parquet").unlink()
    assert data_stamp(split) != stamp
    with pytest.raises(InputError, match="muons has 300 events and jets has 150"):
        read_level1(split)

    first, second = write_mirror(folders, tmp_path / "cut", 2, 1)
    first.unlink()
    with pytest.raises(InputError, match="needs every file"):
        read_level1(second)
    (own,), (other,) = (write_mirror(simulate(300, SEEDS, n), tmp_path / str(n)) for n in (1, 2))
    (other.parent / "seeds" / other.name).replace(own.parent / "seeds" / own.name)
    with pytest.raises(InputError, match="their numbers differ"):
        read_level1(own)
    assert not read_level1(other)["2"].has_bits


def test_physical_values_are_refused_by_their_row(folders, tmp_path):
    in_gev = ak.Array({name: folders["jets"][name] * 0.5 for name in folders["jets"].fields})
    with pytest.raises(InputError, match=r"row 1 of 'jetIEt' holds \d+\.5"):
        read_level1(write_record(folders | {"jets": in_gev}, tmp_path / "test"))


def test_an_ntuple_gives_the_objects_of_crossing_0(folders, tmp_path):
    branches = {}
    for kind, (folder, names, _) in COLLECTIONS.items():
        in_time = {name: folders[folder][name] for name in names}
        bx = ak.zeros_like(in_time[next(iter(names))])
        branches |= {name: ak.concatenate([ak.ones_like(bx), x], axis=1) for name, x in in_time.items()}
        branches[f"{'muon' if kind == 'mu' else kind}Bx"] = ak.concatenate([bx - 1, bx], axis=1)
    met, zero = folders["MET"], ak.zeros_like(folders["MET"]["Et"])
    sums = {"sumType": (zero + 2, zero + 8, zero + 2), "sumBx": (zero - 1.0, zero * 1.0, zero * 1.0)}
    sums |= {"sumIEt": (zero + 7, zero + 9, met["Et"]), "sumIPhi": (zero, zero, met["phi"])}
    branches |= {name: ak.concatenate(parts, axis=1) for name, parts in sums.items()}
    fired = np.random.default_rng(0).random((300, 512)) < 0.1
    with uproot.recreate(tmp_path / "ntuple.root") as file:
        file.mktree("l1UpgradeEmuTree/L1UpgradeTree", branches)
        file.mktree("l1uGTEmuTree/L1uGTTree", {"m_algoDecisionInitial": ak.from_iter(fired)})
        file.mktree("l1EventTree/L1EventTree", {"bx": np.full(300, 2**32 - 1, np.uint32)})
    got, expected = converted(tmp_path / "ntuple.root", tmp_path), expected_columns(folders)
    assert all(got[name] == expected[name] for name in expected if name.endswith(("pt", "eta", "phi")))
    assert got["bit_421"] == fired[:, 421].tolist() and set(got["bx"]) == {-1}


def test_scoutings_sums_are_not_taken_from_hwet(tmp_path):
    sums = {"etSumType": 2, "hwEt": 50, "hwPhi": 1, "pt": 50.5, "phi": 40 * 0.0436}
    for name, keys in (("both", sums), ("hardware", list(sums)[:3])):
        with uproot.recreate(tmp_path / f"{name}.root") as file:
            file.mktree("Events", {f"L1EtSum_{key}": ak.Array([[sums[key]]]) for key in keys})
    columns = read_level1(tmp_path / "both.root")["both"].columns
    assert (columns["met_pt"][0], columns["met_phi"][0]) == (101, 40)
    with pytest.raises(InputError, match="hold whole GeV"):
        read_level1(tmp_path / "hardware.root")


TABLE = """Index,Name,Off,2p0E34
3,L1_A,0,1
4,L1_B,0,2.5
5,L1_AXO_Loose,0,1
6,L1_C,0,0
7,L1_A,0,1
8,L1_D,0,1000
"""


@pytest.mark.parametrize(
    "saved",
    [
        TABLE.encode(),
        b"\xef\xbb\xbf" + TABLE.replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode(),
        ("Menu of 2025\n\n" + TABLE.replace(",1\n", ", 1.0\n").replace("1000", '"1,000"') + ",,,\n").encode(),
    ],
)
def test_a_prescale_table_as_it_is_saved(tmp_path, saved):
    (tmp_path / "p.csv").write_bytes(saved)
    menu = Menu.read(tmp_path / "p.csv", "2p0e34", ["l1_axo*"])
    numbered = Level1Events({}, np.zeros(2), "", "x", numbered=True)
    assert menu.seeds_in(numbered) == (["bit_3", "bit_7"], [], True)
    assert menu.seeds_in(numbered.named({"L1_A": 9, "L1_B": 3})) == (["L1_A"], [], False)
    assert menu.seeds_in(random_level1(2)) is None


@pytest.mark.parametrize(
    ("text", "column", "replaces", "message"),
    [
        (TABLE, None, [], "one of: Off, 2p0E34"),
        (TABLE, "Off", [], "No seed has a prescale of 1"),
        (TABLE, "2p0E34", ["AXO*"], "matches no seed"),
        (TABLE.replace("2.5", ""), "2p0E34", [], "line 3: the prescale of L1_B"),
    ],
)
def test_an_unclear_menu_is_refused(tmp_path, text, column, replaces, message):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        Menu.read(tmp_path / "p.csv", column, replaces)
