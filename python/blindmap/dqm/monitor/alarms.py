"""Running the user's command on each new alarm. The finding goes to its input, as data."""

import json
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from blindmap.dqm.monitor.results import Document
from blindmap.dqm.monitor.wording import every_fault, place_of
from blindmap.errors import InputError, ToolError
from blindmap.files import read_stored, write_json
from blindmap.progress import log
from blindmap.toolchain import process

TIMEOUT_SECONDS = 60
_FILES_REMEMBERED = 100


class _Announced(BaseModel):
    format: Literal[1] = 1
    lasting: list[str] = []
    """The alarms that were still on at the end of the last file."""
    by_file: dict[str, list[str]] = {}
    """Each alarm with its start, for files that grow and are scanned again."""


class AlarmCommand:
    """What has been told is kept beside the results, so that a restart repeats nothing."""

    def __init__(self, command: str, out: Path) -> None:
        try:
            self._words = shlex.split(command)
        except ValueError as error:
            raise InputError(f"Cannot read the command {command!r}: {error}.") from error
        if not self._words or not shutil.which(self._words[0]):
            raise InputError(f"--on-alarm names no program that can be run: {command!r}.")
        self._path = out / ".alarms-told"
        self._told()
        self.failures = 0

    def __call__(self, document: Document) -> None:
        """Once for all of a file's new alarms. If it fails, those that go on are new in the next file."""
        if not (windows := document["windows"]):
            return
        told, new, lasting, starts = self._told(), [], {}, []
        earlier = told.by_file.pop(document["file"], [])
        for fault in (each for each in every_fault(document) if each["severity"] == "alarm"):
            where, (first, last) = place_of(fault, document["axes"]), fault["spans"][-1]
            name = f"{where}: {'high' if fault['kind'] in ('hot', 'high') else 'low'}"
            name = f"{where}: {fault['kind']}" if "z" not in fault else name
            starts.append(f"{name} from {first}")
            is_new = starts[-1] not in earlier and not (
                name in told.lasting and first == windows[0]["first_ls"]
            )
            if is_new:
                new.append(fault | {"where": where})
            if last == windows[-1]["last_ls"]:
                lasting[name] = is_new
        delivered = not new or self._run(document, new)
        told.lasting = [name for name, is_new in lasting.items() if delivered or not is_new]
        told.by_file[document["file"]] = starts if delivered else earlier
        told.by_file = dict(list(told.by_file.items())[-_FILES_REMEMBERED:])
        write_json(self._path, told.model_dump())

    def _run(self, document: Document, alarms: list[Document]) -> bool:
        finding = {
            key: document[key] for key in ("format", "file", "run", "detector", "simulated", "verdict")
        }
        with tempfile.TemporaryFile() as file:
            file.write(json.dumps(finding | {"alarms": alarms}).encode() + b"\n")
            file.seek(0)
            try:
                said = process.run(self._words, "--on-alarm", timeout=TIMEOUT_SECONDS, stdin=file)
            except (ToolError, OSError) as error:
                log.warning("%s: %s", document["file"], error)
                self.failures += 1
                return False
        if said.strip():
            log.info("%s", process.tail(said))
        return True

    def _told(self) -> _Announced:
        return read_stored(self._path, _Announced, "Delete it.") if self._path.exists() else _Announced()
