"""The graph of a folder of C++, kept beside a deployment or in the cache, so that it is read only once."""

import json
import os
from collections.abc import Iterable
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.design.kept import EmulatedDesign
from blindmap.files import atomic_path, cache_entry, result_key, write_json
from blindmap.files.code import installed_code
from blindmap.files.keys import file_digest
from blindmap.graph import Graph
from blindmap.graph.store import load_graph, save_graph
from blindmap.progress import hushed, log

KEPT_FORMAT = 1
GRAPH, RECORD = "graph.npz", "graph.json"
_SOURCES = (".h", ".hpp", ".hh", ".cpp", ".cc", ".toml")


class EmulatedProject(EmulatedDesign):
    """It takes events as a `WrittenDesign` does: unrounded, in any shape of the right size."""

    def __init__(self, graph: Graph, name: str) -> None:
        super().__init__(graph, {"name": name, "departures": (), "derived": ()})

    @property
    def has_network(self) -> bool:
        """C++ has none."""
        return False

    def as_events(self, x: Any) -> np.ndarray:
        """As `Design.as_events`."""
        shape, size = getattr(x, "shape", ()), self.graph.input_size
        fits = len(self.graph.inputs) == 1 and len(shape) > 2 and prod(shape[1:]) == size
        return super().as_events(x.reshape(len(x), size) if fits else x)


def keep_graph(graph: Graph, deployment: Path, agrees: bool) -> None:
    """Write a deployment's graph. Only if no stage differs may it stand for the C++ in hls/."""
    with atomic_path(deployment / GRAPH) as partial:
        save_graph(graph, partial)
    if agrees:
        write_json(deployment / RECORD, _record(deployment))


def emulated_project(folder: Path, **options: Any) -> EmulatedProject:
    """`convert(folder, **options)` for the emulator. It logs what the reading did."""
    refused = ("precision", "approximate", "error_budget")
    if any(options.get(name) is not None and options[name] is not False for name in refused):
        from blindmap.design.conversion import convert

        convert(folder, **options)  # It says why they do not apply.
    config = options.get("config") and Path(options["config"])
    if not config and _stored(folder / RECORD) == _record(folder):
        return EmulatedProject(load_graph(folder / GRAPH), folder.resolve().name)
    settings = config if config and config.is_file() else str(config)
    key = result_key(str(folder.resolve()), _sources(folder), settings, installed_code("hls4ml"))
    with cache_entry("graphs", key) as entry:
        facts = _stored(entry / RECORD)
        # An #include may reach outside the folder.
        if not facts or facts["included"] != _digests(map(Path, facts["included"])):
            facts = _read(folder, entry, options)
        graph = load_graph(entry / GRAPH)
    for level, message in facts["said"]:
        log.log(level, "%s", message)
    return EmulatedProject(graph, facts["name"])


def _read(folder: Path, entry: Path, options: dict[str, Any]) -> dict[str, Any]:
    from blindmap.design.conversion import convert
    from blindmap.design.written import WrittenDesign

    with hushed() as said:
        design = convert(folder, **options)
    assert isinstance(design, WrittenDesign)
    design.require_stage("emulator")
    with atomic_path(entry / GRAPH) as partial:
        save_graph(design.graph, partial)
    facts = {
        "name": design.name,
        "included": _digests(design.hls.included),
        "said": [(record.levelno, record.getMessage()) for record in said.records],
    }
    write_json(entry / RECORD, facts)
    return facts


def _record(deployment: Path) -> dict[str, Any]:
    """What a deployment's graph stands for."""
    beside = _digests(deployment / name for name in (GRAPH, "blindmap.toml"))
    files = {Path(name).name: digest for name, digest in beside.items()}
    return {"format": KEPT_FORMAT, "files": files, "hls": _sources(deployment / "hls")}


def _stored(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except (OSError, ValueError):
        return None


def _sources(folder: Path) -> dict[str, str]:
    """The digests of its C++, weights and settings, but of nothing that synthesis left."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and not name.endswith("_prj")]
        wanted = (*_SOURCES, ".txt") if Path(parent).name == "weights" else _SOURCES
        files += [Path(parent, name) for name in names if name.endswith(wanted)]
    return {Path(name).relative_to(folder).as_posix(): digest for name, digest in _digests(files).items()}


def _digests(files: Iterable[Path]) -> dict[str, str]:
    return {str(file): file_digest(file) for file in sorted(files) if file.is_file()}
