"""The graph's meaning in exact fractions, one value at a time. Shares no arithmetic with the product."""

import math
from fractions import Fraction

import numpy as np

from blindmap.graph import ops

HALF = Fraction(1, 2)


def cast(value, to):
    scaled = Fraction(value) * Fraction(2) ** to.fraction
    sign = -1 if scaled < 0 else 1
    code = {
        "TRN": math.floor(scaled),
        "TRN_ZERO": math.trunc(scaled),
        "RND": math.floor(scaled + HALF),
        "RND_MIN_INF": math.ceil(scaled - HALF),
        "RND_INF": sign * math.floor(abs(scaled) + HALF),
        "RND_ZERO": sign * math.ceil(abs(scaled) - HALF),
        "RND_CONV": round(scaled),
    }[to.rounding]
    most = 2 ** (to.integer + to.fraction) - 1
    least = -most - 1 if to.signed else 0
    code = {
        "WRAP": (code - least) % (most - least + 1) + least,
        "SAT": min(max(code, least), most),
        "SAT_SYM": min(max(code, max(least, -most)), most),
        "SAT_ZERO": code if least <= code <= most else 0,
    }[to.overflow]
    return code * Fraction(2) ** -to.fraction


def real(code, fraction):
    return int(code) * Fraction(2) ** -fraction


def accumulate(terms, accumulator, cast_terms=True):
    if accumulator is None:
        return sum(terms)
    total = 0
    for term in terms:
        total = cast(total + (cast(term, accumulator) if cast_terms else term), accumulator)
    return total


def dense(op, x):
    rows = np.array(x, object).reshape(*op.bias.shape[:2], -1)
    for group, row, output in np.ndindex(op.bias.shape):
        weights = [real(code, op.weight_fraction) for code in op.weights[group, :, output]]
        bias = real(op.bias[group, row, output], op.bias_fraction)
        yield accumulate([bias, *(rows[group, row] * weights)], op.accumulator)


def evaluate(graph, event):
    """Every node's values for one event."""
    values = {
        node.name: [cast(float(x), node.format) for x in event[span]] for node, span in graph.input_columns
    }
    for node in graph.nodes:
        match node.op, [values[name] for name in node.inputs]:
            case ops.Input(), _:
                continue
            case ops.Constant() as op, []:
                exact = [real(code, op.fraction) for code in op.values]
            case ops.Concat(), [a, b]:
                exact = a + b
            case ops.Extreme(largest=largest), [a, b]:
                exact = map(max if largest else min, a, b)
            case ops.Cast(), [x]:
                exact = x
            case ops.Relu(), [x]:
                exact = [max(value, 0) for value in x]
            case ops.Gather(index=index), [x]:
                exact = [x[i] for i in index]
            case ops.Add(subtract=subtract), [a, b]:
                exact = [p - q if subtract else p + q for p, q in zip(a, b, strict=True)]
            case ops.LookupTable() as op, [x]:
                codes = [int(value / Fraction(graph[node.inputs[0]].format.step)) for value in x]
                exact = [real(op.values[code - op.first_code], op.fraction) for code in codes]
            case ops.Dense() as op, [x]:
                exact = dense(op, x)
            case ops.Dot() as op, [a, b]:
                products = (np.array(a, object) * b).reshape(-1, op.length)
                exact = [accumulate(terms, op.accumulator, op.casts_products) for terms in products]
        values[node.name] = [cast(value, node.format) for value in exact]
    return values


def predict(graph, events):
    traces = [evaluate(graph, event) for event in events]
    return np.array([[float(v) for name in graph.output_names for v in trace[name]] for trace in traces])
