"""What the crew is to do when a histogram goes bad."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from blindmap.dqm.readers.histograms import fits
from blindmap.errors import InputError
from blindmap.files import read_stored, sole_use, write_json
from blindmap.labels import listing

INSTRUCTIONS = "instructions.json"
MAX_CHARACTERS = 2000


class _InstructionsFile(BaseModel):
    format: Literal[1] = 1
    by_histogram: dict[str, str] = {}
    """By name or pattern."""


class Instructions:
    """A store's. They are apart from the states, so that learning and rolling back leave them alone."""

    def __init__(self, store: Path) -> None:
        self._path = store / INSTRUCTIONS

    def read(self) -> dict[str, str]:
        return read_stored(self._path, _InstructionsFile).by_histogram if self._path.exists() else {}

    def of(self, names: Sequence[str]) -> str | None:
        """That of the longest name or pattern which fits one of these."""
        given = self.read()
        fitting = [pattern for pattern in given if any(fits(name, pattern) for name in names)]
        return given[max(fitting, key=len)] if fitting else None

    def set(self, pattern: str, text: str, watched: Sequence[str]) -> None:
        """No text removes it."""
        if not any(fits(name, pattern) for name in watched):
            raise InputError(f"The store watches no histogram {pattern}. It has: {listing(watched)}.")
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"An instruction has at most {MAX_CHARACTERS:,} characters.")
        with sole_use(self._path.parent, "instructions.lock"):
            kept = {key: each for key, each in (self.read() | {pattern: text.strip()}).items() if each}
            write_json(self._path, _InstructionsFile(by_histogram=kept).model_dump())
