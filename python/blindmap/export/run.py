"""One export: written aside, audited, and only then put in its place."""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

from blindmap.comparison.run import compare_as_it_is
from blindmap.deployments.folder import inner_deployments
from blindmap.deployments.options import Origin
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
        raise InputError(f"The export and {folder} would lie one in the other. Choose another --out.")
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
        source = ExportSource(
            design, name or f"nn_{identifier(origin.options.name) if origin else stem}".rstrip("_")
        )
        for inner in inner_deployments(folder):
            log.warning("%s holds a second network. Export it too, under another --name.", inner)
        with atomic_folder(out) as partial:
            with step(f"Writing {source.name} as {to}"):
                written = import_module(f"{__package__}.{to.replace('-', '_')}").write(source, partial)
            manifest = {"format": EXPORT_FORMAT, "kind": to, "name": source.name, **written}
            write_json(partial / EXPORT_NAME, manifest)
            write_json(partial / DESIGN_NAME, design.stored().model_dump(mode="json"))
            exported = convert(partial, as_it_is=True)
            comparison = compare_as_it_is(exported)
            if not comparison.agree:
                reason = "\n".join(comparison.failures or exported.absent.values())
                raise CheckFailed(f"The export fails its audit, so it was not written.\n{reason}")
    if design.scaling:
        log.warning(
            "The exported firmware takes scaled inputs. %s has the means and scales.", out / DESIGN_NAME
        )
    return manifest | {"out": str(out), "stages": comparison.stages_json()}
