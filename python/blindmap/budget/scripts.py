"""What a project's scripts and reports say of the tool that builds it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from blindmap.errors import InputError
from blindmap.hls.limits import MOST_UNROLLED, VITIS, VIVADO
from blindmap.hls.settings import project_variables
from blindmap.tool_reports import read_report


@dataclass(frozen=True)
class Scripts:
    tool: str
    most_partitioned: int
    uncertainty: float
    multipliers_in: str

    @classmethod
    def read(cls, folder: Path) -> "Scripts":
        said, script = project_variables(folder), folder / "build_prj.tcl"
        text = script.read_text(encoding="utf-8", errors="replace") if script.is_file() else ""
        # Before there was a project.tcl, there was only Vivado.
        tool = VIVADO if said.get("backend", "vivado" if text else "").startswith("vivado") else VITIS
        # Vitis is often run on the other back end's project.
        for report in folder.glob("*_prj/*/syn/report/csynth.xml"):
            with suppress(InputError):
                tool = read_report(report).tool
        most = re.search(r"(?m)^[^#\n]*-maximum_size (\d+)", text) or re.match(
            r"(\d+)", said.get("maximum_size", "")
        )
        share = re.fullmatch(r"(\d{1,2}(?:\.\d+)?)%", said.get("clock_uncertainty", ""))
        placed = re.search(r"(?m)^\s*config_op mul -impl (dsp|fabric)\b", text)
        uncertainty = float(share[1]) / 100 if share else 0.27 if tool == VITIS else 0.125
        return cls(tool, int(most[1]) if most else MOST_UNROLLED, uncertainty, placed[1] if placed else "")
