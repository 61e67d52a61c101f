"""From a quantization-aware network to simulated FPGA logic, with retention measured at each stage.

`blindmap.convert` makes a `Design`, whose `predict` runs any stage. `blindmap.metrics` compares scores.
"""

import os
from importlib import import_module
from typing import Any

from blindmap import aliases
from blindmap.errors import BlindmapError, CheckFailed, InputError, ToolError

__all__ = ["BlindmapError", "CheckFailed", "Design", "InputError", "ToolError", "convert", "metrics"]

aliases.install()

# onnxruntime, which qonnx loads, otherwise reports its use over the network.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    # On demand, so that a command pays only for the libraries it uses.
    if name in ("convert", "Design"):
        return getattr(import_module("blindmap.design"), name)
    if name == "metrics":
        return import_module("blindmap.metrics")
    raise AttributeError(f"module 'blindmap' has no attribute {name!r}")
