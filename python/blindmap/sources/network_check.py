"""Every converted network is compared with the user's own call of it, and refused if it differs."""

from collections.abc import Collection, Mapping

import numpy as np

from blindmap.design import Design
from blindmap.emulation import trace
from blindmap.emulation.events import differing_events
from blindmap.errors import InputError
from blindmap.graph import Graph
from blindmap.graph.ranges import FLOAT32_EXACT, analyse
from blindmap.hls.builder import Reader
from blindmap.hls.checks import TIPPED_AFTER_SUMS, UnroundedReading, require_close, require_compiled
from blindmap.hls.event_sample import output_error
from blindmap.hls.layer_list import LayerList
from blindmap.networks.network import Network
from blindmap.networks.own_call import mostly_equal, own_call
from blindmap.quiet import quietly
from blindmap.sources.user_events import UserEvents
from blindmap.stages.software import clipped

# Of the user's events, and as many made ones. Fewer for a large model, or one that runs an event at a time.
MOST_EVENTS, FEWEST_EVENTS, MOST_VALUES = 128, 16, 1 << 18
# Of an output's spread, where a layer of someone else's lies among departures.
UNFOLLOWED_ERROR = 0.1


def check_network(
    design: Design,
    network: Network,
    read: Reader,
    layers: LayerList,
    events: UserEvents,
    cast: Collection[str],
) -> None:
    """The sums of the layers `cast` have a precision that the user gave."""
    graph = design.graph
    count = int(np.clip(MOST_VALUES // graph.input_size, FEWEST_EVENTS, MOST_EVENTS))
    count = count if network.takes_batches else FEWEST_EVENTS
    whole = {each["name"]: each["whole"] for each in layers.layers if "whole" in each}
    rows = np.vstack([edge_events(graph, whole, count), events.some(count, graph.input_size)]).astype(
        np.float32
    )
    rows = clipped(rows, graph, [each.layer for each in design.departures])
    with own_call(network.name):
        expected = network.predict(rows)
        network.require_same(rows, expected)
    held = trace(graph, rows)
    got = np.hstack([held[name] for name in graph.output_names])
    if design.is_exact and np.array_equal(got, expected):
        return

    with own_call(network.name):
        reading = UnroundedReading(rows, network.tensors(rows))
    with quietly():
        outputs = np.hstack([y.values.seen.reshape(len(rows), -1) for y in read(reading)])
    if not mostly_equal(expected, outputs):
        raise InputError(f"The call of {network.name} is not that of its layers. Build it from layers alone.")
    require_compiled(layers, rows, held, cast)
    if design.is_exact:
        if len(differing_events(expected, got)) > TIPPED_AFTER_SUMS * len(rows) and _fits_float32(graph):
            theirs = network.trace(rows)
            for name in (name for name in held if name in theirs and held[name].shape == theirs[name].shape):
                require_close(name, held[name], theirs[name], 0, 0)
            require_close(graph.output_names[0], got, expected, 0, 0)
    elif reading.unfollowed:
        # Made events reach past the ranges that were derived from the user's.
        usual = slice(count if len(rows) > count else 4, None)
        if output_error(got[usual], expected[usual]) > UNFOLLOWED_ERROR:
            raise InputError(
                f"The handler of layer {reading.unfollowed[0]!r} does not follow the model's own call."
            )


def edge_events(graph: Graph, whole: Mapping[str, tuple[float, float]], count: int) -> np.ndarray:
    """Zeros, the ends of each input's range, padding, ties, and all sizes up to past the range.

    `whole` has the least and greatest value of each input that takes only whole numbers.
    """
    rng, columns = np.random.default_rng(0), []
    loudness, kept = rng.permutation(np.geomspace(2.0**-8, 1.5, count))[:, None], rng.random((count, 1))
    for port in graph.inputs:
        to, shape = port.format, (count, port.size)
        low, high = to.min_code * to.step, to.max_code * to.step
        values = rng.uniform(-1, 1, shape) * loudness * 2.0**to.integer
        if port.name in whole:
            low, high = np.clip(whole[port.name], low, high)
            values = rng.integers(np.ceil(low), np.floor(high) + 1, shape).astype(float)
        else:
            values[5::8] = (np.floor(values[5::8] / to.step) + 0.5) * to.step
        values[6::4] *= np.arange(port.size) < kept[6::4] * port.size
        values[7::8] *= rng.random(shape)[7::8] < 0.5
        values[:3], values[3] = np.array([[0], [low], [high]]), rng.choice([low, high], port.size)
        columns.append(values)
    return np.hstack(columns)


def _fits_float32(graph: Graph) -> bool:
    return all(bounds.peak <= FLOAT32_EXACT for bounds in analyse(graph).values())
