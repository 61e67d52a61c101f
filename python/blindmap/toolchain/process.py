"""Run one program to its end, with no shell, and leave no child behind."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from blindmap.errors import ToolError

QUOTED_LINES = 25

# The process group that each thread is waiting for.
_running: dict[int | None, int] = {}


def run(
    command: Sequence[str | Path],
    doing: str,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    stdout: Path | None = None,
    stdin: IO[bytes] | None = None,
) -> str:
    """Return the program's output, or raise ToolError with the end of it. `env` adds to ours.

    With `stdout`, standard output goes to that file, and only standard error is returned or quoted.
    """
    with (
        stdout.open("wb") if stdout else contextlib.nullcontext() as file,
        subprocess.Popen(
            command,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=stdin or subprocess.DEVNULL,
            stdout=file or subprocess.PIPE,
            stderr=subprocess.PIPE if file else subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            process_group=0,
        ) as process,
    ):
        try:
            _running[threading.get_ident()] = process.pid
            output = "".join(filter(None, process.communicate(timeout=timeout)))
        except subprocess.TimeoutExpired as error:
            raise ToolError(f"{doing} did not finish in {timeout:g} s, and was stopped.") from error
        finally:
            stop(threading.current_thread())
    if code := process.returncode:
        ending = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
        raise ToolError(f"{doing} failed: {Path(command[0]).name} {ending}.\n{tail(output)}".rstrip())
    return output


def stop(thread: threading.Thread) -> None:
    """Kill the program that a thread is running, and its children. Ctrl-C reaches only the main thread."""
    with contextlib.suppress(KeyError, ProcessLookupError):
        os.killpg(_running.pop(thread.ident), signal.SIGKILL)


def tail(output: str) -> str:
    return "\n".join(f"  | {line[:300]}" for line in output.strip().splitlines()[-QUOTED_LINES:])


def cores() -> int:
    """Those that this process may use, which a batch system can limit."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


DEFAULT_THREADS = min(cores(), 16)
