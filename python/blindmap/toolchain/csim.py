"""Compile a C simulation, once for each text, and no more carefully than its work repays."""

import re
import tempfile
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from blindmap.errors import ToolError
from blindmap.files import cache_root, cached_file, content_key
from blindmap.progress import step
from blindmap.toolchain import programs

# Up to this many operations, optimising takes longer than it saves.
LITTLE_WORK = 4_000_000
OPTIMISED, _QUICK = "-O2", "-O0"
FLAGS = ("-std=c++17", "-w")
MAX_UNIT_BYTES = 200_000_000
_SHARED = "blindmap_shared.h"
_SHARED_HEADERS = (
    *("ap_int.h", "ap_fixed.h", "hls_stream.h", "hls_math.h", "ap_shift_reg.h", "utils/x_hls_utils.h"),
    *("algorithm", "any", "array", "cassert", "cmath", "cstdio", "fstream", "map", "math.h"),
    *("tuple", "utility", "vector"),
)


def preprocess(sources: Sequence[str | Path], flags: Sequence[str], cwd: Path | None = None) -> bytes:
    """One unit: the headers that projects share, then each of `sources`, which is C++ or a file of it."""
    with tempfile.TemporaryDirectory(prefix="blindmap-") as name:
        work = Path(name)
        (work / _SHARED).write_text(
            "".join(f"#if __has_include(<{each}>)\n#include <{each}>\n#endif\n" for each in _SHARED_HEADERS)
        )
        arguments: list[str | Path] = ["-E", *flags, "-include", work / _SHARED]
        for index, source in enumerate(sources, 1):
            if isinstance(source, str):
                (file := work / f"part{index}.cpp").write_text(source, encoding="utf-8")
                source = file
            arguments += ["-include", source] if index < len(sources) else [source]
        programs.compiler().run([*arguments, "-o", work / "unit.ii"], "Preprocessing the C++", cwd)
        if (work / "unit.ii").stat().st_size > MAX_UNIT_BYTES:
            raise ToolError(f"The C++ is over {MAX_UNIT_BYTES:,} bytes with its headers.")
        return (work / "unit.ii").read_bytes()


def build(key: str, operations: int, units: Callable[[], Sequence[bytes]], flags: Sequence[str]) -> Path:
    """The program made of `units()`, which come from `preprocess`. `key` stands for them in the cache."""
    name = content_key(str(programs.compiler()), OPTIMISED, key)
    if operations <= LITTLE_WORK and not (cache_root() / "csim" / name).exists():
        return cached_file("csim", f"{name}.quick", lambda to: _compile(units(), _QUICK, flags, to))
    return cached_file("csim", name, lambda to: _compile(units(), OPTIMISED, flags, to))


def unmarked(preprocessed: bytes) -> bytes:
    """Without the marks of files and lines, which depend on where the files are."""
    return re.sub(rb"\n# \d+ .*", b"", b"\n" + preprocessed)


def _compile(units: Sequence[bytes], level: str, flags: Sequence[str], program: Path) -> None:
    compiler, options = programs.compiler(), [level, *flags]
    with step("Compiling the C simulation"), tempfile.TemporaryDirectory(prefix="blindmap-") as work:
        # Parsing the headers is a third of a quick build. An optimised one would not repay the 80 MB.
        if level == _QUICK and programs.is_gcc(compiler):
            headers, units = zip(*map(_split_headers, units), strict=True)
            options += ["-include", str(_precompiled(headers[0], options, Path(work)))]
        files = [Path(work, f"unit{index}.cpp") for index in range(len(units))]
        for file, unit in zip(files, units, strict=True):
            file.write_bytes(unit)
        compiler.run([*options, *files, "-o", program], "Compiling the C simulation")


def _split_headers(unit: bytes) -> tuple[bytes, bytes]:
    end = unit.index(b"\n# 1 ", unit.rindex(_SHARED.encode()))
    return unit[:end], unit[end:]


def _precompiled(preprocessed: bytes, flags: list[str], work: Path) -> Path:
    """A header for `-include`, with its compiled form beside it."""
    compiler, header = programs.compiler(), work / _SHARED
    header.write_bytes(preprocessed)

    def compile_to(file: Path) -> None:
        compiler.run([*flags, "-x", "c++-header", header, "-o", file], "Compiling the C++ headers")

    key = content_key(str(compiler), *flags, unmarked(preprocessed))
    (work / f"{_SHARED}.gch").symlink_to(cached_file("headers", key, compile_to))
    return header


def ap_types() -> Path:
    """hls4ml's copy of Xilinx's open headers, found without importing it."""
    spec = find_spec("hls4ml")
    assert spec and spec.origin
    return Path(spec.origin).parent / "templates" / "vivado" / "ap_types"
