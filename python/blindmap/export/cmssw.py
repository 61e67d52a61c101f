"""The C++ in a namespace of its own, with its weights compiled in, behind the wrapper that CMSSW loads."""

import re
import tempfile
from pathlib import Path
from typing import Any

from blindmap.emulation.events import differing_events
from blindmap.errors import CheckFailed, InputError
from blindmap.export.source import ExportSource, text
from blindmap.written.project import WrittenProject, read_project
from blindmap.written.storage import ArrayType

EVENTS = 2000
_FOR_SIMULATION = re.compile(
    r"^#ifndef __SYNTHESIS__\n(?:(?!#).*\n)*(?:#else\n((?:(?!#).*\n)*))?#endif.*\n", re.MULTILINE
)


def write(source: ExportSource, out: Path) -> dict[str, Any]:
    project, name = source.design.hls, source.name
    if not isinstance(project, WrittenProject):
        raise InputError("Only an hls4ml project is exported to cmssw, and this one is conifer's.")
    if project.is_wrapped:
        raise InputError(f"{project.folder} has a CMSSW wrapper already.")
    source.design.require_stage("emulator")
    network = project.function
    if len(network.inputs) != 1 or len(network.arguments) != 2:
        raise InputError("A CMSSW wrapper passes one input and one output, and this network has more.")
    if not all(isinstance(each.type, ArrayType) for each in network.arguments):
        raise InputError("A CMSSW wrapper passes arrays, and this network takes streams. Use io_parallel.")

    with tempfile.TemporaryDirectory(prefix="blindmap-") as work:
        top = project.copy_to(Path(work, "project")).layout.network
        headers = (file for file in top.parent.rglob("*.h") if "ap_types" not in file.parts)
        for file in (top, *headers):
            code = file.read_text(encoding="utf-8-sig", errors="surrogateescape") + "\n"
            if "nnet_utils" not in file.relative_to(top.parent).parts:
                # hls4ml's simulation would read the weights from text files at run time.
                code = _FOR_SIMULATION.sub(lambda block: block[1] or "", code)
            (copy := out / "NN" / file.relative_to(top.parent)).parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(_in_namespace(code, name), encoding="utf-8", errors="surrogateescape")
    values = {"name": name, "network": network, "stem": top.stem, "scope": network.definition.scope.path}
    if not re.fullmatch(r"[\w.-]+", top.stem, re.ASCII) or not (out / "NN" / f"{top.stem}.h").is_file():
        raise InputError(f"{top.name} needs a plain name, and a header of that name beside it.")
    (out / f"{name}.cpp").write_text(text("wrapper.cpp.j2", **values))
    (out / "Makefile").write_text(text("Makefile.j2", source=top.name, **values))

    rows, exported = source.events(EVENTS), read_project(out)
    if exported.unread:
        raise CheckFailed(f"The exported C++ cannot be read back. {exported.unread}")
    if (wrong := differing_events(project.predict(rows), exported.predict(rows))).size:
        raise CheckFailed(f"The exported C++ differs from its source on {len(wrong):,} of {EVENTS:,} events.")
    return {"top": name, "files": [f"{name}.cpp", f"NN/{top.name}"]}


def _in_namespace(code: str, name: str) -> str:
    """hls4ml's own headers too: two models' copies of them differ, and must not share symbols."""
    opening, closing = f"namespace {name} {{\n", f"}}  // namespace {name}\n"
    includes = re.compile(r"(?:^[ \t]*#[ \t]*include\b.*\n)+", re.MULTILINE)
    return opening + includes.sub(lambda lines: closing + lines[0] + opening, code) + closing
