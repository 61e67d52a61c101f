"""The C++ in a namespace of its own, with its weights compiled in, behind the wrapper that CMSSW loads."""

import re
import tempfile
from math import log2
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.data.kinds import Kind
from blindmap.data.level1 import random_level1
from blindmap.design import Design
from blindmap.emulation.events import differing_events
from blindmap.errors import CheckFailed, InputError
from blindmap.export.source import ExportSource, text
from blindmap.files import write_json
from blindmap.graph import Format
from blindmap.runner.fixed_scaling import ScaledInputs
from blindmap.settings import DESIGN_NAME
from blindmap.written.project import WrittenProject, read_project
from blindmap.written.storage import ArrayType

EVENTS = 2000
LOSS = Format(False, 14, 4)
"""The score as AXOL1TLCondition reads it."""
OTHER_TYPES = ("GTADModel_v3", "GTADModel_v4")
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

    wrapping = _wrapping(source.design, name)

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
    values |= wrapping
    if not re.fullmatch(r"[\w.-]+", top.stem, re.ASCII) or not (out / "NN" / f"{top.stem}.h").is_file():
        raise InputError(f"{top.name} needs a plain name, and a header of that name beside it.")
    (out / f"{name}.cpp").write_text(text("wrapper.cpp.j2", **values))
    (out / "Makefile").write_text(text("Makefile.j2", source=top.name, **values))

    # The wrapper does all that design.json would otherwise ask for.
    inside = {"scaling": None, "reads_float32": source.design.reads_float32 or bool(source.design.scaling)}
    stored = source.design.stored().model_copy(
        update=inside | ({"score": "output:0"} if wrapping["score"] else {})
    )
    write_json(out / DESIGN_NAME, stored.model_dump(mode="json"))
    _require_equal(source, read_project(out), wrapping)
    return {"top": name, "files": [f"{name}.cpp", f"NN/{top.name}"]}


def _wrapping(design: Design, name: str) -> dict[str, Any]:
    """What the wrapper's template needs of the scaling, the score and the thresholds."""
    trigger, is_level1 = design.whole_trigger(), design.inputs.kind is Kind.LEVEL1
    has_score = is_level1 or trigger.gives_score or bool(design.thresholds)
    step = design.score_step if has_score else 1
    score = trigger.add_score([]).format if has_score else None
    if is_level1 and name in OTHER_TYPES:
        raise InputError(f"CMSSW reads other types from a model called {name}. Choose another --name.")
    if is_level1 and not all(0 < code <= LOSS.max_code for code in design.thresholds):
        raise InputError(
            f"CMSSW's score has the codes 0 to {LOSS.max_code:,}, so a threshold lies from 1 to that, unlike "
            f"{', '.join(map(str, design.thresholds))}. Shift the score, or give it a coarser step."
        )
    factor = LOSS.step / step
    reach = 1 << (score.width if score else 0)
    return {
        "is_level1": is_level1,
        "raw": "ap_fixed<18, 13>" if is_level1 else trigger.scaling and trigger.scaling.port_format,
        "scaling": trigger.scaling,
        "rule": design.score,
        "score": score,
        "thresholds": [repr(min(max(code, -reach), reach) * step) for code in design.thresholds],
        "edge_type": score and Format(True, score.integer + 2, score.fraction),
        "sixteenths": repr(factor),
        "to_sixteenths": Format(False, round(log2(factor)) + 1, -round(log2(factor))),
        "reals": lambda codes, of: ", ".join(repr(code * of.step) for code in codes),
        "mean_type": _mean_type,
    }


def _mean_type(group: ScaledInputs) -> Format:
    bits = max(abs(code) for code in group.means).bit_length() + 1
    return Format(True, bits - group.centred.fraction, group.centred.fraction)


def _require_equal(source: ExportSource, exported: WrittenProject, wrapping: dict[str, Any]) -> None:
    """All that the wrapper gives, against the design's own C++, scaling and score."""
    design, is_level1 = source.design, wrapping["is_level1"]
    if exported.unread:
        raise CheckFailed(f"The exported C++ cannot be read back. {exported.unread}")
    rows = random_level1(EVENTS).rows() if is_level1 else source.events(EVENTS)
    expected = design.runner.outputs(design.stage("hls"), rows)
    if wrapping["score"]:
        scores = design.runner.scores(rows, expected)[:, None]
        if is_level1:
            scores = design.codes(scores).clip(0, LOSS.max_code) * LOSS.step
            # The first of the pair is signed, so it has half of the range.
            expected = scores.clip(max=LOSS.max_code // 2 * LOSS.step)
        elif design.thresholds:
            expected = design.codes(scores) >= design.thresholds
        expected = np.hstack([expected, scores])
    if (wrong := differing_events(expected, exported.results(rows))).size:
        raise CheckFailed(f"The exported C++ differs from its source on {len(wrong):,} of {EVENTS:,} events.")


def _in_namespace(code: str, name: str) -> str:
    """hls4ml's own headers too: two models' copies of them differ, and must not share symbols."""
    opening, closing = f"namespace {name} {{\n", f"}}  // namespace {name}\n"
    includes = re.compile(r"(?:^[ \t]*#[ \t]*include\b.*\n)+", re.MULTILINE)
    return opening + includes.sub(lambda lines: closing + lines[0] + opening, code) + closing
