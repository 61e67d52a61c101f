"""The limit on a saved model's size."""

from pathlib import Path

from blindmap.errors import InputError

MAX_MODEL_BYTES = 256 << 20


def require_model_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"There is no model file {path}.")
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise InputError(f"{path} is larger than {MAX_MODEL_BYTES >> 20} MiB, the limit for a model.")
