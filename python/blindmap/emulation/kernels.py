"""One NumPy kernel a node. Tensors are (elements, events), so that every pass runs along the events."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from blindmap.emulation.arithmetic import as_type, narrowest, round_floats
from blindmap.errors import InputError
from blindmap.graph import Format, Graph, Node, Overflow, ops
from blindmap.graph.casting import cast_codes, limit_codes, round_codes
from blindmap.graph.ranges import Accumulation, Bounds, sum_fraction

Operation = Callable[..., np.ndarray]
OnOverflow = Callable[[np.ndarray, Format], None]
"""Is shown rounded codes before they are limited to the format."""


@dataclass(frozen=True)
class Kernel:
    node: Node
    dtype: np.dtype
    operation: Operation
    """Returns a new array. Floats are already scaled to the node's format; integers are not."""
    drop: int
    overflows: bool

    def __call__(self, *operands: np.ndarray, watch: OnOverflow | None = None) -> np.ndarray:
        to = self.node.format
        codes = self.operation(*[as_type(operand, self.dtype) for operand in operands])
        if self.dtype.kind != "f":
            codes = round_codes(codes, self.drop, to.rounding)
        elif self.drop > 0:
            codes = round_floats(codes, to.rounding)
        if not self.overflows:
            return codes
        if watch:
            watch(codes, to)
        return limit_codes(codes, to)


def input_kernel(node: Node, bounds: Bounds, given: np.dtype) -> Kernel:
    """Reads real numbers of type `given`."""
    # Scaling a float32 up is exact, or gives an infinity that saturates as the value would have.
    stays_single = given == np.float32 and node.format.overflow is not Overflow.WRAP
    dtype = narrowest(bounds.peak) if stays_single and node.format.fraction >= 0 else np.dtype(np.float64)
    scale = dtype.type(2.0**node.format.fraction)
    return Kernel(node, dtype, lambda x: x * scale, drop=1, overflows=True)


def build_kernel(graph: Graph, node: Node, bounds: Bounds, watch: OnOverflow | None = None) -> Kernel:
    """`watch` is shown what reaches the node's accumulator."""
    exact_sum = bounds.accumulation is Accumulation.EXACT
    drop = bounds.raw.fraction - node.format.fraction
    # The peak covers 2**drop; the other bound keeps the scale of an all-zero tensor finite.
    dtype = narrowest(bounds.peak, floats=exact_sum and drop > -64)
    scale = 2.0**-drop if dtype.kind == "f" else 1
    fractions = [graph[name].format.fraction for name in node.inputs]

    def constant(codes: np.ndarray, shift: int = 0) -> np.ndarray:
        return ((codes.astype(object) << shift) * scale).astype(dtype)

    def scaled(new: np.ndarray) -> np.ndarray:
        return new if scale == 1 else np.multiply(new, scale, out=new)

    operation: Operation
    match node.op:
        case ops.Constant(values=codes):
            # One column, which `PortableProgram` spreads over the events.
            operation = constant(codes[:, None]).copy
        case ops.Concat():
            operation = lambda a, b: scaled(np.concatenate([a, b]))  # noqa: E731
        case ops.Extreme(largest=largest):
            operation = lambda a, b: scaled(np.maximum(a, b) if largest else np.minimum(a, b))  # noqa: E731
        case ops.Cast():
            operation = lambda x: x * scale  # noqa: E731
        case ops.Relu():
            operation = lambda x: scaled(np.maximum(x, 0))  # noqa: E731
        case ops.Gather(index=index):
            operation = lambda x: scaled(x[index])  # noqa: E731
        case ops.LookupTable() as table:
            values = constant(table.values)
            operation = lambda x: values.take(x.astype(np.intp) - table.first_code)  # noqa: E731
        case ops.Add(subtract=subtract):
            first, second = ((1 << (max(fractions) - fraction)) * scale for fraction in fractions)
            second = -second if subtract else second
            operation = lambda a, b: a * first + b * second  # noqa: E731
        case ops.Dense() | ops.Dot() if bounds.accumulation is Accumulation.STEPWISE:
            operation = _stepwise_sum(node.op, fractions, dtype, watch)
        case ops.Dense() as dense:
            fraction = sum_fraction(dense, fractions)
            weights = constant(dense.weights, fraction - fractions[0] - dense.weight_fraction)
            operation = _dense(weights, constant(dense.bias, fraction - dense.bias_fraction))
        case ops.Dot(length=length):
            operation = lambda a, b: scaled(_dot(a, b, length))  # noqa: E731
        case _:
            raise InputError(f"The emulator has no {type(node.op).__name__}, for layer {node.name!r}.")
    if bounds.accumulation is Accumulation.WRAPPED:
        assert isinstance(node.op, ops.Dense | ops.Dot) and node.op.accumulator
        operation = _wrapped(operation, sum_fraction(node.op, fractions), node.op.accumulator, watch)
    return Kernel(node, dtype, operation, drop, bounds.overflows)


def _dense(weights: np.ndarray, bias: np.ndarray) -> Operation:
    groups, rows, _ = bias.shape
    matrices = np.ascontiguousarray(weights.transpose(0, 2, 1))[:, None]
    column = bias.reshape(-1, 1) if bias.any() else None
    multiply = np.multiply if weights.shape[1] == 1 else np.matmul

    def dense(x: np.ndarray) -> np.ndarray:
        events = x.shape[1]
        sums = multiply(matrices, x.reshape(groups, rows, -1, events)).reshape(-1, events)
        return sums if column is None else np.add(sums, column, out=sums)

    return dense


def _dot(a: np.ndarray, b: np.ndarray, length: int) -> np.ndarray:
    if length == 1:
        return a * b
    shape = (-1, length, a.shape[1])
    return np.einsum("oie,oie->oe", a.reshape(shape), b.reshape(shape))


def _accumulator_cast(codes: np.ndarray, fraction: int, to: Format, watch: OnOverflow | None) -> np.ndarray:
    if watch:
        watch(round_codes(codes, fraction - to.fraction, to.rounding), to)
    return cast_codes(codes, fraction, to)


def _wrapped(exact: Operation, fraction: int, accumulator: Format, watch: OnOverflow | None) -> Operation:
    return lambda *operands: _accumulator_cast(exact(*operands), fraction, accumulator, watch)


def _stepwise_sum(
    op: ops.Dense | ops.Dot, fractions: list[int], dtype: np.dtype, watch: OnOverflow | None
) -> Operation:
    accumulator = op.accumulator
    assert accumulator

    def terms(*operands: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
        events = operands[0].shape[1]
        if isinstance(op, ops.Dot):
            products = (operands[0] * operands[1]).reshape(-1, op.length, events)
            yield from ((products[:, i], sum(fractions)) for i in range(op.length))
            return
        yield op.bias.astype(dtype).reshape(-1, 1).repeat(events, axis=1), op.bias_fraction
        x, weights = operands[0].reshape(*op.bias.shape[:2], -1, 1, events), op.weights.astype(dtype)
        for i in range(weights.shape[1]):
            products = x[:, :, i] * weights[:, None, i, :, None]
            yield products.reshape(-1, events), fractions[0] + op.weight_fraction

    def stepwise(*operands: np.ndarray) -> np.ndarray:
        total = np.zeros((1, 1), dtype)
        for term, fraction in terms(*operands):
            if isinstance(op, ops.Dense) or op.casts_products:
                term, fraction = _accumulator_cast(term, fraction, accumulator, watch), accumulator.fraction
            finest = max(fraction, accumulator.fraction)
            exact = (total << (finest - accumulator.fraction)) + (term << (finest - fraction))
            total = _accumulator_cast(exact, finest, accumulator, watch)
        return total

    return stepwise
