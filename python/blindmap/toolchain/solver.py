"""OR-Tools' CP-SAT, which reasons in whole numbers, in a process of its own.

Its wheel asks for an older protobuf than TensorFlow's, so it cannot be a dependency. Its compiled solver
needs neither, and so is fetched alone into the cache.
"""

import json
import os
import select
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from blindmap.errors import MissingToolError, ToolError
from blindmap.files import cache_root
from blindmap.files.cache import locked_entry
from blindmap.progress import step
from blindmap.toolchain import process

VERSION = "9.15.6755"
_ENTRY, _COMPLETE = f"ortools-{VERSION}-{sys.implementation.cache_tag}", "complete"
_WORKER = """
import json, os, sys, threading, time
from ortools.sat.python import cp_model_helper as sat

def leave_with(parent):
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)

threading.Thread(target=leave_with, args=(os.getppid(),), daemon=True).start()
for line in sys.stdin:
    text, settings = json.loads(line)
    model, parameters, solver = sat.CpModelProto(), sat.SatParameters(), sat.SolveWrapper()
    assert model.parse_text_format(text) and parameters.parse_text_format(settings)
    solver.set_parameters(parameters)
    response = solver.solve(model)
    print(json.dumps([response.status.name, list(response.solution)]), flush=True)
"""


@dataclass(frozen=True)
class Answer:
    """With neither, it has given up."""

    is_infeasible: bool
    solution: list[int] | None


def located() -> Path | None:
    folder = cache_root() / "tools" / _ENTRY
    return folder if (folder / _COMPLETE).exists() else None


def require() -> Path:
    with locked_entry("tools", _ENTRY) as folder:
        if not located():
            shutil.rmtree(folder, ignore_errors=True)
            install = [
                "install",
                "--no-deps",
                "--only-binary=:all:",
                "--target",
                str(folder),
                f"ortools=={VERSION}",
            ]
            try:
                with step(f"Fetching the solver, OR-Tools {VERSION}, into {folder}"):
                    process.run([sys.executable, "-m", "pip", *install], "pip")
            except ToolError as error:
                raise MissingToolError(
                    f"The solver could not be fetched. It needs pip and PyPI. {error}"
                ) from error
            (folder / _COMPLETE).touch()
    return folder


class Solver:
    """It starts at the first question."""

    def __init__(self) -> None:
        self._worker: subprocess.Popen[str] | None = None
        self._is_busy = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_busy = True
        self.cancel()

    def ask(self, model: str, seconds: float) -> None:
        """`model` is a CpModelProto as text."""
        self._worker = self._worker or subprocess.Popen(
            [sys.executable, "-P", "-c", _WORKER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"PYTHONPATH": str(require())},
            text=True,
            process_group=0,
        )
        self._is_busy = True
        settings = (
            f"max_time_in_seconds:{min(seconds, 1e9):.3f} num_workers:{max(process.DEFAULT_THREADS - 1, 1)} "
            "linearization_level:2"
        )
        print(json.dumps([model, settings]), file=self._worker.stdin, flush=True)

    def answer(self, seconds: float) -> Answer | None:
        """None if it is still at work after so long."""
        assert self._worker and self._worker.stdout
        if not select.select([self._worker.stdout], [], [], min(seconds, 1e9))[0]:
            return None
        line = self._worker.stdout.readline()
        try:
            status, solution = json.loads(line)
        except ValueError as error:
            raise ToolError(f"The solver failed.\n{process.tail(line)}") from error
        self._is_busy = False
        return Answer(status == "INFEASIBLE", solution if status in ("OPTIMAL", "FEASIBLE") else None)

    def cancel(self) -> None:
        """Stop any question that it is working on."""
        if self._worker and self._is_busy:
            self._worker.kill()
            self._worker.communicate()
            self._worker = None
        self._is_busy = False
