"""A trigger review on simulated events in the open data's layout: rates, the menu, and the first screen."""

import json
import re
from pathlib import Path

import awkward as ak
import matplotlib.figure
import numpy as np
import pytest
from scipy.stats import binomtest

import blindmap
from blindmap import InputError, cli
from blindmap.audit import events as audit_events
from blindmap.data.level1 import LEVEL1_INPUT_NAMES, open_data
from blindmap.questions.overflows import Overflows
from support.open_data import simulate, write_mirror, write_record
from support.projects import dense, integer_project, port, write_project

SEEDS = ["L1_Mu", "L1_Jet", "L1_Soft", "L1_AXO_Loose"]
TABLE = "Index,Name,Low,High\n0,L1_Mu,1,1\n1,L1_Jet,0,1\n2,L1_Soft,1,80\n3,L1_AXO_Loose,1,1\n4,L1_Gone,0,1\n"
MENU = {"prescales": "p.csv", "prescale_column": "High", "replaces": "L1_AXO*", "stage": "emulator"}
INPUT_HZ = 2000 * 11_245.6


def cut_on(folder, name, result="ap_ufixed<13,12>"):
    """A design whose score's code is this input's hardware value."""
    weights = np.array([[each == name] for each in LEVEL1_INPUT_NAMES], float)
    options = {"cut": {"Precision": {"result": result}}}
    return write_project(folder, [port(57), dense("cut", weights)], options, {"Precision": "ap_fixed<16,14>"})


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    samples = {"zerobias": simulate(3000, SEEDS), "higgs": simulate(500, SEEDS[::-1], 1, hardness=200)}
    write_mirror(samples["zerobias"], folder / "ZB_run1", 3, 2)
    write_record(samples["higgs"], folder / "signal/higgs/test")
    (folder / "p.csv").write_text(TABLE)
    cut_on(folder / "jet", "jet0_pt"), cut_on(folder / "wrapping", "jet0_pt", "ap_ufixed<9,8>")
    return folder, samples


@pytest.fixture(autouse=True)
def samples(place, monkeypatch):
    monkeypatch.chdir(place[0])
    monkeypatch.setattr(open_data, "BATCH_EVENTS", 384)
    return place[1]


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr("blindmap.audit.report.write_page", lambda page, path: None)
    monkeypatch.setattr("blindmap.audit.versions._sections", lambda study, several: ())


DATA = ["ZB_run1/test-*.parquet", "signal/higgs/test"]


def direct(sample, threshold, seeds=("L1_Mu", "L1_Jet")):
    fires = np.array([(each or [0])[0] >= threshold for each in sample["jets"]["jetIEt"].tolist()])
    return fires, fires & ~np.any([ak.flatten(sample["seeds"][name]).tolist() for name in seeds], axis=0)


def test_total_and_pure_rates_equal_a_direct_count(samples, tmp_path, capsys, undrawn):
    words = "--threshold 60,2000 --prescales p.csv --prescale-column High --replaces L1_AXO* --bunches 2000"
    assert (
        cli.run(
            [
                "audit",
                "jet",
                "--data",
                *DATA,
                *words.split(),
                "--stage=emulator",
                "--json",
                f"--out={tmp_path}",
            ]
        )
        == 0
    )
    summary = json.loads(capsys.readouterr().out)
    point, empty = summary["designs"][0]["working_points"]
    (fires, pure), (kept, added) = (direct(samples[name], 60) for name in ("zerobias", "higgs"))
    assert 0 < pure.sum() < fires.sum() and summary["data"]["classes"] == {"zerobias": 3000, "higgs": 500}
    for key, mask in (("rate_hz", fires), ("pure_rate_hz", pure)):
        assert point[key] == pytest.approx(mask.mean() * INPUT_HZ, rel=1e-12)
        assert point[f"{key}_ci"] == pytest.approx(
            np.multiply(binomtest(mask.sum(), 3000).proportion_ci(), INPUT_HZ)
        )
    (signal,) = point["signals"]
    assert (signal["efficiency"], signal["pure_efficiency"]) == (kept.mean(), added.mean())
    assert empty["rate_hz"] == 0 and empty["rate_hz_upper_limit"] == pytest.approx(
        INPUT_HZ * 3 / 3000, rel=0.01
    )

    pileup = ak.to_numpy(ak.flatten(samples["zerobias"]["event_info"]["nPV_True"]))
    assert sum(each["events"] for each in point["pileup"]) == 3000
    for each in point["pileup"]:
        assert each["pure_share"] == pure[(pileup >= each["low"]) & (pileup < each["high"])].mean()
    assert any(
        "1 seed of the menu is not recorded" in each and "L1_Gone" in each for each in summary["warnings"]
    )


def test_a_long_sample_goes_by_file_and_its_own_seeds_are_the_default_menu(
    samples, tmp_path, monkeypatch, undrawn
):
    monkeypatch.setattr(audit_events, "SLOW_EVENTS", 100)
    options = {"stage": "emulator", "rate": "2.3MHz", "bunches": 2000, "replaces": "L1_Soft"}
    audit = blindmap.audit_folders("jet", tmp_path, data="signal/higgs/test", **options)
    (point,) = audit.to_dataframe().to_dict("records")
    fires, pure = direct(samples["higgs"], point["threshold"], ["L1_Mu", "L1_Jet", "L1_AXO_Loose"])
    assert audit.summary["designs"][0]["stages"]["hls"]["events"] == 100
    assert point["rate_hz"] <= 2.3e6 < direct(samples["higgs"], point["threshold"] - 1)[0].mean() * INPUT_HZ
    assert (point["share"], point["pure_share"]) == (fires.mean(), pure.mean())
    assert audit.to_dataframe("scores")["in_menu"].dtype == bool


def test_one_menu_serves_every_table_and_the_page_opens_with_a_verdict(samples, tmp_path):
    audit = blindmap.audit_folders(
        ["jet", "wrapping"],
        tmp_path,
        data=DATA,
        threshold=60,
        alpha=0.1,
        by="jet0_pt:30,100",
        bunches=2000,
        **MENU,
    )
    _, added = direct(samples["higgs"], 60)
    change = audit.to_dataframe("changes").query("basis == 'own_thresholds' and `class` == 'higgs'").iloc[0]
    assert change["no_other_trigger.any.both"] + change["no_other_trigger.any.lost"] == added.sum()
    row, signal = audit.summary["retention"]["rows"][0], audit.to_dataframe("signals").iloc[1]
    assert (
        row["pure_detection"]
        == signal["pure_efficiency"]
        == direct(samples["higgs"], signal["threshold"])[1].mean()
    )
    soft = next(x for x in audit.summary["retention"]["bins"] if x["high"] == 30)
    assert soft["events"] == (~direct(samples["higgs"], 60)[0]).sum(), "30 GeV is 60 hardware steps"

    verdict, page = audit.summary["verdict"], Path(audit.report).read_text()
    assert verdict["state"] == "doubt" and verdict["text"].startswith("Do not deploy wrapping yet")
    assert "keeps less as a" in verdict["text"] and "kHz" in verdict["answers"][1]["text"]
    screen, findings = re.match(r'(?s)(.*)<section class="findings">(.*?)</section>', page).groups()
    assert screen.count("<img") == 4 and findings.count("<li>") == 5 and "<details open" not in page

    colours = set()
    for name, plot in audit.plots.items():
        axes = matplotlib.figure.Figure().add_subplot()
        assert plot.draw(axes).has_data(), name
        assert not axes.images or name.startswith(("map-", "overlap-")), f"{name} is only pasted"
        legend = axes.get_legend()
        labelled = zip(legend.texts, legend.legend_handles, strict=True) if legend else ()
        found = (
            getattr(x, "get_facecolor", None) or getattr(x, "get_color", None)
            for text, x in labelled
            if text.get_text() == "wrapping"
        )
        colours |= {matplotlib.colors.to_hex(np.ravel(get())[:3]) for get in found if get}
    assert len(colours) == 1


def test_advice_is_what_worked_on_the_users_events():
    design, events = blindmap.convert("wrapping"), np.zeros((4, 57))
    events[:, LEVEL1_INPUT_NAMES.index("jet0_pt")] = 10, 100, 300, 1000
    (wrap,) = (each for each in Overflows.of(design, events, True).to_json() if each["wraps"])
    assert (wrap["layer"], wrap["wraps"]) == ("cut", 2) and "ap_ufixed<11,10" in wrap["fix"]
    assert not any(each["fix"] for each in Overflows.of(design, events, False).to_json())


def test_bits_that_only_move_a_wrap_are_not_advised(tmp_path):
    options = {name: {"Precision": {"result": "ap_ufixed<4,4>"}} for name in ("first", "second")}
    design = blindmap.convert(
        write_project(tmp_path, [port(1), dense("first", [[2.0]]), dense("second", [[1.0]])], options)
    )
    (said,) = Overflows.of(design, np.array([[3.0], [10.0]]), True).warnings()
    assert "'first' wraps" in said and "'second' then overflows more" in said and "Give" not in said


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bunches": 2000, "input_rate": "40MHz"}, "not both"),
        ({"bunches": 4000}, "1 to 3,564"),
        ({"bunches": 2000, "data": ()}, "Give --data"),
        ({"bunches": 2000, "threshold": None}, "needs a working point"),
        ({"prescale_column": "High"}, "Give that too"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        blindmap.audit_folders("jet", tmp_path, **{"data": DATA, "threshold": 60} | options)


def test_predict_takes_a_splits_folder(samples, tmp_path):
    assert cli.run(["predict", "jet", "signal/higgs/test", "--out", str(tmp_path / "y.npy")]) == 0
    assert np.array_equal(np.load(tmp_path / "y.npy")[:, 0] >= 30, direct(samples["higgs"], 60)[0])


def test_a_replaced_column_leaves_the_menu_of_every_table(tmp_path, undrawn):
    rng = np.random.default_rng(0)
    for name in ("bkg", "sig"):
        x = rng.integers(200, size=(400, 57)).astype(float)
        x[:, :2] = rng.integers(2, size=(400, 2))
        np.save(tmp_path / name, x)
    options = {"alpha": 0.5, "menu": ["x0", "x1"], "replaces": "x1", "stage": "emulator"}
    data = [tmp_path / "bkg.npy", tmp_path / "sig.npy"]
    summary = blindmap.audit_folders("jet", tmp_path / "out", data=data, **options).summary
    (point,), (row,) = summary["designs"][0]["working_points"], summary["retention"]["rows"]
    fires = 2 * x[:, LEVEL1_INPUT_NAMES.index("jet0_pt")] >= point["threshold"]
    assert row["pure_detection"] == point["signals"][0]["pure_efficiency"] == (fires & (x[:, 0] == 0)).mean()


def test_a_blind_spot_that_a_search_confirms_sets_the_verdict(tmp_path):
    rng = np.random.default_rng(0)
    background, signal = rng.integers(-20, 20, (2, 3000, 2))
    signal[:, 0] += np.where(signal[:, 1] < 10, 60, 0)
    np.savez(tmp_path / "events.npz", background=background, signal=signal)
    project = integer_project(tmp_path / "project", np.array([[1], [0]]))
    options = {"data": tmp_path / "events.npz", "alpha": 0.05, "search": "x1", "stage": "emulator"}
    verdict = blindmap.audit_folders(project, tmp_path / "out", **options).summary["verdict"]["text"]
    assert verdict == "Do not deploy project yet: it has a blind spot in signal."


@pytest.mark.parametrize(("name", "objects"), [("jet_pt", True), ("tau32", False)])
def test_only_a_fall_along_an_energy_is_held_against_a_design(name, objects, tmp_path):
    project = integer_project(tmp_path / "project", np.array([[1], [-1]]))
    (project / "blindmap.toml").write_text(f'[inputs]\nnames = ["mass", "{name}"]')
    found = blindmap.audit_folders(project, tmp_path / "out", threshold=0, stage="emulator", events=500)
    verdict = found.summary["verdict"]
    assert f"keeps less as {name} rises" in verdict["answers"][3]["text"]
    assert verdict["text"].startswith("Do not deploy") == objects
