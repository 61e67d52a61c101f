"""The few lines of TOML that say what a project's files leave unclear."""

import tomllib
from pathlib import Path
from typing import Any, Literal, Self

import pydantic

from blindmap.errors import InputError

SETTINGS_NAME = "blindmap.toml"


class _Strict(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class StatedWrapper(_Strict):
    """What a wrapper does, where its C++ cannot be read: (x - offset) >> shift, the network, the score."""

    offset: list[float] | float = 0
    shift: list[int] | int = 0
    sum_of_squares: str | None = None
    """The C++ type in which the outputs' squares are held and added."""


class ProjectSettings(_Strict):
    """The contents of `blindmap.toml`. Every key may be left out."""

    format: Literal[1] = 1
    """The version of this file's layout."""
    top: str | None = None
    """The name of the network's C++ function."""
    wrapper: str | Literal[False] | None = None
    """The CMSSW wrapper's file, within the project's folder; false for the bare network."""
    shapes: dict[str, list[pydantic.PositiveInt]] = {}
    """One event's shape, by the name of the function's argument."""
    stated: StatedWrapper | None = None
    """The wrapper's arithmetic, in place of reading it."""
    vendor: dict[str, Any] = {}
    """The top module and ports of someone else's RTL."""
    _text: str = ""

    @property
    def text(self) -> str:
        """The TOML as it was read."""
        return self._text

    @classmethod
    def read(cls, folder: Path, file: Path | None = None) -> Self:
        """From `file`, or else from the folder's own `blindmap.toml` if it has one."""
        if file is None and not (folder / SETTINGS_NAME).is_file():
            return cls()
        file = file or folder / SETTINGS_NAME
        try:
            text = file.read_text(encoding="utf-8-sig")
            settings = cls.model_validate(tomllib.loads(text))
        except (OSError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"{file} cannot be read as TOML: {error}") from error
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{file}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error
        settings._text = text
        return settings
