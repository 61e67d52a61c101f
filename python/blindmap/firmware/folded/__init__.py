"""The folded engine: one bitstream that runs any small fixed-point graph from a load image.

`FoldedRtl` simulates a network, and `MonitorRtl` a network with its decision. `write_image` only compiles.
The compiler's passes are `adapt`, `steps`, `banks` and `program`; `decision` is the bit-exact model of
the decision logic.
"""

from blindmap.firmware.folded.decision import (
    Statistics,
    Verdicts,
    add_thresholds,
    decide,
    decide_sums,
    quantize_statistics,
    residual_codes,
    residual_step,
)
from blindmap.firmware.folded.engine import Engine, lint_targets
from blindmap.firmware.folded.image import build_image, write_image
from blindmap.firmware.folded.program import compile_graph
from blindmap.firmware.folded.rtl import FoldedRtl, MonitorResult, MonitorRtl
from blindmap.firmware.folded.thresholds import LevelThresholds

__all__ = [
    "Engine",
    "FoldedRtl",
    "LevelThresholds",
    "MonitorResult",
    "MonitorRtl",
    "Statistics",
    "Verdicts",
    "add_thresholds",
    "build_image",
    "compile_graph",
    "decide",
    "decide_sums",
    "lint_targets",
    "quantize_statistics",
    "residual_codes",
    "residual_step",
    "write_image",
]
