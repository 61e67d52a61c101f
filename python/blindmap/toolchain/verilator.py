"""Compile RTL once, and link it both to a C++ harness and to cocotb.

Builds happen in a temporary folder, because Verilator's makefiles cannot bear spaces in paths. Only the
programs are kept, in the cache, under a key of everything that went into them.
"""

import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from blindmap.files import atomic_folder, cache_entry, cached_file, content_key, result_key
from blindmap.progress import step
from blindmap.toolchain import process, programs

_VERILOG = (".v", ".sv")
_LENIENT = ("-Wno-fatal", "-Wno-lint", "-Wno-style")
# A large design has no Vtop__ALL.o, and Verilator's makefile precompiles a header of its own for it.
_SHARED_RULE = "Vtop__ALL.o harness.o cocotb.o: CPPFLAGS += -include shared.h\n"


@dataclass(frozen=True)
class Hdl:
    top: str
    files: Sequence[Path]
    """Verilog in compile order, with any headers and memory images. Names must be distinct."""
    parameters: Mapping[str, int] = field(default_factory=dict)
    flags: Sequence[str] = ()
    """Further options that Verilator needs to read these files."""

    @property
    def arguments(self) -> list[str]:
        sources = [file.name for file in self.files if file.suffix in _VERILOG]
        parameters = [f"-G{k}={v}" for k, v in self.parameters.items()]
        return ["--top-module", self.top, *self.flags, *parameters, *sources]

    def copy_to(self, folder: Path) -> None:
        for file in self.files:
            shutil.copyfile(file, folder / file.name)


@dataclass(frozen=True)
class Simulator:
    hdl: Hdl
    harness: Path
    """The program made of the C++ harness, which sees the design as `Vtop`."""
    cocotb: Path
    waves: bool
    undefined: Literal["zeros", "ones", "random"] = "random"
    """What registers start as under cocotb, and what an X becomes."""

    @property
    def top(self) -> str:
        return self.hdl.top

    def cocotb_command(self, waves: bool) -> list[str | Path]:
        reset, seed = {"zeros": (0, 1), "ones": (1, 2), "random": (2, 1)}[self.undefined]
        options = [f"+verilator+rand+reset+{reset}", f"+verilator+seed+{seed}"]
        return [self.cocotb, *options, *(["--trace"] if waves else [])]


def lint(hdl: Hdl, flags: Sequence[str] = ("-Wall",)) -> None:
    with tempfile.TemporaryDirectory(prefix="blindmap-") as work:
        hdl.copy_to(Path(work))
        programs.require("verilator").run(["--lint-only", *flags, *hdl.arguments], "Linting", Path(work))


def build(
    hdl: Hdl, harness: Path, ports: Sequence[str], optimise: str = "-O1", waves: bool = False
) -> Simulator:
    """cocotb sees only `ports` (names or wildcards): showing it every signal doubles build and run time."""
    tools = f"{programs.require('verilator')} {programs.compiler()} {waves} {_cocotb_libraries()}"
    key = result_key(tools, str(hdl.arguments), list(ports), optimise, [harness, *hdl.files], build)
    with cache_entry("simulators", key) as entry:
        if not entry.exists():
            with (
                step(f"Compiling {hdl.top} with Verilator"),
                tempfile.TemporaryDirectory(prefix="blindmap-") as work,
                atomic_folder(entry) as built,
            ):
                _compile(hdl, harness, ports, optimise, waves, content_key(tools), Path(work))
                for name in ("harness", "cocotb"):
                    shutil.move(Path(work) / "obj" / name, built / name)
    return Simulator(hdl, entry / "harness", entry / "cocotb", waves)


def run_alone(hdl: Hdl, cwd: Path) -> str:
    """Run a bench that makes its own clock, in `cwd`. Returns what it printed, or raises ToolError."""
    verilator, compiler = programs.require("verilator"), programs.compiler()
    key = result_key(f"{verilator} {compiler}", str(hdl.arguments), list(hdl.files), run_alone)

    def compile_to(program: Path) -> None:
        with (
            step(f"Compiling {hdl.top} with Verilator"),
            tempfile.TemporaryDirectory(prefix="blindmap-") as work,
        ):
            hdl.copy_to(Path(work))
            settings = f"CXX={compiler.path} LINK={compiler.path} AR=ar OBJCACHE= OPT_FAST=-O0 OPT_GLOBAL=-O0"
            if not programs.is_gcc(compiler):
                settings += " CFG_CXXFLAGS_COROUTINES=-std=c++20"  # Verilator's makefile has GCC's option.
            flags = ["--binary", *_LENIENT, "-o", "bench", "-MAKEFLAGS", settings]
            verilator.run([*flags, "-j", str(process.cores()), *hdl.arguments], "Verilating", Path(work))
            shutil.copy(Path(work, "obj_dir", "bench"), program)

    program = cached_file("simulators", f"{key}.bench", compile_to)
    # Without the limit, $fatal would abort and leave a core file.
    return process.run([program, "+verilator+error+limit+1000"], f"The bench {hdl.top}", cwd, timeout=3600)


def _cocotb_libraries() -> Path:
    from cocotb_tools import config

    return config.libs_dir


def _compile(
    hdl: Hdl, harness: Path, ports: Sequence[str], optimise: str, waves: bool, tools_key: str, work: Path
) -> None:
    from cocotb_tools import config

    hdl.copy_to(work)
    public = "".join(f'public_flat_rw -module "{hdl.top}" -var "{port}"\n' for port in ports)
    (work / "ports.vlt").write_text(f"`verilator_config\n{public}")
    flags = ["--cc", "--vpi", "--prefix", "Vtop", "--Mdir", "obj", "--timescale", "1ns/1ps"]
    flags += [*_LENIENT, "--x-initial", "unique"]
    flags += ["--output-split-cfuncs", "1000", *(["--trace"] if waves else [])]
    programs.require("verilator").run([*flags, "ports.vlt", *hdl.arguments], "Verilating", work)

    objects = work / "obj"
    shutil.copyfile(harness, objects / "harness.cpp")
    shutil.copyfile(config.share_dir / "lib" / "verilator" / "verilator.cpp", objects / "cocotb.cpp")
    (objects / "shared.h").write_text('#include "verilated.h"\n')
    (objects / "shared.mk").write_text(_SHARED_RULE)
    compiler = programs.compiler()

    def make(*targets: str) -> None:
        settings = [f"CXX={compiler.path}", "AR=ar", "OBJCACHE=", f"OPT_FAST={optimise}", "OPT_SLOW=-O0"]
        arguments = ["-s", f"-j{process.cores()}", "-f", "Vtop.mk", "-f", "shared.mk", *settings, *targets]
        programs.require("make").run(arguments, "Compiling the Verilated design", objects)

    def made_once(name: str, target: str) -> Path:
        def make_to(file: Path) -> None:
            make(target)
            shutil.move(objects / target, file)

        return cached_file("simulators", name, make_to)

    # Verilator's run-time library and header are the same for every design, and take longer than a small one.
    runtime = made_once(f"runtime-{tools_key}.a", "libverilated.a")
    if optimise == "-O0" and programs.is_gcc(compiler):
        (objects / "shared.h.gch").symlink_to(made_once(f"header-{tools_key}", "shared.h.fast.gch"))
    make("libVtop.a", "harness.o", "cocotb.o")
    libraries = _cocotb_libraries()
    vpi = [f"-Wl,-rpath,{libraries}", f"-L{libraries}", "-lcocotbvpi_verilator"]
    # Under Clang, the run-time library calls libatomic.
    threads = [
        "-pthread",
        *(["-latomic"] if sys.platform == "linux" and not programs.is_gcc(compiler) else []),
    ]
    for name, extra in (("harness", []), ("cocotb", vpi)):
        linked: list[str | Path] = [f"{name}.o", "libVtop.a", runtime, *extra, *threads, "-o", name]
        compiler.run(linked, f"Linking the {name} program", objects)
