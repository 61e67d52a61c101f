"""Saved Keras models: .keras, Keras 2's .h5, and JSON with its weights beside it. Loading runs no code."""

import json
import re
import zipfile
from pathlib import Path
from typing import Any

import h5py

from blindmap.errors import BlindmapError, InputError, brief
from blindmap.networks.frameworks import keras, qkeras
from blindmap.networks.hgq_support import load_hgq
from blindmap.networks.weights_files import weights_beside
from blindmap.quiet import quietly

# After `frameworks`, which loads Keras quietly.
with quietly():
    from keras.src.legacy.saving import legacy_h5_format, saving_options, saving_utils
    from keras.src.saving.serialization_lib import SafeModeScope
    from qkeras.utils import _add_supported_quantized_objects

MAX_JSON_BYTES = 64 << 20
# These matter only in training, and are where the versions of Keras differ most.
_TRAINING_ONLY = ("_initializer", "_regularizer", "_constraint")
_DROPPED_SINCE_KERAS_2 = ("ragged", "__passive_serialization__", "shared_object_id")


def load_keras(path: Path) -> Any:
    import blindmap.networks.depthvit.layers  # noqa: F401  (registers them with Keras)

    try:
        with quietly():
            if path.suffix.lower() == ".keras":
                _load_plugins(_from_archive(path))
                return keras.saving.load_model(path, compile=False, safe_mode=True)
            description, weights = _from_json(path) if path.suffix.lower() == ".json" else _from_hdf5(path)
            _load_plugins(description)
            model = _built(json.loads(description))
            _load_weights(model, weights)
            return model
    except BlindmapError:
        raise
    except Exception as error:  # Keras raises whatever its parts do
        raise InputError(f"Keras cannot load {path}: {brief(error)}") from error


def _from_archive(path: Path) -> bytes:
    """Keras would call a damaged file "not found"."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open("config.json") as file:
            return file.read(MAX_JSON_BYTES)
    except (zipfile.BadZipFile, KeyError) as error:
        raise InputError(
            f"{path} is not a whole .keras file. It is truncated or of another kind: copy or save it again."
        ) from error


def _load_plugins(description: str | bytes) -> None:
    if re.search(r'"(module|registered_name)": "hgq', str(description)):
        load_hgq()


def _from_json(path: Path) -> tuple[bytes, Path]:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(f"{path} is larger than {MAX_JSON_BYTES >> 20} MiB, the limit for a model's JSON.")
    names = weights_beside(path)
    weights = next((name for name in names if name.is_file()), None)
    if weights is None:
        raise InputError(
            f"{path} holds no weights. Put them beside it, as {names[0].name} or {names[1].name}."
        )
    return path.read_bytes(), weights


def _from_hdf5(path: Path) -> tuple[str | bytes, Path]:
    with h5py.File(path) as file:
        if "model_config" not in file.attrs:
            raise InputError(
                f"{path} holds no model, though perhaps its weights. Give the model's .json file."
            )
        return file.attrs["model_config"], path


def _load_weights(model: Any, path: Path) -> None:
    """Keras would tell the two layouts apart by the file's name."""
    with h5py.File(path) as file:
        if "layer_names" in (group := file.get("model_weights", file)).attrs:
            legacy_h5_format.load_weights_from_hdf5_group(group, model)
            return
    model.load_weights(path)


def _built(description: dict[str, Any]) -> Any:
    if "module" in description:
        return keras.saving.deserialize_keras_object(description, safe_mode=True)
    known: dict[str, Any] = {}
    _add_supported_quantized_objects(known)
    with saving_options.keras_option_scope(use_legacy_config=True), SafeModeScope(True):
        return saving_utils.model_from_config(_for_inference(description), known)


def _for_inference(part: Any) -> Any:
    """A Keras 2 description as Keras 3 can read it."""
    if isinstance(part, list):
        return [_for_inference(each) for each in part]
    if not isinstance(part, dict):
        return part
    if part.get("class_name") in ("Lambda", "TFOpLambda"):
        name = part["config"]["name"]
        raise InputError(f"Layer {name!r} is a Lambda, which holds code. Use a Keras layer for it.")
    part = part | {"class_name": part["class_name"].removeprefix("qkeras>")} if "class_name" in part else part
    kept = {
        key: _for_inference(value)
        for key, value in part.items()
        if not key.endswith(_TRAINING_ONLY) and key not in _DROPPED_SINCE_KERAS_2
    }
    if "DepthwiseConv" in str(kept.get("class_name")) or "SeparableConv" in str(kept.get("class_name")):
        kept["config"].pop("groups", None)
    for key, value in kept.items():
        # QKeras would look for these where Keras 3 keeps its own objects, and not find them.
        if (key == "activation" or key.endswith("_quantizer")) and isinstance(value, dict):
            kept[key] = qkeras.quantizer_registry.lookup_quantizer(
                value["class_name"].rpartition(">")[2]
            ).from_config(value["config"])
    return kept
