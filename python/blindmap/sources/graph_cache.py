"""A saved model's or a folder's graph, cached, so that emulating it again loads no framework or compiler."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from blindmap.deployments.folder import source_digests, stored_design, valid_graph
from blindmap.design import Design
from blindmap.errors import InputError
from blindmap.files import cache_entry, result_key
from blindmap.files.code import installed_code
from blindmap.files.digests import Digests
from blindmap.graph.store import load_graph_and_facts, save_graph
from blindmap.hls.exactness import Approximation
from blindmap.hls.settings import HlsSettings
from blindmap.networks.model_files import require_model_file
from blindmap.networks.network import CONVERTERS
from blindmap.networks.weights_files import weights_beside
from blindmap.progress import hushed, log
from blindmap.settings import DESIGN_NAME, StoredDesign
from blindmap.sources.stated import emulated
from blindmap.sources.user_events import UserEvents


def of_model(
    file: Path,
    settings: HlsSettings,
    approximation: Approximation,
    events: UserEvents,
    convert: Callable[[], Design],
) -> Design:
    """Events count only where they set a precision, so an exact model is converted and checked once."""
    require_model_file(file)
    files = {each.name: each for each in (file, *weights_beside(file)) if each.is_file()}
    key = result_key(files, settings.layers, approximation, installed_code(*CONVERTERS))

    def sample_key(design: Design) -> str | None:
        is_derived = design.departures or (design.precision and design.precision.formats)
        return result_key(events.sample(design.inputs.size, design.inputs.names)) if is_derived else None

    design, facts = _cached(key, convert, sample_key)
    if (sample := sample_key(design)) != facts["depends_on"]:
        design, facts = _cached(result_key(key, sample), convert, sample_key)
    return _as_converted(design, facts)


def of_folder(folder: Path, config: Path | None, read: Callable[[], Design]) -> Design:
    """A deployment holds its own graph, for as long as its C++ is unchanged."""
    if not config and (graph := valid_graph(folder)) and (stored := stored_design(folder)):
        return emulated(folder.resolve().name, graph, stored)
    beside = [folder / name for name in (DESIGN_NAME, "summary.json", "origin.json", "export.json")]
    settings = Digests.of({str(file): file for file in (*beside, config) if file})
    key = result_key(
        str(folder.resolve()), source_digests(folder), str(config), settings, installed_code("hls4ml")
    )

    def included(design: Design) -> dict[str, str]:
        """An #include may reach outside the folder."""
        return Digests.of({str(file): file for file in getattr(design.hls, "included", ())}).files

    return _as_converted(*_cached(key, read, included, lambda digests: not Digests(digests).changed(Path())))


def _cached(
    key: str,
    make: Callable[[], Design],
    depends_on: Callable[[Design], Any],
    is_current: Callable[[Any], bool] = lambda _: True,
) -> tuple[Design, dict[str, Any]]:
    """The design always comes from the entry, so that a first and a later run cannot differ."""
    with cache_entry("graphs", f"{key}.npz") as path:
        facts = None
        with suppress(InputError, OSError):  # It is absent, or damaged.
            graph, facts = load_graph_and_facts(path)
        if not (facts and is_current(facts["depends_on"])):
            with hushed() as said:
                design = make()
            design.require_stage("emulator")
            facts = {
                "name": design.name,
                "design": design.stored().model_dump_json(),
                "depends_on": depends_on(design),
                "said": [(record.levelno, record.getMessage()) for record in said.records],
            }
            save_graph(design.graph, path, facts)
            graph, facts = load_graph_and_facts(path)
    return emulated(facts["name"], graph, StoredDesign.model_validate_json(facts["design"])), facts


def _as_converted(design: Design, facts: dict[str, Any]) -> Design:
    """It logs what the conversion did."""
    for level, message in facts["said"]:
        log.log(level, "%s", message)
    return design
