"""Compile a C simulation, once for each text, and no more carefully than its work repays."""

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


def build(key: str, operations: int, arguments: Callable[[Path], list[str | Path]], cwd: Path) -> Path:
    """`arguments` gives the compiler's, and may write files in the empty folder that it is passed."""
    compiler = programs.compiler()
    name = content_key(str(compiler), OPTIMISED, key)

    def compile_to(program: Path, level: str) -> None:
        with step("Compiling the C simulation"), tempfile.TemporaryDirectory(prefix="blindmap-") as work:
            compiler.run([level, *arguments(Path(work)), "-o", program], "Compiling the C simulation", cwd)

    if operations <= LITTLE_WORK and not (cache_root() / "csim" / name).exists():
        return cached_file("csim", f"{name}.quick", lambda program: compile_to(program, "-O0"))
    return cached_file("csim", name, lambda program: compile_to(program, OPTIMISED))


def ap_types() -> Path:
    """hls4ml's copy of Xilinx's open headers, found without importing it."""
    spec = find_spec("hls4ml")
    assert spec and spec.origin
    return Path(spec.origin).parent / "templates" / "vivado" / "ap_types"
