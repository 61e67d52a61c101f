"""Telling a report's kind from its contents, and finding the reports in a project."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from blindmap.errors import InputError
from blindmap.tool_reports import hls, nextpnr, vivado, yosys
from blindmap.tool_reports.model import Report, Unreadable
from blindmap.tool_reports.outputs import COSIM_OUTPUTS, CSIM_OUTPUTS, compare_outputs

MAX_BYTES = 256 << 20
MAX_FILES = 200_000
FAILURE_MARK = "A step of blindmap synth failed (format 1): "


def _read_failure(text: str) -> Report:
    return Report(kind="failure", tool="blindmap", failures=(text.removeprefix(FAILURE_MARK).strip(),))


_READERS: dict[str, Callable[[str], Report]] = {
    f"^{re.escape(FAILURE_MARK)}": _read_failure,
    r"<profile>": hls.read_csynth_xml,
    r"== (Vivado|Vitis) HLS Report for": hls.read_csynth_text,
    r"== Synthesis Summary Report of": hls.read_csynth_summary,
    r"Report time\s*:[^|]*\|.*Latency": hls.read_cosim,
    r"\| Command\s*: report_utilization\b": vivado.read_utilization,
    r"\| Command\s*: report_timing_summary\b": vivado.read_timing,
    r'^\{\s*"critical_paths"': nextpnr.read_nextpnr,
    r'"invocation": "stat\b': yosys.read_yosys_json,
    r"Printing statistics|Yosys Open SYnthesis Suite": yosys.read_yosys_text,
}
_HEAD = 8192
# In a folder, a file with such a name must be readable. Any other is read only if its kind is known.
_EXPECTED = re.compile(
    r"(.*(csynth|_cosim|_timing_summary\w*|(?<!clock)_utilization_(synth|placed))"
    r"|vivado_synth|utilization|timing|yosys)\.(rpt|xml)"
)


def read_reports(path: Path) -> list[Report]:
    """The report at `path`, or those anywhere in that folder."""
    if not path.is_dir():
        return [read_report(path)]
    if not (reports := [read_report(file) for file in _search(path)]):
        raise InputError(f"{path} holds no HLS, Vivado or Yosys report. Has synthesis run there?")
    return reports


def read_report(path: Path) -> Report:
    """One report of Vitis, Vivado, Yosys or nextpnr. Its kind is told from its contents."""
    if not path.is_file():
        raise InputError(f"There is no report file or folder {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the {MAX_BYTES >> 20} MB that a report may have.")
    if path.name == COSIM_OUTPUTS:
        if not (expected := _expected_outputs(path)):
            raise InputError(f"There is no {CSIM_OUTPUTS} beside {path} to compare it with.")
        return compare_outputs(path, expected)
    text = _text(path)
    if not (reader := _reader(text)):
        raise InputError(
            f"{path} is {'not a report that blindmap knows' if text.strip() else 'empty'}. It reads, as "
            "UTF-8: HLS's csynth and cosim reports, Vivado's report_utilization and report_timing_summary, "
            f"Yosys's stat, nextpnr's --report, and hls4ml's {COSIM_OUTPUTS}."
        )
    try:
        return replace(reader(text), path=str(path))
    except Unreadable as error:
        raise InputError(
            f"{path} is truncated, or in a layout that blindmap cannot read: {error}."
        ) from error


def _text(path: Path, characters: int = -1) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(characters)


def _reader(text: str) -> Callable[[str], Report] | None:
    return next((reader for mark, reader in _READERS.items() if re.search(mark, text[:_HEAD])), None)


def _expected_outputs(cosim: Path) -> Path | None:
    """Not tb_output_predictions.dat, which in most projects holds a float model's outputs."""
    return expected if (expected := cosim.with_name(CSIM_OUTPUTS)).is_file() else None


def _search(root: Path) -> Iterator[Path]:
    seen = 0
    for folder, subfolders, names in os.walk(root):
        # HLS copies the bench's data into each of its simulation folders.
        subfolders[:] = sorted(n for n in subfolders if n[0] != "." and n not in ("wrapc", "wrapc_pc"))
        if (seen := seen + len(names) + 1) > MAX_FILES:
            raise InputError(f"{root} holds more than {MAX_FILES:,} files. Name one project's folder.")
        files = [file for name in sorted(names) if name[0] != "." and (file := Path(folder, name)).is_file()]
        called = _called_modules(files)
        yield from (
            file for file in files if file.stem.removesuffix("_csynth") not in called and _wanted(file)
        )


def _wanted(file: Path) -> bool:
    if file.name == COSIM_OUTPUTS:
        return _expected_outputs(file) is not None
    if _EXPECTED.fullmatch(file.name):
        return True
    if file.suffix not in (".rpt", ".json", ".log", ".txt") or "-hierarchical" in (
        head := _text(file, _HEAD)
    ):
        return False
    # Other tools' logs quote reports, and a Yosys log need not hold statistics.
    return bool(_reader(head)) and (file.suffix != ".log" or "synth_xilinx" in head)


def _called_modules(files: list[Path]) -> set[str]:
    """HLS writes a report for every function. Those that another's tables name are not the top."""
    called = set()
    for file in files:
        if file.name.endswith("_csynth.rpt") and file.stat().st_size <= MAX_BYTES:
            instances = _text(file).partition("== Interface")[0]
            rows = re.findall(
                r"^[ \t]*\|[ \t]*\w+[ \t]*\|[ \t]*([A-Za-z_]\w*)[ \t]*\|", instances, re.MULTILINE
            )
            called |= set(rows) - {file.stem.removesuffix("_csynth")}
    return called
