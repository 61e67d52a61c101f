"""The designs of an audit, and the stages that each will run. Nothing is compiled yet."""

from collections import Counter
from collections.abc import Collection, Sequence
from importlib.util import find_spec
from pathlib import Path

from blindmap.comparison.run import AUDITED_STAGES, audited_stages
from blindmap.design import Design
from blindmap.errors import MissingToolError

# What each stage needs that the light install leaves out.
_LIBRARIES = {"quantized": ("keras", "qonnx"), **dict.fromkeys(("rtl", "netlist", "vendor"), ("cocotb",))}


def stages_to_run(design: Design, asked: Collection[str], are_required: bool) -> tuple[list[str], list[str]]:
    """Those that run, and those that this install cannot run, which is an error if they `are_required`."""
    for stage in asked:
        design.require_stage(stage)
    wanted = {"hls", *(asked or audited_stages(design))}
    lacking = [
        stage for stage, needs in _LIBRARIES.items() if stage in wanted and not any(map(find_spec, needs))
    ]
    if lacking and are_required:
        raise MissingToolError(
            f"The light install cannot run the {lacking[0]} stage. Install it all: make setup. Or give "
            "--stage emulator, and no option of the RTL."
        )
    stages = [stage for stage in AUDITED_STAGES if stage in wanted and stage not in lacking]
    if "vendor" in stages:
        design.stage("vendor").prepare()
    return stages, lacking


def distinct_names(sources: Sequence[Path]) -> list[str]:
    """As few of each path's last parts as tell it from the others."""
    parts = [source.resolve().parts for source in sources]
    depths = [1] * len(parts)
    while True:
        names = ["/".join(each[-depth:]) for each, depth in zip(parts, depths, strict=True)]
        counts = Counter(names)
        if len(counts) == len(set(parts)):
            return names
        depths = [depth + (counts[name] > 1) for depth, name in zip(depths, names, strict=True)]
