"""Random graphs of every operation and mode, and events that probe their edges."""

from dataclasses import replace

import numpy as np

from blindmap.graph import Format, Graph, Node, Overflow, Rounding, ops
from blindmap.graph.ranges import analyse


def random_format(rng, widest, needed=2):
    """With about the `needed` integer bits, so that some values overflow but not all."""
    signed, width = bool(rng.random() < 0.8), int(rng.integers(2, widest + 1))
    integer = needed + int(rng.integers(-2, 2))
    return Format(signed, integer, width - signed - integer, rng.choice(Rounding), rng.choice(Overflow))


def random_graph(seed, widest=10):
    rng = np.random.default_rng(seed)
    size = 4
    nodes = [Node(f"in{i}", ops.Input(), (), (size,), random_format(rng, min(widest, 53))) for i in range(2)]

    def codes(*shape):
        most = 1 << int(rng.integers(1, min(widest, 40)))
        return rng.integers(-most, most, shape)

    def needed_bits(op, operands):
        probe = Node("probe", op, tuple(x.name for x in operands), (size,), Format(True, 1, 0))
        raw = analyse(Graph((*nodes, probe), ("probe",)))["probe"].raw
        return raw.magnitude.bit_length() - raw.fraction, raw.fraction

    for place in range(int(rng.integers(1, 5))):
        a, b = nodes[-1], rng.choice([node for node in nodes if node.size == size])
        fraction = int(rng.integers(0, widest))
        groups, rows = rng.choice([(1, 1), (2, 1), (1, 2), (2, 2)])
        each = size // (groups * rows)
        choices = [
            (ops.Cast(), [a]),
            (ops.Relu(), [a]),
            (ops.Gather(rng.integers(size, size=size)), [a]),
            (ops.Add(bool(rng.integers(2))), [a, b]),
            (ops.Dot(1), [a, b]),
            (ops.Dot(2, None, bool(rng.integers(2))), [a, b]),
            *[(ops.Dense(codes(groups, each, each), fraction, codes(groups, rows, each), 3), [a])] * 3,
        ]
        if a.format.width <= 8:
            choices.append((ops.LookupTable(codes(1 << a.format.width), fraction, a.format.min_code), [a]))
        choices.append((ops.Extreme(bool(rng.integers(2))), [a, b]))
        op, operands = choices[rng.integers(len(choices))]
        if isinstance(op, ops.Extreme):
            padding = ops.Constant(
                rng.integers(a.format.min_code, a.format.max_code + 1, 2), a.format.fraction
            )
            nodes += [
                Node(f"n{place}:padding", padding, (), (2,), a.format),
                Node(f"n{place}:padded", ops.Concat(), (a.name, f"n{place}:padding"), (6,), a.format),
                Node(
                    f"n{place}:some",
                    ops.Gather(rng.permutation(6)[:4]),
                    (f"n{place}:padded",),
                    (4,),
                    a.format,
                ),
            ]
            operands = [a, nodes[-1]]
        if isinstance(op, ops.Dot) and op.length == 2:
            twice = ops.Gather(rng.integers(size, size=2 * size))
            operands = [
                Node(f"n{place}:{i}", twice, (x.name,), (8,), x.format) for i, x in enumerate(operands)
            ]
            nodes += operands
        integer, finest = needed_bits(op, operands)
        lossless = Format(True, integer + 1, finest)
        if isinstance(op, ops.Dense | ops.Dot):
            narrow = random_format(rng, widest + 4, integer)
            wrapping = replace(lossless, integer=max(integer - 1, 1 - finest))
            op = replace(op, accumulator=rng.choice([None, lossless, narrow, narrow, wrapping]))
        keeps_all = lossless.width <= min(2 * widest, 53) and rng.random() < 0.3
        to = lossless if keeps_all else random_format(rng, min(widest, 53), integer)
        nodes.append(Node(f"n{place}", op, tuple(x.name for x in operands), (size,), to))
    return Graph(tuple(nodes), (nodes[-1].name,))


def edge_events(graph, count, seed=0):
    """On the grid, exactly half a step off it, anywhere, at the extremes, and outside the range."""
    rng = np.random.default_rng(seed)
    columns = []
    for node in graph.inputs:
        to, shape = node.format, (count, node.size)
        codes = rng.integers(to.min_code, to.max_code + 1, shape).astype(float)
        extremes = rng.choice([to.min_code, to.max_code], shape)
        kinds = [codes, codes + 0.5, codes + rng.random(shape), extremes, 3 * codes + 0.5]
        mixed = np.choose(rng.integers(len(kinds), size=(count, 1)), kinds)
        mixed[:2] = np.array([[to.max_code], [to.min_code]])[:count]
        columns.append(mixed * to.step)
    return np.hstack(columns)
