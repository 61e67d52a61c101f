"""Compile a C simulation, once for each text, and no more carefully than its work repays."""

import re
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from blindmap.files import cache_root, cached_file, content_key
from blindmap.progress import step
from blindmap.toolchain import programs

# Up to this many operations, optimising takes longer than it saves.
LITTLE_WORK = 4_000_000
OPTIMISED = "-O2"


def build(key: str, operations: int, arguments: Callable[[Path, str], list[str | Path]], cwd: Path) -> Path:
    """`arguments` gives the compiler's. It is passed an empty folder, and the level of optimisation."""
    compiler = programs.compiler()
    name = content_key(str(compiler), OPTIMISED, key)

    def compile_to(program: Path, level: str) -> None:
        with step("Compiling the C simulation"), tempfile.TemporaryDirectory(prefix="blindmap-") as work:
            compiler.run(
                [level, *arguments(Path(work), level), "-o", program], "Compiling the C simulation", cwd
            )

    if operations <= LITTLE_WORK and not (cache_root() / "csim" / name).exists():
        return cached_file("csim", f"{name}.quick", lambda program: compile_to(program, "-O0"))
    return cached_file("csim", name, lambda program: compile_to(program, OPTIMISED))


def unmarked(preprocessed: bytes) -> bytes:
    """Without the marks of files and lines, which depend on where the files are."""
    return re.sub(rb"(?m)^# \d+ .*$", b"", preprocessed)


def precompiled(preprocessed: bytes, flags: list[str], work: Path) -> Path:
    """A header for `-include`, with its compiled form beside it. Parsing it is half of a small build."""
    compiler, header = programs.compiler(), work / "shared.h"
    header.write_bytes(preprocessed)

    def compile_to(file: Path) -> None:
        compiler.run([*flags, "-x", "c++-header", header, "-o", file], "Compiling the C++ headers")

    key = content_key(str(compiler), *flags, unmarked(preprocessed))
    (work / "shared.h.gch").symlink_to(cached_file("headers", key, compile_to))
    return header


def ap_types() -> Path:
    """hls4ml's copy of Xilinx's open headers, found without importing it."""
    spec = find_spec("hls4ml")
    assert spec and spec.origin
    return Path(spec.origin).parent / "templates" / "vivado" / "ap_types"
