"""A deployment's RTL made again for an ECP5, whose logic is slower and whose multipliers are narrower."""

import json
import shutil
from collections.abc import Sequence
from math import isclose
from pathlib import Path

import numpy as np

from blindmap.deployments.folder import edited_files
from blindmap.emulation.events import differing_events
from blindmap.errors import CheckFailed
from blindmap.files import OWNER_MARK, write_json
from blindmap.firmware.stored import open_rtl
from blindmap.firmware.unrolled import UnrolledRtl
from blindmap.progress import log
from blindmap.synthesis.deployed import Deployed
from blindmap.synthesis.routing import Routed

ECP5_MULTIPLIER_BITS = 18
# The engine takes up to thousands of cycles an event.
UNROLLED_EVENTS, FOLDED_EVENTS = 10_000, 100


def needs_retargeting(design: Deployed) -> bool:
    """RTL that was edited is synthesized as it is: making it again would drop the edit."""
    if design.target.fabric != "ecp5" or not design.graph:
        return False
    if design.is_unrolled:
        made = UnrolledRtl.open(design.graph, design.folder / "rtl")
        is_for_it = made.fabric == "ecp5" and isclose(made.clock_mhz, design.target.clock_mhz)
    else:
        is_for_it = design.rtl.parameters.get("MULTIPLIER_BITS") in (None, ECP5_MULTIPLIER_BITS)
    changed = edited_files(design.folder)
    if not is_for_it and any(name.startswith("rtl/") for name in changed):
        log.warning("rtl/ was edited, so it is routed as it is, and not made again for an ECP5.")
        return False
    return not is_for_it


def cut_clock_mhz(design: Deployed, misses: Sequence[Routed]) -> float:
    """After a miss, what the model expected of the last cut, raised by the share that was missed."""
    if not misses:
        return design.target.clock_mhz
    last = misses[-1]
    assert last.expected_fmax_mhz
    return round(last.expected_fmax_mhz * last.clock_mhz / last.fmax_mhz + 0.5, 1)


def retarget(design: Deployed, folder: Path, clock_mhz: float) -> None:
    """Write the RTL to `folder`, and compare it with the deployment's own."""
    graph, original = design.graph, design.folder / "rtl"
    assert graph
    if design.is_unrolled:
        made = UnrolledRtl.open(graph, original)
        again = UnrolledRtl(graph, folder, made.name, clock_mhz, "ecp5", made.register_inputs)
        again.write()
        (folder / OWNER_MARK).unlink()  # They are among synth/'s files.
    else:
        shutil.copytree(original, folder, ignore=shutil.ignore_patterns(OWNER_MARK), dirs_exist_ok=True)
        manifest = json.loads((folder / "engine.json").read_bytes())
        manifest["parameters"]["MULTIPLIER_BITS"] = ECP5_MULTIPLIER_BITS
        write_json(folder / "engine.json", manifest)
    codes: np.ndarray = design.codes(UNROLLED_EVENTS if design.is_unrolled else FOLDED_EVENTS)
    wrong = differing_events(*(open_rtl(each, graph).run(codes) for each in (original, folder)))
    if wrong.size:
        raise CheckFailed(
            f"The RTL for the ECP5 differs from the deployment's on {len(wrong):,} of {len(codes):,} events."
        )
