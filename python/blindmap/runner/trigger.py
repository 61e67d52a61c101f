"""A whole trigger as one graph: from a design's own inputs to a bit for each threshold."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from blindmap.errors import InputError
from blindmap.graph import Format, Graph, Node, ops
from blindmap.graph.model import MAX_PORT_WIDTH
from blindmap.graph.ranges import analyse
from blindmap.graph.read.layer import NodeMaker
from blindmap.runner.fixed_scaling import FixedScaling
from blindmap.runner.score import ScoreRule

# A model's own layers are not named so.
RAW, SCALING, SCORE, DECISIONS = "raw inputs", "input scaling", "trigger score", "trigger decisions"


@dataclass(frozen=True, eq=False)
class WholeTrigger:
    """Its outputs are the network's, then any score that is not its only output, then any decisions."""

    network: Graph
    scaling: FixedScaling | None
    score: ScoreRule | None
    thresholds: tuple[int, ...]
    port: Format | None = None
    """Of every input, where that is not the scaling's port or the network's own."""
    names_score: bool = False
    """Whether a score that is one of several outputs is given again, even with no threshold."""

    @property
    def gives_score(self) -> bool:
        if not self.score or self.score.kind == "error":
            return False
        is_asked = bool(self.thresholds) or self.names_score
        return self.score.kind == "squares" or (is_asked and self.network.output_size > 1)

    @cached_property
    def graph(self) -> Graph:
        """`network` itself, if there is nothing to add."""
        if not (self.scaling or self.port or self.gives_score or self.thresholds):
            return self.network
        nodes = self.input_nodes() or list(self.network.inputs)
        nodes += [node for node in self.network.nodes if node not in self.network.inputs]
        added = self.add_decision(nodes)
        return Graph(tuple(nodes), (*self.network.output_names, *added))

    def results(self, outputs: np.ndarray) -> np.ndarray:
        """All its outputs, from the network's, by the design's own rule and not by `graph`."""
        if not (self.gives_score or self.thresholds):
            return outputs
        assert self.score
        scores = self.score(outputs, outputs)[:, None]
        decisions = scores >= np.multiply(self.thresholds, self.score.step(self.network))
        return np.hstack([outputs, *([scores] if self.gives_score else []), decisions])

    def input_nodes(self) -> list[Node]:
        """From the port to the network's inputs, which become casts. None if the port is the network's."""
        scaling = self.scaling
        if not (port := self.port or (scaling and scaling.port_format)):
            return []
        nodes = [x := Node(RAW, ops.Input(), (), (self.network.input_size,), port)]
        make, order = NodeMaker(SCALING, nodes), np.arange(x.size)
        if scaling:
            x, parts = x if port == scaling.port_format else make.cast(x, scaling.port_format), []
            for each in scaling.groups:
                means = make.constant(each.means, each.centred.fraction, len(each.columns))
                centred = make.add(make.gathered(x, np.array(each.columns)), means, True, each.centred)
                parts.append(make.scaled(centred, each.gains, each.gain.fraction, each.result))
            x, order = reduce(make.joined, parts), np.argsort([n for g in scaling.groups for n in g.columns])
        for node, span in self.network.input_columns:
            operand = make.gathered(x, order[span])
            nodes.append(replace(node, op=ops.Cast(), inputs=(operand.name,)))
        return nodes

    def add_score(self, nodes: list[Node]) -> Node:
        """Append the score to `nodes`, which have the network's outputs."""
        assert self.score
        if self.score.kind == "squares":
            x = reduce(NodeMaker(f"{SCORE} inputs", nodes).joined, self.network.outputs)
            bounds, fraction = analyse(self.network), 2 * x.format.fraction
            spans = [bounds[node.name].result.at(x.format.fraction) for node in self.network.outputs]
            most = sum((np.maximum(-span.low, span.high) ** 2).sum() for span in spans)
            to = Format(False, max(int(most).bit_length(), 1) - fraction, fraction)
            if to.width > MAX_PORT_WIDTH:
                raise InputError(f"The score needs {to.width} bits. Give the outputs a narrower precision.")
            nodes.append(Node(SCORE, ops.Dot(x.size), (x.name, x.name), (1,), to))
        else:
            x, span = next(each for each in self.network.output_columns if self.score.output < each[1].stop)
            chosen = ops.Gather(np.array([self.score.output - span.start]))
            nodes.append(Node(SCORE, chosen, (x.name,), (1,), x.format))
        return nodes[-1]

    def add_decision(self, nodes: list[Node]) -> list[str]:
        """Append the score and the decisions to `nodes`. Returns the names of those that are outputs."""
        if not (self.gives_score or self.thresholds):
            return []
        make, score = NodeMaker(DECISIONS, nodes), self.add_score(nodes)
        if self.thresholds:
            count, to = len(self.thresholds), score.format
            edges = np.clip(self.thresholds, -(1 << to.width), 1 << to.width)
            below = make.below(
                make.gathered(score, np.zeros(count, int)), make.constant(edges, to.fraction, count)
            )
            operands = below.name, make.constant(1, 0, count).name
            nodes.append(Node(DECISIONS, ops.Add(), operands, (count,), Format(False, 1, 0)))
        return [*([SCORE] if self.gives_score else []), *([DECISIONS] if self.thresholds else [])]
