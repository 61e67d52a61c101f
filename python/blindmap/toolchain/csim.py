"""Compile a C simulation, once for each text, and no more carefully than its work repays."""

import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from blindmap.files import atomic_path, cache_entry, content_key
from blindmap.progress import step
from blindmap.toolchain import programs

# Up to this many operations, optimising takes longer than it saves.
LITTLE_WORK = 4_000_000
OPTIMISED = "-O2"


def build(key: str, operations: int, arguments: Callable[[Path], list[str | Path]], cwd: Path) -> Path:
    """`arguments` gives the compiler's, and may write files in the empty folder that it is passed."""
    compiler = programs.compiler()
    with cache_entry("csim", content_key(str(compiler), OPTIMISED, key)) as optimised:
        quick = operations <= LITTLE_WORK and not optimised.exists()
        program = optimised.with_suffix(".quick") if quick else optimised
        if not program.exists():
            with (
                step("Compiling the C simulation"),
                tempfile.TemporaryDirectory(prefix="blindmap-") as work,
                atomic_path(program) as partial,
            ):
                given = ["-O0" if quick else OPTIMISED, *arguments(Path(work)), "-o", partial]
                compiler.run(given, "Compiling the C simulation", cwd)
    return program


def ap_types() -> Path:
    """hls4ml's copy of Xilinx's open headers, found without importing it."""
    spec = find_spec("hls4ml")
    assert spec and spec.origin
    return Path(spec.origin).parent / "templates" / "vivado" / "ap_types"
