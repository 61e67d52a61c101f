"""A QONNX model, run by qonnx's own executor."""

import copy
from collections.abc import Hashable, Mapping
from functools import cached_property, partial
from itertools import count
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx.helper import make_node
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.change_batchsize import ChangeBatchSize
from qonnx.transformation.general import GiveUniqueParameterTensors
from qonnx.transformation.infer_shapes import InferShapes

from blindmap.errors import InputError, brief
from blindmap.networks.own_call import mostly_equal
from blindmap.quiet import natively_quiet, quietly

QUANTIZERS = ("Quant", "IntQuant", "BipolarQuant", "Trunc")
# Before this, every weight had to be an input too.
OLDEST_IR = 4
BATCH_EVENTS = 8192
SAVED_EVENTS = 16
_CHANNELS_LAST = "qonnx.custom_op.channels_last"
_ROUNDINGS = ("ROUND", "HALF_EVEN", "CEIL", "FLOOR", "UP", "DOWN", "HALF_UP", "HALF_DOWN")
# Scopes that Brevitas adds under the module that the user wrote.
_INNER_SCOPES = ("act_quant", "export_handler", "activation_impl")


class QonnxNetwork:
    suffix = ".onnx"

    def __init__(self, proto: Any, name: str) -> None:
        self.name = name
        proto.ir_version = max(proto.ir_version, OLDEST_IR)
        _name_after_modules(proto.graph.node)
        for node in proto.graph.node:
            # qonnx imports the Python module that a domain names, so none comes from the file.
            if node.op_type in QUANTIZERS:
                node.domain = "qonnx.custom_op.general"
                _name_rounding(node)
            elif node.op_type in ("QuantizeLinear", "DequantizeLinear"):
                raise InputError(
                    f"Layer {node.name!r} is a {node.op_type}, so this is a QCDQ export. Export the model "
                    "with brevitas.export.export_qonnx."
                )
            elif node.domain not in ("", "ai.onnx", _CHANNELS_LAST):
                raise InputError(
                    f"Layer {node.name!r} is a {node.op_type} of {node.domain!r}, which is not supported. "
                    "Only ONNX's and QONNX's own operators are."
                )
        # ONNX lets a port be described twice, and qonnx does not.
        ports = {each.name for each in (*proto.graph.input, *proto.graph.output)}
        for each in [x for x in proto.graph.value_info if x.name in ports]:
            proto.graph.value_info.remove(each)
        self._as_saved = copy.deepcopy(proto)
        _to_channels_first(proto.graph)
        model = ModelWrapper(proto)
        self._saved_events = events = (model.get_tensor_shape(input_names(model)[0]) or [1])[0] or 1
        try:
            with quietly(), natively_quiet():
                # qonnx changes the batch only in those shapes of a Reshape that are stored as weights.
                model = _folded(model) if events > 1 else model
                self.model = _batched(model.transform(GiveUniqueParameterTensors()), 1)
                # Shapes can hang on constants that the graph computes, such as torch's padding.
                if not all(map(_is_sized, self.model.graph.value_info)):
                    self.model = _folded(self.model)
                if events > 1:
                    self._execute(np.zeros((1, self._size)), [])
        except Exception as error:  # onnx, qonnx and onnxruntime each have their own.
            if events > 1:
                raise InputError(
                    f"{name} has its batch of {events} built into its layers ({brief(error)}). Export it for "
                    "one event."
                ) from error
            raise InputError(
                f"The shapes in the ONNX model {name!r} cannot be worked out: {brief(error)}"
            ) from error

    @classmethod
    def load(cls, path: Path) -> "QonnxNetwork":
        try:
            proto = onnx.load(path, load_external_data=False)
        except Exception as error:  # protobuf's errors differ between its back ends
            raise InputError(f"{path} is not a complete ONNX file ({error}).") from error
        if not proto.graph.node:
            raise InputError(f"{path} is not a complete ONNX file: it holds no layers.")
        if any(tensor.data_location == onnx.TensorProto.EXTERNAL for tensor in proto.graph.initializer):
            raise InputError(
                f"{path} keeps its weights in another file. Save it with them inside (torch: "
                "external_data=False)."
            )
        return cls(proto, path.stem)

    def save(self, path: Path) -> None:
        onnx.save(self.model.model, path)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack(list(self._values(rows, [x.name for x in self.model.graph.output]).values()))

    def trace(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        values = self.tensors(rows)
        return {
            node.name: values[node.output[0]] for node in self.model.graph.node if node.output[0] in values
        }

    def tensors(self, rows: np.ndarray) -> dict[Hashable, np.ndarray]:
        wanted = sorted(varying_tensors(self.model))
        if self.takes_batches:
            # Inside, events may lie along another axis, as in a recurrent layer.
            together, alone = self._values(rows, wanted), self._execute(rows[-1:], wanted)
            if all(_is_close(together[name][-1:], alone[name]) for name in wanted):
                return dict(together.items())
        return dict(self._values(rows, wanted, 1).items())

    def require_same(self, rows: np.ndarray, outputs: np.ndarray) -> None:
        """`model` has one event, folded constants and channels first. The file may have none of those."""
        rows, outputs = rows[-SAVED_EVENTS:], outputs[-SAVED_EVENTS:]
        saved, events = ModelWrapper(copy.deepcopy(self._as_saved)), self._saved_events
        with natively_quiet():
            if any(node.op_type in QUANTIZERS or node.domain == _CHANNELS_LAST for node in saved.graph.node):
                saved = _batched(saved, events)
                if not all(map(_is_sized, saved.graph.value_info)):
                    return  # qonnx cannot run it as it is.
                # It makes a session for each node and event.
                rows, outputs, run = (
                    rows[-2:],
                    outputs[-2:],
                    lambda feeds: execute_onnx(saved, feeds).values(),
                )
            else:
                run = partial(_session(saved.model).run, None)
            made = [run(_feeds(self.model, np.tile(row, (events, 1)))) for row in rows]
        theirs = np.array([np.hstack([np.reshape(y, (events, -1))[0] for y in each]) for each in made])
        if not mostly_equal(theirs, outputs):
            raise InputError(
                f"{self.name} gives other outputs for one event than for its batch of {events}. Export it "
                "for one event, with no layer that works across events."
            )

    def without_quantizers(self) -> "QonnxNetwork":
        proto = onnx.ModelProto()
        proto.CopyFrom(self.model.model)
        for node in proto.graph.node:
            # A sign is the network's only non-linearity, and stays.
            if node.op_type in ("Quant", "IntQuant"):
                node.CopyFrom(onnx.helper.make_node("Identity", node.input[:1], node.output, node.name))
        return QonnxNetwork(proto, self.name)

    @property
    def _size(self) -> int:
        return sum(prod(self.model.get_tensor_shape(port)) for port in input_names(self.model))

    @cached_property
    def takes_batches(self) -> bool:
        """An export may have its one event built into its shapes."""
        rows = np.random.default_rng(0).uniform(0, 2, (3, self._size))
        outputs = [x.name for x in self.model.graph.output]
        try:
            with natively_quiet():
                together, alone = self._execute(rows, outputs), self._execute(rows[1:2], outputs)
            return all(_is_close(together[name][1:2], alone[name]) for name in outputs)
        except Exception:
            return False

    @property
    def scores_batches(self) -> bool:
        return self.takes_batches

    def _values(self, rows: np.ndarray, wanted: list[str], size: int | None = None) -> dict[str, np.ndarray]:
        size = size or (BATCH_EVENTS if self.takes_batches else 1)
        made = [self._execute(rows[first : first + size], wanted) for first in range(0, len(rows), size)]
        return {name: np.concatenate([each[name] for each in made]) for name in wanted}

    def _execute(self, rows: np.ndarray, wanted: list[str]) -> dict[str, np.ndarray]:
        with natively_quiet():
            model = self.model if len(rows) == 1 else _batched(self.model, len(rows))
            tensors = execute_onnx(model, _feeds(model, rows), True)
        return {name: tensors[name].reshape(len(rows), -1) for name in wanted}


def input_names(model: Any) -> list[str]:
    return [x.name for x in model.graph.input if model.get_initializer(x.name) is None]


def varying_tensors(model: Any) -> set[str]:
    """Those that depend on an event's values."""
    varying = set(input_names(model))
    for node in model.graph.node:
        if varying & set(node.input) and node.op_type != "Shape":
            varying.update(filter(None, node.output))
    return varying


def port_type(model: Any, port: str) -> np.dtype:
    return onnx.helper.tensor_dtype_to_np_dtype(model.get_tensor_valueinfo(port).type.tensor_type.elem_type)


def run_node(node: Any, opset: int, feeds: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """One of ONNX's own operators, in onnxruntime."""
    helper = onnx.helper
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values.dtype), values.shape)
        for name, values in feeds.items()
    ]
    graph = helper.make_graph(
        [node], "node", inputs, list(map(helper.make_empty_tensor_value_info, node.output))
    )
    return _session(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])).run(
        None, feeds
    )


def _session(proto: Any) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(proto.SerializeToString(), options)


def _feeds(model: Any, rows: np.ndarray) -> dict[str, np.ndarray]:
    feeds, first = {}, 0
    for port in input_names(model):
        shape = model.get_tensor_shape(port)[1:]
        values = rows[:, first : (first := first + prod(shape))]
        feeds[port] = values.reshape(len(rows), *shape).astype(port_type(model, port))
    return feeds


def _is_close(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape == b.shape and np.allclose(a, b, 1e-4, 1e-5 * np.abs(np.nan_to_num(b * 1.0)).max(), True)


def _name_rounding(node: Any) -> None:
    """qonnx does not know Brevitas's name for rounding towards zero."""
    for setting in (each for each in node.attribute if each.name == "rounding_mode"):
        setting.s = setting.s.upper().replace(b"ROUND_TO_ZERO", b"DOWN")
        if (mode := setting.s.decode("ascii", "replace")) not in _ROUNDINGS:
            raise InputError(
                f"Layer {node.name!r} has a rounding, {mode}, that no fixed-point format has. Use ROUND, "
                "FLOOR or ROUND_TO_ZERO."
            )


def _is_sized(tensor: Any) -> bool:
    kind = tensor.type.tensor_type
    return kind.HasField("shape") and all(axis.dim_value for axis in kind.shape.dim)


def _folded(model: Any) -> Any:
    """With what follows from constants and shapes computed. qonnx's own pass needs the shapes beforehand."""
    opset = next(each.version for each in model.model.opset_import if each.domain in ("", "ai.onnx"))
    for name in [
        node.output[0] for node in model.graph.node if node.op_type not in QUANTIZERS and node.output[0]
    ]:
        node = model.find_producer(name)
        given = {tensor: model.get_initializer(tensor) for tensor in node.input if tensor}
        if node.op_type == "Shape":
            model = model.transform(InferShapes(), make_deepcopy=False, cleanup=False)
            given[node.input[0]] = np.zeros(model.get_tensor_shape(node.input[0]), np.float32)
        if len(node.output) == 1 and all(each is not None for each in given.values()):
            model.set_initializer(name, run_node(node, opset, given)[0])
            model.graph.node.remove(model.find_producer(name))
        for each in [x for x in model.graph.value_info if not _is_sized(x)]:
            model.graph.value_info.remove(each)
    return model.transform(InferShapes())


def _batched(model: Any, events: int) -> Any:
    if any(model.get_tensor_shape(port, True)[:1] != [events] for port in input_names(model)):
        model = model.transform(ChangeBatchSize(events))
        # It changes only the first input and the first output.
        for port in (*input_names(model), *(x.name for x in model.graph.output)):
            for axis in model.get_tensor_valueinfo(port).type.tensor_type.shape.dim[:1]:
                axis.dim_value = events
    return model.transform(InferShapes())


def _to_channels_first(graph: Any) -> None:
    """Puts ONNX's own layer, between transposes, in place of each of qonnx's channels-last ones."""
    shapes = {x.name: len(x.type.tensor_type.shape.dim) for x in (*graph.input, *graph.value_info)}
    nodes = []
    for node in graph.node:
        before, after = [], []
        if node.domain == _CHANNELS_LAST:
            last, node.domain = shapes.get(node.input[0], 4) - 1, ""
            for place in range(1 + (node.op_type == "Conv")):
                source, node.input[place] = node.input[place], f"{node.name}:first{place}"
                before += [
                    make_node(
                        "Transpose",
                        [source],
                        [node.input[place]],
                        node.input[place],
                        perm=[0, last, *range(1, last)],
                    )
                ]
            result, node.output[0] = node.output[0], f"{node.name}:made"
            after = [
                make_node(
                    "Transpose",
                    node.output[:1],
                    [result],
                    f"{node.name}:last",
                    perm=[0, *range(2, last + 1), 1],
                )
            ]
        nodes += [*before, node, *after]
    if len(nodes) > len(graph.node):
        nodes = [copy.deepcopy(node) for node in nodes]
        del graph.node[:]
        graph.node.extend(nodes)


def _name_after_modules(nodes: Any) -> None:
    """Rename /encoder/encoder.1/act_quant/export_handler/Quant to encoder.1, as torch would call it."""
    taken = {"input", *(f"input_{n}" for n in range(64))}
    for node in nodes:
        *scopes, leaf = (node.name or node.op_type).strip("/").split("/")
        scopes = [scope for scope in scopes if scope not in _INNER_SCOPES]
        # A container's children repeat its name.
        module = ".".join(
            s for i, s in enumerate(scopes) if not "".join(scopes[i + 1 : i + 2]).startswith(f"{s}.")
        )
        is_the_module = node.op_type in (*QUANTIZERS, "Gemm", "Conv")
        base = leaf if not module else module if is_the_module else f"{module}:{leaf}"
        node.name = next(name for n in count() if (name := f"{base}:{n}" if n else base) not in taken)
        taken.add(node.name)
