"""Compression of a Brevitas model. Its quantizers keep their kinds, and find their own ranges."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from brevitas.proxy.parameter_quant import WeightQuantProxyFromInjectorBase
from brevitas.proxy.runtime_quant import ActQuantProxyFromInjectorBase

from blindmap.errors import InputError
from blindmap.networks.compression import Compression, Distillation
from blindmap.networks.torch_training import TorchAdam


def narrowed(model: Any, teacher: Any, distillation: Distillation, compression: Compression) -> Any:
    """`model` with the weights of `teacher`, a `Network`, and narrower quantizers."""
    student = copy.deepcopy(model)
    widths = {
        WeightQuantProxyFromInjectorBase: compression.weight_bits,
        ActQuantProxyFromInjectorBase: compression.activation_bits,
    }
    for part in list(student.modules()):
        for kind, bits in widths.items():
            if isinstance(part, kind) and part.is_quant_enabled:
                part.quant_injector = part.quant_injector.let(bit_width=bits)
                part.init_tensor_quant()
    floats = teacher.module.state_dict()
    student.load_state_dict({name: x for name, x in floats.items() if "_quant." not in name}, strict=False)
    return student


class PrunableBrevitas:
    """A `Prunable` Brevitas module, which takes (events, features)."""

    def __init__(self, model: Any, distillation: Distillation) -> None:
        self._model, self._distillation = model.train(), distillation
        self._kernels = [part.weight for part in model.modules() if hasattr(part, "weight_quant")]
        if not self._kernels:
            raise InputError("The model has no layer with a Brevitas weight quantizer to narrow.")
        self._adam = TorchAdam(self._loss, model.parameters())

    def kernels(self) -> list[np.ndarray]:
        return [kernel.detach().numpy().copy() for kernel in self._kernels]

    def mask(self, masks: Sequence[np.ndarray]) -> None:
        self._masks = [torch.from_numpy(mask) for mask in masks]

    def step(self, batch: tuple[np.ndarray, np.ndarray], learning_rate: float) -> None:
        self._adam(batch, learning_rate)
        self._prune()

    def finish(self) -> None:
        self._prune()
        self._model.eval()

    def _prune(self) -> None:
        for kernel, mask in zip(self._kernels, self._masks, strict=True):
            kernel.data *= mask

    def _loss(self, batch: tuple[np.ndarray, np.ndarray]) -> torch.Tensor:
        x, targets = map(torch.from_numpy, batch)
        output, centre = self._model(x), torch.from_numpy(self._distillation.centre)
        scaled = (
            getattr(output, "value", output).reshape(targets.shape) - centre
        ) / self._distillation.spread
        return torch.nn.functional.mse_loss(torch.asinh(scaled), targets)
