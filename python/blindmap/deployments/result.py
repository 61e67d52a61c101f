"""What `deploy` returns, for any recipe."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from blindmap.comparison.result import Comparison
from blindmap.report import Table
from blindmap.report.page import framed


@dataclass(frozen=True)
class Deployment:
    """What a deployment found. Its files are already written, and a notebook shows its report."""

    summary: dict[str, Any]
    """The contents of summary.json."""
    tables: Sequence[Table]
    """Those that the command prints."""
    findings: Sequence[str]
    """The report's opening sentences."""
    failure: str | None = None
    """Why the stages do not agree, or the firmware is not faithful to its model."""
    report: Path | None = None
    """Where report.html is."""
    comparisons: Sequence[Comparison] = field(default=(), kw_only=True, repr=False)
    """The comparison of each design's stages, from which the summary and the report were drawn."""

    def _repr_html_(self) -> str | None:
        return framed(self.report.read_text(encoding="utf-8")) if self.report else None
