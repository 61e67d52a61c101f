"""What `deploy` returns, for any recipe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from blindmap.comparison.result import Comparison
from blindmap.frames import data_frame, pandas, tables_in
from blindmap.report import Plot, Table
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
    plots: Mapping[str, Plot] = field(default_factory=dict, kw_only=True, repr=False)
    """The report's figures by name. `plots[name].draw(axes)` draws one on your own axes."""

    def to_dataframe(self, table: str | None = None) -> Any:
        """A list of the summary for pandas, such as "drift"; or "scores", of every event.

        By default it is the main one. Intervals are the columns `x_low` and `x_high`.
        """
        if table == "scores" and self.report:
            return pandas().read_parquet(self.report.with_name("scores.parquet"))
        tables = self._tables()
        return data_frame(tables, table or next((name for name in tables if tables[name]), "rows"))

    def _tables(self) -> dict[str, Sequence[Mapping[str, Any]]]:
        retention = tables_in(self.summary.get("retention") or {})
        return {"rows": retention.get("rows", []), **retention, **tables_in(self.summary)}

    def _repr_html_(self) -> str | None:
        return framed(self.report.read_text(encoding="utf-8")) if self.report else None
