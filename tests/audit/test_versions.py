import json

import numpy as np
import pytest

from blindmap import InputError
from blindmap.audit import versions
from blindmap.audit.versions import Version, compare_versions
from blindmap.metrics import binomial_interval, drift
from blindmap.report import Page, write_page

# The newer version has twice the scale, and is blind to the first 30 signal events.
CLASSES = np.repeat(["qcd", "top"], 100)
OLD = np.concatenate([np.arange(100), np.full(80, 95), np.full(20, 10)])
NEW = np.concatenate([2 * np.arange(100), np.zeros(30, int), np.full(55, 190), np.full(15, 20)])
EVENT = np.arange(200)


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(versions, "_sections", lambda *_: [])


def rows_of(part):
    (comparison,) = json.loads(json.dumps(part.summary, allow_nan=False))["comparisons"]
    return {(row["basis"], row["working_point"], row["class"]): row for row in comparison["rows"]}


def counts(row):
    return [row[outcome]["events"] for outcome in ("both", "lost", "gained")]


def test_lost_and_gained_at_own_thresholds_and_at_equal_rate(tmp_path):
    kinematics = {"HT [GeV]": EVENT * 2.0, "number of jets": EVENT % 9, "flat": EVENT * 0}
    pair = [Version("<old>", OLD, [90, 99]), Version("$new$", NEW, [160])]
    part = compare_versions(
        pair, CLASSES, "qcd", kinematics, menu={"top": EVENT[100:] < 120}, test_vectors=True
    )
    rows = rows_of(part)
    own, equal = rows["own_thresholds", 1, "top"], rows["equal_rate", 1, "top"]
    assert counts(rows["own_thresholds", 1, "qcd"]) == [10, 0, 10] and counts(own) == [50, 30, 5]
    assert counts(rows["equal_rate", 1, "qcd"]) == [10, 0, 0] and equal["thresholds"] == [90, 179]
    assert own["lost"]["share"] == 0.3 and own["lost"]["ci"] == list(binomial_interval(30, 100))
    assert (
        own["net"]["share"] == pytest.approx(-0.25)
        and -0.37 < own["net"]["ci"][0] < own["net"]["ci"][1] < -0.13
    )
    loss = drift((OLD[:100], NEW[:100]), (OLD[100:], NEW[100:]), 0.105)
    assert (loss.lost, loss.gained) == (30, 5) and equal["net"]["ci"] == [-end for end in loss.drift.ci[::-1]]
    assert own["no_other_trigger"] == {"any": {"both": 50, "lost": 10, "gained": 5}}
    assert rows["own_thresholds", 1, "qcd"]["no_other_trigger"] is None
    bins = own["kinematics"]["HT [GeV]"]
    assert list(own["kinematics"]) == ["HT [GeV]", "number of jets"] and sum(b["events"] for b in bins) == 100
    assert [each["lost"] for each in bins] == [14, 14, 2, 0, 0, 0]
    said = " ".join([*part.findings, *part.notes])
    for words in (
        "loses 30 and gains 5, a net -25.0 points",
        "the 30 lost events have a lower HT (median 229 against 309 GeV) than those that both keep",
        "10 of the 30 lost and 5 of the 5 gained are kept by no seed of the menu",
        "leaves out 99 of <old>",
        "no share here is a trigger rate",
    ):
        assert words in said
    write_page(Page("versions", sections=part.sections), tmp_path / "page.html", save_figures=False)
    page = (tmp_path / "page.html").read_text()
    assert page.count("<img") == 8 and "<old>" not in page


def test_one_class_with_no_thresholds_bits_or_kinematics():
    part = compare_versions([Version("a", OLD[:100]), Version("b", OLD[99::-1])], ["qcd"] * 100, "qcd")
    (row,) = rows_of(part).values()
    assert counts(row) == [0, 10, 10] and row["net"] is None and row["no_other_trigger"] is None
    assert [section.title for section in part.sections] == ["What changed from a to b"]
    assert "No threshold was given" in part.notes[1] and "With one class" in part.notes[2]


def test_ties_few_events_and_equal_versions_are_said(undrawn):
    def said(old, new, classes=CLASSES, **more):
        part = compare_versions([old, new], classes, "qcd", **more)
        rows_of(part)
        return " ".join([*part.findings, *part.notes])

    old = Version("a", OLD, [90])
    assert "a keeps 10 events and b keeps 0: tied" in said(old, Version("b", np.minimum(NEW, 50), [50]))
    assert "b gives the same score as a on all 200 events" in said(old, Version("b", OLD, [90]))
    assert "fewer than 10 background events" in said(Version("a", OLD, [97]), Version("b", NEW, [1]))
    assert "keeps none or all of qcd" in said(Version("a", OLD, [500]), Version("b", NEW, [500]))
    assert "too few to set any" in said(Version("a", OLD[:3]), Version("b", NEW[:3]), ["qcd"] * 3)
    one_more = Version("b", np.where(EVENT == 199, 99, OLD), [90])
    assert "which these events cannot tell from none" in said(old, one_more)


@pytest.mark.parametrize(
    ("newer", "message"),
    [
        (Version("a", NEW), "name of its own"),
        (Version("b", NEW[:9]), "9 entries"),
        (Version("b", NEW / 4), "integer"),
    ],
)
def test_versions_that_cannot_be_compared_are_refused(newer, message):
    with pytest.raises(InputError, match=message):
        compare_versions([Version("a", OLD), newer], CLASSES, "qcd")


def test_a_weight_of_two_counts_as_two_events(undrawn):
    weights = 1 + (EVENT % 3 == 0) + 4 * (OLD > NEW // 2 + 20)
    twice = np.repeat(EVENT, weights)

    def rows(which, **more):
        versions = [Version("a", OLD[which], [90]), Version("b", NEW[which], [159])]
        found = rows_of(compare_versions(versions, np.array(CLASSES)[which], "qcd", **more))
        shares = ("before", "after", "lost", "gained", "net")
        return [
            x
            for row in found.values()
            for x in (*row["thresholds"], *(row[k]["share"] for k in shares if row[k]))
        ]

    assert rows(EVENT, weights=weights.astype(float)) == pytest.approx(rows(twice))
    assert rows(EVENT) != pytest.approx(rows(twice))


def test_versions_with_no_thresholds_are_compared_at_the_rate_that_was_asked_for():
    part = compare_versions([Version("a", OLD), Version("b", NEW)], CLASSES, "qcd", alphas=[0.29])
    rows = [row for row in part.summary["comparisons"][0]["rows"] if row["class"] == "qcd"]
    assert [(row["thresholds"], row["before"]["events"]) for row in rows] == [([71, 141], 29)]
