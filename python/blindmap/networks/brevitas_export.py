"""Where Brevitas's export would fail, or differ from its forward pass. The remedies last for one export."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch

from blindmap.quiet import quietly

with quietly():
    from brevitas.core.quant import RescalingIntQuant
    from brevitas.export.onnx.qonnx import handler
    from brevitas.quant_tensor import QuantTensor


def plain_tensors(output: Any) -> list[torch.Tensor]:
    """A model's outputs in order, without the scales that a QuantTensor carries."""
    if isinstance(output, QuantTensor | torch.Tensor):
        return [getattr(output, "value", output)]
    return [
        x for each in (output.values() if isinstance(output, dict) else output) for x in plain_tensors(each)
    ]


class PlainOutputs(torch.nn.Module):
    SCOPE = "blindmap_model"

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.add_module(self.SCOPE, model)
        self.training = model.training

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(plain_tensors(self.get_submodule(self.SCOPE)(*inputs)))


def _padded(
    stock: Any, input: torch.Tensor, pad: Any, mode: str = "constant", value: Any = None
) -> torch.Tensor:
    """torch's own export of circular padding can abort the process."""
    if mode != "circular":
        return stock(input, pad, mode, value)
    for axis, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
        size = int(input.shape[-axis])
        input = input.index_select(-axis, torch.arange(-before, size + after) % size)
    return input


@contextmanager
def corrected_export() -> Iterator[None]:
    """Brevitas exports any one-bit quantizer as a sign. An integer one gives 0 and 1, or -1 and 0."""
    kind = handler.BrevitasActQuantProxyHandler
    stock_prepare, stock_execute = kind.prepare_for_export, kind.symbolic_execution

    def prepare(self: Any, proxy: Any) -> None:
        stock_prepare(self, proxy)
        self.ends = None
        if (
            proxy.is_quant_enabled
            and proxy.bit_width() == 1
            and any(isinstance(m, RescalingIntQuant) for m in proxy.modules())
        ):
            self.quant_op = handler.BrevitasQuantOp
            if proxy.is_signed:
                # QONNX too takes one signed bit for a sign.
                self.ends = proxy.scale() * (proxy.is_narrow_range - 1), proxy.scale() * 0
                self.symbolic_kwargs["bit_width"] = proxy.bit_width() + 1

    def execute(self: Any, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        y, *rest = stock_execute(self, x)
        return torch.minimum(torch.maximum(y, self.ends[0]), self.ends[1]) if self.ends else y, *rest

    # The fused kernels of torch's attention have no ONNX form.
    unfused = patch.object(torch.backends.mha, "get_fastpath_enabled", lambda: False)
    padding = patch.object(torch.nn.functional, "pad", partial(_padded, torch.nn.functional.pad))
    with patch.multiple(kind, prepare_for_export=prepare, symbolic_execution=execute), unfused, padding:
        yield
