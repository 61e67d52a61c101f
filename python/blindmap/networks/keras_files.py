"""Saved Keras models: .keras, Keras 2's .h5, and JSON with its weights beside it. Loading runs no code."""

import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import h5py

from blindmap.errors import BlindmapError, InputError, brief
from blindmap.networks.frameworks import keras, qkeras
from blindmap.networks.hgq_support import load_hgq
from blindmap.networks.keras2_models import build_keras2, load_by_name, load_by_place, qkeras_classes
from blindmap.networks.model_files import MAX_MODEL_BYTES
from blindmap.networks.weights_files import weights_beside
from blindmap.quiet import quietly

# After `frameworks`, which loads Keras quietly.
with quietly():
    from keras.src.legacy.saving import legacy_h5_format, saving_options, saving_utils
    from keras.src.saving.serialization_lib import SafeModeScope

MAX_JSON_BYTES = 64 << 20
_TRAINING_ONLY = ("_initializer", "_regularizer", "_constraint")


def load_keras(path: Path) -> Any:
    import blindmap.networks.depthvit.layers  # noqa: F401  (registers them with Keras)

    try:
        with quietly():
            read = {".keras": _from_archive, ".json": _from_json}.get(path.suffix.lower(), _from_hdf5)
            text, version, weights = read(path)
            description = json.loads(text)
            # The first versions did not write their own, and Keras 3's JSON has a module in its place.
            if str(version or description.get("keras_version", 3 if "module" in description else 2)) < "3":
                return _from_keras2(description, weights)
            _load_plugins(text)
            if read is _from_archive:
                return keras.saving.load_model(path, _qkeras_functions(text), compile=False, safe_mode=True)
            model = _built(description)
            _load_weights(model, weights)
            return model
    except BlindmapError:
        raise
    except Exception as error:  # Keras raises whatever its parts do
        if own := re.search(r"(?:locate (?:class|function)|Unknown \w+:) '([^']+)'", str(error)):
            raise InputError(
                f"{path} uses {own[1]}, which is not Keras's or QKeras's, and a file does not hold its code. "
                "Build that part from their layers and keras.ops."
            ) from error
        raise InputError(f"Keras cannot load {path}: {brief(error)}") from error


def _from_keras2(description: dict[str, Any], weights: Any) -> Any:
    built = build_keras2(description)
    with h5py.File(weights) as file:
        group = file.get("model_weights", file)
        is_named = any(name.startswith("layer_names") for name in group.attrs)
        (load_by_name if is_named else load_by_place)(built, group)
    # Such as a Normalization, which computes with a copy of its weights.
    for layer in built.layer._flatten_layers():
        getattr(layer, "finalize_state", lambda: None)()
    return built.layer


def _from_archive(path: Path) -> tuple[bytes, str | None, Any]:
    """The description, the version of Keras, and the weights. Keras would call a damaged file "not found"."""

    def part(name: str, most: int) -> bytes:
        with archive.open(name) as file:
            return file.read(most)

    # Until 2.13, Keras wrote HDF5 whatever the name.
    if h5py.is_hdf5(path):
        return _from_hdf5(path)
    try:
        with zipfile.ZipFile(path) as archive:
            version = json.loads(part("metadata.json", MAX_JSON_BYTES)).get("keras_version")
            weights = io.BytesIO(part("model.weights.h5", MAX_MODEL_BYTES)) if str(version) < "3" else None
            return part("config.json", MAX_JSON_BYTES), version, weights
    except (zipfile.BadZipFile, KeyError) as error:
        raise InputError(
            f"{path} is not a complete .keras file. It is truncated or of another kind: copy or "
            "save it again."
        ) from error


def _load_plugins(description: str | bytes) -> None:
    if re.search(r'"(module|registered_name)": "hgq', str(description)):
        load_hgq()


def _qkeras_functions(description: bytes) -> dict[str, Any]:
    """Keras cannot find these. Where a model also uses Keras's of that name, it would take one for both."""
    text = description.decode()
    used = re.findall(r'"module": "qkeras.quantizers", "class_name": "function", "config": "(\w+)"', text)
    return {
        name: getattr(qkeras.quantizers, name)
        for name in set(used) & {"hard_sigmoid", "hard_tanh"}
        if f'activation": "{name}"' not in text
    }


def _from_json(path: Path) -> tuple[bytes, str | None, Any]:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(f"{path} is larger than {MAX_JSON_BYTES >> 20} MiB, the limit for a model's JSON.")
    names = weights_beside(path)
    weights = next((name for name in names if name.is_file()), None)
    if weights is None:
        raise InputError(
            f"{path} holds no weights. Put them beside it, as {names[0].name} or {names[1].name}."
        )
    return path.read_bytes(), None, weights


def _from_hdf5(path: Path) -> tuple[bytes, str | None, Any]:
    with h5py.File(path) as file:
        if "model_config" not in file.attrs:
            raise InputError(
                f"{path} holds no model, though perhaps its weights. Give the model's .json file."
            )
        version = file.attrs.get("keras_version")
        return file.attrs["model_config"], version.decode() if isinstance(version, bytes) else version, path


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
    with saving_options.keras_option_scope(use_legacy_config=True), SafeModeScope(True):
        return saving_utils.model_from_config(_for_inference(description), qkeras_classes())


def _for_inference(part: Any) -> Any:
    """The description in Keras 3's .h5, as Keras 3 can read it."""
    if isinstance(part, list):
        return [_for_inference(each) for each in part]
    if not isinstance(part, dict):
        return part
    if part.get("class_name") == "Lambda":
        name = part["config"]["name"]
        raise InputError(f"Layer {name!r} is a Lambda, which holds code. Use a Keras layer for it.")
    part = part | {"class_name": part["class_name"].removeprefix("qkeras>")} if "class_name" in part else part
    kept = {
        key: _for_inference(value)
        for key, value in part.items()
        if not key.endswith(_TRAINING_ONLY) and key != "shared_object_id"
    }
    for key, value in kept.items():
        # QKeras would look for these where Keras 3 keeps its own objects, and not find them.
        if (key == "activation" or key.endswith("_quantizer")) and isinstance(value, dict):
            kept[key] = qkeras.quantizer_registry.lookup_quantizer(
                value["class_name"].rpartition(">")[2]
            ).from_config(value["config"])
    return kept
