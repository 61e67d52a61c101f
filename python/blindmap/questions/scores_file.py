"""scores.parquet: a row for each event, written a part at a time."""

import json
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.comparison.result import StageScores
from blindmap.files import atomic_path

SCORES_FORMAT = 1
Columns = Mapping[str, Any]


def stage_columns(
    scores: Mapping[str, StageScores], has_score: bool, first: int, end: int, prefix: str = ""
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Of the events from `first` to `end`: the columns that are selectors, and those that are not.

    A stage that ran only some events is null for the others. With no score, a column holds output 0.
    """
    selectors: dict[str, Any] = {}
    others: dict[str, Any] = {}
    for stage, (values, events) in scores.items():
        if events is None:
            (selectors if has_score else others)[prefix + stage] = values[first:end].astype(
                np.float64, copy=False
            )
        else:
            part = slice(*np.searchsorted(events, [first, end]))
            others[prefix + stage] = column = np.ma.masked_array(np.zeros(end - first), True)
            column[events[part] - first] = values[part]
    return selectors, others


def write_scores(out: Path, batches: Iterable[tuple[Columns, Columns]]) -> None:
    """The second columns of each batch are marked, so that `retention` does not take them for scores."""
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
