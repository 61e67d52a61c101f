"""Tiny monitors with known answers. The protocol tests load them, whatever the size of the user's model."""

import numpy as np

from blindmap.firmware.folded.decision import (
    add_thresholds,
    decide,
    quantize_statistics,
    residual_codes,
    verdict_beats,
)
from blindmap.firmware.folded.engine import Engine
from blindmap.firmware.folded.image import build_image
from blindmap.graph import Format, Graph, Node, ops

WINDOW = 2
WINDOWS = 2


def probe(size: int, engine: Engine) -> dict[str, np.ndarray]:
    """An image of one dense layer, frames that fill more than one batch, and what must come out."""
    random = np.random.default_rng(size)
    weights, bias = random.integers(-2, 2, (1, size, size)), random.integers(-99, 99, (1, 1, size))
    nodes = (
        Node("x", ops.Input(), (), (size,), Format(True, 7, 0)),
        Node("y", ops.Dense(weights, 0, bias, 0), ("x",), (size,), Format(True, 15, 0)),
    )
    graph = Graph(nodes, ("y",))
    shape = (min(engine.lanes + 1, engine.channels // size, engine.positions // size), size)
    mean, sigma, live = random.normal(0, 9, shape), random.uniform(1, 9, shape), random.random(shape) < 0.8
    statistics = quantize_statistics(graph, mean, sigma, live, WINDOW)
    box_of, box_z = random.integers(-1, 3, shape), random.uniform(0, 60, 3)
    statistics = add_thresholds(statistics, random.uniform(20, 200, shape), box_of, box_z)
    inputs = random.integers(-128, 128, (WINDOWS, WINDOW, *shape))
    outputs = inputs @ weights[0] + bias[0]
    return {
        "image": np.frombuffer(build_image(graph, statistics, engine), "<u8"),
        "inputs": inputs.reshape(WINDOWS * WINDOW, -1),
        "outputs": outputs.reshape(WINDOWS * WINDOW, -1),
        "verdicts": verdict_beats(decide(statistics, residual_codes(graph, inputs, outputs))),
    }
