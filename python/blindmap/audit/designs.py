"""The folders of an audit, opened as designs. Nothing is compiled yet."""

from collections import Counter
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from blindmap.audit.deployed import DeployedDesign, is_deployment
from blindmap.audit.exported import ExportedDesign
from blindmap.audit.options import AUDITED_STAGES, NOT_GIVEN, AuditOptions
from blindmap.design import WrittenDesign
from blindmap.design.stages import scratch_folder
from blindmap.discriminant import ScoreRule
from blindmap.errors import InputError, MissingToolError
from blindmap.firmware.packaged import ExportManifest
from blindmap.firmware.unrolled.logic import MAX_PRODUCTS, count_products
from blindmap.written import read_project

# What each stage needs that the light install leaves out.
_LIBRARIES = {"quantized": ("keras", "qonnx"), **dict.fromkeys(("rtl", "netlist", "vendor"), ("cocotb",))}


@dataclass(frozen=True)
class Audited:
    """A design, and what is asked of it."""

    design: WrittenDesign
    folder: Path
    stages: tuple[str, ...]
    rule: ScoreRule
    thresholds: list[int]
    bits: list[str]
    is_version: bool = True
    """A monitor's second network is part of one design, and no version of the first."""
    not_installed: tuple[str, ...] = ()
    """The stages that would have run by default, but for a missing library."""


def open_designs(options: AuditOptions) -> list[Audited]:
    if len({folder.resolve() for folder in options.folders}) < len(options.folders):
        raise InputError("A folder is given twice.")
    vendors = [each or (NOT_GIVEN if options.vendor else None) for each in options.each("vendor")]
    asked = zip(
        options.folders, options.each("config"), vendors, options.thresholds, options.bits, strict=True
    )
    found = []
    for folder, config, vendor, thresholds, bits in asked:
        if options.out.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"An audit writes nothing into {folder}. Choose an --out that lies outside it.")
        inner = sorted(filter(is_deployment, folder.glob("[!.]*/"))) if is_deployment(folder) else []
        for part in (folder, *inner):
            design = open_design(part, config, vendor if part is folder else None, options.rtl)
            rule = ScoreRule.parse(options.score or _deployed_score(design))
            rule.require_fit(design.graph)
            stages, lacking = _stages(design, options)
            own = (thresholds, bits) if part is folder else ([], [])
            found.append(Audited(design, part, stages, rule, *own, part is folder, lacking))
    if options.vendor_events and not any("vendor" in each.stages for each in found):
        raise InputError("--vendor-events is given, and there is no vendor's RTL. Name it with --vendor.")
    if options.rtl_events and not any({"rtl", "netlist"} & set(each.stages) for each in found):
        raise InputError("--rtl-events is given, and there is no rtl stage to run.")
    for each, name in zip(found, _distinct_names([each.folder for each in found]), strict=True):
        each.design.name = name
    return found


def open_design(folder: Path, config: str | None, vendor: str | None, rtl: str | None) -> WrittenDesign:
    """A deployment, an export or a written project. `rtl` is the style that is asked for, if any."""
    if (manifest := ExportManifest.read(folder)) and manifest.kind != "cmssw":
        if config or rtl or vendor not in (None, NOT_GIVEN):
            raise InputError(f"{folder} is an export, and is audited without --config, --vendor or --rtl.")
        return ExportedDesign(folder, manifest)
    if is_deployment(folder):
        deployed = DeployedDesign(folder, config, vendor)
        if rtl:
            deployed.require_stage("rtl")
        if rtl not in (None, deployed.rtl_style):
            raise InputError(f"The RTL in {folder} is {deployed.rtl_style}, and is audited as it is.")
        return deployed
    project = read_project(folder, config)
    style = rtl or ("folded" if count_products(project.graph) > MAX_PRODUCTS else "unrolled")
    design = WrittenDesign(project, scratch_folder(), None, style, vendor)
    design.own_folder()
    return design


def _stages(design: WrittenDesign, options: AuditOptions) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those that run, and those that this install cannot run."""
    for stage in options.stage:
        design.require_stage(stage)
    wanted = {"hls", *(options.stage or design.stages)}
    lacking = tuple(s for s, needs in _LIBRARIES.items() if s in wanted and not any(map(find_spec, needs)))
    of_rtl = options.rtl or options.rtl_events or options.vendor_events or any(options.each("vendor"))
    if lacking and (options.stage or of_rtl):
        raise MissingToolError(
            f"The light install cannot run the {lacking[0]} stage. Install it all: make setup. Or give "
            "--stage emulator, and no option of the RTL."
        )
    wanted -= set(lacking)
    if "vendor" in wanted:
        design.vendor  # noqa: B018  Its ports are matched now, and not after the slow stages.
    return tuple(stage for stage in AUDITED_STAGES if stage in wanted), lacking


def _deployed_score(design: WrittenDesign) -> str:
    """A summary has the rule in words."""
    said = design.summary.get("score") if isinstance(design, DeployedDesign) else None
    return next((kind for kind in ("squares", "error") if str(ScoreRule(kind)) == said), said or "output")


def _distinct_names(folders: list[Path]) -> list[str]:
    """As few of each path's last parts as tell it from the others."""
    parts = [folder.resolve().parts for folder in folders]
    depths = [1] * len(parts)
    while True:
        names = ["/".join(each[-depth:]) for each, depth in zip(parts, depths, strict=True)]
        counts = Counter(names)
        if len(counts) == len(set(parts)):
            return names
        depths = [depth + (counts[name] > 1) for depth, name in zip(depths, names, strict=True)]
