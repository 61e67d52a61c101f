"""A scaling rounded so that firmware can compute it. Every stage of a design then takes the same numbers.

An input is rounded to the port's format. Its mean is subtracted, the difference is multiplied by a gain, and
the product is truncated to 24 bits, which a framework's float32 holds. Stored designs rely on these sizes.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from blindmap.data.scaling import FLOAT_PORT, Scaling
from blindmap.errors import InputError
from blindmap.graph import Format, Graph, Overflow, Rounding

GUARD_BITS, GAIN_BITS, RESULT_BITS = 12, 18, 24
# A network's input can be finer than 24 bits can serve. So many fraction bits will then do.
ENOUGH_FRACTION = 16
MAX_PORT_BITS = 48
LEVEL1_PORT = Format(True, 11, 1, Rounding.RND_CONV, Overflow.SAT)
"""Holds every field of the Global Trigger's words, with pT in GeV."""


@dataclass(frozen=True)
class ScaledInputs:
    """Some of one network input's elements, whose scales lie within one power of two."""

    columns: tuple[int, ...]
    centred: Format
    means: tuple[int, ...]
    """Codes with `centred`'s step."""
    gain: Format
    gains: tuple[int, ...]
    result: Format
    saturates: bool
    """Whether the network's input does, so that limiting a value before it changes nothing."""


@dataclass(frozen=True, init=False)
class FixedScaling(Scaling):
    """`mean` and `scale` are the rounded ones."""

    stated: Scaling
    groups: tuple[ScaledInputs, ...]

    def __init__(self, stated: Scaling, groups: tuple[ScaledInputs, ...], port: Format) -> None:
        mean, scale = np.empty((2, len(stated.mean)))
        for each in groups:
            mean[[*each.columns]] = np.multiply(each.means, each.centred.step)
            scale[[*each.columns]] = 1 / np.multiply(each.gains, each.gain.step)
        super().__init__(mean, scale, str(port))
        object.__setattr__(self, "stated", stated)
        object.__setattr__(self, "groups", groups)

    @cached_property
    def port_format(self) -> Format:
        return Format.parse(self.port or "")

    @cached_property
    def _constants(self) -> np.ndarray:
        """For each input: the port's limits and the difference's, its steps in a unit, and the result's."""
        port, table = self.port_format, np.empty((8, len(self.mean)))
        for each in self.groups:
            columns, reach = [*each.columns], 2.0**each.centred.integer
            low, high = port.min_code * port.step, port.max_code * port.step
            mean = np.array(self.mean)[columns]
            # A limit that changes nothing is left out, so that the float stage and warnings see the value.
            table[0, columns] = np.where(each.saturates & (low <= mean - reach), -np.inf, low)
            table[1, columns] = np.where(each.saturates & (high >= mean + reach), np.inf, high)
            limits = (-np.inf, np.inf) if each.saturates else (each.centred.min_code, each.centred.max_code)
            table[2:6, columns] = np.array([[*limits, 1 / each.centred.step, each.result.step]]).T
            table[6, columns] = np.multiply(each.gains, each.gain.step * each.centred.step / each.result.step)
            table[7, columns] = mean
        return table

    def apply(self, rows: np.ndarray) -> np.ndarray:
        self.require_size(rows)
        low, high, least, most, steps, result_step, gain, mean = self._constants
        with np.errstate(over="ignore"):
            x = rows.astype(np.float32, copy=False) / np.float64(self.port_format.step)
            x = (np.rint(x, out=x) * self.port_format.step).clip(low, high, out=x)
            x = np.floor((x - mean) * steps, out=x).clip(least, most, out=x)
            return (np.floor(x * gain, out=x) * result_step).astype(np.float32)


def in_fixed_point(scaling: Scaling, graph: Graph, is_level1: bool) -> Scaling:
    """A `FixedScaling`, unless it is to stay in floating point, or the network's inputs are too wide."""
    stated = scaling.stated if isinstance(scaling, FixedScaling) else scaling
    if stated.port == FLOAT_PORT:
        return stated
    groups = tuple(each for node, span in graph.input_columns for each in _groups(stated, span, node.format))
    finest = max(each.centred.fraction for each in groups)
    reach = max(np.abs(x.means).max() * x.centred.step + 2.0**x.centred.integer for x in groups)
    integer = int(np.frexp(reach)[1])
    if _too_wide_input(graph) or 1 + integer + finest > MAX_PORT_BITS:
        if stated.port:
            raise InputError(f"The scaling cannot have a fixed-point port: {why_floating(stated, graph)}")
        return Scaling(stated.mean, stated.scale, FLOAT_PORT)
    port = (
        Format.parse(stated.port)
        if stated.port
        else LEVEL1_PORT
        if is_level1
        else Format(True, integer, finest)
    )
    if stated.port and (
        (port.rounding, port.overflow) != (Rounding.RND_CONV, Overflow.SAT) or port.width > MAX_PORT_BITS
    ):
        raise InputError(
            f"A scaling's port has at most {MAX_PORT_BITS} bits, rounds to nearest and saturates. Write it "
            f"with no modes, like ap_fixed<16,8>, and not as {stated.port!r}."
        )
    return FixedScaling(stated, groups, replace(port, rounding=Rounding.RND_CONV, overflow=Overflow.SAT))


def why_floating(scaling: Scaling, graph: Graph) -> str:
    """What stops `in_fixed_point` from rounding it, and the remedy."""
    if wide := _too_wide_input(graph):
        return f"the network's input has {wide.width} bits, which is too wide. Give it at most 20 bits."
    reach = np.abs(scaling.mean) + scaling.scale
    finest, largest = int(np.argmin(scaling.scale)), int(reach.argmax())
    return (
        f"input {finest} has a scale of {scaling.scale[finest]:.3g} and input {largest} reaches "
        f"{reach[largest]:.3g}, which one port of {MAX_PORT_BITS} bits cannot both hold. Leave out an input "
        "that hardly varies, change its unit, or make the scaling a layer of the model."
    )


def _too_wide_input(graph: Graph) -> Format | None:
    formats = (node.format for node in graph.inputs)
    return next((x for x in formats if _result_fraction(x) < min(x.fraction + 2, ENOUGH_FRACTION)), None)


def _result_fraction(to: Format) -> int:
    return min(to.fraction + GUARD_BITS, RESULT_BITS - 2 - to.integer)


def _groups(stated: Scaling, span: slice, to: Format) -> list[ScaledInputs]:
    bits, fraction = min(GAIN_BITS, to.width + GUARD_BITS - 2), _result_fraction(to)
    mantissa, exponent = np.frexp(1 / np.array(stated.scale[span]))
    # Rounding can carry into the exponent.
    mantissa, exponents = np.frexp(np.ldexp(np.rint(np.ldexp(mantissa, bits)), exponent - bits))
    groups = []
    for exponent in np.unique(exponents).tolist():
        members = np.flatnonzero(exponents == exponent)
        # At its limit, the difference gives at least twice what the network's input holds.
        centred = Format(True, to.integer + 2 - exponent, fraction + exponent - 1, overflow=Overflow.SAT)
        groups.append(
            ScaledInputs(
                tuple((members + span.start).tolist()),
                centred,
                tuple(round(stated.mean[span.start + n] / centred.step) for n in members),
                Format(False, exponent, bits - exponent),
                tuple(np.ldexp(mantissa[members], bits).astype(int).tolist()),
                Format(True, to.integer + 2, fraction),
                to.overflow in (Overflow.SAT, Overflow.SAT_SYM),
            )
        )
    return groups
