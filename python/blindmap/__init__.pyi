from . import metrics
from .audit.report import Audit
from .audit.run import audit_folders
from .data.scaling import Scaling
from .deploy.run import deploy_model
from .deployments.result import Deployment
from .design import Design
from .dqm.api import forget_run, learn_run, monitor_status, refresh_run, scan_run
from .dqm.monitor.options import LearnOptions, ScanOptions
from .dqm.monitor.scanner import ScanResult
from .dqm.monitor.status import MonitorStatus
from .errors import BlindmapError, CheckFailed, InputError, ToolError
from .export.run import export_design
from .prove.run import Proof, prove_requirements
from .sources.opening import convert

__all__ = [
    "Audit",
    "BlindmapError",
    "CheckFailed",
    "Deployment",
    "Design",
    "InputError",
    "LearnOptions",
    "MonitorStatus",
    "Proof",
    "Scaling",
    "ScanOptions",
    "ScanResult",
    "ToolError",
    "audit_folders",
    "convert",
    "deploy_model",
    "export_design",
    "forget_run",
    "learn_run",
    "metrics",
    "monitor_status",
    "prove_requirements",
    "refresh_run",
    "scan_run",
]
