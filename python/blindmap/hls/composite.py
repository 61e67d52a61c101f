"""Layers that are made of simpler ones, for either front end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from string import ascii_letters
from typing import Any

import numpy as np

from blindmap.graph import Format, Overflow, Rounding
from blindmap.graph.read.layer import places
from blindmap.hls import nonlinear, spatial, tables
from blindmap.hls.builder import Builder, Tensor

MAX_EMBEDDING_BITS = 16
MAX_STEPS = 256
# exp(-this) is nothing, in the softmax's tables.
MASKED_SCORE = 32
FLAG = Format(False, 1, 0, Rounding.RND_CONV, Overflow.SAT)
Activation = Callable[[Tensor], Tensor]


def moved(net: Builder, x: Tensor, move: Callable[[np.ndarray], Sequence[np.ndarray]]) -> list[Tensor]:
    """Follows a function that only copies elements and pads, by running it on their numbers.

    An interpolation can give whole numbers too, so it must also copy values that lie on no line.
    """
    numbers = (places(x.shape) + 1).astype(np.float32)
    others = -np.random.default_rng(0).uniform(1, 2, x.shape).astype(np.float32)
    results = []
    for index, copied in zip(move(numbers), move(others), strict=True):
        index, copied = np.atleast_1d(index, copied)
        is_padding = index == copied
        source = np.where(is_padding, 0, np.nan_to_num(index)).clip(0, numbers.size).astype(int) - 1
        if not (is_padding | ((source + 1 == index) & (others.ravel()[source] == copied))).all():
            raise net.refuse("interpolates, which is not supported. Use nearest")
        if not np.isfinite(padding := np.where(is_padding, index, 0)).all():
            raise net.refuse("pads with an infinity, which fixed point cannot hold. Pad with a number")
        y = net.gather(x, source)
        results.append(net.affine(y, shift=padding) if padding.any() else y)
    return results


def einsum(net: Builder, equation: str, first: Tensor, second: Tensor | np.ndarray, **more: Any) -> Tensor:
    """`equation` is for one event. If `second` is weights, `more` may have `bias` and `inexact`."""
    given, _, result = equation.partition("->")
    lengths = dict(zip(given.replace(",", ""), (*first.shape, *second.shape), strict=True))
    shape = tuple(lengths[axis] for axis in result)
    entry: dict[str, Any] = {"equation": equation, "out_shape": shape}
    if isinstance(second, Tensor):
        entry |= {"class_name": "Einsum", "inp0_shape": first.shape, "inp1_shape": second.shape}
        return net.add(
            entry, shape, *map(net.narrow, (first, second)), inexact=first.inexact or second.inexact
        )
    bias = None if more.get("bias") is None else np.broadcast_to(more["bias"], shape).copy()
    entry |= {"class_name": "EinsumDense", "inp_shape": first.shape, "weight_data": second, "bias_data": bias}
    return net.add(entry, shape, net.narrow(first), part="sum", inexact=more.get("inexact", False))


def for_one_event(net: Builder, equation: str, ranks: Sequence[int]) -> str:
    """An einsum's equation without its axis of events. `ranks` are those of an event's tensors."""
    equation = equation.replace(" ", "")
    if "..." in equation:
        length = ranks[0] + 1 - len(equation.split(",")[0].replace("...", ""))
        equation = equation.replace("...", "".join(c for c in ascii_letters if c not in equation)[:length])
    given, _, result = equation.partition("->")
    terms, events = given.split(","), equation[0]
    if (
        any(t[:1] != events for t in (*terms[: len(ranks)], result))
        or equation.count(events) != len(ranks) + 1
    ):
        raise net.refuse("works across events")
    return equation.replace(events, "")


def matmul(net: Builder, a: Tensor, b: Tensor) -> Tensor:
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (net.broadcast(x, (*stack, *x.shape[-2:])) for x in (a, b))
    outer = ascii_letters[: len(stack)]
    return einsum(net, f"{outer}xy,{outer}yz->{outer}xz", a, b)


def embedding(net: Builder, ids: Tensor, weights: np.ndarray) -> Tensor:
    """One table for all of (words, width) `weights`, which are fixed-point already."""
    words, width = weights.shape
    bits = max((words * width - 1).bit_length(), 1)
    if bits > MAX_EMBEDDING_BITS:
        raise net.refuse(
            f"embeds {weights.size:,} weights, and at most {1 << MAX_EMBEDDING_BITS:,} fit a table"
        )
    net.takes_whole(ids, 0, words - 1)
    ids = net.quantize(ids, Format(False, max((words - 1).bit_length(), 1), 0, Rounding.TRN, Overflow.SAT))
    columns = net.gather(ids, places(ids.shape)[..., None].repeat(width, axis=-1))
    index = net.quantize(
        net.affine(columns, width, np.arange(width)), Format(False, bits, 0, overflow=Overflow.SAT)
    )
    return tables.look_up(net, index, np.pad(weights.ravel(), (0, (1 << bits) - weights.size)))


def layer_norm(net: Builder, x: Tensor, axes: Sequence[int], epsilon: float, centred: bool = True) -> Tensor:
    """Without its scale and offset."""
    x = net.merge("subtract", x, spatial.reduced(net, x, axes, "mean")) if centred else x
    x = net.narrow(replace(x, inexact=True))
    variance = spatial.reduced(net, replace(net.merge("multiply", x, x), inexact=True), axes, "mean")
    scale = tables.table(net, variance, "1 / sqrt", lambda v: 1 / np.sqrt(v + epsilon), positive=True)
    return replace(net.merge("multiply", x, scale), inexact=True)


def flags(net: Builder, mask: Tensor) -> Tensor:
    """0 where it is 0, and 1 elsewhere, as Keras reads a mask."""
    if mask.entry.get("whole") != (0, 1):
        size = net.merge("maximum", mask, net.affine(mask, -1))
        mask = nonlinear.binary(net, net.affine(size, -1), 1, 0)
    return net.quantize(mask, FLAG)


def masked(net: Builder, scores: Tensor, mask: Tensor | np.ndarray) -> Tensor:
    """For a softmax: so far below the others, where `mask` is 0 and not 1, that they count for nothing."""
    scores = net.narrow(replace(scores, inexact=True))
    assert scores.format
    depth = 2.0 ** (max(scores.format.integer, 0) + 2) * MASKED_SCORE
    if isinstance(mask, Tensor):
        return net.merge("add", net.merge("multiply", scores, mask), net.affine(mask, depth, -depth))
    return net.affine(scores, shift=depth * (mask - 1.0))


@dataclass(frozen=True)
class Recurrence:
    """One direction of a recurrent layer. Gates lie side by side in Keras's order: z r h, or i f c o."""

    kind: str
    """"GRU", "LSTM" or "SimpleRNN"."""
    kernel: np.ndarray
    recurrent: np.ndarray
    biases: np.ndarray
    """(2, gates x units): that of the input, and that of the state."""
    activation: Activation
    gate: Activation
    reset_after: bool = True
    backwards: bool = False

    def unroll(self, net: Builder, x: Tensor, states: Sequence[Tensor] = ()) -> tuple[Tensor, list[Tensor]]:
        """(steps, features) -> each step's output in the order computed, and the last states."""
        if len(x.shape) != 2 or x.shape[0] > MAX_STEPS:
            raise net.refuse(f"takes sequences shaped {x.shape}, and at most {MAX_STEPS} steps are unrolled")
        units = len(self.recurrent)
        (kernel, _), (biases, _) = net.constants(self.kernel, "weights"), net.constants(self.biases, "biases")
        recurrent = net.constants(self.recurrent, "weights")[0]
        inputs = net.narrow(net.dense(x, kernel, biases[0], inexact=True))
        states = list(states) or [net.gather(inputs, np.full(units, -1))] * (1 + (self.kind == "LSTM"))
        outputs = []
        for step in places(inputs.shape)[:: -1 if self.backwards else 1]:
            gates = [net.gather(inputs, each) for each in step.reshape(-1, units)]
            made = self._step(net, gates, states, recurrent, biases[1])
            states = [net.narrow(replace(each, inexact=True)) for each in made]
            outputs.append(net.reshape(states[0], (1, units)))
        return net.concatenate(0, *outputs), states

    def _step(
        self, net: Builder, given: list[Tensor], states: list[Tensor], weights: np.ndarray, bias: np.ndarray
    ) -> list[Tensor]:
        h, columns = states[0], places((len(given), len(weights)))

        def fed_back(gate: int, state: Tensor = h) -> Tensor:
            return net.dense(state, weights[:, columns[gate]], bias[columns[gate]], inexact=True)

        def total(gate: int) -> Tensor:
            return net.merge("add", given[gate], fed_back(gate))

        def times(a: Tensor, b: Tensor) -> Tensor:
            return replace(net.merge("multiply", a, b), inexact=True)

        if self.kind == "SimpleRNN":
            return [self.activation(total(0))]
        if self.kind == "LSTM":
            kept, added = (
                times(self.gate(total(1)), states[1]),
                times(self.gate(total(0)), self.activation(total(2))),
            )
            cell = net.merge("add", kept, added)
            return [times(self.gate(total(3)), self.activation(cell)), cell]
        update, reset = self.gate(total(0)), self.gate(total(1))
        recalled = times(reset, fed_back(2)) if self.reset_after else fed_back(2, times(reset, h))
        candidate = net.narrow(self.activation(net.merge("add", given[2], recalled)))
        return [net.merge("add", candidate, times(update, net.merge("subtract", h, candidate)))]
