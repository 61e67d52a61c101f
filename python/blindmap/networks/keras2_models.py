"""A model that Keras 2 described, built in Keras 3 so that it computes what it did then.

Keras 3's own loader changes hard_sigmoid, drops a list of axes, and miscounts the calls of a nested model.
"""

import inspect
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from blindmap.errors import InputError, brief
from blindmap.networks.frameworks import keras, qkeras

_MODELS = ("Functional", "Model", "Sequential")
_TRAINING = ("_initializer", "_regularizer", "_constraint")
# These change nothing at inference, and Keras 3 does not take them.
_DROPPED = (
    "batch_input_shape",
    "input_length",
    "implementation",
    "fused",
    "query_shape",
    "key_shape",
    "value_shape",
)
# TensorFlow's functions, the keras.ops that equal them, and their arguments after the first.
_FUNCTIONS = {
    **{name: (name, "y") for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum")},
    **{name: (name, "") for name in ("square", "abs", "negative", "exp", "relu", "sigmoid", "tanh")},
    **{f"reduce_{name}": (name, "axis keepdims") for name in ("sum", "mean", "max", "min")},
    **{name: (name, "axis") for name in ("expand_dims", "squeeze")},
    "truediv": ("divide", "y"),
    "pow": ("power", "y"),
    "concat": ("concatenate", "axis"),
    "reshape": ("reshape", "shape"),
    "transpose": ("transpose", "perm"),
    "clip_by_value": ("clip", "clip_value_min clip_value_max"),
}


@keras.saving.register_keras_serializable("blindmap")
def keras2_hard_sigmoid(x: Any) -> Any:
    """Keras 3's has a slope of 1/6."""
    return keras.ops.clip(0.2 * x + 0.5, 0, 1)


@dataclass
class Built:
    """A layer or a model, with what the file calls it. Weights are found by that."""

    layer: Any
    name: str
    kind: str
    parts: list["Built"] = field(default_factory=list)
    """A model's layers, in the file's order."""

    def variables(self, trainable: bool) -> Iterator[Any]:
        """In Keras 2's order."""
        if self.kind not in _MODELS:
            yield from getattr(self.layer, "trainable_weights" if trainable else "non_trainable_weights", ())
        for part in self.parts:
            yield from part.variables(trainable)


def build_keras2(description: dict[str, Any]) -> Built:
    kind, config = description["class_name"].rpartition(">")[2], description["config"]
    # The first Keras 2 described a Sequential as a bare list.
    config = {"name": "sequential", "layers": config} if isinstance(config, list) else config
    name = config.get("name", kind)
    if kind in _MODELS:
        parts = list(map(build_keras2, config["layers"]))
        join = _sequence if kind == "Sequential" else _graph
        return Built(join(config, parts), name, kind, parts)
    try:
        return Built(_layer(kind, config), name, kind)
    except InputError:
        raise
    except Exception as error:  # Each layer checks its settings in its own way.
        raise InputError(f"Layer {name!r}, a {kind} of Keras 2, cannot be built: {brief(error)}") from error


def load_by_name(model: Built, group: Any) -> None:
    """From the HDF5 group that `save_weights` or `save` wrote."""
    names = [name for name in _texts(group, "layer_names") if _texts(group[name], "weight_names")]
    wanted = [(part, [*part.variables(True), *part.variables(False)]) for part in model.parts]
    wanted = [(part, variables) for part, variables in wanted if variables]
    if len(names) != len(wanted):
        raise InputError(
            f"The model has {len(wanted)} layers with weights, and the file has weights for {len(names)}."
        )
    # Weights that were saved apart may come from a copy of the model with other names.
    is_named = {part.name for part, _ in wanted} == set(names)
    for (part, variables), name in zip(wanted, names, strict=True):
        saved = group[part.name if is_named else name]
        _assign(part.name, variables, [saved[each] for each in _texts(saved, "weight_names")])


def load_by_place(model: Built, group: Any) -> None:
    """From a .keras or .weights.h5 file. That numbers the layers of each class, and not always by ones."""
    layers = group["layers" if "layers" in group else "_layer_checkpoint_dependencies"]
    places = sorted(layers, key=lambda name: int(re.sub(r"^.*?(_(\d+))?$", r"0\2", name)))
    counts: Counter[str] = Counter()
    for part in (each for each in model.parts if [*each.variables(True), *each.variables(False)]):
        kind = "functional" if part.kind == "Model" else part.kind.lower()
        own = [name for name in places if re.sub(r"_\d+$", "", name).replace("_", "") == kind]
        saved = layers[own[counts[kind]]]
        counts[kind] += 1
        if part.parts:
            load_by_place(part, saved)
        elif left := {id(each) for each in part.layer.weights} - _load_vars(part.name, part.layer, saved):
            raise InputError(f"The file lacks {len(left)} of the weights of layer {part.name!r}.")


def _load_vars(name: str, layer: Any, group: Any) -> set[int]:
    own = [*layer._trainable_variables, *layer._non_trainable_variables]
    saved = group.get("vars", {})
    _assign(name, own, [saved[str(n)] for n in range(len(saved))])
    loaded = set(map(id, own))
    for key in group:
        if isinstance(inner := getattr(layer, key, None), keras.Layer) and inner.weights:
            loaded |= _load_vars(name, inner, group[key])
    return loaded


def _assign(name: str, variables: list[Any], saved: list[Any]) -> None:
    ours, theirs = ([tuple(each.shape) for each in side] for side in (variables, saved))
    if ours != theirs:
        raise InputError(f"Layer {name!r} has weights shaped {ours}, and the file's are {theirs}.")
    for variable, values in zip(variables, saved, strict=True):
        variable.assign(values[()])


def _texts(group: Any, attribute: str) -> list[str]:
    from keras.src.legacy.saving.legacy_h5_format import load_attributes_from_hdf5_group

    return load_attributes_from_hdf5_group(group, attribute)


@cache
def qkeras_classes() -> dict[str, Any]:
    from qkeras.utils import _add_supported_quantized_objects

    _add_supported_quantized_objects(known := dict[str, Any]())
    return known


def _layer(kind: str, config: dict[str, Any]) -> Any:
    name = config.get("name", kind)
    if kind in ("InputLayer", "TFOpLambda", "SlicingOpLambda"):
        return None
    if kind == "Lambda":
        raise InputError(f"Layer {name!r} is a Lambda, which holds code. Use a Keras layer for it.")
    if kind == "PruneLowMagnitude":
        raise InputError(f"Layer {name!r} is still wrapped for pruning. Save strip_pruning(model).")
    if config.get("time_major"):
        raise InputError(f"Layer {name!r} has time_major=True, which is not supported. Put its events first.")
    made = qkeras_classes().get(kind) or getattr(keras.layers, kind, None)
    if not (isinstance(made, type) and issubclass(made, keras.Layer)):
        raise InputError(
            f"Layer {name!r} is a {kind}, which Keras 3 and QKeras lack. Build it from their layers."
        )
    taken = {key for base in made.__mro__ for key in inspect.signature(base.__init__).parameters}  # type: ignore[misc]
    # A setting that Keras 3 lacks may go if it is off. If not, the layer refuses it.
    config = {key: value for key, value in config.items() if key in taken or value not in (None, False)}
    settings = {
        key: _setting(key, value, kind in qkeras_classes())
        for key, value in config.items()
        if not key.endswith(_TRAINING) and key not in _DROPPED
    }
    if settings.get("groups") == 1:
        del settings["groups"]
    return made(**({"reset_after": False} if kind == "GRU" else {}) | settings)


def _setting(key: str, value: Any, is_qkeras: bool) -> Any:
    match key, value:
        case "name", _:
            return value.replace("/", "_")
        case "dtype", {"config": {"name": policy}}:
            return policy
        case "axis", [axis]:
            return axis
        case "activation" | "recurrent_activation", "hard_sigmoid" if not is_qkeras:
            return keras2_hard_sigmoid
        case _, {"class_name": "function", "config": str() as name}:
            raise InputError(
                f"The model applies {name}, a function of your own. A file does not hold its code."
            )
        case _, {"class_name": "__tuple__", "config": items} | {"class_name": "__tuple__", "items": items}:
            return tuple(items)
        case _, {"class_name": kind, "config": config}:
            # QKeras names its quantizers in lower case.
            if (kind := kind.rpartition(">")[2]).islower():
                return qkeras.quantizer_registry.lookup_quantizer(kind).from_config(config)
            return build_keras2(value).layer
    return value


def _port(config: dict[str, Any], name: str) -> Any:
    dtype = _setting("dtype", config.get("dtype"), False)
    return keras.Input(tuple(config["batch_input_shape"][1:]), dtype=dtype, name=name.replace("/", "_"))


def _sequence(config: dict[str, Any], parts: list[Built]) -> Any:
    first, layers = config["layers"][0]["config"], [part.layer for part in parts if part.kind != "InputLayer"]
    if first.get("batch_input_shape"):
        layers.insert(0, _port(first, parts[0].name + ("" if parts[0].kind == "InputLayer" else "_input")))
    model = keras.Sequential(layers, name=config["name"].replace("/", "_"))
    if not model.built and config.get("build_input_shape"):
        model.build(tuple(config["build_input_shape"]))
    return model


def _references(part: Any) -> Iterator[list[Any]]:
    """To a tensor: its layer, the call of that layer, and which of its outputs."""
    if _is_reference(part):
        yield part
    if isinstance(part, list | dict):
        for each in part.values() if isinstance(part, dict) else part:
            yield from _references(each)


def _is_reference(part: Any) -> bool:
    return (
        isinstance(part, list)
        and len(part) in (3, 4)
        and isinstance(part[0], str)
        and isinstance(part[1], int)
    )


def _graph(config: dict[str, Any], parts: list[Built]) -> Any:
    described = dict(
        zip((part.name for part in parts), zip(config["layers"], parts, strict=True), strict=True)
    )
    # A nested model's first call is number 1 if it has an input of its own. Every call is used by something.
    first_call: dict[str, int] = {}
    for name, call, *_ in _references(
        [[each["inbound_nodes"] for each in config["layers"]], config["output_layers"]]
    ):
        first_call[name] = min(call, first_call.get(name, call))

    @cache
    def outputs(name: str, call: int) -> list[Any]:
        description, part = described[name]
        if part.kind == "InputLayer":
            return [_port(description["config"], name)]
        node = description["inbound_nodes"][call - first_call[name]]
        extra = next(_references(node))[3:]
        x, named = resolved(node), {key: resolved(each) for key, each in (extra or [{}])[0].items()}
        if part.layer is None:
            return keras.tree.flatten(_operation(description["config"], x, named))
        x = x[0] if isinstance(x, list) and len(x) == 1 else x
        # Keras 2 took a recurrent layer's first state among its inputs.
        if isinstance(x, list) and isinstance(part.layer, keras.layers.RNN | keras.layers.Bidirectional):
            x, named = x[0], named | {"initial_state": x[1:]}
        return keras.tree.flatten(part.layer(x, **named))

    def resolved(part: Any) -> Any:
        if _is_reference(part):
            return part[2] if part[0] == "_CONSTANT_VALUE" else outputs(part[0], part[1])[part[2]]
        if isinstance(part, dict):
            return resolved(part["items"]) if "items" in part else {k: resolved(v) for k, v in part.items()}
        return list(map(resolved, part)) if isinstance(part, list) else part

    # In the file's order, which keeps the recursion shallow.
    for name in described:
        outputs(name, first_call.get(name, 0))
    ends = (resolved(config[side]) for side in ("input_layers", "output_layers"))
    inputs, results = (each[0] if isinstance(each, list) and len(each) == 1 else each for each in ends)
    return keras.Model(inputs, results, name=config["name"].replace("/", "_"))


def _operation(config: dict[str, Any], x: Any, named: dict[str, Any]) -> Any:
    """A TFOpLambda holds no code, only the name of one of TensorFlow's functions."""
    function = config["function"].rpartition(".")[2]
    named = {key: value for key, value in named.items() if key != "name" and value is not None}
    if function == "getitem":
        return x[_index(named["slice_spec"])]
    ours, arguments = _FUNCTIONS.get(function, (None, ""))
    if not ours or any(named[key] is not False for key in named.keys() - arguments.split()):
        raise InputError(
            f"Layer {config['name']!r} calls tf.{config['function']}, which is not supported with these "
            "arguments. Use a Keras layer for it."
        )
    given = [named.get(key, False if key == "keepdims" else None) for key in arguments.split()]
    return getattr(keras.ops, ours)(x, *given)


def _index(spec: Any) -> Any:
    if isinstance(spec, list):
        return tuple(map(_index, spec))
    if isinstance(spec, dict):
        return (
            ...
            if spec.get("class_name") == "__ellipsis__"
            else slice(spec["start"], spec["stop"], spec["step"])
        )
    return spec
