"""The graph as alkaid's combinational logic."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
from alkaid.trace import FVariable, FVArray, trace
from alkaid.trace.fixed_variable import get_lsb_loc
from alkaid.trace.passes import (
    add_surrogate,
    canonical_sort,
    common_subexpr_elimin,
    dead_code_elimin,
    null_quant_elimin,
)
from alkaid.trace.passes.canon import canonicalize_outputs, const_propagation
from alkaid.types import CombLogic

from blindmap.errors import InputError
from blindmap.firmware.unrolled.comparisons import in_two_parts
from blindmap.firmware.unrolled.requantize import requantize
from blindmap.graph import Format, Graph, Node, Overflow, ops
from blindmap.graph.format import fraction_bits
from blindmap.graph.ranges import Accumulation, Bounds, analyse
from blindmap.graph.simplify import simplify

# Past this, alkaid and Verilator take hours, and no FPGA holds the result.
MAX_PRODUCTS = 30_000
# alkaid keeps ranges in float64, weights and tables in float32, and other constants in 32 bits.
MAX_SUM_BITS, MAX_WEIGHT_BITS, MAX_CONSTANT_BITS = 50, 24, 30
# Adder trees of the least possible depth: 8% more logic than alkaid's default, and a cycle less.
SOLVER_OPTIONS = {"hard_dc": 0}
_WIRING = (ops.Input, ops.Constant, ops.Concat, ops.Gather)


@dataclass(frozen=True)
class Logic:
    comb: CombLogic
    probes: tuple[Node, ...]
    """The layers whose values follow the graph's outputs in `comb`'s."""
    order: tuple[str, ...]
    """Every layer's name, each after those that it reads."""


def _last_bit(value: float) -> int:
    is_short = float(np.float32(value)) == float(value)
    return get_lsb_loc(value) if is_short else -fraction_bits(np.array([value], float))


@contextmanager
def _whole_constants() -> Iterator[None]:
    """alkaid finds a constant's last bit in float32, and so drops any past its first 24."""
    with ExitStack() as patches:
        for module in ("tracer", "fixed_variable", "fixed_variable_array", "affine_interval", "passes.canon"):
            patches.enter_context(patch(f"alkaid.trace.{module}.get_lsb_loc", _last_bit))
        yield


@_whole_constants()
def build_logic(graph: Graph, probed: bool = True) -> Logic:
    given = simplify(graph)
    _require_small(given)
    graph = in_two_parts(given, MAX_CONSTANT_BITS)
    bounds = analyse(graph)
    values: dict[str, np.ndarray] = {}
    for node in graph.nodes:
        _require_narrow(node, bounds[node.name])
        exact = _operation(graph, node, bounds[node.name], [values[name] for name in node.inputs])
        values[node.name] = exact if isinstance(node.op, ops.Input) else _cast(exact, node.format)
    hidden = [n for n in given.nodes if not isinstance(n.op, _WIRING) and n not in given.outputs]
    probes = tuple(hidden) if probed else ()
    inputs, outputs = (
        np.concatenate([values[n.name] for n in ns]) for ns in (graph.inputs, graph.outputs + probes)
    )
    return Logic(_optimised(trace(inputs, outputs, optimize=False)), probes, tuple(values))


def _optimised(comb: CombLogic) -> CombLogic:
    """alkaid's passes but for `canonicalize_msb_wraps`, which can take the wrong bit of a shifted value."""
    for simplify_ops in (const_propagation, canonicalize_outputs, common_subexpr_elimin, null_quant_elimin):
        comb = dead_code_elimin(simplify_ops(comb), keep_dead_inputs=True)
    return canonical_sort(add_surrogate(comb))


def count_products(graph: Graph) -> int:
    products = 0
    for node in graph.nodes:
        if isinstance(node.op, ops.Dense):
            products += np.count_nonzero(node.op.weights) * node.op.bias.shape[1]
        elif isinstance(node.op, ops.Dot):
            products += node.size * node.op.length
    return products


def _require_small(graph: Graph) -> None:
    if (products := count_products(graph)) > MAX_PRODUCTS:
        raise InputError(
            f"The model has {products:,} products, and at most {MAX_PRODUCTS:,} can be unrolled. "
            "Use the folded engine (--rtl folded), or prune it."
        )


def _require_narrow(node: Node, bounds: Bounds) -> None:
    needs = [("sums", bounds.peak, MAX_SUM_BITS)]
    if isinstance(node.op, ops.Dense):
        needs.append(("weights", np.abs(node.op.weights).max(), MAX_WEIGHT_BITS))
        needs.append(("biases", np.abs(node.op.bias).max(), MAX_CONSTANT_BITS))
    elif isinstance(node.op, ops.LookupTable) and (node.op.values.astype(np.float32) != node.op.values).any():
        needs.append(("table entries", np.abs(node.op.values).max(), MAX_WEIGHT_BITS))
    elif isinstance(node.op, ops.LookupTable | ops.Constant):
        needs.append(("constants", np.abs(node.op.values).max(), MAX_CONSTANT_BITS))
    for what, size, bits in needs:
        if int(size) >> bits:
            raise InputError(
                f"Layer {node.name!r} has {what} of {int(size).bit_length()} bits, and "
                f"unrolled RTL takes at most {bits}."
            )


def _cast(values: np.ndarray, to: Format) -> np.ndarray:
    return np.frompyfunc(lambda value: requantize(value, to), 1, 1)(values)


def _symbols(values: np.ndarray, like: FVariable) -> FVArray:
    # alkaid turns numbers into constants through ravel(), which is a copy for any other order.
    return FVArray(np.ascontiguousarray(values), SOLVER_OPTIONS, like.hwconf)


def _operation(graph: Graph, node: Node, bounds: Bounds, operands: list[np.ndarray]) -> np.ndarray:
    """Flat object arrays of alkaid's variables, in and out."""
    match node.op, operands:
        case ops.Input(), []:
            bits = node.format.signed, node.format.integer, node.format.fraction
            return np.asarray(FVArray.from_kif(*(np.full(node.size, count) for count in bits)))
        case ops.Constant(values=codes, fraction=fraction), []:
            return np.asarray(
                _symbols(codes * 2.0**-fraction, FVArray.from_kif(*np.array([[0], [1], [0]]))[0])
            )
        case ops.Concat(), [a, b]:
            return np.concatenate([a, b])
        case ops.Extreme(largest=largest), [a, b]:
            return np.array([p.max_of(q) if largest else p.min_of(q) for p, q in zip(a, b, strict=True)])
        case ops.Cast(), [x]:
            return x
        case ops.Relu(), [x]:
            return np.array([value.relu() for value in x])
        case ops.Gather(index=index), [x]:
            return x[index]
        case ops.Add(subtract=subtract), [a, b]:
            return a - b if subtract else a + b
        case ops.LookupTable() as table, [x]:
            return np.array([_look_up(table, value, graph[node.inputs[0]].format.step) for value in x])
        case ops.Dense() | ops.Dot(), _ if bounds.accumulation is Accumulation.STEPWISE:
            return _stepwise_sum(node.op, operands)
        case ops.Dense() as dense, [x]:
            sums = _dense(dense, x)
        case ops.Dot(length=length), [a, b]:
            sums = np.asarray(_symbols((a * b).reshape(-1, length), a[0]).sum(axis=1)).ravel()
        case _:
            raise InputError(f"Unrolled RTL has no {type(node.op).__name__}, for layer {node.name!r}.")
    assert isinstance(node.op, ops.Dense | ops.Dot)
    return _cast(sums, node.op.accumulator) if node.op.accumulator else sums


def _dense(op: ops.Dense, x: np.ndarray) -> np.ndarray:
    # alkaid packs one-bit inputs into tables, and takes each to start at 0.
    lows = np.array([value.low * (value.high - value.low == value.step) for value in x])
    rows = np.array([value - low if low else value for value, low in zip(x, lows, strict=True)])
    rows, weights = rows.reshape(*op.bias.shape[:2], -1), op.weights * 2.0**-op.weight_fraction
    bias = op.bias * 2.0**-op.bias_fraction + lows.reshape(rows.shape) @ weights
    sums = [
        _symbols(row, x[0]) @ matrix for group, matrix in zip(rows, weights, strict=True) for row in group
    ]
    flat = np.asarray(_symbols(np.concatenate([np.asarray(row) for row in sums]), x[0]))
    return flat + bias.ravel().astype(object)


def _stepwise_sum(op: ops.Dense | ops.Dot, operands: list[np.ndarray]) -> np.ndarray:
    accumulator, x = op.accumulator, operands[0]
    assert accumulator
    if isinstance(op, ops.Dot):
        terms = (x * operands[1]).reshape(-1, op.length).T
    else:
        weights = (op.weights * 2.0**-op.weight_fraction).astype(object)
        products = x.reshape(*op.bias.shape[:2], -1, 1) * weights[:, None]
        bias = np.asarray(_symbols(op.bias * 2.0**-op.bias_fraction, x[0]))
        terms = np.concatenate([bias[None], np.moveaxis(products, 2, 0)]).reshape(-1, op.bias.size)
    if isinstance(op, ops.Dense) or op.casts_products:
        terms = _cast(terms, accumulator)
        if accumulator.overflow is Overflow.WRAP:
            # Wrapping sums are the same in any order, so they can be a tree.
            return _cast(np.asarray(_symbols(terms, x[0]).sum(axis=0)).ravel(), accumulator)
    total = _cast(terms[0], accumulator)
    for term in terms[1:]:
        total = _cast(total + term, accumulator)
    return total


def _look_up(table: ops.LookupTable, value: FVariable, input_step: float) -> FVariable:
    count = 1 if value.low == value.high else round((value.high - value.low) / value.step) + 1
    codes = np.rint(np.linspace(value.low, value.high, count) / input_step).astype(np.int64)
    # alkaid's ranges can be looser than ours; the entries outside ours are never read.
    entries = table.values.take(codes - table.first_code, mode="clip") * 2.0**-table.fraction
    return FVariable.from_const(entries[0], value.hwconf) if count == 1 else value.lookup(entries)
