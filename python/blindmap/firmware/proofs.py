"""The proofs of the hand-written RTL, which tb/formal_*.sv state. `make formal` runs this module."""

import sys
import time
from pathlib import Path
from typing import Any

from blindmap import bundled
from blindmap.errors import BlindmapError
from blindmap.firmware.folded.engine import DEFAULT_ENGINE
from blindmap.toolchain.formal import prove
from blindmap.toolchain.verilator import Hdl

PROOFS: dict[str, dict[str, Any]] = {
    "stream_valid": {},
    "stream_in": {},
    "stream_out": {},
    "loader": {},
    "verdict": {"control_only": True},
    "stream_adapter": {},
    # Its assertion is made in cycle 8, and Yosys reports a clocked one a cycle later.
    "requantiser": {"cycles": 10},
}
"""With the options of `prove`."""


def run_proof(name: str, firmware: Path | None = None) -> int:
    """Of the bundled sources, or their copies in `firmware`. Returns how many assertions hold."""
    folder = firmware or bundled.folder("firmware")
    files = [*DEFAULT_ENGINE.hdl(folder).files, folder / "stream_valid.sv", folder / "stream_adapter.sv"]
    files += sorted(bundled.folder("tb").glob("formal_*.sv"))
    return prove(Hdl(f"prove_{name}", files), **PROOFS[name])


def main() -> int:
    failed = False
    for name in PROOFS:
        start = time.monotonic()
        try:
            outcome = f"{run_proof(name)} assertions proved"
        except BlindmapError as error:
            outcome, failed = f"FAILED. {error}", True
        sys.stdout.write(f"{name}: {outcome} ({time.monotonic() - start:.0f} s)\n")
        sys.stdout.flush()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
