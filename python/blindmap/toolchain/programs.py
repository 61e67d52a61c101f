"""Finding programs. A recent enough one on PATH wins; else Verilator and Yosys come from conda-forge."""

import os
import re
import shutil
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from blindmap.errors import MissingToolError, ToolError
from blindmap.files import cache_root
from blindmap.files.cache import locked_entry
from blindmap.progress import step
from blindmap.toolchain import process

_COMPLETE = "complete"


@dataclass(frozen=True)
class Fetchable:
    oldest: str
    pinned: str


# alkaid's Verilog can miscompile under older Verilators, and the folded engine needs Yosys's read_slang.
FETCHABLE = {"verilator": Fetchable("5.048", "5.052"), "yosys": Fetchable("0.69", "0.69")}


@dataclass(frozen=True)
class Program:
    path: Path
    version: str

    def run(
        self,
        arguments: Sequence[str | Path],
        doing: str,
        cwd: Path | None = None,
        timeout: float | None = None,
        stdout: Path | None = None,
    ) -> str:
        # Its neighbours come first: conda's programs call their own perl and abc.
        search = os.pathsep.join([str(self.path.parent), os.environ.get("PATH", "")])
        return process.run([self.path, *arguments], doing, cwd, {"PATH": search}, timeout, stdout)


def on_path(name: str, search: str | None = None) -> Program | None:
    """The program as it is installed, whatever its version."""
    found = shutil.which(name, path=search)
    if found is None:
        return None
    try:
        said = Program(Path(found), "").run(["--version"], f"Asking {name} for its version", timeout=60)
    except (ToolError, OSError):
        return None
    version = re.search(r"\d+\.\d+(\.\d+)?", said)
    return Program(Path(found).absolute(), version[0] if version else "0.0")


def is_recent(name: str, program: Program) -> bool:
    return name not in FETCHABLE or _numbers(program.version) >= _numbers(FETCHABLE[name].oldest)


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def locate(name: str) -> Program | None:
    """The program that `require` would use, without fetching anything."""
    program = on_path(name)
    if program and is_recent(name, program):
        return program
    if name in FETCHABLE and (cache_root() / "tools" / _entry(name) / _COMPLETE).exists():
        return on_path(name, str(cache_root() / "tools" / _entry(name) / "bin"))
    return None


def require(name: str) -> Program:
    return _require(name, os.environ.get("PATH"), cache_root())


def compiler_name() -> str:
    return os.environ.get("CXX") or "g++"


def compiler() -> Program:
    return require(compiler_name())


@cache
def is_gcc(compiler: Program) -> bool:
    """Only its precompiled headers can be cached: Clang's need their source where it was."""
    return "Free Software Foundation" in compiler.run(["--version"], "Asking the compiler for its version")


@cache
def _require(name: str, _path: str | None, _cache: Path) -> Program:
    if name in FETCHABLE and not locate(name):
        _fetch(name)
    program = locate(name)
    if program is None:
        raise MissingToolError(
            f"{name} is not on PATH, or does not run. Install it (Debian and Ubuntu: apt install "
            "build-essential), or set CXX to name another C++ compiler."
        )
    return program


def _entry(name: str) -> str:
    return f"{name}-{FETCHABLE[name].pinned}"


def _finish(work: Coroutine[None, None, None]) -> None:
    """A notebook's thread runs an event loop already, and cannot start another."""
    import asyncio

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(work)
    with ThreadPoolExecutor(1) as aside:
        return aside.submit(asyncio.run, work).result()


def _fetch(name: str) -> None:
    import rattler

    packages = cache_root() / "tools" / "packages"

    async def install(prefix: Path) -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [f"{name}=={FETCHABLE[name].pinned}"],
            gateway=rattler.Gateway(cache_dir=cache_root() / "tools" / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=packages, show_progress=False)

    # A conda prefix cannot be moved, so it is built in place and marked when whole. Its ten thousand files
    # are too many to check at each start, so it counts as damaged if its program does not run.
    with locked_entry("tools", _entry(name)) as prefix:
        if locate(name):
            return
        if (prefix / _COMPLETE).exists():
            # Its files are hard links to these.
            shutil.rmtree(packages, ignore_errors=True)
        shutil.rmtree(prefix, ignore_errors=True)
        with step(f"Fetching {name} {FETCHABLE[name].pinned} from conda-forge into {prefix}"):
            try:
                _finish(install(prefix.resolve()))
            except Exception as error:  # rattler's errors share no base class
                cause = str(error).strip().rpartition("\n")[2].strip().removeprefix("Caused by: ")
                raise MissingToolError(
                    f"Could not fetch {name} from conda-forge ({cause}). Check the network, or put version "
                    f"{FETCHABLE[name].oldest} or newer on PATH."
                ) from error
        (prefix / _COMPLETE).touch()
