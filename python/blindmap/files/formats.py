"""The version that each stored file carries, and reading stored JSON."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from blindmap.errors import InputError

Model = TypeVar("Model", bound=BaseModel)


class _Versioned(BaseModel):
    format: int = 1


def require_format(path: Path, found: object, newest: int = 1) -> None:
    """Refuse a file whose format is not one from 1 to `newest`."""
    if str(found) not in map(str, range(1, newest + 1)):
        raise InputError(f"{path} has format {found}; upgrade blindmap, which reads up to format {newest}.")


def read_stored(path: Path, model: type[Model], remedy: str = "", newest: int = 1) -> Model:
    """A JSON file as `model`. A newer format is refused, and so is a damaged file, with `remedy`."""
    text = path.read_bytes()
    try:
        require_format(path, _Versioned.model_validate_json(text).format, newest)
        return model.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the file"
        raise InputError(f"{path} is damaged ({where}: {first['msg']}). {remedy}".strip()) from error
