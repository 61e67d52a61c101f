"""The test vectors in an hls4ml project's tb_data/: a line of numbers for each event."""

from pathlib import Path

import numpy as np

from blindmap.errors import InputError
from blindmap.files import Outputs, atomic_path

INPUTS, OUTPUTS = "tb_data/tb_input_features.dat", "tb_data/tb_output_predictions.dat"


def write(project: Path, inputs: np.ndarray, outputs: np.ndarray) -> None:
    for file, rows in ((INPUTS, inputs), (OUTPUTS, outputs)):
        with Outputs(project, [file]).amending(), atomic_path(project / file) as partial:
            np.savetxt(partial, rows, fmt="%.17g")


def before_others(known: np.ndarray | None, others: np.ndarray) -> np.ndarray:
    """As many events as `others`, of which up to the first half are `known` ones."""
    first = others[:0] if known is None else known[: len(others) // 2]
    return np.concatenate([first, others[len(first) :]])


def read_inputs(project: Path, size: int) -> np.ndarray | None:
    """(events, size), or None if the project has none."""
    file = project / INPUTS
    lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines() if file.is_file() else []
    rows = []
    for number, words in enumerate(map(str.split, lines), 1):
        try:
            rows += [np.array(words, np.float64).reshape(size)] if words else []
        except ValueError as error:
            raise InputError(
                f"{file}, line {number}: {len(words):,} words, where the model takes {size:,} numbers. "
                "Fix it, or give --data."
            ) from error
    return np.stack(rows) if rows else None
