"""A saved model's converted graph, kept in the cache, so that emulating it again loads no framework."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.design.stages import Design
from blindmap.files import atomic_path, cache_entry, result_key, write_json
from blindmap.files.code import installed_code
from blindmap.graph import Graph
from blindmap.graph.store import load_graph, save_graph
from blindmap.hls.exactness import Departure
from blindmap.hls.precision import ChosenPrecision
from blindmap.hls.settings import HlsSettings
from blindmap.networks.network import require_model_file
from blindmap.networks.weights_files import weights_beside
from blindmap.progress import hushed, log

CONVERTERS = ("hls4ml", "keras", "tensorflow", "qkeras-v3", "hgq2", "onnx", "qonnx", "conifer", "numpy")


class EmulatedDesign(Design):
    """A design of which only the graph is left. Its one stage is `emulator`."""

    def __init__(self, graph: Graph, facts: dict[str, Any]) -> None:
        departures = tuple(Departure(**each) for each in facts["departures"])
        super().__init__(facts["name"], Path(), None, graph, None, None, HlsSettings().target, "", departures)
        self.precision = ChosenPrecision(
            {n.name: n.format for n in graph.nodes if n.name in facts["derived"]}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    @property
    def stages(self) -> tuple[str, ...]:
        """Those that need no C++ and no framework."""
        return ("emulator",)

    @property
    def has_network(self) -> bool:
        """A saved model always has one, though it is not loaded."""
        return True


def emulated(model: Path, events: np.ndarray | None = None, **options: Any) -> EmulatedDesign:
    """`convert(model, events=events, **options)` for the emulator. It logs what the conversion did."""
    require_model_file(model)
    # Keras 2 keeps the weights of a .json beside it.
    beside = filter(Path.is_file, weights_beside(model)) if model.suffix.lower() == ".json" else ()
    files = {file.name: file for file in (model, *beside)}
    key = result_key(files, options, events is None, installed_code(*CONVERTERS))
    with cache_entry("graphs", key) as folder:
        # Events count only where they set a precision, so an exact model has one entry for all.
        entry = folder / "any"
        if folder.exists() and not entry.with_suffix(".json").exists():
            entry = folder / _events_key(events)
        if not entry.with_suffix(".json").exists():
            entry = _keep(folder, model, events, options)
        facts = json.loads(entry.with_suffix(".json").read_bytes())
        graph = load_graph(entry.with_suffix(".npz"))
    for level, message in facts["said"]:
        log.log(level, "%s", message)
    return EmulatedDesign(graph, facts)


def _events_key(events: np.ndarray | None) -> str:
    if events is None:
        return "any"
    # In parts, since the file may be larger than memory.
    size = max(1, (1 << 22) // events[0].size)
    return result_key([result_key(events[first : first + size]) for first in range(0, len(events), size)])


def _keep(folder: Path, model: Path, events: np.ndarray | None, options: dict[str, Any]) -> Path:
    from blindmap.design.conversion import convert

    with hushed() as said:
        design = convert(model, events=events, write=False, **options)
    entry = folder / _events_key(events if design.depends_on_events else None)
    with atomic_path(entry.with_suffix(".npz")) as partial:
        save_graph(design.graph, partial)
    facts = {
        "name": design.name,
        "departures": list(map(asdict, design.departures)),
        "derived": list(design.precision.formats if design.precision else ()),
        "said": [(record.levelno, record.getMessage()) for record in said.records],
    }
    write_json(entry.with_suffix(".json"), facts)
    return entry
