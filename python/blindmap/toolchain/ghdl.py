"""VHDL under GHDL: simulated with cocotb, or converted to Verilog. Only someone else's VHDL needs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from blindmap.errors import MissingToolError, ToolError
from blindmap.toolchain import programs
from blindmap.toolchain.ghdl_verilog import corrected

REMEDY = "install it (Debian and Ubuntu: apt install ghdl; Fedora: dnf install ghdl)"
TIMEOUT_SECONDS = 1800
# Vitis uses Synopsys's packages, and their operators in place of the implicit ones.
_DIALECT = ("-fsynopsys", "-fexplicit")


@dataclass(frozen=True)
class Library:
    """Analysed VHDL. Its commands run in `folder`, or in a copy of it."""

    program: programs.Program
    folder: Path
    top: str
    flags: tuple[str, ...]

    def cocotb_command(self, waves: bool = False) -> list[str | Path]:
        """The command that simulates the top under cocotb, and writes dump.vcd if `waves`."""
        from cocotb_tools import config

        options = [f"--vpi={config.lib_entry('vpi', 'ghdl')}", "--ieee-asserts=disable"]
        options += ["--max-stack-alloc=0", *(["--vcd=dump.vcd"] if waves else [])]
        return [self.program.path, "-r", *self.flags, self.top, *options]

    def write_verilog(self, file: Path) -> None:
        """Synthesize the top into one file of Verilog. Raises ToolError for what GHDL cannot convert."""
        # The Verilog comes on standard output, which has to be kept apart from the warnings.
        arguments = ["--synth", *self.flags, "--out=verilog", self.top]
        self.program.run(arguments, "Converting the VHDL", self.folder, TIMEOUT_SECONDS, stdout=file)
        file.write_text(corrected(file.read_text("latin-1"), self.folder), "latin-1")


def require() -> programs.Program:
    """GHDL, or MissingToolError with how to get it."""
    program = programs.locate("ghdl")
    if program is None:
        raise MissingToolError(f"Simulating VHDL needs GHDL, which is not on PATH or does not run: {REMEDY}.")
    return program


def analyse(folder: Path, sources: Sequence[str], top: str) -> Library:
    """Analyse files of `folder`, in any order, as VHDL-93 or else VHDL-2008. Writes into `folder`."""
    program, errors = require(), []
    for standard in ("93c", "08"):
        flags = (f"--std={standard}", *_DIALECT)
        try:
            program.run(["-i", *flags, *sources], "Reading the VHDL", folder, TIMEOUT_SECONDS)
            # A component with no entity would otherwise be left open, with a warning.
            make = ["-m", *flags, "-Werror=binding", top]
            program.run(make, "Analysing the VHDL", folder, TIMEOUT_SECONDS)
        except ToolError as error:
            errors.append(error)
        else:
            return Library(program, folder, top.lower(), flags)
    raise errors[0]
