from .decision import (
    Statistics,
    Verdicts,
    add_thresholds,
    decide,
    decide_sums,
    quantize_statistics,
    residual_codes,
    residual_step,
)
from .engine import Engine, lint_targets
from .image import build_image, write_image
from .program import compile_graph
from .rtl import FoldedRtl, MonitorResult, MonitorRtl
from .thresholds import LevelThresholds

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
