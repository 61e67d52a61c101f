"""The design in a deployment's folder, made first if it is missing or stale."""

import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.deploy.claim import changed_files, design_files, file_claim, publish, read_summary
from blindmap.deploy.recipe import DeployOptions, find_source, load_recipe, shipped_names
from blindmap.deploy.run import Origin, deploy, inputs_key
from blindmap.deploy.stage_choice import no_rtl
from blindmap.emulation import Emulator
from blindmap.emulation.events import random_events
from blindmap.errors import CheckFailed, InputError
from blindmap.files import Outputs, sole_use
from blindmap.firmware.interface import read_rtl
from blindmap.firmware.stored import stored_graph
from blindmap.graph import Graph
from blindmap.hls import vectors
from blindmap.hls.settings import Target, project_variables
from blindmap.progress import log
from blindmap.toolchain.process import DEFAULT_THREADS
from blindmap.toolchain.verilator import Hdl
from blindmap.toolchain.yosys import require_plain


@dataclass(frozen=True)
class Deployed:
    folder: Path
    rtl: Hdl
    hls_top: str
    """Empty for a written project that came without hls4ml's scripts."""
    target: Target

    @classmethod
    def read(cls, folder: Path) -> "Deployed":
        try:
            # A written project's own part may not be the one that it was deployed for.
            origin = Origin.read(folder)
            named = origin and origin.options.target and Target.named(origin.options.target)
            target = named or Target.of_project(folder / "hls") or Target(**read_summary(folder)["target"])
            top = project_variables(folder / "hls").get("project_name", "")
            design = cls(folder, read_rtl(folder / "rtl"), top, target)
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"The design in {folder} is damaged ({error}). Deploy it again.") from error
        require_plain(*filter(None, [design.hls_top]))
        return design

    @cached_property
    def graph(self) -> Graph | None:
        return stored_graph(self.folder / "rtl")

    @property
    def is_unrolled(self) -> bool:
        return not (self.folder / "rtl" / "engine.json").exists()

    def codes(self, events: int) -> np.ndarray:
        """Input codes: the test vectors, up to half of all, and then random events over the whole range."""
        assert self.graph
        known = vectors.read_inputs(self.folder / "hls", self.graph.input_size)
        return Emulator(self.graph).encode(vectors.before_others(known, random_events(self.graph, events)))


def deployment_of(model: str, out: Path | None) -> Deployed:
    """`model` is what `blindmap deploy` takes, or a folder that it wrote, which is taken as it is."""
    if model in shipped_names() or Path(model).is_file():
        source = find_source(model)
        folder = out or Path("build") / source.stem
        _bring_up_to_date(source, folder)
    else:
        folder = Path(model) if Path(model).is_dir() else out or Path("build") / model
        if not folder.is_dir():
            find_source(model)
        if out and out.resolve() != folder.resolve():
            raise InputError(f"The results go into the deployment's own folder, {folder}. Leave out --out.")
    if not (origin := Origin.read(folder)):
        raise InputError(f"{folder} holds no finished deployment. Run blindmap deploy, or name the model.")
    if origin.failure:
        raise CheckFailed(f"The design's stages disagree, so its cost would mean nothing.\n{origin.failure}")
    if not origin.options.runs("rtl"):
        raise InputError(no_rtl(folder))
    if not origin.options.runs("hls"):
        log.warning("The C++ in %s was never simulated, since --stages left out hls.", folder / "hls")
    design = Deployed.read(folder)
    _require_agreement(folder)
    return design


def _require_agreement(folder: Path) -> None:
    """If files have changed since the stages were compared, that claim lapses, and they are audited now."""
    summary = read_summary(folder)
    changed, earlier = changed_files(folder, summary), summary.pop("lapsed", None)
    lapse = None
    if changed or "files" not in summary:
        digest = file_claim(design_files(folder))["digest"]
        lapse = earlier if earlier and earlier["digest"] == digest else _audited(folder, changed, digest)
    if lapse != earlier:
        summary |= {"agree": not (lapse and lapse["failure"])} | ({"lapsed": lapse} if lapse else {})
        with sole_use(folder), Outputs(folder, ("summary.json", "report.html")).amending():
            publish(folder, summary)
    if lapse and lapse["failure"]:
        raise CheckFailed(f"The design's files disagree, so its cost would mean nothing.\n{lapse['failure']}")


def _audited(folder: Path, changed: list[str], digest: str) -> dict[str, Any]:
    from blindmap.audit.run import audit_folders

    log.warning("The comparison of stages does not cover the files in %s as they are. Auditing them.", folder)
    with tempfile.TemporaryDirectory(prefix="blindmap-") as out:
        try:
            found = audit_folders(folder, out, vendor="none")
            failure, events = found.failure, sum(found.summary["data"]["classes"].values())
        except InputError as error:
            failure, events = f"They could not be run: {error}", 0
    return {"files": changed, "digest": digest, "events": events, "failure": failure}


def _bring_up_to_date(source: Path, folder: Path) -> None:
    origin = Origin.read(folder)
    if origin and origin.options.name == source.stem:
        if not origin.options.runs("rtl"):
            raise InputError(no_rtl(folder))
        options = replace(origin.options, source=source, out=folder)
        if source.suffix == ".py":
            load_recipe(source)
        if origin.inputs_key == inputs_key(options) and all((folder / n).is_dir() for n in ("hls", "rtl")):
            return
        log.info("The design in %s is out of date. Deploying it again, with the same options.", folder)
        log.info("To take it as it is, name the folder in place of the model.")
    else:
        options = DeployOptions(source.stem, source, folder, threads=DEFAULT_THREADS)
        log.info("There is no deployment of %s in %s. Making one first.", source.stem, folder)
    deploy(options)
