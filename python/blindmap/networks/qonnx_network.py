"""A QONNX model, run by qonnx's own executor."""

import copy
from functools import cached_property
from itertools import count
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.change_batchsize import ChangeBatchSize
from qonnx.transformation.general import GiveUniqueParameterTensors
from qonnx.transformation.infer_shapes import InferShapes

from blindmap.errors import InputError, brief
from blindmap.quiet import natively_quiet, quietly

QUANTIZERS = ("Quant", "IntQuant", "BipolarQuant", "Trunc")
# Before this, every weight had to be an input too.
OLDEST_IR = 4
BATCH_EVENTS = 8192
# Scopes that Brevitas adds under the module that the user wrote.
_INNER_SCOPES = ("act_quant", "export_handler", "activation_impl")


class QonnxNetwork:
    suffix = ".onnx"

    def __init__(self, proto: Any, name: str) -> None:
        self.name = name
        proto.ir_version = max(proto.ir_version, OLDEST_IR)
        _name_after_modules(proto.graph.node)
        _to_channels_first(proto.graph)
        for node in proto.graph.node:
            # qonnx imports the Python module that a domain names, so none comes from the file.
            if node.op_type in QUANTIZERS:
                node.domain = "qonnx.custom_op.general"
            elif node.op_type in ("QuantizeLinear", "DequantizeLinear"):
                raise InputError(
                    f"Layer {node.name!r} is a {node.op_type}, so this is a QCDQ export. Export the model "
                    "with brevitas.export.export_qonnx."
                )
            elif node.domain not in ("", "ai.onnx"):
                raise InputError(f"Layer {node.name!r} is a {node.op_type}, which is not supported.")
        try:
            with quietly():
                self.model = _batched(ModelWrapper(proto).transform(GiveUniqueParameterTensors()), 1)
                # Shapes can hang on constants that the graph computes, such as torch's padding.
                if not all(map(_is_sized, self.model.graph.value_info)):
                    self.model = _folded(self.model)
        except Exception as error:  # onnx, qonnx and onnxruntime each have their own.
            raise InputError(
                f"The shapes in the ONNX model {name!r} cannot be worked out: {brief(error)}"
            ) from error

    @classmethod
    def load(cls, path: Path) -> "QonnxNetwork":
        try:
            proto = onnx.load(path, load_external_data=False)
        except Exception as error:  # protobuf's errors differ between its back ends
            raise InputError(f"{path} is not a whole ONNX file ({error}).") from error
        if not proto.graph.node:
            raise InputError(f"{path} is not a whole ONNX file: it holds no layers.")
        if any(tensor.data_location == onnx.TensorProto.EXTERNAL for tensor in proto.graph.initializer):
            raise InputError(f"{path} keeps its weights in another file. Save it with them inside.")
        return cls(proto, path.stem)

    def save(self, path: Path) -> None:
        onnx.save(self.model.model, path)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        size, outputs = BATCH_EVENTS if self._takes_batches else 1, [x.name for x in self.model.graph.output]
        made = (self._execute(rows[first : first + size], outputs) for first in range(0, len(rows), size))
        return np.concatenate([np.hstack(list(each.values())) for each in made])

    def trace(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        names = {node.output[0]: node.name for node in self.model.graph.node if node.output[0]}
        made = [self._execute(row[None], list(names)) for row in rows]
        return {name: np.concatenate([each[tensor] for each in made]) for tensor, name in names.items()}

    def without_quantizers(self) -> "QonnxNetwork":
        proto = onnx.ModelProto()
        proto.CopyFrom(self.model.model)
        for node in proto.graph.node:
            # A sign is the network's only non-linearity, and stays.
            if node.op_type in ("Quant", "IntQuant"):
                node.CopyFrom(onnx.helper.make_node("Identity", node.input[:1], node.output, node.name))
        return QonnxNetwork(proto, self.name)

    @cached_property
    def _takes_batches(self) -> bool:
        """An export may have its one event built into its shapes."""
        size = sum(prod(self.model.get_tensor_shape(port)) for port in input_names(self.model))
        rows, outputs = (
            np.random.default_rng(0).uniform(0, 2, (3, size)),
            [x.name for x in self.model.graph.output],
        )
        try:
            with natively_quiet():
                together, alone = self._execute(rows, outputs), self._execute(rows[1:2], outputs)
            return all(np.allclose(together[name][1:2], alone[name], 1e-4, 1e-6) for name in outputs)
        except Exception:
            return False

    def _execute(self, rows: np.ndarray, wanted: list[str]) -> dict[str, np.ndarray]:
        with quietly():
            model, feeds, first = self.model if len(rows) == 1 else _batched(self.model, len(rows)), {}, 0
            for port in input_names(model):
                shape, kind = model.get_tensor_shape(port), model.get_tensor_valueinfo(port).type.tensor_type
                values = rows[:, first : (first := first + prod(shape[1:]))]
                feeds[port] = values.reshape(shape).astype(
                    onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
                )
            tensors = execute_onnx(model, feeds, True)
        return {name: tensors[name].reshape(len(rows), -1) for name in wanted}


def input_names(model: Any) -> list[str]:
    return [x.name for x in model.graph.input if model.get_initializer(x.name) is None]


def _is_sized(tensor: Any) -> bool:
    kind = tensor.type.tensor_type
    return kind.HasField("shape") and all(axis.dim_value for axis in kind.shape.dim)


def _folded(model: Any) -> Any:
    """With what follows from constants and shapes computed. qonnx's own pass needs the shapes beforehand."""
    opsets = {each.domain: each.version for each in model.model.opset_import}
    for name in [
        node.output[0] for node in model.graph.node if node.op_type not in QUANTIZERS and node.output[0]
    ]:
        node = model.find_producer(name)
        given = {tensor: model.get_initializer(tensor) for tensor in node.input if tensor}
        if node.op_type == "Shape":
            model = model.transform(InferShapes(), make_deepcopy=False, cleanup=False)
            given[node.input[0]] = np.broadcast_to(0, model.get_tensor_shape(node.input[0]))
        if len(node.output) == 1 and all(each is not None for each in given.values()):
            model.set_initializer(
                name, np.asarray(ReferenceEvaluator(node, opsets=opsets).run(None, given)[0])
            )
            model.graph.node.remove(model.find_producer(name))
        for each in [x for x in model.graph.value_info if not _is_sized(x)]:
            model.graph.value_info.remove(each)
    return model.transform(InferShapes())


def _batched(model: Any, events: int) -> Any:
    if any(model.get_tensor_shape(port, True)[:1] != [events] for port in input_names(model)):
        model = model.transform(ChangeBatchSize(events))
    return model.transform(InferShapes())


def _to_channels_first(graph: Any) -> None:
    """Puts ONNX's own layer, between transposes, in place of each of qonnx's channels-last ones."""
    shapes = {x.name: len(x.type.tensor_type.shape.dim) for x in (*graph.input, *graph.value_info)}
    nodes = []
    for node in graph.node:
        before, after = [], []
        if node.domain == "qonnx.custom_op.channels_last":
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
