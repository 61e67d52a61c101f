"""The stages of RTL that lies in a folder already: a deployment's, an export's or a vendor's."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from blindmap.deployments.folder import stated_timing
from blindmap.design import Design
from blindmap.errors import CheckFailed, InputError
from blindmap.files.digests import named_from
from blindmap.firmware.packaged import HDL_FOLDER, ExportManifest, IpRtl, PatternRtl
from blindmap.firmware.stored import is_written, open_rtl
from blindmap.firmware.unrolled.netlist import IN_DEPLOYMENT, Netlist
from blindmap.graph import Graph
from blindmap.stages.rtl import PatternsStage, RtlStage
from blindmap.stages.stage import Stage
from blindmap.stages.vendor import VendorStage
from blindmap.toolchain.yosys import NETLIST
from blindmap.vendor import VendorRtl


def ports(graph: Graph) -> str:
    """In words, and equal for two graphs whose RTL has the same ports."""

    def side(ports: Any, with_modes: bool) -> str:
        shown = (
            p.format if with_modes else f"{p.format.width} bits of step {p.format.step:g}" for p in ports
        )
        return ", ".join(f"{port.size} x {text}" for port, text in zip(ports, shown, strict=True))

    return f"{side(graph.inputs, True)} in and {side(graph.outputs, False)} out"


def deployed_stages(folder: Path, graph: Graph, built: Graph | None, asked: str | None) -> dict[str, Stage]:
    """What lies in rtl/, and the netlist that `synth` left."""
    if not is_written(folder / "rtl"):
        raise InputError(f"The deployment in {folder} has lost its RTL. Deploy it again.")
    style = "folded" if (folder / "rtl" / "engine.json").exists() else "unrolled"
    if asked not in (None, style):
        raise InputError(f"The RTL in {folder} is {style}, and is audited as it is.")
    opened, stated = (
        partial(_open_rtl, folder, graph, built),
        stated_timing(folder) if style == "unrolled" else {},
    )
    stages: dict[str, Stage] = {"rtl": RtlStage(graph, style, opened, True, built, stated)}
    if built and (cells := folder / IN_DEPLOYMENT).is_dir() and ports(built) == ports(graph):
        own = named_from(folder, [cells / NETLIST])
        stages["netlist"] = RtlStage(graph, style, partial(Netlist.open, built, cells), True, own_files=own)
    return stages


def _open_rtl(folder: Path, graph: Graph, built: Graph | None) -> Any:
    if built and ports(built) != ports(graph):
        raise CheckFailed(f"The C++ has the ports {ports(graph)}, and the RTL was built for {ports(built)}.")
    try:
        return open_rtl(folder / "rtl", built or graph)
    except (OSError, TypeError) as error:
        raise InputError(f"The RTL in {folder} is damaged ({error}). Deploy it again.") from error


def exported_stages(folder: Path, manifest: ExportManifest, design: Design, built: Graph) -> dict[str, Stage]:
    """An export's Verilog is its `rtl`, and its VHDL its `vendor`. `built` is its network's graph."""
    graph, whole = design.graph, None
    if manifest.format > 1:
        trigger = design.whole_trigger(manifest.takes_words)
        graph, whole, built = trigger.graph, trigger.results, replace(trigger, network=built).graph
    if manifest.kind == "vhdl":
        names = (
            node.name for node in (*([*built.inputs] if not manifest.takes_words else []), *built.outputs)
        )
        ports = dict(zip(names, manifest.ports, strict=False))
        settings = {"top": manifest.top, "latency": manifest.latency_cycles, "ports": ports}
        opened = partial(VendorRtl, folder / HDL_FOLDER, built.inputs, built.outputs, settings, manifest.top)
        return {"vendor": VendorStage(graph, opened, is_export=True, whole=whole)}
    if manifest.kind == "patterns":
        return {
            "rtl": RtlStage(
                graph, "unrolled", partial(PatternRtl, built, folder, manifest), True, whole=whole
            ),
            "patterns": PatternsStage(built, PatternRtl(built, folder, manifest), whole=whole),
        }
    return {"rtl": RtlStage(graph, manifest.kind, partial(IpRtl, built, folder, manifest), True, whole=whole)}


def vendor_stage(folder: Path, project: Any, graph: Graph) -> Stage:
    return VendorStage(graph, partial(_vendor_rtl, folder, project, graph))


def _vendor_rtl(folder: Path, project: Any, graph: Graph) -> Any:
    inputs, outputs = project.network_ports
    outputs = graph.outputs if project.is_wrapped else outputs
    rtl = VendorRtl(folder, inputs, outputs, project.settings.vendor, project.name)
    if project.is_wrapped and not rtl.reads_global_trigger:
        raise InputError(
            f"The RTL {rtl.top} takes the bare network's inputs, and the C++ is entered through its "
            "wrapper. Compare like with like: put wrapper = false in blindmap.toml."
        )
    return rtl
