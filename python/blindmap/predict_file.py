"""Score a file of events of any length, in memory that does not grow with it."""

from pathlib import Path

import numpy as np

from blindmap.data.arrays import map_array
from blindmap.design import Design
from blindmap.discriminant import ScoreRule
from blindmap.errors import InputError
from blindmap.files import atomic_path
from blindmap.progress import log

WATCHED_EVENTS = 3000


def score_file(
    design: Design, events: Path, out: Path, stage: str, threads: int = 1, rule: ScoreRule | None = None
) -> int:
    """Write one float64 row for each event of an .npy file to another, and return how many.

    A row holds the model's outputs, or the one score that `rule` makes of them.
    """
    if out.exists() and out.samefile(events):
        raise InputError(f"The output would replace the events, {events}. Choose another name.")
    design.require_stage(stage)
    if rule:
        rule.require_fit(design.graph)

    def mapped() -> np.ndarray:
        # A new mapping for each chunk, since the pages read through one stay counted against the process.
        return design.as_events(map_array(events))

    count = len(mapped())
    watched = []
    header = {
        "descr": "<f8",
        "fortran_order": False,
        "shape": (count, *((1,) if rule else design.output_shape)),
    }
    with atomic_path(out) as partial, partial.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for rows in design.chunks(count, stage):
            chunk = mapped()[rows]
            outputs = design.score(chunk, stage, threads, rows.start)
            watched.append(design.loudest(chunk, WATCHED_EVENTS * len(chunk) // count + 1))
            (rule(chunk, outputs) if rule else outputs).astype("<f8").tofile(file)
    for warning in (
        design.clipping(np.concatenate(watched)) if count and stage not in ("float", "quantized") else ()
    ):
        log.warning("%s", warning)
    return count
