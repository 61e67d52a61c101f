"""A Brevitas module. Its own forward pass scores events; its QONNX export is what gets converted.

A module in float64 is run in float64, and so stays exact where its sums pass float32's 24 bits.
"""

import copy
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import torch

from blindmap.errors import InputError, brief
from blindmap.networks.brevitas_export import PlainOutputs, corrected_export, plain_tensors
from blindmap.networks.own_call import mostly_equal
from blindmap.networks.qonnx_network import QonnxNetwork
from blindmap.quiet import natively_quiet, quietly

with quietly():
    from brevitas.export import export_qonnx
    from brevitas.proxy.quant_proxy import QuantProxyFromInjector
    from brevitas.proxy.runtime_quant import ActQuantProxyFromInjectorBase

BATCH_EVENTS = 1 << 15


class BrevitasNetwork:
    suffix, scores_batches = ".onnx", True

    def __init__(self, module: Any, input_shape: tuple[int, ...] | None = None) -> None:
        self.name = type(module).__name__
        self.module = module
        self.input_shape = tuple(input_shape or _first_linear_shape(module))
        """One event's; for several inputs, that of each."""
        self._shapes: list[Any] = (
            [self.input_shape] if np.ndim(self.input_shape[0]) == 0 else [*self.input_shape]
        )
        self._dtype = next((weights.dtype for weights in module.parameters()), torch.float32)
        self._types = [
            torch.int64 if _is_embedded(module, self._shapes, n) else self._dtype
            for n in range(len(self._shapes))
        ]

    @cached_property
    def _exported(self) -> QonnxNetwork:
        try:
            single = copy.deepcopy(self.module).float() if self._dtype == torch.float64 else self.module
            example = [
                x.float() if x.is_floating_point() else x for x in self._inputs(np.zeros((1, self._size)))
            ]
            with _evaluating(single), quietly(), natively_quiet(), corrected_export():
                proto = export_qonnx(PlainOutputs(single), tuple(example), dynamo=False)
        except Exception as error:  # The user's own forward pass runs here.
            raise InputError(
                f"Brevitas cannot export the model for inputs of {self.input_shape}: {brief(error)}"
            ) from error
        for node in proto.graph.node:
            node.name = node.name.replace(f"/{PlainOutputs.SCOPE}/", "/", 1).replace(
                f"/{PlainOutputs.SCOPE}.", "/"
            )
        return QonnxNetwork(proto, self.name)

    @property
    def takes_batches(self) -> bool:
        return self._exported.takes_batches

    def tensors(self, rows: np.ndarray) -> dict[Hashable, np.ndarray]:
        return self._exported.tensors(rows)

    def require_same(self, rows: np.ndarray, outputs: np.ndarray) -> None:
        """The forward pass is what was trained, so an export that computes something else is refused."""
        if not np.array_equal(outputs, self.predict(rows), equal_nan=True):
            raise InputError(
                "The model is random at inference, as with stochastic rounding. Round to nearest."
            )
        if mostly_equal(outputs, self._exported.predict(rows)):
            return
        own, theirs = self._watched(rows, _is_a_part), self._exported.trace(rows)
        # A module's last node has its result.
        theirs |= {name.partition(":")[0]: values for name, values in theirs.items()}
        layer = next((n for n in own if n in theirs and not mostly_equal(own[n], theirs[n])), "the output")
        raise InputError(
            f"The model's export differs from its forward pass, first at {layer!r}. The export drops some "
            "settings, such as a pool's divisor_override, and any branch that depends on the event. Build "
            "that layer in another way."
        )

    @property
    def _size(self) -> int:
        return sum(map(prod, self._shapes))

    def _inputs(self, rows: np.ndarray) -> list[torch.Tensor]:
        parts = torch.tensor(np.ascontiguousarray(rows)).split([prod(shape) for shape in self._shapes], dim=1)
        return [
            x.to(kind).reshape(-1, *shape)
            for x, shape, kind in zip(parts, self._shapes, self._types, strict=True)
        ]

    @property
    def model(self) -> Any:
        return self._exported.model

    def save(self, path: Path) -> None:
        self._exported.save(path)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        batches = np.array_split(rows, -(-len(rows) // BATCH_EVENTS))
        with _evaluating(self.module), quietly():
            return np.concatenate([_rows(self.module(*self._inputs(each)), len(each)) for each in batches])

    def trace(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The activation quantizers, the weighted layers that end without one."""
        return self._watched(rows, _is_a_layer)

    def _watched(self, rows: np.ndarray, is_watched: Callable[[Any], bool]) -> dict[str, np.ndarray]:
        layers: dict[str, np.ndarray] = {}

        def watch(name: str, module: Any) -> Any:
            def record(_module: Any, _inputs: Any, output: Any) -> None:
                layers.setdefault(name.removesuffix(".act_quant"), _rows(output, len(rows)))

            return module.register_forward_hook(record)

        hooks = [watch(name, module) for name, module in self.module.named_modules() if is_watched(module)]
        try:
            self.predict(rows)
        finally:
            for hook in hooks:
                hook.remove()
        return layers

    def without_quantizers(self) -> "BrevitasNetwork":
        return BrevitasNetwork(without_quantizers(self.module), self.input_shape)


def without_quantizers(module: Any) -> Any:
    """A copy, with the same weights, that does not quantize."""
    twin = copy.deepcopy(module)
    for part in twin.modules():
        if isinstance(part, QuantProxyFromInjector):
            part.disable_quant = True
        if hasattr(part, "return_quant_tensor"):
            part.return_quant_tensor = False
    return twin


def _is_a_layer(module: Any) -> bool:
    if isinstance(module, torch.nn.Linear | torch.nn.Conv1d | torch.nn.Conv2d):
        return hasattr(module, "output_quant") and not module.output_quant.is_quant_enabled
    return isinstance(module, ActQuantProxyFromInjectorBase) and module.is_quant_enabled


def _is_a_part(module: Any) -> bool:
    """Also torch's own layers, but for the recurrent ones, which have events on their second axis."""
    is_torchs = type(module).__module__.startswith("torch.") and not isinstance(module, torch.nn.RNNBase)
    return _is_a_layer(module) or (is_torchs and next(module.children(), None) is None)


def _rows(output: Any, events: int) -> np.ndarray:
    return np.hstack([tensor.reshape(events, -1).numpy() for tensor in plain_tensors(output)])


def _is_embedded(module: Any, shapes: list[Any], number: int) -> bool:
    """Whether this input must be whole numbers. It is found by trying, and only if there is an embedding."""
    if not any(isinstance(part, torch.nn.Embedding) for part in module.modules()):
        return False
    given = [
        torch.zeros(2, *shape, dtype=torch.float32 if n == number else torch.int64)
        for n, shape in enumerate(shapes)
    ]
    try:
        with _evaluating(module), quietly():
            module(*given)
    except RuntimeError as error:
        return "indices" in str(error)
    return False


def _first_linear_shape(module: Any) -> tuple[int]:
    weighted = (m for m in module.modules() if isinstance(getattr(m, "weight", None), torch.Tensor))
    if not isinstance(first := next(weighted, None), torch.nn.Linear):
        raise InputError("Give input_shape: the model does not start with a linear layer that would show it.")
    return (first.in_features,)


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """In training mode, a forward pass would move the quantizers' scales."""
    was_training = module.training
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        module.train(was_training)
