"""Rounded trees as a fixed-point graph: every cut at once, then the one leaf of each tree that they allow."""

import numpy as np

from blindmap.graph import Graph, Node, ops
from blindmap.graph.format import SIGN_TEST
from blindmap.graph.read.layer import NodeMaker, places
from blindmap.trees.rounding import RoundedTrees


def tree_graph(rounded: RoundedTrees) -> Graph:
    """A condition is -1 where it holds and 0 where it does not, so `and` is a maximum."""
    ensemble, score = rounded.model, rounded.score
    trees, outputs = ensemble.every_tree, len(ensemble.start)
    nodes = [x := Node("input", ops.Input(), (), (ensemble.features,), rounded.input)]
    make = NodeMaker("trees", nodes)

    fraction = max(rounded.input.fraction, rounded.threshold.fraction)
    cuts: dict[tuple[int, int, bool], int] = {}
    ways, values = [], []
    for tree in trees:
        edges = np.rint(np.ldexp(tree.threshold, fraction)).astype(np.int64) + ensemble.ties_go_left
        missing_left = tree.missing_left & (ensemble.missing is not None)
        number = {
            n: cuts.setdefault((tree.feature[n], edges[n], missing_left[n]), len(cuts))
            for n in tree.split_nodes.tolist()
        }
        paths = tree.paths()
        ways += [[2 * number[node] + (not left) for node, left in way] for way in paths.values()]
        values.append(np.rint(np.ldexp(tree.value[list(paths)], score.fraction)))

    features, edges, missing_left = np.array([*cuts] or [(0, 0, False)]).T
    left = make.below(make.gathered(x, features), make.constant(edges, fraction, len(edges)))
    if ensemble.missing is not None:
        absent = _equal(make, x, round(np.ldexp(ensemble.missing, x.format.fraction)))
        left = make.extreme(left, make.gathered(_negated(make, absent), features))
        left = make.extreme(left, make.gathered(absent, np.where(missing_left, features, -1)), largest=False)
    sides = make.gathered(make.joined(left, _negated(make, left)), places((2, left.size)).T)
    reached = make.constant(-1, 0, len(ways))
    for depth in range(max(map(len, ways))):
        # A leaf that lies higher repeats its last condition, and a tree that is one leaf has none.
        conditions = np.array([way[min(depth, len(way) - 1)] if way else -1 for way in ways])
        holds = make.gathered(sides, conditions, padding=-1)
        reached = make.extreme(reached, holds) if depth else holds

    leaves = np.array([len(each) for each in values])
    is_leaf = np.arange(leaves.max()) < leaves[:, None]
    weights, index = np.zeros(is_leaf.shape), np.zeros(is_leaf.shape, int)
    weights[is_leaf], index[is_leaf] = -np.concatenate(values), np.arange(leaves.sum())
    choose = ops.Dense(weights[..., None], score.fraction, np.zeros((len(trees), 1, 1)), score.fraction)
    each = make.part(choose, (make.gathered(reached, index),), len(trees), score)
    total = make.tree(each, places((len(ensemble.trees), outputs)).T, score)
    start = make.constant(make.codes(ensemble.start, score), score.fraction, outputs)
    total = make.add(total, start, to=score)
    if ensemble.scale != 1:
        total = make.scaled(total, make.codes([ensemble.scale], score), score.fraction, score)
    return Graph((*nodes, Node("score", ops.Cast(), (total.name,), (outputs,), score)), ("score",))


def _negated(make: NodeMaker, condition: Node) -> Node:
    return make.add(make.constant(-1, 0, condition.size), condition, subtract=True, to=SIGN_TEST)


def _equal(make: NodeMaker, x: Node, code: int) -> Node:
    below, at_most = (make.below(x, make.constant(code + n, x.format.fraction, x.size)) for n in (0, 1))
    return make.extreme(_negated(make, below), at_most)
