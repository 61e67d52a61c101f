"""Run a built simulator. Each run gets a new, empty folder, so no old result can pass for its own."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from blindmap import bundled
from blindmap.errors import MissingToolError, ToolError
from blindmap.files import atomic_path
from blindmap.toolchain import process
from blindmap.toolchain.verilator import Simulator

TIMEOUT_SECONDS = 3600


@contextmanager
def run_folder(simulator: Simulator) -> Iterator[Path]:
    """Yield a temporary folder that holds the design's memory images. Programs run with it as theirs."""
    with tempfile.TemporaryDirectory(prefix="blindmap-") as name:
        for file in simulator.hdl.files:
            if file.suffix == ".mem":
                shutil.copyfile(file, Path(name) / file.name)
        yield Path(name)


class Simulated(Protocol):
    """A design that is ready to run, under Verilator or GHDL."""

    @property
    def top(self) -> str:
        """As the simulator spells it."""

    def cocotb_command(self, waves: bool) -> Sequence[str | Path]:
        """It loads cocotb, and with `waves` writes dump.vcd."""


def run_cocotb(
    design: Simulated,
    bench: str | Path,
    folder: Path,
    env: Mapping[str, str] | None = None,
    waves: Path | None = None,
) -> list[str]:
    """Run a bench (a module of tb/, or a file) in `folder`, and return the names of the tests it passed.

    Raises ToolError unless the simulator ends well, at least one test ran, and none failed.
    """
    # Not cocotb_tools.runner: it has no time limit and cannot be stopped from another thread, the user's
    # environment overrides the settings given to it, and it finds a bench only on this process's sys.path.
    from xml.etree import ElementTree

    import find_libpython
    from cocotb_tools import config

    libpython = find_libpython.find_libpython()
    if libpython is None:
        raise MissingToolError(
            "cocotb needs a Python built with its shared library (libpython). Install one."
        )
    file = bench if isinstance(bench, Path) else bundled.folder("tb") / f"{bench}.py"
    results = folder / "results.xml"
    results.unlink(missing_ok=True)
    settings = {
        "GPI_USERS": f"{libpython};{config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": ":".join([str(file.parent), *sys.path]),
        "COCOTB_TOPLEVEL": design.top,
        "COCOTB_TEST_MODULES": file.stem,
        "COCOTB_TEST_FILTER": "",
        "COCOTB_RESULTS_FILE": str(results),
        "COCOTB_RANDOM_SEED": "0",
        "COCOTB_TRUST_INERTIAL_WRITES": "1",
        "COCOTB_ANSI_OUTPUT": "0",
        # Rewriting asserts would recompile every library that the bench imports.
        "COCOTB_REWRITE_ASSERTION_FILES": f"{file.stem}.py",
        # The rewritten bench would be cached beside it, inside the installed package.
        "PYTHONDONTWRITEBYTECODE": "1",
        **(env or {}),
    }
    doing = f"The cocotb bench {file.stem}"
    output = process.run(design.cocotb_command(waves is not None), doing, folder, settings, TIMEOUT_SECONDS)
    if waves:
        with atomic_path(waves) as partial:
            shutil.move(folder / "dump.vcd", partial)

    cases = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
    ran = [case for case in cases if case.find("skipped") is None]
    if not ran:
        raise ToolError(f"{doing} ran no test.\n{process.tail(output)}")
    for case in ran:
        for problem in (*case.iter("failure"), *case.iter("error")):
            reason = problem.get("message") or problem.get("error_msg") or process.tail(output)
            raise ToolError(f"{doing} failed its test {case.get('name')}: {reason}")
    return [case.attrib["name"] for case in ran]
