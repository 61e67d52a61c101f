"""The output folder: never a stranger's files overwritten, never an old result beside a new design."""

import json
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.design.kept_projects import GRAPH, RECORD
from blindmap.files import Outputs, atomic_path
from blindmap.progress import log

SUMMARY_FORMAT = 1
SCORES_FORMAT = 1
DESIGN_FOLDERS = ("hls", "rtl")
RESULTS = (
    "origin.json",
    "summary.json",
    "scores.parquet",
    "report.html",
    "report_figures",
    "waves.vcd",
    "model.keras",
    "model.onnx",
    "model.json",
    GRAPH,
    RECORD,
    "synth",
)


def deployment_outputs(out: Path, *more: str, keep: Path | None = None) -> Outputs:
    """The results of a deployment, and `more`, but not `keep`: a model may be deployed where it lies."""
    names = [name for name in (*RESULTS, *more) if not keep or (out / name).resolve() != keep.resolve()]
    return Outputs(out, names, "deploy")


def clear_results(out: Path, keep: Path | None = None) -> None:
    """Call as the new design is written, so that a later failure leaves no result that looks current."""
    deployment_outputs(out, keep=keep).clear()
    retire_reports(out / "synth")


def clear_rtl(out: Path) -> None:
    """For a deployment that writes none: an earlier one's RTL must not pass for this design's."""
    if (out / "rtl").is_dir():
        Outputs(out / "rtl").clear()


def retire_reports(work: Path) -> None:
    """Rename the tools' reports that a killed run, or 0.1.0, left unlisted. They may be the user's."""
    for pattern in (
        "*/**/*.rpt",
        "*/**/*_csynth.xml",
        "*/**/csynth.xml",
        "*/**/*_results.log",
        "*_failure.txt",
    ):
        for report in list(work.glob(pattern)):
            log.warning("%s is from an earlier run. It now ends in .earlier.", report)
            report.rename(report.with_name(f"{report.name}.earlier"))


def write_scores(
    out: Path, columns: Mapping[str, np.ndarray], descriptive: Mapping[str, np.ndarray] | None = None
) -> None:
    """`descriptive` columns are marked, so that `retention` does not take them for scores."""
    write_score_batches(out, [(columns, descriptive or {})])


def write_score_batches(out: Path, batches: Iterable[tuple[Mapping[str, Any], Mapping[str, Any]]]) -> None:
    """As `write_scores`, for a table that is never in memory whole."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with atomic_path(out / "scores.parquet") as partial, ExitStack() as files:
        writer = None
        for columns, descriptive in batches:
            more = {name: values for name, values in descriptive.items() if name not in columns}
            metadata = {"blindmap.format": str(SCORES_FORMAT), "blindmap.descriptive": json.dumps(list(more))}
            table = pa.table({**columns, **more}, metadata=metadata)
            # Events' numbers never repeat, and take almost no room as differences.
            counts = {"event": "DELTA_BINARY_PACKED"} if "event" in columns else {}
            others = [name for name in table.column_names if name not in counts]
            writer = writer or files.enter_context(
                pq.ParquetWriter(partial, table.schema, use_dictionary=others, column_encoding=counts)
            )
            writer.write_table(table)
