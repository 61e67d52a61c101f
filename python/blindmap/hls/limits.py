"""Layers that the vendor's HLS would refuse to unroll, or spend hours on."""

from typing import Any

import numpy as np

# Vivado HLS stops here, and hls4ml's build script sets the same limit on partitioned arrays.
UNROLL_LIMIT = 4096
# Ten times what our own unrolled RTL takes. It is a judgement: Vitis has not been tried on such a project.
PROJECT_LIMIT = 300_000


def size_warnings(products: int) -> list[str]:
    """For a project that holds every layer side by side, with so many products an event."""
    if products <= PROJECT_LIMIT:
        return []
    return [
        f"The hls4ml project has {products:,} products an event, which is far too large for Vitis HLS: it "
        "serves as the C++ reference only. For firmware use the folded engine: `blindmap export FOLDER --to "
        "vivado-ip`, or `blindmap synth FOLDER --only yosys --only implement`."
    ]


def unroll_warnings(model: Any) -> list[str]:
    """One for each layer of an hls4ml ModelGraph that unrolls more products than the limit."""
    warnings = []
    for layer in model.get_layers():
        weights = max((np.size(each.data) for each in layer.get_weights()), default=0)
        weights //= layer.get_attr("n_inplace", 1)  # An einsum calls one dense layer for each group.
        folds = str(layer.get_attr("strategy")).lower().startswith("resource")
        unrolled = -(-weights // layer.get_attr("reuse_factor", 1)) if folds else weights
        if unrolled > UNROLL_LIMIT and layer.get_attr("strategy") != "distributed_arithmetic":
            name, reuse = layer.get_attr("source_name", layer.name), -(-weights // UNROLL_LIMIT)
            warnings.append(
                f"Layer {name!r} unrolls {unrolled:,} products in the HLS project, and the vendor's HLS may "
                f"stop or take hours past {UNROLL_LIMIT:,}. Make it smaller, or give it Strategy Resource "
                f"and a ReuseFactor of {reuse} or more."
            )
    return warnings
