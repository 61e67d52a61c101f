"""Rounded trees as a fixed-point graph: every cut at once, then the one leaf of each tree that they allow."""

import numpy as np

from blindmap.graph import Graph, Node, ops
from blindmap.graph.format import SIGN_TEST
from blindmap.graph.read.layer import NodeMaker, places
from blindmap.trees.ensemble import LEAF
from blindmap.trees.rounding import RoundedTrees


def tree_graph(rounded: RoundedTrees) -> Graph:
    """A condition is -1 where it holds and 0 where it does not, so `and` is a maximum."""
    ensemble, score = rounded.model, rounded.score
    trees, outputs = ensemble.every_tree, len(ensemble.start)
    nodes = [x := Node("input", ops.Input(), (), (ensemble.features,), rounded.input)]
    make = NodeMaker("trees", nodes)

    fraction = max(rounded.input.fraction, rounded.threshold.fraction)
    cuts: dict[tuple[int, int], int] = {}
    ways, values = [], []
    for tree in trees:
        edges = np.rint(np.ldexp(tree.threshold, fraction)).astype(np.int64) + ensemble.ties_go_left
        splits = np.flatnonzero(tree.left != LEAF)
        number = {n: cuts.setdefault((tree.feature[n], edges[n]), len(cuts)) for n in splits.tolist()}
        paths = tree.paths()
        ways += [[2 * number[node] + (not left) for node, left in way] for way in paths.values()]
        values.append(np.rint(np.ldexp(tree.value[list(paths)], score.fraction)))

    features, edges = np.array([*cuts] or [(0, 0)]).T
    left = make.below(make.gathered(x, features), make.constant(edges, fraction, len(edges)))
    right = make.add(make.constant(-1, 0, left.size), left, subtract=True, to=SIGN_TEST)
    sides = make.gathered(make.joined(left, right), places((2, left.size)).T)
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
