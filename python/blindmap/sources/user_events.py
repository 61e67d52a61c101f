"""The events that a model is converted with, read only as far as the conversion needs them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from blindmap.data.network_inputs import Inputs
from blindmap.data.scaling import Scaling
from blindmap.emulation.events import in_port_order, spread
from blindmap.errors import InputError
from blindmap.hls.event_sample import EventSample
from blindmap.settings import DesignSettings

EventBlocks = Callable[[Inputs, int | None], tuple[int, Iterable[np.ndarray]]]
"""(inputs, how many events would do) -> how many there are, and their rows in parts."""
FIRST_EVENTS = 1024
_BLOCK_VALUES = 1 << 20


@dataclass
class UserEvents:
    """Its methods take the model's size and its own names for its inputs, and give scaled events."""

    given: EventBlocks | Any
    inputs: Inputs | None
    stated: DesignSettings
    scaling: Scaling | None
    _sample: EventSample | None = field(default=None, init=False)

    def sample(self, size: int, names: tuple[str, ...] = ()) -> EventSample | None:
        """From all of them, for a precision."""
        self._sample = self._sample or self._sampled(size, names, None)
        return self._sample

    def some(self, count: int, size: int, names: tuple[str, ...] = ()) -> np.ndarray:
        """(at most `count`, `size`), for a check. It reads no more than the first unless all were read."""
        sample = self._sample or self._sampled(size, names, FIRST_EVENTS)
        rows = sample.typical if sample else np.zeros((0, size), np.float32)
        return rows[spread(len(rows), count)]

    def name_ports(self, ports: Sequence[str]) -> None:
        """The model's inputs, for events that come as a dictionary."""
        self.given = in_port_order(self.given, ports)

    def _sampled(self, size: int, names: tuple[str, ...], most: int | None) -> EventSample | None:
        if self.given is None:
            return None
        inputs = self.inputs or Inputs((size,))
        inputs = self.stated.stated_inputs(replace(inputs, names=inputs.names or names))
        if callable(self.given):
            count, blocks = self.given(inputs, most)
        else:
            rows, step = _rows(inputs.in_order(self.given), size)[:most], max(1, _BLOCK_VALUES // size)
            # The array may be mapped, and larger than memory.
            count, blocks = len(rows), (rows[first : first + step] for first in range(0, len(rows), step))
        blocks = (block.reshape(-1, size) for block in blocks)
        return (
            EventSample.of(count, size, map(self.scaling.apply, blocks) if self.scaling else blocks)
            if count
            else None
        )


def _rows(events: Any, size: int) -> np.ndarray:
    try:
        if isinstance(events, list | tuple) and any(len(getattr(x, "shape", ())) > 1 for x in events):
            events = np.hstack([np.reshape(each, (len(each), -1)) for each in events])
        rows = np.atleast_2d(events)
    except (ValueError, TypeError) as error:
        raise InputError("The events are not one array, or one of the same length for each input.") from error
    if not len(rows) or rows.dtype.kind not in "biuf":
        raise InputError(
            "A model is converted with its events, so they must be real numbers, and at least one."
        )
    if rows[0].size != size:
        raise InputError(f"The model takes {size:,} features an event, and the data give {rows[0].size:,}.")
    return rows
