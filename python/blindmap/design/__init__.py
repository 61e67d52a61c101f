"""A model with all its stages: `convert` makes one, and `Design.predict` runs any stage."""

from blindmap.design.conversion import convert, graph_of, is_project
from blindmap.design.stages import CHUNK_VALUES, RTL_STYLES, STAGES, Design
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
