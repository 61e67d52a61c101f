"""A Brevitas module. Its own forward pass scores events; its QONNX export is what gets converted.

A module in float64 is run in float64, and so stays exact where its sums pass float32's 24 bits.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import torch

from blindmap.errors import InputError, brief
from blindmap.networks.brevitas_export import PlainOutputs, corrected_export, plain_tensors
from blindmap.networks.qonnx_network import QonnxNetwork
from blindmap.quiet import natively_quiet, quietly

with quietly():
    from brevitas.export import export_qonnx
    from brevitas.proxy.quant_proxy import QuantProxyFromInjector
    from brevitas.proxy.runtime_quant import ActQuantProxyFromInjectorBase

BATCH_EVENTS = 1 << 15
CHECKED_EVENTS = 16


class BrevitasNetwork:
    suffix = ".onnx"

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
        exported = QonnxNetwork(proto, self.name)
        self._require_same(exported)
        return exported

    def _require_same(self, exported: QonnxNetwork) -> None:
        """The forward pass is what was trained, so an export that computes something else is refused."""
        rng, is_id = np.random.default_rng(0), torch.int64 in self._types
        rows = rng.normal(size=(CHECKED_EVENTS, self._size)) * np.geomspace(0.1, 10, CHECKED_EVENTS)[:, None]
        rows = (rows > 0 if is_id else rows).astype(np.float32)
        ours = self.predict(rows)
        if not np.array_equal(ours, self.predict(rows), equal_nan=True):
            raise InputError(
                "The model is random at inference, as with stochastic rounding. Round to nearest."
            )
        if _mostly_equal(ours, exported.predict(rows)):
            return
        own, theirs = self.trace(rows), exported.trace(rows)
        layer = next((n for n in own if n in theirs and not _mostly_equal(own[n], theirs[n])), "the output")
        raise InputError(
            f"Brevitas's export differs from the model's forward pass, first at {layer!r}. Use another "
            "quantizer there, and no branch that depends on the event."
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
        """The activation quantizers, and the weighted layers that end without one."""
        layers: dict[str, np.ndarray] = {}

        def watch(name: str, module: Any) -> Any:
            def record(_module: Any, _inputs: Any, output: Any) -> None:
                layers.setdefault(name.removesuffix(".act_quant"), _rows(output, len(rows)))

            return module.register_forward_hook(record)

        hooks = [watch(name, module) for name, module in self.module.named_modules() if _is_a_layer(module)]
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


def _rows(output: Any, events: int) -> np.ndarray:
    return np.hstack([tensor.reshape(events, -1).numpy() for tensor in plain_tensors(output)])


def _mostly_equal(a: np.ndarray, b: np.ndarray) -> bool:
    """Float sums in another order can tip a quantizer now and then."""
    close = a.shape == b.shape and np.isclose(a, b, 1e-4, 1e-4 * np.abs(a).max(), equal_nan=True)
    return bool(np.mean(close) >= 0.9)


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
