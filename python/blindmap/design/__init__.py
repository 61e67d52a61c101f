"""A model with all its stages: `convert` makes one, and `Design.predict` runs any stage."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from blindmap.design.stages import CHUNK_VALUES, RTL_STYLES, STAGES, Design

if TYPE_CHECKING:
    from blindmap.design.conversion import convert, graph_of, is_project
    from blindmap.design.written import WrittenDesign

__all__ = [
    "CHUNK_VALUES",
    "RTL_STYLES",
    "STAGES",
    "Design",
    "WrittenDesign",
    "convert",
    "graph_of",
    "is_project",
]


def __getattr__(name: str) -> Any:
    # On demand, so that emulating a kept graph does not wait for the readers of C++ and of trees.
    if name in __all__:
        return getattr(
            import_module(f"{__name__}.{'written' if name == 'WrittenDesign' else 'conversion'}"), name
        )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
