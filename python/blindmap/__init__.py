"""From a quantization-aware network to simulated FPGA logic, with retention measured at each stage.

`blindmap.convert` opens a `Design`, whose `predict` runs any stage. `blindmap.metrics` compares scores.
`deploy_model` and `audit_folders` do what their commands do; `learn_run` and `scan_run` monitor a detector.
"""

import os

import lazy_loader

# On demand, so that a command pays only for the libraries it uses. __init__.pyi lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# onnxruntime, which qonnx loads, otherwise reports its use over the network.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
