"""Events for any stage: checks on those that users give, and making and choosing some."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from blindmap.errors import InputError
from blindmap.graph import Graph, Overflow


def as_rows(x: object, graph: Graph) -> np.ndarray:
    """(events, input_size), without a copy where possible."""
    return as_batch(x, graph).reshape(-1, graph.input_size)


def as_batch(x: object, graph: Graph) -> np.ndarray:
    """Events along the first axis, flat or in the input's shape. One event may come without that axis."""
    x = in_port_order(x, [port.name for port in graph.inputs])
    arrays: Any = x if isinstance(x, list | tuple) and all(hasattr(each, "shape") for each in x) else ()
    # One array in a list is one event, unless it has an axis of events itself.
    if len(arrays) == len(graph.inputs) and (len(arrays) > 1 or arrays[0].shape[1:] == graph.inputs[0].shape):
        return _side_by_side(arrays, graph)
    try:
        events = np.asarray(x)
    except ValueError as error:
        raise InputError("The events are not one rectangular array of numbers.") from error
    if events.dtype.kind not in "biuf":
        raise InputError(f"Events must be real numbers, not {events.dtype}.")
    shape = graph.inputs[0].shape if len(graph.inputs) == 1 else (graph.input_size,)
    if events.shape[1:] in (shape, (graph.input_size,)):
        return events
    if events.shape in (shape, (0,)):
        return events.reshape(-1, graph.input_size)
    expected = ", ".join(map(str, shape))
    raise InputError(f"The model takes events shaped (events, {expected}), not {events.shape}.")


def in_port_order(x: Any, ports: Sequence[str]) -> Any:
    """A dictionary of arrays as a list, by the names of the model's inputs. Anything else stays as it is."""
    if not isinstance(x, Mapping):
        return x
    if set(x) != set(ports):
        raise InputError(
            f"The model's inputs are {', '.join(ports)}, and the events have {', '.join(map(str, x))}."
        )
    return [np.asarray(x[port]) for port in ports]


def _side_by_side(arrays: list | tuple, graph: Graph) -> np.ndarray:
    parts = [np.asarray(each) for each in arrays]
    for part, port in zip(parts, graph.inputs, strict=True):
        shapes = [[n for n in shape if n > 1] for shape in (part.shape[1:], port.shape, (port.size,))]
        if part.shape[:1] != parts[0].shape[:1] or not part.ndim or shapes[0] not in shapes[1:]:
            raise InputError(
                f"Input {port.name!r} takes (events, {', '.join(map(str, port.shape))}), with as many "
                f"events as the others, not {part.shape}."
            )
    return as_batch(
        np.hstack([x.reshape(-1, port.size) for x, port in zip(parts, graph.inputs, strict=True)]), graph
    )


def require_numbers(rows: np.ndarray, graph: Graph, first_row: int = 0) -> None:
    """Refuse NaN, and infinity where the input wraps: neither has a fixed-point code."""
    if rows.dtype.kind != "f" or rows.size == 0:
        return
    if np.isnan(rows.max()):
        row, column = np.argwhere(np.isnan(rows))[0]
        raise InputError(f"Row {first_row + row} holds NaN, in column {column}. Remove or repair that event.")
    for node, span in graph.input_columns:
        if node.format.overflow is Overflow.WRAP and np.isinf(rows[:, span]).any():
            row = first_row + np.argwhere(np.isinf(rows[:, span]))[0, 0]
            raise InputError(f"Row {row} holds an infinity, and input {node.name!r} wraps. Clip it first.")


def random_events(graph: Graph, events: int, seed: int = 0) -> np.ndarray:
    """(events, input_size) from faint to past the inputs' ranges, so that layers round and overflow."""
    rng = np.random.default_rng(seed)
    # One loudness for a whole event, or a single large input would saturate everything after it.
    loudness, filled = rng.random((2, events, 1))
    columns = []
    for port in graph.inputs:
        to, shape = port.format, (events, port.size)
        values = rng.uniform(-1, 1, shape) * to.step * 2.0 ** (loudness * (to.width + 1))
        values = np.where(rng.random(shape) < 2 * filled, values, 0)
        columns.append(np.where(to.signed & (rng.random((events, 1)) < 0.5), values, np.abs(values)))
    return np.hstack(columns).astype(np.float32).astype(np.float64)


def differing_events(expected: np.ndarray, got: np.ndarray) -> np.ndarray:
    """The numbers of the rows in which any value differs."""
    return np.flatnonzero((expected != got).any(axis=1))


def spread(events: int, wanted: int) -> np.ndarray:
    """Row numbers from all over the sample, so that every class is among them."""
    return np.linspace(0, events - 1, min(events, wanted)).round().astype(int)
