"""The outputs that hls4ml's bench wrote in co-simulation, against those that it should have."""

from pathlib import Path

import numpy as np

from blindmap.errors import InputError
from blindmap.tool_reports.model import Report

COSIM_OUTPUTS, CSIM_OUTPUTS = "rtl_cosim_results.log", "csim_results.log"


def read_values(path: Path) -> list[np.ndarray]:
    """Each line's numbers. A model with several outputs writes a line for each."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        rows = [np.array(line.split(), float) for line in lines if line.strip()]
    except ValueError as error:
        raise InputError(f"{path} should hold only numbers: {error}.") from error
    if not rows:
        raise InputError(f"{path} is empty.")
    return rows


def compare_outputs(got: Path, expected: Path) -> Report:
    """For equality. An event is a line of `expected`."""
    wanted, seen = read_values(expected), np.concatenate(read_values(got))
    ends = np.cumsum([len(row) for row in wanted])
    failure, mismatches = "", None
    if len(seen) != ends[-1]:
        failure = f"Co-simulation gave {len(seen):,} values, and {expected.name} has {ends[-1]:,}."
    else:
        flat = np.concatenate(wanted)
        wrong = np.flatnonzero(seen != flat)
        events = np.unique(np.searchsorted(ends, wrong, side="right"))
        if mismatches := len(events):
            failure = (
                f"Co-simulation differs from {expected.name} on {mismatches:,} of {len(wanted):,} events. "
                f"First on line {events[0] + 1}: {seen[wrong[0]]} in place of {flat[wrong[0]]}."
            )
    return Report(
        kind="cosim_outputs",
        path=str(got),
        tool="HLS",
        events=len(wanted),
        mismatches=mismatches,
        failures=(failure,) if failure else (),
    )
