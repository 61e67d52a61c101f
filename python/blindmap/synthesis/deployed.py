"""A deployment's firmware as synthesis takes it, once its files are known to agree."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.comparison.run import compare_as_it_is
from blindmap.deployments.folder import design_files, edited_files, inner_deployments, no_rtl, read_summary
from blindmap.deployments.options import Origin
from blindmap.deployments.summary import publish
from blindmap.emulation import Emulator
from blindmap.emulation.events import random_events
from blindmap.errors import CheckFailed, InputError
from blindmap.files import Outputs, sole_use
from blindmap.files.digests import Digests
from blindmap.firmware.interface import read_rtl
from blindmap.firmware.stored import stored_graph
from blindmap.graph import Graph
from blindmap.hls import vectors
from blindmap.hls.settings import Target, project_variables
from blindmap.progress import log
from blindmap.settings import NO_VENDOR
from blindmap.sources.opening import convert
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

    @property
    def hls_backend(self) -> str:
        """hls4ml's, in lower case."""
        return project_variables(self.folder / "hls").get("backend", "")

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


def checked_deployment(folder: Path) -> Deployed:
    """Refused unless the stages agree on its files as they are now."""
    if not (origin := Origin.read(folder)):
        raise InputError(f"{folder} holds no finished deployment. Run blindmap deploy, or name the model.")
    if origin.failure:
        raise CheckFailed(f"The design's stages disagree, so its cost would mean nothing.\n{origin.failure}")
    if not origin.options.runs("rtl"):
        raise InputError(no_rtl(folder))
    design = Deployed.read(folder)
    _require_agreement(folder)
    return design


def _require_agreement(folder: Path) -> None:
    """Files that no stage ran are audited now: those that have changed, and C++ that --stages left out."""
    summary = read_summary(folder)
    changed, earlier = edited_files(folder), summary.pop("lapsed", None)
    lapse = None
    if changed or "files" not in summary or "hls" in summary.get("skipped", ()):
        digest = Digests.of(design_files(folder)).digest
        # Edited C++ may include files that the deployment does not list.
        is_known = earlier and earlier["digest"] == digest and "read" in earlier and not earlier["failure"]
        lapse = (
            earlier
            if is_known and not Digests(earlier["read"]).changed(folder)
            else _audited(folder, changed, digest)
        )
    if lapse != earlier:
        summary |= {"agree": not (lapse and lapse["failure"])} | ({"lapsed": lapse} if lapse else {})
        with sole_use(folder), Outputs(folder, ("summary.json", "report.html")).amending():
            publish(folder, summary)
    if lapse and lapse["failure"]:
        raise CheckFailed(f"The design's files disagree, so its cost would mean nothing.\n{lapse['failure']}")


def _audited(folder: Path, changed: list[str], digest: str) -> dict[str, Any]:
    log.warning("The comparison of stages does not cover the files in %s as they are. Auditing them.", folder)
    failures, events, read = list[str](), 0, dict[str, str]()
    try:
        for part in (folder, *inner_deployments(folder)):
            comparison = compare_as_it_is(convert(part, vendor=NO_VENDOR, as_it_is=True))
            failures += comparison.failures
            events += comparison.stages["hls"].events
            prefix = part.relative_to(folder)
            read |= {(prefix / name).as_posix(): each for name, each in comparison.digests.files.items()}
    except InputError as error:
        failures.append(f"They could not be run: {error}")
    return {
        "files": changed,
        "digest": digest,
        "events": events,
        "failure": "\n".join(failures) or None,
        "read": read,
    }
