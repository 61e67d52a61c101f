"""What surrounds a design's network, as users type it in blindmap.toml and as design.json stores it."""

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import pydantic

from blindmap.data.kinds import Kind
from blindmap.data.network_inputs import Inputs
from blindmap.data.scaling import FLOAT_PORT, Scaling
from blindmap.errors import InputError
from blindmap.files import Outputs, write_json
from blindmap.hls.exactness import Departure

SETTINGS_NAME, DESIGN_NAME = "blindmap.toml", "design.json"
DESIGN_MARK = ".design.blindmap"
NO_VENDOR = "none"
"""As `--vendor`: a project's own RTL is not looked for."""


class _Strict(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class StatedInputs(_Strict):
    """`[inputs]`: what one event is."""

    kind: Kind | None = None
    shape: list[pydantic.PositiveInt] | None = None
    names: list[str] = []
    units: list[str] = []


class StatedScaling(_Strict):
    """`[scaling]`: (x - mean) / scale."""

    mean: list[float]
    scale: list[float]
    port: str | None = None


class DesignSettings(_Strict):
    """The keys that hold for a design from any source."""

    format: Literal[1] = 1
    """The version of this file's layout."""
    inputs: StatedInputs = StatedInputs.model_construct()
    """The kind and shape of an event, and the names and units of its numbers."""
    scaling: StatedScaling | None = None
    """What is done to the inputs before the network."""
    score: str | None = None
    """As `--score`."""
    thresholds: list[int] = []
    """As `--threshold`."""

    def stated_inputs(self, found: Inputs) -> Inputs:
        """The inputs that a source `found`, with what is stated here."""
        stated = self.inputs
        if stated.kind is Kind.LEVEL1:
            found = found.as_level1()
        if stated.shape:
            found.require_shape(tuple(stated.shape), "[inputs]")
            found = replace(found, shape=tuple(stated.shape), is_exact_shape=False)
        if stated.kind not in (None, found.kind):
            found = replace(found, kind=stated.kind, names=(), units=(), jet_features=None)
        return replace(
            found, names=tuple(stated.names) or found.names, units=tuple(stated.units) or found.units
        )

    def stated_scaling(self) -> Scaling | None:
        """`scaling`, checked."""
        return Scaling(**self.scaling.model_dump()) if self.scaling else None


class StatedWrapper(_Strict):
    """What a wrapper does, where its C++ cannot be read: (x - offset) >> shift, the network, the score."""

    offset: list[float] | float = 0
    shift: list[int] | int = 0
    sum_of_squares: str | None = None
    """The C++ type in which the outputs' squares are held and added."""


class ProjectSettings(DesignSettings):
    """The contents of `blindmap.toml`. Every key may be left out."""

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

    def require_no_cpp(self) -> None:
        """Refuse the keys that only a written project has."""
        if given := sorted(self.model_fields_set - set(DesignSettings.model_fields)):
            raise InputError(f"The setting {given[0]!r} applies to a written hls4ml project only.")


class StoredDesign(DesignSettings):
    """design.json, which lies beside the C++ of a deployment or an export."""

    format: Literal[1, 2] = 2  # type: ignore[assignment]
    is_from_cpp: bool = False
    is_exact_shape: bool = False
    jet_recipe: str | None = None
    """The recipe whose `jet_features` it reads. That is code, and so cannot be stored."""
    probe_features: list[float] = []
    """What that code gave for two made jets, to show that it still computes the same."""
    reads_float32: bool = False
    departures: list[Departure] = []
    derived: list[str] = []
    """The inputs and layers whose formats were derived."""

    def stated_scaling(self) -> Scaling | None:
        """One that states no port is from format 1, whose scaling was in floating point."""
        stored = self.scaling
        return Scaling(stored.mean, stored.scale, stored.port or FLOAT_PORT) if stored else None

    @staticmethod
    def outputs(folder: Path) -> Outputs:
        """It has a manifest of its own, since `convert` writes it too, and not only `deploy`."""
        return Outputs(folder, [DESIGN_NAME], mark=DESIGN_MARK)

    def write(self, folder: Path) -> None:
        with self.outputs(folder).amending():
            write_json(folder / DESIGN_NAME, self.model_dump(mode="json"))
