"""One export: written aside, audited, and only then put in its place."""

import re
import tempfile
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from blindmap.comparison.run import compare_as_it_is
from blindmap.data.kinds import Kind
from blindmap.data.scaling import FLOAT_PORT, Scaling
from blindmap.deployments.folder import inner_deployments
from blindmap.deployments.options import Origin
from blindmap.design import Design
from blindmap.errors import CheckFailed, InputError
from blindmap.export.source import ExportSource
from blindmap.files import Outputs, atomic_folder, forcing, require_ours, write_json
from blindmap.firmware.packaged import EXPORT_FORMAT, EXPORT_NAME, KINDS
from blindmap.hls.settings import identifier
from blindmap.progress import log, step
from blindmap.settings import DESIGN_NAME, NO_VENDOR
from blindmap.sources.opening import convert


def export_design(
    folder: str | Path,
    to: str,
    out: str | Path | None = None,
    *,
    name: str | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Do what `blindmap export` does. Returns export.json, with `out` and the audit's `stages`.

    `folder` is a deployment or a written hls4ml project, whose code runs. `name` starts every unit's name.
    """
    folder = Path(folder)
    if to not in KINDS:
        raise InputError(f"An export is one of {', '.join(KINDS)}, not {to!r}.")
    if name is not None and not re.fullmatch(r"(?=.{1,64}$)[A-Za-z](_?[A-Za-z0-9])*", name):
        raise InputError(
            f"A name is a letter, then letters, digits and single underscores, up to 64, unlike {name!r}."
        )
    stem = identifier(folder.resolve().name) or "design"
    out = Path(out or Path("build") / f"{stem}-{to}")
    if out.resolve().is_relative_to(folder.resolve()) or folder.resolve().is_relative_to(out.resolve()):
        raise InputError(f"The export and {folder} would be inside one another. Choose another --out.")
    if (folder / EXPORT_NAME).is_file():
        raise InputError(f"{folder} is an export. Name the deployment or project that it came from.")
    with forcing(force):
        require_ours(out)
        if Outputs(out).listed() and not (out / EXPORT_NAME).is_file():
            raise InputError(f"{out} holds another command's results. Choose another --out.")
        Outputs(out).check()
        if (origin := Origin.read(folder)) and origin.failure:
            raise CheckFailed(f"The design's stages disagree, so it is not exported.\n{origin.failure}")
        if not folder.is_dir():
            raise InputError(f"There is no folder {folder}.")
        design = convert(folder, vendor=NO_VENDOR, as_it_is=True)
        if stale := design.hls.stale_weights:
            raise CheckFailed(f"The design's files disagree, so it is not exported.\n{stale[0]}")
        design, is_level1 = _with_fixed_scaling(design), design.inputs.kind is Kind.LEVEL1
        # AXOL1TLCondition loads the library of this name, and the rest is a menu's name for the model.
        prefix = "GTADModel" if is_level1 and to == "cmssw" else "nn"
        name = name or f"{prefix}_{identifier(origin.options.name) if origin else stem}".rstrip("_")
        for inner in inner_deployments(folder):
            log.warning("%s holds a second network. Export it too, under another --name.", inner)
        with atomic_folder(out) as partial, tempfile.TemporaryDirectory(prefix="blindmap-") as work:
            source = ExportSource(design, name, Path(work), is_level1 and to == "vhdl")
            write_json(partial / DESIGN_NAME, design.stored().model_dump(mode="json"))
            with step(f"Writing {source.name} as {to}"):
                written = import_module(f"{__package__}.{to.replace('-', '_')}").write(source, partial)
            manifest = {"format": EXPORT_FORMAT, "kind": to, "name": source.name, **written}
            write_json(partial / EXPORT_NAME, manifest)
            exported = convert(partial, as_it_is=True)
            comparison = compare_as_it_is(exported)
            if not comparison.agree:
                reason = "\n".join(comparison.failures or exported.absent.values())
                raise CheckFailed(f"The export fails its audit, so it was not written.\n{reason}")
    if design.score and design.score.kind == "error":
        log.warning(
            "A reconstruction error has no integer code, so the export ends at the network's outputs."
        )
    return manifest | {"out": str(out), "stages": comparison.stages_json()}


def _with_fixed_scaling(design: Design) -> Design:
    if not design.scaling or design.scaling.port != FLOAT_PORT:
        return design
    fixed = replace(design, scaling=Scaling(design.scaling.mean, design.scaling.scale))
    fixed.whole_trigger()
    log.warning(
        "The scaling of %s is in floating point, and the export's is rounded to fixed point. An input can "
        "then differ by one step, so take the export's scores from the export.",
        design.name,
    )
    return fixed
