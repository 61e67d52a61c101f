import html
import re

import numpy as np
import pytest

from blindmap import InputError, metrics
from blindmap.report import Page, Plot, Section, Table, write_page
from blindmap.report.figures import new_figure, plain, render
from blindmap.report.findings import retention_findings
from blindmap.report.retention import retention_page, retention_sections

TOP = np.arange(4000) >= 2000
CLASSES = np.where(TOP, "../$top^$", "qcd")
NOISE = np.random.default_rng(0).normal(size=(2, 4000))


def test_the_page_stands_alone_and_names_stay_text(tmp_path):
    scores = {"<b>x</b>": NOISE[0] + 2 * TOP, "$a_$": np.where(TOP, np.inf, 3.0)}
    analysis = metrics.analyse(CLASSES, scores, "qcd", [0.01], baseline="<b>x</b>", by={"$p_$": NOISE[1]})
    write_page(retention_page(analysis, "<script>"), tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;x&lt;/b&gt;" in html
    assert not re.search("<b>|<script", html)
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', html)} == {"data:"}
    assert html.index('class="verdict') < html.index("<img") < html.index("Findings")
    stems = ["scores", "detection", "rate", "turn-on-p_", "drift-top", "overlap-top", "map-p_-top"]
    stems += ["first-stages", "first-rate", "first-signals", "first-blind"]
    saved = {path.name for path in (tmp_path / "report_figures").glob("*.p??")}
    assert saved == {f"{stem}.{kind}" for stem in stems for kind in ("pdf", "png")}


def test_a_name_would_be_read_as_mathematics_without_plain():
    figure, (axes,) = new_figure()
    axes.set_title(plain("$a_$"))
    assert render(figure, "png").startswith(b"\x89PNG")
    axes.set_title("$a_$")
    with pytest.raises(ValueError, match="a_"):
        render(figure, "png")


def test_a_folder_of_the_users_is_not_replaced(tmp_path):
    (theirs := tmp_path / "report_figures" / "mine.png").parent.mkdir()
    theirs.write_text("mine")
    page = Page("t", sections=[Section("s", [Plot("p", new_figure()[0], "c")])])
    with pytest.raises(InputError, match="did not make it"):
        write_page(page, tmp_path / "report.html")
    assert theirs.read_text() == "mine"


def test_findings_follow_the_intervals_and_name_equal_stages_once():
    def findings(stage):
        scores = {"float": NOISE[0] + 4 * TOP, "quantized": stage, "rtl": stage}
        return " ".join(retention_findings(metrics.analyse(CLASSES, scores, "qcd", [0.01], baseline="float")))

    faithful, broken = findings(NOISE[0] + 4 * TOP + NOISE[1] / 100), findings(NOISE[0] - TOP)
    assert "neither measurably" in faithful
    assert "inversion" not in faithful
    assert "quantized keeps less" in broken
    assert "Directional inversion" in broken
    assert broken.count("rtl") == 1


def test_a_sample_too_small_for_every_alpha_still_has_a_page():
    analysis = metrics.analyse(CLASSES, {"s": NOISE[0]}, "qcd", [1e-6], skip_small=True)
    assert "too few" in retention_findings(analysis)[0]
    assert [section.title for section in retention_sections(analysis)] == ["Scores"]


def test_a_page_shows_itself_in_a_notebook_and_text_stays_text():
    figure, _ = new_figure()
    blocks = [Table("t", ["a"], [['"><b>cell']]), Plot("p", figure, "caption")]
    shown = Page("<i>title", sections=[Section("s", blocks)])._repr_html_()
    assert shown.startswith("<iframe sandbox") and shown.count("<") == 2
    inside = html.unescape(shown.partition('srcdoc="')[2].partition('"')[0])
    assert "&lt;i&gt;title" in inside and "&lt;b&gt;cell" in inside and "base64,iVBOR" in inside
