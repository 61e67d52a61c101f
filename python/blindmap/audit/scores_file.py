"""An audit's scores.parquet, written a part at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.audit.census import Census
from blindmap.audit.stages import StageAudit
from blindmap.deploy.agreement import among
from blindmap.deploy.outputs import write_score_batches
from blindmap.progress import track

BATCH_EVENTS = 1 << 20


def write_scores(out: Path, results: Sequence[StageAudit], census: Census) -> None:
    """A row for every event. A stage is null where it did not run, and `retention` then passes it over."""
    write_score_batches(out, _batches(results, census))


def _batches(
    results: Sequence[StageAudit], census: Census
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    import pyarrow as pa

    batches = [
        (name, span.start, first, min(first + BATCH_EVENTS, span.stop))
        for name, span in census.spans.items()
        for first in range(span.start, span.stop, BATCH_EVENTS)
    ]
    for name, start, first, end in track(batches, "Writing the scores", len(batches)):
        columns = {"event": np.arange(first - start, end - start), "class": pa.repeat(name, end - first)}
        partial = {}
        for result in results:
            prefix = f"{result.audited.design.name}:" * (len(results) > 1)
            for stage, (ran, scores) in result.scores.items():
                if ran is None:
                    columns[prefix + stage] = scores[first:end].astype(np.float64, copy=False)
                else:
                    part = slice(*np.searchsorted(ran, [first, end]))
                    partial[prefix + stage] = among(end - first, ran[part] - first, scores[part])
        yield columns, partial | {name: values[first:end] for name, values in census.columns.items()}
