"""A Brevitas module. Its own forward pass scores events; its QONNX export is what gets converted.

A module in float64 is run in float64, and so stays exact where its sums pass float32's 24 bits.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from blindmap.errors import InputError
from blindmap.networks.qonnx_network import QonnxNetwork
from blindmap.quiet import quietly

with quietly():
    from brevitas.export import export_qonnx
    from brevitas.proxy.quant_proxy import QuantProxyFromInjector
    from brevitas.proxy.runtime_quant import ActQuantProxyFromInjectorBase

BATCH_EVENTS = 1 << 15


class BrevitasNetwork:
    suffix = ".onnx"

    def __init__(self, module: Any, input_shape: tuple[int, ...] | None = None) -> None:
        self.name = type(module).__name__
        self.module = module
        self.input_shape = tuple(input_shape or _first_linear_shape(module))
        self._dtype = next((weights.dtype for weights in module.parameters()), torch.float32)

    @cached_property
    def _exported(self) -> QonnxNetwork:
        try:
            single = copy.deepcopy(self.module).float() if self._dtype == torch.float64 else self.module
            with _evaluating(single), quietly():
                proto = export_qonnx(single, torch.zeros(1, *self.input_shape), dynamo=False)
        except (RuntimeError, AssertionError) as error:
            reason = str(error).strip().split("\n")[0]
            raise InputError(
                f"Brevitas cannot export the model for inputs of {self.input_shape}: {reason}"
            ) from error
        return QonnxNetwork(proto, self.name)

    @property
    def model(self) -> Any:
        return self._exported.model

    def save(self, path: Path) -> None:
        self._exported.save(path)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        events = torch.tensor(np.ascontiguousarray(rows), dtype=self._dtype).reshape(-1, *self.input_shape)
        with _evaluating(self.module), quietly():
            return np.concatenate([_rows(self.module(batch)) for batch in events.split(BATCH_EVENTS)])

    def trace(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The activation quantizers, and the weighted layers that end without one."""
        layers: dict[str, np.ndarray] = {}

        def watch(name: str, module: Any) -> Any:
            def record(_module: Any, _inputs: Any, output: Any) -> None:
                layers.setdefault(name.removesuffix(".act_quant"), _rows(output))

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


def _rows(output: Any) -> np.ndarray:
    tensor = getattr(output, "value", output)
    return tensor.reshape(len(tensor), -1).numpy().copy()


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
