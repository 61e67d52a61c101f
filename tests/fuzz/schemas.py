"""Models drawn from the frameworks' own signatures and schemas, whether they convert or not.

Arguments are tried blindly until the framework runs one. Each `build` gives the model, the options to
convert it with, and its own outputs for `x`; or None if no attempt ran.
"""

import contextlib
import inspect
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from multiprocessing import get_context
from typing import ClassVar

import numpy as np
import onnx
import onnxruntime
import torch
import xgboost
from onnx import helper, numpy_helper
from sklearn import ensemble, tree

from blindmap.networks.frameworks import keras, qkeras
from blindmap.networks.hgq_support import load_hgq
from blindmap.quiet import natively_quiet
from fuzz.keras_layers import pick
from fuzz.torch_layers import quantizer

ANYTHING = (1, 2, 2, 3, -1, -2, 0, 0.5, 1.5, (1, 2), (2, 1), (2,), True)
ACTIVATIONS = sorted(set(dir(keras.activations)) - {"get", "serialize", "deserialize"})
# What cannot be guessed from a default's type.
WORDS = {
    "padding": ("same", "valid", "causal", 0, 1, (1, 2)),
    "padding_mode": ("zeros", "reflect", "replicate", "circular"),
    "data_format": ("channels_last", "channels_last", "channels_first"),
    "interpolation": ("nearest", "bilinear", "bicubic"),
    "mode": ("nearest", "linear", "bilinear", "constant", "reflect", "symmetric", "edge", "wrap", "CRD"),
    "merge_mode": ("sum", "mul", "ave", "concat", None),
    "equation": ("ab,bc->ac", "abc,cd->abd", "abc,bd->adc", "...b,bc->...c", "abc,abc->ab"),
    "bias_axes": ("c", "d"),
    "dtype": ("float32", "float64", "mixed_float16", "int32"),
    "pad_width": (((0, 0), (1, 2)), ((0, 0), (1, 0), (0, 1)), ((1, 0), (0, 0))),
    "newshape": ((-1, 1), (-1, 2), (-1, 2, 2)),
    "target_shape": ((-1,), (-1, 1), (2, -1)),
    "dims": ((2, 1), (3, 1, 2), (1,)),
    "nonlinearity": ("relu", "tanh"),
    "approximate": ("tanh", True, False),
    "alpha": (1, 1, 2, 0.5, "auto", "auto_po2"),
    "auto_pad": ("SAME_UPPER", "SAME_LOWER", "VALID", "NOTSET"),
    "direction": ("forward", "reverse", "bidirectional"),
    "coordinate_transformation_mode": ("asymmetric", "align_corners", "half_pixel"),
    "nearest_mode": ("floor", "ceil", "round_prefer_ceil"),
    "rounding_mode": ("ROUND", "FLOOR", "CEIL", "UP", "DOWN", "HALF_UP", "HALF_DOWN"),
    "booster": ("gbtree", "gbtree", "dart", "gblinear"),
    "missing": (-999.0, 0.0, 0.0, np.nan),
    "tree_method": ("exact", "approx", "hist"),
    "grow_policy": ("lossguide",),
    "multi_strategy": ("multi_output_tree", "one_output_per_tree"),
    "objective": ("reg:logistic", "count:poisson", "binary:hinge", "binary:logitraw", "reg:absoluteerror"),
    "loss": ("exponential", "huber", "quantile", "poisson", "absolute_error", "log_loss"),
    "class_weight": ("balanced",),
    "init": ("zero",),
    "categorical_features": ([0],),
}
# These name a thing, or only spend the machine.
LEFT_ALONE = ("self", "name", "device", "n_jobs", "verbose", "verbosity", "weights", "nthread")


def arguments(rng, defaults, share):
    """`defaults` has `inspect.Parameter.empty` for those that must be given."""
    drawn = {}
    for name, default in defaults.items():
        is_needed = default is inspect.Parameter.empty
        if name in LEFT_ALONE or name.endswith(("_initializer", "_regularizer", "_constraint", "_conf")):
            continue
        if is_needed or rng.random() < (0.9 if name.endswith("_quantizer") else share):
            drawn[name] = _value(rng, name, default)
    return drawn


def _value(rng, name, default):
    if name.endswith("_quantizer") or (name.endswith("activation") and rng.random() < 0.4):
        kind = pick(rng, *qkeras.quantizer_registry._QUANTIZERS_REGISTRY._container.values())
        kind = pick(rng, kind, kind, qkeras.quantized_bits)
        return kind(**arguments(rng, signature(kind), 0.2))
    if name.endswith("activation"):
        return pick(rng, *(each for each in ACTIVATIONS if each[0] != "_"))
    if name in ("layer", "cell"):
        return pick(rng, keras.layers.Dense, keras.layers.GRU, keras.layers.LSTM, keras.layers.GRUCell)(2)
    if name in WORDS:
        return pick(rng, *WORDS[name])
    if isinstance(default, bool):
        return not default
    if isinstance(default, float):
        return pick(rng, 0.0, 0.25, 0.7, 2.0, -0.5)
    if isinstance(default, int) or default is inspect.Parameter.empty:
        return pick(rng, 1, 2, 3, 4, pick(rng, *ANYTHING))
    return pick(rng, *ANYTHING)


def signature(made):
    parameters = inspect.signature(made.__init__ if inspect.isclass(made) else made).parameters.values()
    return {p.name: p.default for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}


def classes(library, base):
    found = (
        each for _, each in sorted(vars(library).items()) if inspect.isclass(each) and issubclass(each, base)
    )
    return {each.__name__: each for each in found}


def first_that_runs(attempts, attempt):
    for _ in range(attempts):
        with contextlib.suppress(Exception), natively_quiet():
            model, options, y = attempt()
            y = np.hstack([np.reshape(each, (len(each), -1)) for each in y]).astype(float)
            if len(y) == options.pop("rows") and np.isfinite(y).all() and 0 < y.shape[1] <= 300 and np.ptp(y):
                return model, options, y
    return None


def _keras_kinds():
    layers = {
        f"{library.__name__}.{name}": kind
        for library in (keras.layers, qkeras, load_hgq().layers)
        for name, kind in classes(library, keras.Layer).items()
        # They are for pictures, text and sound.
        if not (
            "3D" in name
            or ("preprocessing." in kind.__module__ and name not in ("Rescaling", "Normalization"))
        )
    }
    functions = {
        f"{library.__name__}.{name}": function
        for library in (keras.ops, keras.activations)
        for name, function in sorted(vars(library).items())
        if inspect.isfunction(function) and next(iter(signature(function)), "") in ("x", "x1", "xs")
    }
    return layers, functions


class KerasLayers:
    KINDS = _keras_kinds()[0]

    @classmethod
    def build(cls, case, x, folder):
        ((kind, seed),) = case.layers
        rng, made = np.random.default_rng(seed), cls.KINDS[kind]

        def attempt():
            keras.utils.set_random_seed(seed)
            port = keras.Input(case.shape)
            y = keras.layers.Rescaling(2.0 ** -np.round(np.log2(case.scale)))(port)
            y = qkeras.QActivation("quantized_bits(8, 2, alpha=1)")(y) if rng.random() < 0.5 else y
            y = pick(
                rng,
                *(
                    keras.layers.Reshape(s)
                    for s in (case.shape, (-1,), (case.shape[0], -1), (*case.shape[:1], -1, 1))
                ),
            )(y)
            y = keras.layers.Masking()(y) if rng.random() < 0.03 else y
            model = keras.Model(port, cls.applied(rng, made, y, keras.ops.flip(y, 1)))
            for variable in model.weights:
                if variable.name in ("bias", "beta", "moving_mean", "gamma", "alpha"):
                    variable.assign(variable + rng.uniform(-0.3, 0.3, variable.shape).astype(variable.dtype))
            outputs = keras.tree.flatten(model(x, training=False))
            return model, {"rows": len(x)}, map(keras.ops.convert_to_numpy, outputs)

        return first_that_runs(40, attempt)

    @staticmethod
    def applied(rng, made, x, other):
        layer = made(
            **arguments(
                rng, signature(made) | {"dtype": None} if rng.random() < 0.1 else signature(made), 0.3
            )
        )
        return layer(*pick(rng, [x], [x], [x], [[x, other]], [x, other]))


class KerasFunctions(KerasLayers):
    KINDS = _keras_kinds()[1]

    @staticmethod
    def applied(rng, made, x, other):
        first, *rest = signature(made)
        given = arguments(rng, {name: signature(made)[name] for name in rest}, 0.5)
        given |= {"x2": other} if "x2" in given and rng.random() < 0.5 else {}
        return made([x, other] if first == "xs" else x, **given)


class TorchModules:
    KINDS: ClassVar = {
        name: kind
        for name, kind in classes(torch.nn, torch.nn.Module).items()
        if not any(word in name for word in ("Loss", "3d", "Lazy", "Parallel", "Transformer", "Parameter"))
    }

    @classmethod
    def build(cls, case, x, folder):
        ((kind, seed),) = case.layers
        rng, made = np.random.default_rng(seed), cls.KINDS[kind]

        def attempt():
            torch.manual_seed(seed)
            size = 2.0 ** np.round(np.log2(case.scale))
            shape = pick(rng, (case.shape[0], -1), (1, case.shape[0], -1), (-1,), case.shape)
            parts = [quantizer(limit=4 * size)] if rng.random() < 0.5 else []
            drawn = arguments(
                rng, signature(torch.nn.RNNBase if issubclass(made, torch.nn.RNNBase) else made), 0.3
            )
            drawn.pop("dtype", None), drawn.pop("mode" if issubclass(made, torch.nn.RNNBase) else "", None)
            module = _Scaled(size, shape, *parts, made(**drawn)).eval()
            with torch.no_grad():
                return module, {"rows": len(x), "input_shape": case.shape}, [module(torch.tensor(x)).numpy()]

        return first_that_runs(200, attempt)


class _Scaled(torch.nn.Module):
    def __init__(self, size, shape, *parts):
        super().__init__()
        self.size, self.shape = size, shape
        self.first, self.last = torch.nn.Sequential(*parts[:-1]), parts[-1]

    def forward(self, x):
        y = self.last((self.first(x) / self.size).reshape(x.shape[0], *self.shape))
        return y[0] if isinstance(y, tuple) else y


class OnnxOperators:
    KINDS = sorted(
        {
            each.name
            for each in onnx.defs.get_all_schemas_with_history()
            if not each.domain and each.inputs and "tensor(float)" in each.inputs[0].types
        }
    )

    @classmethod
    def build(cls, case, x, folder):
        """In a process of its own, since some arguments make onnxruntime abort."""
        with contextlib.suppress(BrokenExecutor), ProcessPoolExecutor(1, get_context("fork")) as apart:
            return apart.submit(cls.saved, case, x, folder).result()

    @classmethod
    def saved(cls, case, x, folder):
        ((kind, seed),) = case.layers
        rng, path = np.random.default_rng(seed), folder / "model.onnx"
        onnxruntime.set_default_logger_severity(4)

        def attempt():
            proto = cls.model(rng, kind, case)
            onnx.checker.check_model(proto, full_check=True)
            session = onnxruntime.InferenceSession(proto.SerializeToString())
            each = [np.hstack([y.ravel() for y in session.run(None, {"x": event[None]})]) for event in x]
            onnx.save(proto, path)
            return path, {"rows": len(x)}, [np.array(each)]

        return first_that_runs(600, attempt)

    @classmethod
    def model(cls, rng, kind, case):
        opset, size = int(rng.integers(9, 23)), int(np.prod(case.shape))
        shape = pick(
            rng, (1, *case.shape), (1, size), (1, case.shape[0], size // case.shape[0]), (size, 1, 1)
        )
        schema = onnx.defs.get_schema(kind, opset)
        given = schema.inputs[: rng.integers(schema.min_input, min(schema.max_input, len(schema.inputs)) + 1)]
        constants = {"scale": np.float32(2.0 ** -np.round(np.log2(case.scale))), "shape": np.array(shape)}
        inputs = ["shaped"] * max(schema.min_input - len(given), 0)
        for number, port in enumerate(given):
            inputs.append("shaped" if not number or rng.random() < 0.1 else f"c{number}")
            if port.option.name == "Optional" and number < len(given) - 1 and rng.random() < 0.5:
                inputs[-1] = ""
            if inputs[-1].startswith("c"):
                constants[inputs[-1]] = cls.constant(rng, port, shape)
        settings = {
            name: cls.attribute(rng, name, each.type.name, len(shape))
            for name, each in schema.attributes.items()
            if each.required or rng.random() < 0.3
        }
        outputs = [
            f"y{n}" for n in range(rng.integers(max(schema.min_output, 1), min(schema.max_output, 2) + 1))
        ]
        nodes = [
            helper.make_node("Mul", ["x", "scale"], ["scaled"]),
            helper.make_node("Reshape", ["scaled", "shape"], ["shaped"]),
            helper.make_node(kind, inputs, outputs, "drawn", **settings),
        ]
        port = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (1, *case.shape))
        weights = [numpy_helper.from_array(np.asarray(values), name) for name, values in constants.items()]
        graph = helper.make_graph(
            nodes, "model", [port], map(helper.make_empty_tensor_value_info, outputs), weights
        )
        proto = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
        return onnx.shape_inference.infer_shapes(proto, strict_mode=True)

    @staticmethod
    def constant(rng, port, shape):
        rank, channels = len(shape), shape[1]
        if "tensor(float)" not in port.types:
            count = pick(rng, 1, 1, 2, rank, 2 * rank)
            values = rng.integers(*pick(rng, (0, 3), (1, 4), (-2, 4)), count)
            if count >= rank and rng.random() < 0.7:
                values[::rank] = count == rank
            return values.astype(bool)[0] if "tensor(bool)" in port.types and len(port.types) == 1 else values
        if port.name == "scales":
            return np.float32([1, 1, *rng.choice([0.5, 1, 1.5, 2], rank - 2)])
        kernel = [pick(rng, 2, channels), pick(rng, 1, channels), *rng.integers(1, 3, rank - 2)]
        gates = [pick(rng, 1, 2), pick(rng, 2, 6, 8), pick(rng, 2, shape[-1])]
        sizes = pick(
            rng,
            (),
            (2,),
            (channels,),
            shape[-1:],
            (shape[-1], 2),
            (2, shape[-1]),
            shape,
            kernel,
            kernel,
            gates,
        )
        values = rng.uniform(-1, 1, sizes).astype(np.float32)
        return (
            np.abs(values) + 0.1
            if "var" in port.name
            else pick(rng, values, values, np.float32(np.rint(3 * values)))
        )

    @staticmethod
    def attribute(rng, name, kind, rank):
        if kind == "INTS":
            if name in ("perm", "axes"):
                return rng.permutation(rank)[: rank if name == "perm" else rng.integers(1, 3)].tolist()
            least = int(name not in ("pads", "output_padding", "starts"))
            return rng.integers(least, least + 2, pick(rng, rank - 2, rank) * (1 + (name == "pads"))).tolist()
        return {
            "INT": lambda: (
                pick(rng, 1, 2)
                if name in ("group", "blocksize", "hidden_size")
                else pick(rng, 0, 1, 1, 2, -1)
            ),
            "FLOAT": lambda: pick(rng, 0.25, 0.7, 1.0, 2.0, -0.5),
            "FLOATS": lambda: [1.0, 1.0, *[2.0] * (rank - 2)],
            "STRING": lambda: pick(
                rng, *(each for each in WORDS.get(name, ("none",)) if isinstance(each, str))
            ),
            "STRINGS": lambda: [pick(rng, "Sigmoid", "Tanh", "Relu") for _ in range(rng.integers(1, 4))],
        }[kind]()


class TreeModels:
    KINDS: ClassVar = {
        name: kind
        for library in (ensemble, tree, xgboost)
        for name, kind in classes(library, object).items()
        if name.endswith(("Classifier", "Regressor", "Forest"))
    }

    @classmethod
    def build(cls, case, x, folder):
        ((kind, seed),) = case.layers
        rng, made = np.random.default_rng(seed), cls.KINDS[kind]

        def attempt():
            small = {"n_estimators": 4, "max_iter": 4, "max_depth": 3, "n_jobs": 1, "random_state": seed}
            defaults = made().get_params()
            given = {key: value for key, value in small.items() if key in defaults}
            given |= arguments(
                rng, {k: v for k, v in defaults.items() if k not in (*given, "callbacks")}, 0.08
            )
            given |= {"missing": pick(rng, *WORDS["missing"])} if "missing" in defaults else {}
            rows = np.vstack([x, x * 0.7 + case.scale / 9])
            rows[rng.random(rows.shape) < 0.1] = given.get("missing", pick(rng, 0, 0, np.nan))
            target = np.sin(
                np.nan_to_num(rows).clip(-3 * case.scale, None) @ rng.normal(size=x.shape[1]) / case.scale
            )
            labels = (
                np.digitize(target, pick(rng, [0], [-0.4, 0.4])) if "Classifier" in kind else target / 2 + 0.5
            )
            model = made(**given).fit(rows, labels)
            if "XGB" in kind:
                y = model.predict(x, output_margin=True)
            elif hasattr(model, "decision_function") or "Classifier" not in kind:
                y = getattr(model, "decision_function", model.predict)(x)
            else:
                y = model.predict_proba(x)[:, len(model.classes_) == 2 :]
            return model, {"rows": len(x)}, [y]

        return first_that_runs(30, attempt)
