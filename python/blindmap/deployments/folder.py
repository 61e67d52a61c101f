"""What a deployment's folder holds, as its files are now."""

import os
import re
from pathlib import Path
from typing import Any

import pydantic

from blindmap.data.kinds import Kind
from blindmap.errors import InputError
from blindmap.files import OWNER_MARK, Outputs, read_stored, write_json
from blindmap.files.digests import Digests, named_from
from blindmap.graph import Graph
from blindmap.graph.store import load_graph, save_graph
from blindmap.runner.score import ScoreRule
from blindmap.settings import DESIGN_MARK, DESIGN_NAME, SETTINGS_NAME, StoredDesign

GRAPH, GRAPH_RECORD = "graph.npz", "graph.json"
MODEL_FILES = ("model.keras", "model.onnx", "model.json")
_SOURCES = (".h", ".hpp", ".hh", ".cpp", ".cc", ".toml")
# Scripts, test vectors and saved settings cannot change what the design computes.
_NO_LOGIC = (".tcl", ".sh", ".yml", ".dat", ".keras", ".toml")
_AGAIN = "Deploy the model again."


class _Document(pydantic.BaseModel, extra="allow", defer_build=True):
    pass


class _Summary(_Document):
    stages: dict[str, dict[str, Any]]


def is_deployment(folder: Path) -> bool:
    marks = ("origin.json", GRAPH_RECORD, "rtl/design.json", "rtl/engine.json")
    return (folder / "hls").is_dir() and any((folder / name).exists() for name in marks)


def inner_deployments(folder: Path) -> list[Path]:
    """A monitor's second network lies in a folder of its own."""
    return sorted(filter(is_deployment, folder.glob("[!.]*/"))) if is_deployment(folder) else []


def read_summary(folder: Path) -> dict[str, Any]:
    if not (path := folder / "summary.json").is_file():
        raise InputError(f"{path} is missing. {_AGAIN}")
    summary = read_stored(path, _Summary, _AGAIN)
    return {**(summary.model_extra or {}), "stages": summary.stages}


def _any_summary(folder: Path) -> dict[str, Any]:
    return read_summary(folder) if (folder / "summary.json").exists() else {}


def _document(path: Path) -> dict[str, Any]:
    return read_stored(path, _Document, _AGAIN).model_dump() if path.is_file() else {}


def lacks_rtl(folder: Path) -> bool:
    """Whether `deploy --stages` left it out. A monitor's second network has no summary of its own."""
    is_second = not (folder / "summary.json").exists() and is_deployment(folder.resolve().parent)
    return "rtl" in _any_summary(folder.resolve().parent if is_second else folder).get("skipped", ())


def no_rtl(folder: Path) -> str:
    """Why a later command cannot go on."""
    return f"{folder} has no RTL, since --stages left out rtl. Deploy it again with that stage."


def stated_timing(folder: Path) -> dict[str, float]:
    """The RTL's latency and interval, as the deployment measured them."""
    facts = _any_summary(folder).get("stages", {}).get("rtl", {})
    return {key: facts[key] for key in ("latency_cycles", "interval_cycles") if key in facts}


def model_file(folder: Path) -> Path | None:
    """The network that it saved. Trees have none that a framework runs."""
    return next(filter(Path.is_file, (folder / name for name in MODEL_FILES[:2])), None)


def design_files(folder: Path) -> dict[str, Path]:
    """The C++ and RTL that we wrote there. Files that the user has added are in no stage."""
    marks = (
        m for depth in ("", "*/") for n in ("hls", "rtl") for m in folder.glob(f"{depth}{n}/{OWNER_MARK}")
    )
    files = (mark.parent / name for mark in marks for name in Outputs(mark.parent).listed())
    return named_from(folder, (file for file in files if file.suffix not in _NO_LOGIC))


def edited_files(folder: Path) -> list[str]:
    """Those that are no longer as they were when the deployment compared its stages."""
    return Digests(_any_summary(folder).get("files", {})).changed(folder)


def stored_design(folder: Path) -> StoredDesign | None:
    """The design.json of any folder. A deployment from before that file has its facts in two others."""
    summary, origin = (
        (_any_summary(folder), _document(folder / "origin.json")) if is_deployment(folder) else ({}, {})
    )
    is_ours = summary or origin or any((folder / name).exists() for name in (DESIGN_MARK, "export.json"))
    if is_ours and (folder / DESIGN_NAME).is_file():
        return read_stored(folder / DESIGN_NAME, StoredDesign, _AGAIN, newest=2)
    return _from_summary(folder, summary, origin.get("options", {})) if summary else None


def _from_summary(folder: Path, summary: dict[str, Any], options: dict[str, Any]) -> StoredDesign:
    data, source = summary.get("data", {}), Path(options.get("source", ""))
    is_level1 = re.search("Level-1|Global Trigger|hardware units", data.get("origin", ""))
    has_model = any((folder / name).is_file() for name in MODEL_FILES)
    score = summary.get("score")
    is_shipped = source.parent.name == "models" and re.fullmatch(
        r"(v?ae|student|trigger)_q8|vae_small", source.stem
    )
    return StoredDesign.model_validate(
        {
            "inputs": {"kind": Kind.LEVEL1 if is_level1 else None},
            "is_from_cpp": not has_model,
            "jet_recipe": (source.stem if is_shipped else str(source)) if source.suffix == ".py" else None,
            "scaling": data.get("standardized"),
            "score": next((kind for kind in ("squares", "error") if str(ScoreRule(kind)) == score), score),
            "thresholds": options.get("threshold", []),
            "reads_float32": has_model,
            "departures": summary.get("departures", []),
            "derived": list((summary.get("precision") or {}).get("formats", ())),
        }
    )


def write_graph(folder: Path, graph: Graph, agrees: bool) -> None:
    """Only if no stage differs may it stand for the C++ in hls/."""
    save_graph(graph, folder / GRAPH)
    if agrees:
        write_json(folder / GRAPH_RECORD, _graph_record(folder))


def valid_graph(folder: Path) -> Graph | None:
    """The deployment's own, unless its C++ has changed since."""
    record = _document(folder / GRAPH_RECORD) if is_deployment(folder) else None
    return load_graph(folder / GRAPH) if record and record == _graph_record(folder) else None


def _graph_record(folder: Path) -> dict[str, Any]:
    beside = Digests.of({name: folder / name for name in (GRAPH, SETTINGS_NAME)})
    return {"format": 1, "files": beside.files, "hls": source_digests(folder / "hls")}


def source_digests(folder: Path) -> dict[str, str]:
    """Of its C++, weights and settings, but of nothing that synthesis left."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and not name.endswith("_prj")]
        wanted = (*_SOURCES, ".txt") if Path(parent).name == "weights" else _SOURCES
        files += [Path(parent, name) for name in names if name.endswith(wanted)]
    return Digests.of({file.relative_to(folder).as_posix(): file for file in files}).files
