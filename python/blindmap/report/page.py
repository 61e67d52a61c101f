"""The parts of a page, and writing it. All text is escaped, so none of it can be markup."""

import base64
import html
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from blindmap.errors import InputError
from blindmap.files import Outputs, atomic_folder, require_writable, write_json, write_text
from blindmap.progress import track

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_NAME, MOST_FINDINGS = 80, 5
PAGE_FORMAT = 1
_CONTENTS = ".page.json"


@dataclass(frozen=True)
class Table:
    """Cells that are shown as text, on a page or in the terminal."""

    title: str
    """Shown above it."""
    header: Sequence[str]
    """The columns' names."""
    rows: Sequence[Sequence[object]]
    """A cell for each column."""


@dataclass(frozen=True, eq=False)
class Plot:
    """A figure with its caption."""

    name: str
    """Its files are named after this."""
    figure: "Figure"
    """Matplotlib's."""
    caption: str
    """Shown under it."""

    def draw(self, axes: Any, panel: int = 0) -> Any:
        """Draw one of its panels on your own axes, or several on a list of them. Returns `axes`."""
        from blindmap.report.figures import draw_on

        draw_on(self.figure, dict(enumerate(np.ravel(axes).tolist(), panel)))
        return axes

    def _repr_png_(self) -> bytes:
        from blindmap.report.figures import render

        return render(self.figure, "png")


class State(StrEnum):
    GOOD, DOUBT, BAD, UNKNOWN, PLAIN = "good", "doubt", "bad", "unknown", "plain"


@dataclass(frozen=True)
class Answer:
    """One question of the first screen."""

    question: str
    text: str
    plot: Plot | None
    state: State
    reason: str = ""
    """What the verdict says of it, if it is bad, doubtful or unknown."""
    remark: str = ""
    """A sentence that follows the verdict, whatever that is."""


@dataclass(frozen=True)
class Verdict:
    text: str
    state: State


@dataclass(frozen=True)
class Section:
    """A heading, with paragraphs, tables and figures."""

    title: str
    """Its heading."""
    blocks: Sequence[str | Table | Plot]
    """A string is a paragraph."""


@dataclass(frozen=True)
class Page:
    """A report: its findings first, then its sections."""

    title: str
    """Its heading."""
    subtitle: str = ""
    """What was measured."""
    notes: Sequence[str] = ()
    """Caveats, shown beside the findings."""
    findings: Sequence[str] = ()
    """Its opening sentences."""
    sections: Sequence[Section] = ()
    """In order. A first one with no title follows the findings closely, to be on the first screen."""
    verdict: Verdict | None = None
    """If it has one, the page opens with that, `answers` and the first five findings. The rest folds away."""
    answers: Sequence[Answer] = ()
    """Each with one picture."""

    @property
    def plots(self) -> dict[str, Plot]:
        """Every figure, under the name of its files."""
        blocks = [*(x.plot for x in self.answers), *(x for section in self.sections for x in section.blocks)]
        plots = [block for block in blocks if isinstance(block, Plot)]
        return dict(zip(_file_stems(plots), plots, strict=True))

    def opening_json(self) -> dict[str, Any] | None:
        """The first screen's words."""
        answers = [{"question": x.question, "text": x.text, "state": x.state.value} for x in self.answers]
        if not self.verdict:
            return None
        return {
            "text": self.verdict.text,
            "state": self.verdict.state.value,
            "answers": answers,
        }

    def _repr_html_(self) -> str:
        """For a notebook. A result object shows itself by returning its page's."""
        stems, images = _drawn(self)
        # In a frame, a link to a section would load the notebook itself.
        return framed(_html(_document(self, stems), images, links=False))


def framed(document: str) -> str:
    """A whole HTML document inside a frame, so that its styles stay out of the notebook around it."""
    style = "width: 100%; height: 40rem; border: 0; resize: vertical"
    return f'<iframe sandbox style="{style}" srcdoc="{html.escape(document)}"></iframe>'


def figure_folder(path: Path) -> Path:
    """Where the figures of the page at `path` are saved: report.html has report_figures/."""
    return path.with_name(f"{path.stem}_figures")


def require_page(path: Path) -> None:
    """Refuse, before any slow work, a path at which `write_page` would fail."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page, so its name must end in .html, unlike {path}.")
    require_writable(path)
    Outputs(path.parent, [figure_folder(path).name]).check()


def write_page(page: Page, path: Path, *, save_figures: bool = True) -> None:
    """Write the page, which needs no other file, and each figure as PDF and PNG in `figure_folder`."""
    from blindmap.report.figures import pdf_as_laid_out

    stems, images = _drawn(page)
    document = _document(page, stems)
    if save_figures:
        with atomic_folder(figure_folder(path)) as folder:
            for plot, stem in track(stems.items(), "saving", len(stems)):
                (folder / f"{stem}.png").write_bytes(images[stem])
                (folder / f"{stem}.pdf").write_bytes(pdf_as_laid_out(plot.figure))
            write_json(folder / _CONTENTS, document)
    write_text(path, _html(document, images))


def amend_page(path: Path, extra: Page, retraction: tuple[str, str] | None = None) -> None:
    """Rewrite a page as `write_page` left it, plus `extra`'s words and tables. Earlier amendments go.

    Findings that have the words `retraction[0]` give way to `retraction[1]`, which comes first.
    """
    folder = figure_folder(path)
    try:
        document = json.loads((folder / _CONTENTS).read_bytes())
        if document["format"] != PAGE_FORMAT:
            raise ValueError(f"it has format {document['format']}")
    except (FileNotFoundError, ValueError, KeyError) as error:
        raise InputError(f"{path} cannot be amended without its {folder / _CONTENTS} ({error}).") from error
    if retraction:
        document["findings"] = [retraction[1], *(x for x in document["findings"] if retraction[0] not in x)]
        for claim in (each for each in document.get("answers", ()) if retraction[0] in each["text"]):
            claim |= {"text": "That comparison is out of date.", "plot": None, "state": State.UNKNOWN}
        if document.get("verdict"):
            document["verdict"] = {"text": retraction[1], "state": State.DOUBT}
    added = _document(extra, {})
    place = bool(retraction) if document.get("verdict") else len(document["findings"])
    document["findings"][place:place] = added["findings"]
    for part in ("notes", "sections"):
        document[part] += added[part]
    write_text(path, _html(document, {file.stem: file.read_bytes() for file in folder.glob("*.png")}))


def _drawn(page: Page) -> tuple[dict[Plot, str], dict[str, bytes]]:
    """Each plot's file stem, and each stem's PNG."""
    from blindmap.report.figures import render

    stems = {plot: stem for stem, plot in page.plots.items()}
    return stems, {stems[plot]: render(plot.figure, "png") for plot in track(stems, "drawing", len(stems))}


def _document(page: Page, stems: Mapping[Plot, str]) -> dict[str, Any]:
    def block(each: str | Table | Plot) -> object:
        if isinstance(each, Table):
            header, *rows = ([str(cell) for cell in row] for row in (each.header, *each.rows))
            return {"title": each.title, "header": header, "rows": rows}
        if isinstance(each, Plot):
            return {
                "image": stems[each],
                "width": int(100 * each.figure.get_figwidth()),
                "caption": each.caption,
            }
        return each

    return {
        "format": PAGE_FORMAT,
        "title": page.title,
        "subtitle": page.subtitle,
        "notes": list(page.notes),
        "findings": list(page.findings),
        "verdict": page.verdict and vars(page.verdict),
        "answers": [vars(each) | {"plot": each.plot and block(each.plot)} for each in page.answers],
        "sections": [{"title": s.title, "blocks": list(map(block, s.blocks))} for s in page.sections],
    }


def _html(document: Mapping[str, Any], images: Mapping[str, bytes], links: bool = True) -> str:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("blindmap.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    encoded = {stem: base64.b64encode(image).decode() for stem, image in images.items()}
    return templates.get_template("page.html.j2").render(
        page=document, images=encoded, links=links, most_findings=MOST_FINDINGS
    )


def _file_stems(plots: Sequence[Plot]) -> list[str]:
    """Distinct names that are safe on any file system, whatever the classes and columns are called."""
    stems: list[str] = []
    for plot in plots:
        stem = base = re.sub(r"[^a-z0-9_]+", "-", plot.name.lower())[:MAX_NAME].strip("-") or "figure"
        copies = 1
        while stem in stems:
            copies += 1
            stem = f"{base}-{copies}"
        stems.append(stem)
    return stems
