"""What this machine has and lacks. Looks only: nothing is fetched or imported."""

import platform
import shutil
from dataclasses import dataclass
from importlib import metadata

from blindmap.files import cache_root, can_write
from blindmap.toolchain import ghdl, nextpnr, programs, solver

_PACKAGES = ("hls4ml", "tensorflow", "keras", "qkeras-v3", "torch", "brevitas", "qonnx", "alkaid", "cocotb")
_BUILD_TOOLS = "install it (Debian and Ubuntu: apt install build-essential)"


@dataclass(frozen=True)
class Finding:
    name: str
    found: str | None
    """Its version or place."""
    needed: bool
    remedy: str
    """For when it is not found."""


def examine() -> list[Finding]:
    import find_libpython

    findings = [
        Finding("python", platform.python_version(), True, ""),
        Finding("libpython", find_libpython.find_libpython(), True, "cocotb needs Python's shared library"),
        *(_program(name, True, _BUILD_TOOLS) for name in (programs.compiler_name(), "make")),
        *(_program(name, False, "fetched from conda-forge when first needed") for name in programs.FETCHABLE),
        Finding(
            "ortools",
            solver.VERSION if solver.located() else None,
            False,
            "fetched from PyPI when first needed",
        ),
        _program("ghdl", False, f"only to audit VHDL: {ghdl.REMEDY}"),
        *(_package(name, True, "install blindmap again") for name in _PACKAGES),
        _package(nextpnr.PACKAGE, False, "only to route an ECP5: install blindmap again"),
        _package("pyserial", False, "only for the board stage: install blindmap again"),
        *(
            _package(name, False, "only for `blindmap generate`: the extra `generate`")
            for name in ("pythia8mc", "fastjet")
        ),
        Finding(
            "vitis",
            shutil.which("vitis-run") or shutil.which("vitis_hls"),
            False,
            "only for `blindmap synth`",
        ),
    ]
    writable = can_write(cache_root())
    remedy = f"cannot write {cache_root()}; set BLINDMAP_CACHE to another folder"
    return [*findings, Finding("cache", str(cache_root()) if writable else None, True, remedy)]


def _program(name: str, needed: bool, remedy: str) -> Finding:
    program, installed = programs.locate(name), programs.on_path(name)
    if installed and not program:
        oldest = programs.FETCHABLE[name].oldest
        remedy = f"{installed.version} on PATH is older than {oldest}; a newer one is {remedy}"
    return Finding(name, f"{program.version} ({program.path})" if program else None, needed, remedy)


def _package(name: str, needed: bool, remedy: str) -> Finding:
    try:
        return Finding(name, metadata.version(name), needed, remedy)
    except metadata.PackageNotFoundError:
        return Finding(name, None, needed, remedy)
