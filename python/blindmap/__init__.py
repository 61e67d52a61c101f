"""From a quantization-aware network to simulated FPGA logic, with retention measured at each stage.

`blindmap.convert` makes a `Design`, whose `predict` runs any stage. `blindmap.metrics` compares scores.
`deploy_model` and `audit_folders` do what their commands do; `learn_run` and `scan_run` monitor a detector.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from blindmap import aliases
from blindmap.errors import BlindmapError, CheckFailed, InputError, ToolError

if TYPE_CHECKING:
    from blindmap import metrics
    from blindmap.audit.report import Audit
    from blindmap.audit.run import audit_folders
    from blindmap.deploy.recipe import Deployment
    from blindmap.deploy.run import deploy_model
    from blindmap.design import Design, convert
    from blindmap.dqm.api import learn_run, monitor_status, refresh_run, scan_run
    from blindmap.dqm.monitor.options import LearnOptions, ScanOptions
    from blindmap.dqm.monitor.scanner import ScanResult
    from blindmap.dqm.monitor.status import MonitorStatus
    from blindmap.export.run import export_design

__all__ = [
    "Audit",
    "BlindmapError",
    "CheckFailed",
    "Deployment",
    "Design",
    "InputError",
    "LearnOptions",
    "MonitorStatus",
    "ScanOptions",
    "ScanResult",
    "ToolError",
    "audit_folders",
    "convert",
    "deploy_model",
    "export_design",
    "learn_run",
    "metrics",
    "monitor_status",
    "refresh_run",
    "scan_run",
]

_ON_DEMAND = {
    "blindmap.audit.report": ("Audit",),
    "blindmap.audit.run": ("audit_folders",),
    "blindmap.deploy.recipe": ("Deployment",),
    "blindmap.deploy.run": ("deploy_model",),
    "blindmap.design": ("Design", "convert"),
    "blindmap.dqm.api": ("learn_run", "monitor_status", "refresh_run", "scan_run"),
    "blindmap.dqm.monitor.options": ("LearnOptions", "ScanOptions"),
    "blindmap.dqm.monitor.scanner": ("ScanResult",),
    "blindmap.dqm.monitor.status": ("MonitorStatus",),
    "blindmap.export.run": ("export_design",),
}

aliases.install()

# onnxruntime, which qonnx loads, otherwise reports its use over the network.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    # On demand, so that a command pays only for the libraries it uses.
    for module, names in _ON_DEMAND.items():
        if name in names:
            return getattr(import_module(module), name)
    if name == "metrics":
        return import_module("blindmap.metrics")
    raise AttributeError(f"module 'blindmap' has no attribute {name!r}")
