"""Make a file of jets or events, from chunks that are seeded by their place and kept in the cache."""

import multiprocessing
import shlex
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.data import pythia, pythia_events
from blindmap.data.jets import constituents_from_p4
from blindmap.errors import InputError, MissingToolError
from blindmap.files import atomic_path, cached_arrays, content_key, result_key
from blindmap.progress import step, track

JET_FILE_FORMAT = 1
CHUNK_JETS = 500
MAX_JETS = 2_000_000
# Both are finer than a trigger resolves, and they halve the file.
ANGLE_STEP = 2.0**-8
PT_SIGNIFICANT_BITS = 8
_PYTHIA_SEEDS = 900_000_000


def generate(out: Path, classes: Sequence[str], jets: int, seed: int = 0, workers: int = 1) -> None:
    """Write `jets` jets, or whole events, of each class to `out`. The result does not depend on `workers`."""
    classes = list(dict.fromkeys(name.strip().lower() for name in classes))
    unit = "events" if _are_event_processes(classes) else "jets"
    if not 1 <= jets <= MAX_JETS:
        raise InputError(f"Ask for 1 to {MAX_JETS:,} {unit} a class in one file, not {jets:,}.")
    if out.suffix != ".npz":
        raise InputError(f"The output is a NumPy archive: name it {out.with_suffix('.npz')}.")
    generators = _generator_versions()

    tasks = [
        (name, min(CHUNK_JETS, jets - first), _chunk_seed(seed, name, first), generators)
        for name in classes
        for first in range(0, jets, CHUNK_JETS)
    ]
    with (
        atomic_path(out) as partial,
        step(f"Generating {jets:,} {unit} each of {', '.join(classes)}"),
        multiprocessing.get_context("spawn").Pool(workers, pythia.silence_banners) as pool,
    ):
        chunks = track(pool.imap(_cached_chunk, tasks), "chunks", len(tasks))
        command = ["blindmap", "generate", *classes, f"--{unit}", str(jets), "--seed", str(seed)]
        np.savez_compressed(
            partial,
            format=JET_FILE_FORMAT,
            **({"particles": np.concatenate(list(chunks))} if unit == "events" else _jet_arrays(chunks)),
            label=np.repeat(np.arange(len(classes), dtype=np.int8), jets),
            classes=classes,
            command=shlex.join(command),
            generators=generators,
        )


def _are_event_processes(classes: Sequence[str]) -> bool:
    """Whether these processes give whole events, and not jets. Unknown names and mixtures are refused."""
    known = f"Jets: {', '.join(pythia.PROCESSES)}. Whole events: {', '.join(pythia_events.PROCESSES)}."
    events = [name in pythia_events.PROCESSES for name in classes]
    if unknown := [name for name in classes if name not in {*pythia.PROCESSES, *pythia_events.PROCESSES}]:
        raise InputError(f"No process is called {unknown[0]!r}. {known}")
    if any(events) and not all(events):
        raise InputError(f"One file holds jets or whole events, not both. {known}")
    return any(events)


def _jet_arrays(chunks: Iterable[np.ndarray]) -> dict[str, Any]:
    columns = np.moveaxis(np.concatenate([_compact(chunk) for chunk in chunks]), -1, 0)
    # Like-ranked constituents are alike, so column order compresses better.
    return dict(zip(("pt", "eta", "phi"), map(np.asfortranarray, columns), strict=True))


def _generator_versions() -> str:
    try:
        return ", ".join(f"{name} {metadata.version(name)}" for name in ("pythia8mc", "fastjet"))
    except metadata.PackageNotFoundError as error:
        raise MissingToolError(
            f"Generating jets needs {error.name}. In the checkout, run `make setup EXTRAS=dev,generate`."
        ) from error


def _chunk_seed(seed: int, name: str, first: int) -> int:
    return 1 + int(content_key(f"{seed} {name} {first}"), 16) % _PYTHIA_SEEDS


def _cached_chunk(task: tuple[str, int, int, str]) -> np.ndarray:
    name, jets, seed, _ = task
    maker: Any = pythia if name in pythia.PROCESSES else pythia_events
    key, process = result_key(task, maker), maker.PROCESSES[name]
    return cached_arrays("jets", key, lambda: {"chunk": maker.generate_chunk(process, jets, seed)})["chunk"]


def _compact(p4: np.ndarray) -> np.ndarray:
    constituents = constituents_from_p4(p4)
    mantissa, exponent = np.frexp(constituents[..., 0])
    rounded = np.rint(np.ldexp(mantissa, PT_SIGNIFICANT_BITS))
    constituents[..., 0] = np.ldexp(rounded, exponent - PT_SIGNIFICANT_BITS)
    constituents[..., 1:] = np.rint(constituents[..., 1:] / ANGLE_STEP) * ANGLE_STEP + 0.0
    return constituents.astype(np.float16)
