"""`blindmap predict`: one stage's outputs, or scores, as an .npy file for each file of events."""

import uuid
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.data.event_files import chosen_columns, open_events
from blindmap.design import Design
from blindmap.errors import InputError
from blindmap.files import Outputs, atomic_path, require_not_input, require_writable, sole_use
from blindmap.files.atomic import remove_partials
from blindmap.files.globs import require_few_files
from blindmap.files.keys import file_stamp
from blindmap.labels import listing
from blindmap.progress import log
from blindmap.runner.files import Scorer, blocks, score_files
from blindmap.runner.runner import HighestScoring
from blindmap.stages.stage import FRAMEWORK_STAGES

# Beside the outputs of several files. It is not the manifest that other commands' results have.
_MANIFEST = ".predict.blindmap"


def require_output(out: Path, inputs: Sequence[Path]) -> None:
    """One file that the user names may replace an earlier array, but no input and no other file."""
    require_writable(out)
    require_not_input([out], inputs)
    if out.is_file() and out.stat().st_size:
        with out.open("rb") as file:
            if file.read(len(np.lib.format.MAGIC_PREFIX)) != np.lib.format.MAGIC_PREFIX:
                raise InputError(
                    f"The output would replace {out}, which is no .npy file. Choose another name."
                )
    if out.suffix != ".npy":
        log.warning("%s is written as an .npy file, whatever its name.", out)


def folder_outputs(files: Sequence[Path], out: Path) -> Outputs:
    """Each file's outputs take its name. Refused unless they can all lie in the folder `out`."""
    require_few_files(len(files))
    if out.is_file() or out.suffix == ".npy":
        raise InputError(f"For several files, or on workers, --out is a folder, and not {out}.")
    if repeated := [name for name, count in Counter(map(_output_name, files)).items() if count > 1]:
        names = " and ".join(sorted({file.name for file in files if _output_name(file) == repeated[0]}))
        raise InputError(
            f"Two files are named {names}, so their outputs would have one name. Score them apart."
        )
    require_not_input((out / _output_name(file) for file in files), files)
    outputs = Outputs(out, list(map(_output_name, files)), mark=_MANIFEST)
    outputs.check()
    return outputs


def predict_file(
    design: Design, stage: str, events: Path, out: Path, threads: int, as_scores: bool, columns: Sequence[str]
) -> int:
    """Write a float64 row for each event: the outputs, or the design's score. Returns how many."""
    shape = None if as_scores else design.output_shape
    return _write((design.scorer(stage, threads), shape), events, out, tuple(columns))["events"]


def predict_files(
    design: Design,
    stage: str,
    files: Sequence[Path],
    outputs: Outputs,
    threads: int,
    as_scores: bool,
    columns: Sequence[str],
    workers: int,
    scheduler: str | None,
) -> int:
    """As `predict_file` for each, into the `folder_outputs`."""
    from blindmap.tasks import Store

    out, scorer = outputs.folder.absolute(), design.scorer(stage, threads)
    shape, store = None if as_scores else design.output_shape, Store(out / "kept")
    arguments = {
        file: (out / _output_name(file), chosen)
        for file, chosen in chosen_columns(files, design.inputs, columns).items()
    }

    def is_current(file: Path, result: dict[str, Any]) -> bool:
        return result["stamp"] == file_stamp(out / _output_name(file))

    # The graph names the emulator's outputs, and no other stage's: those are scored anew by each run.
    basis = f"{scorer.key() if stage == 'emulator' else uuid.uuid4()} {shape}"
    with sole_use(out), outputs.amending():
        try:
            keys = score_files(
                _write, (scorer, shape), arguments, store, basis, workers, scheduler, is_current
            )
        finally:
            remove_partials(out, set(map(_output_name, files)))
    return sum(store[key]["events"] for key in keys.values())


def _output_name(events: Path) -> str:
    return f"{events.stem}.npy"


def _write(
    asked: tuple[Scorer, tuple[int, ...] | None], events: Path, out: Path, columns: tuple[str, ...]
) -> dict[str, Any]:
    """`asked` has the shape of one event's outputs, or None for its score. A thread of its own writes."""
    (scorer, shape), runner = asked, asked[0].runner

    def write(rows: np.ndarray, outputs: np.ndarray) -> None:
        written.write(np.ascontiguousarray(outputs if shape else runner.scores(rows, outputs), "<f8").data)

    with open_events(events, runner.inputs, columns, labelled=False) as file:
        if file.columns:
            log.info("The inputs are, in this order: %s.", listing(file.columns))
        # Only the firmware has formats that clip.
        watch = None if scorer.name in FRAMEWORK_STAGES else HighestScoring(runner, len(file))
        with (
            atomic_path(out) as partial,
            partial.open("wb") as written,
            closing(blocks(file, max(runner.graph.input_size, runner.graph.output_size), watch)) as parts,
            ThreadPoolExecutor(1) as writer,
        ):
            header = {"descr": "<f8", "fortran_order": False, "shape": (len(file), *(shape or (1,)))}
            np.lib.format.write_array_header_1_0(written, header)
            writing: Future[None] = writer.submit(lambda: None)
            for first, rows in parts:
                outputs = scorer.outputs(rows, first)
                writing.result()
                writing = writer.submit(write, rows, outputs)
            writing.result()
    for warning in runner.clipping(watch) if watch else ():
        log.warning("%s", warning)
    return {"events": len(file), "stamp": file_stamp(out)}
