"""Where hls4ml's own passes would change a model's values. The remedies hold only inside `corrected()`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partialmethod
from typing import Any
from unittest.mock import patch

import numpy as np
from hls4ml.backends import get_backend
from hls4ml.model import layers
from hls4ml.model.optimizer import optimizer
from hls4ml.model.optimizer.passes import bit_exact, move_scales
from hls4ml.utils.qinterval import QIntervalArray

from blindmap.hls import quantizer
from blindmap.hls.element_map import ElementMap, ElementMapTemplate, mapped_bits
from blindmap.hls.streamed import layers as streamed_layers
from blindmap.hls4ml_private import BITS_RULE, KEEPS_TRANSPOSE, private

_ONE_AT_A_TIME = threading.Lock()
# hls4ml takes a transpose before a flattening for one of its own, and drops it. Not before this layer.
# Its templates go by a class's name.
_KeptReshape = type("Reshape", (layers.Reshape,), {KEEPS_TRANSPOSE: True})


@contextmanager
def corrected() -> Iterator[None]:
    """Add our layers, templates and rules to hls4ml for one conversion, and leave it as it was."""
    with _ONE_AT_A_TIME:
        stock_bits = private(BITS_RULE)

        def bits(layer: layers.Layer) -> tuple[np.ndarray, ...]:
            if isinstance(layer, quantizer.Quantizer):
                return quantizer.declared_bits(layer)
            if isinstance(layer, ElementMap):
                return mapped_bits(layer)
            depthwise = isinstance(layer, layers.DepthwiseConv1D | layers.DepthwiseConv2D)
            return _depthwise_bits(layer) if depthwise else stock_bits(layer)

        with (
            patch.dict(
                layers.layer_map,
                Quantizer=quantizer.Quantizer,
                KeptReshape=_KeptReshape,
                ElementMap=ElementMap,
            ),
            patch.dict(optimizer.optimizer_map),
            # These move a scale past a sum, even a scale of 0, or one that another layer reads.
            patch.object(move_scales.ScaleDownAdd, "match", return_value=False),
            patch.object(move_scales.BiasDownAdd, "match", return_value=False),
            patch.object(QIntervalArray, "to_kif", partialmethod(_holding_bits, QIntervalArray.to_kif)),
            patch(BITS_RULE.replace(":", "."), bits),
        ):
            for template in (
                quantizer.QuantizerConfigTemplate,
                quantizer.QuantizerFunctionTemplate,
                ElementMapTemplate,
            ):
                get_backend(quantizer.BACKEND).register_template(template)
            streamed_layers.register()
            yield


def _holding_bits(interval: QIntervalArray, stock: Any) -> tuple[np.ndarray, ...]:
    """Past some 48 bits, hls4ml's logarithm loses the last step, and a greatest value of 2^n would wrap."""
    signed, integer, fraction = stock(interval)
    needed = np.where(interval.max > 0, np.frexp(interval.max)[1], integer)
    return signed, np.maximum(integer, needed).astype(np.int16), fraction


def _depthwise_bits(layer: layers.Layer) -> tuple[np.ndarray, ...]:
    """hls4ml's rule takes it for a convolution with one output."""
    kernel = layer.weights["weight"].data
    channels = kernel.shape[-2]
    padded = bit_exact.pad_arrs(layer, 0, *bit_exact.get_input_kifs(layer)[0])
    windows = QIntervalArray.from_kif(*bit_exact.stride_arrs(layer, *bit_exact.im2col(kernel.shape, *padded)))
    sums = windows @ (kernel * np.eye(channels)).reshape(-1, channels) + layer.weights["bias"].data
    return tuple(bits.astype(np.int16) for bits in sums.to_kif())
