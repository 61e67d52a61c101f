"""The look that all figures share. Draw in a `@drawing`, and pass users' names through `plain`."""

import io
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import matplotlib.style
import mplhep
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.rcsetup import cycler

from blindmap.errors import InputError

# Petroff's palette, which readers with colour-vision deficiencies can tell apart.
COLOURS = matplotlib.color_sequences["petroff10"]
MAX_LABEL = 40
DOTS_PER_INCH = 150
Given = ParamSpec("Given")
Made = TypeVar("Made")
_lent_axes: ContextVar[Mapping[int, Axes]] = ContextVar("lent axes")
_versions: ContextVar[tuple[str, ...]] = ContextVar("versions")

_FOR_A_PAGE = {
    "font.family": ["TeX Gyre Heros", "DejaVu Sans"],
    "font.size": 11,
    "axes.labelsize": 11,
    "axes.titlesize": 11,
    "axes.linewidth": 0.8,
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.fontsize": 10,
    "lines.linewidth": 1.5,
    "lines.markersize": 5,
    "pdf.fonttype": 42,
    "xaxis.labellocation": "center",
    "yaxis.labellocation": "center",
    **{
        f"{axis}tick.{setting}": value
        for axis in "xy"
        for setting, value in {"labelsize": 10, "major.size": 5, "minor.size": 2.5, "major.pad": 4}.items()
    },
}


@contextmanager
def styled() -> Iterator[None]:
    """A `with` block, or a decorator as `@styled()`. The caller's own matplotlib settings are untouched."""
    with matplotlib.style.context(["default", mplhep.style.ROOT, _FOR_A_PAGE]):
        yield


def plain(text: object, longest: int = MAX_LABEL) -> str:
    """A name as matplotlib must be given it to draw it literally, cut in the middle if it is very long."""
    name = str(text)
    if len(name) > longest:
        name = f"{name[: longest // 2]}\N{HORIZONTAL ELLIPSIS}{name[-longest // 2 + 1 :]}"
    return name.replace("$", r"\$")


def new_figure(
    panels: int = 1, *, columns: int = 2, width: float = 5.2, height: float = 3.6
) -> tuple[Figure, list[Axes]]:
    """A figure of `panels` axes in rows of `columns`. Each panel has `width` by `height` inches."""
    columns = min(columns, panels)
    rows = math.ceil(panels / columns)
    figure, lent = Drawing(figsize=(width * columns, height * rows), layout="constrained"), _lent_axes.get({})
    if lent and not 0 <= min(lent) <= max(lent) < panels:
        raise InputError(f"This plot has {panels} {'panel' if panels == 1 else 'panels'}, numbered from 0.")
    return figure, [
        lent.get(panel) or figure.add_subplot(rows, columns, panel + 1) for panel in range(panels)
    ]


class Drawing(Figure):
    """A figure that can draw its panels again, on other axes."""

    again: Callable[[], Figure] | None = None

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return state | {"again": None}

    def colorbar(self, mappable: Any, *arguments: Any, **options: Any) -> Any:
        if not _lent_axes.get({}):
            return super().colorbar(mappable, *arguments, **options)
        return Figure.colorbar(
            mappable.axes.get_figure(root=True), mappable, **options | {"ax": mappable.axes}
        )


def drawing(draw: Callable[Given, Made]) -> Callable[Given, Made]:
    """For a function that makes one `new_figure`, and returns that or its `Plot`."""

    @wraps(draw)
    def drawn(*arguments: Given.args, **options: Given.kwargs) -> Made:
        def figure_of(made: Any) -> Any:
            return getattr(made, "figure", None)

        def again() -> Figure:
            with coloured(versions):
                return figure_of(draw(*arguments, **options))

        versions = _versions.get(())
        with styled():
            made = draw(*arguments, **options)
        if isinstance(figure := figure_of(made), Drawing):
            figure.again = again
        return made

    return drawn


def draw_on(figure: Figure, panels: Mapping[int, Axes]) -> None:
    """A figure that cannot be drawn again is shown as an image."""
    first = next(iter(panels.values()))
    if not (again := getattr(figure, "again", None)):
        first.imshow(imread(io.BytesIO(render(figure, "png"))))
        first.set_axis_off()
        return
    context = copy_context()
    context.run(_lent_axes.set, panels)
    scratch = context.run(again)
    for legend in scratch.legends:
        first.legend(legend.legend_handles, [text.get_text() for text in legend.texts])
    if label := scratch.get_supylabel():
        first.set_ylabel(label)


@contextmanager
def coloured(versions: Iterable[str]) -> Iterator[None]:
    """In the block, each of these has a colour of its own in every figure."""
    token = _versions.set(tuple(dict.fromkeys([*_versions.get(()), *versions])))
    try:
        yield
    finally:
        _versions.reset(token)


def version_colour(name: str) -> Any:
    versions = _versions.get(())
    return COLOURS[versions.index(name) % len(COLOURS) if name in versions else 0]


def render(figure: Figure, kind: str) -> bytes:
    image = io.BytesIO()
    with styled(), warnings.catch_warnings():
        # The page's text still shows a name whose script the figure's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        # No date, so that the same results give the same file.
        figure.savefig(image, format=kind, dpi=DOTS_PER_INCH, metadata={"CreationDate": None})
    return image.getvalue()


def pdf_as_laid_out(figure: Figure) -> bytes:
    """Of a figure that has just been rendered. Laying it out again would take most of the time."""
    engine = figure.get_layout_engine()
    with styled():
        figure.set_layout_engine(None)
    try:
        return render(figure, "pdf")
    finally:
        figure.set_layout_engine(engine)
