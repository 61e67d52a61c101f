"""Blind spots, the menu, turn-on curves and negative weights, against what was planted or counted."""

import json

import numpy as np
import pytest

from blindmap import InputError, cli, metrics


def table(seed, events, planted=True, columns=8):
    """The selector keeps half of top, but a tenth in a box of 3% on c2 and c5."""
    rng = np.random.default_rng(seed)
    search = {f"c{n}": rng.normal(size=events) for n in range(columns)}
    is_top = np.arange(events) % 2 == 1
    box = is_top & (search["c2"] > 0.84) & (abs(search["c5"] + 0.5) < 0.215)
    score = rng.normal(size=events) + 2.33 * is_top - 1.3 * box * planted
    return np.where(is_top, "top", "qcd"), score, search, box


def inside(spot, search):
    return np.all([cut.holds(search[cut.column]) for cut in spot.cuts], axis=0)


def test_a_planted_region_is_the_first_blind_spot():
    classes, score, search, box = table(0, 200_000)
    analysis = metrics.analyse(classes, {"s": score}, "qcd", [0.01], search=search, curves=False)
    (spot,) = analysis.blind_spots
    found = inside(spot, search) & (classes == "top")
    assert (found & box).sum() / (found | box).sum() > 0.7 and spot.events == found.sum()
    assert spot.detection < 0.15 < 0.45 < spot.elsewhere and analysis.searches[0].tree.cuts


def test_each_spot_states_what_its_own_cuts_give():
    rng = np.random.default_rng(0)
    is_top, search = np.arange(60_000) % 2 == 1, dict(zip("ab", rng.uniform(size=(2, 60_000)), strict=True))
    score = rng.normal(is_top * np.where(search["a"] < 0.4, 0, np.where(search["b"] < 0.3, 1.5, 4)))
    classes = np.where(is_top, "top", "qcd")
    analysis = metrics.analyse(classes, {"s": score}, "qcd", [0.05], search=search, curves=False)
    kept = score > analysis.rows[0].threshold
    assert len(analysis.blind_spots) == 2
    for spot in (*analysis.blind_spots, analysis.searches[0].tree):
        found = inside(spot, search) & is_top
        assert (spot.events, spot.share) == (found.sum(), pytest.approx(found.sum() / 30_000))
        assert spot.detection.ci[0] < kept[found].mean() < spot.detection.ci[1]
        assert spot.elsewhere == pytest.approx(kept[is_top & ~found].mean(), abs=0.01)


def test_tables_with_none_report_none():
    for seed in range(20):
        classes, score, search, _ = table(seed, 6000, planted=False)
        analysis = metrics.analyse(classes, {"s": score}, "qcd", [0.01], search=search, curves=False)
        assert not analysis.blind_spots and 0.01 < analysis.searches[0].smallest_share < 0.05


def test_where_a_stage_loses_what_the_baseline_keeps():
    classes, score, search, box = table(1, 40_000, planted=False)
    scores = {"float": score, "rtl": score - 9 * box}
    spots = metrics.analyse(
        classes, scores, "qcd", [0.01], baseline="float", search=search, curves=False
    ).blind_spots
    assert (spots[0].selector, spots[0].baseline) == ("rtl", "float") and all(
        s.selector == "rtl" for s in spots
    )


def test_pure_rates_equal_a_direct_count_and_the_page_shows_it_all(tmp_path, capsys):
    classes, score, search, _ = table(2, 40_000)
    menu = {"jet": search["c0"] + score > 3, "mu": search["c1"] > 1.5}
    pt = 100 + 10 * (score + np.random.default_rng(0).normal(0, 0.2, len(score)))
    columns = {"class": classes, "s": score, "c2": search["c2"], "c5": search["c5"], "pt": pt, **menu}
    rows = zip(*columns.values(), strict=True)
    (path := tmp_path / "t.csv").write_text(
        "\n".join([",".join(columns), *(",".join(map(str, r)) for r in rows)])
    )
    options = "--reference qcd --alpha 0.01 --menu jet --menu mu --search c2 --search c5 --by pt:20 --json"
    assert cli.run(["retention", str(path), *options.split(), "--report", str(tmp_path / "r.html")]) == 0
    document = json.loads(capsys.readouterr().out)
    (row,), (turn_on,) = document["rows"], document["turn_ons"]
    pure = (score > row["threshold"]) & ~menu["jet"] & ~menu["mu"]
    assert (row["pure_alpha"], row["pure_detection"]) == tuple(
        pure[classes == c].mean() for c in ("qcd", "top")
    )
    assert {cut["column"] for cut in document["blind_spots"][0]["cuts"]} == {"c2", "c5"}
    assert (
        turn_on["half_way"] == pytest.approx(100 + 10 * row["threshold"], abs=0.5) and turn_on["plateau"] == 1
    )
    assert sum(each["events"] for each in document["rate_bins"]) == 20_000
    assert (tmp_path / "r_figures/blind-spot-1.png").exists()
    with pytest.raises(InputError, match="true or false"):
        metrics.analyse(classes, {"s": score}, "qcd", menu={"m": score})


def test_intervals_cover_with_a_fifth_of_the_weights_negative():
    rng, truth, covered = np.random.default_rng(0), 0.3720805854, 0
    for seed in range(300):
        weights = {
            name: rng.choice([-1.0, 1.0], n, p=[0.2, 0.8])
            for name, n in (("reference_weights", 8000), ("partner_weights", 2000))
        }
        low, high = metrics.retention(
            rng.normal(size=8000), rng.normal(2, 1, 2000), 0.01, seed, **weights
        ).detection_ci
        covered += low <= truth <= high
    assert 0.92 <= covered / 300 <= 0.98


@pytest.mark.parametrize(
    ("column", "sign", "is_reported"),
    [
        ("HT [GeV]", 1, False),
        ("jet0_pt", 1, False),
        ("jetPt", 1, False),
        ("jet0_pt", -1, True),
        ("eta", 1, True),
    ],
)
def test_a_turn_on_is_no_blind_spot(column, sign, is_reported):
    rng = np.random.default_rng(0)
    classes, values = np.repeat(["qcd", "signal"], 4000), rng.normal(size=8000)
    scores = rng.normal(size=8000) + (classes == "signal") * (3 + 2 * sign * values)
    found = metrics.analyse(classes, {"s": scores}, "qcd", [0.01], search={column: values})
    assert bool(found.blind_spots) == is_reported
