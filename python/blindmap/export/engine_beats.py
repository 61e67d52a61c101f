"""The scaling before the folded engine and the decision after it, as graphs with a beat for each value."""

from dataclasses import replace

from blindmap.errors import InputError
from blindmap.graph import Format, Graph, Node, Overflow, Rounding, ops
from blindmap.runner.trigger import WholeTrigger

BEAT_BITS = 32


def graphs_around(trigger: WholeTrigger) -> dict[str, Graph]:
    """`scaler` and `decider`, where the trigger has them."""
    network, graphs = trigger.network, {}
    if nodes := trigger.input_nodes():
        graphs["scaler"] = _in_beats(nodes, [node.name for node in network.inputs])
    nodes = [replace(node, op=ops.Input(), inputs=()) for node in network.outputs]
    if added := trigger.add_decision(nodes):
        graphs["decider"] = _in_beats(nodes, [*network.output_names, *added])
    return graphs


def _in_beats(nodes: list[Node], outputs: list[str]) -> Graph:
    made: list[Node] = []
    for node in nodes:
        if isinstance(node.op, ops.Input):
            made.append(replace(node, name=f"{node.name} (taken)", format=_beat(node)))
            plain = replace(node.format, rounding=Rounding.TRN, overflow=Overflow.WRAP)
            node = replace(node, op=ops.Cast(), inputs=(made[-1].name,), format=plain)
        made.append(node)
    given = {node.name: node for node in nodes}
    beats = [Node(f"{x} (given)", ops.Cast(), (x,), given[x].shape, _beat(given[x])) for x in outputs]
    return Graph((*made, *beats), tuple(node.name for node in beats))


def _beat(node: Node) -> Format:
    if node.format.width + (not node.format.signed) > BEAT_BITS:
        raise InputError(
            f"The engine's streams carry {BEAT_BITS} bits a value, and {node.name!r} is "
            f"{node.format}. Give it "
            "a narrower type, or deploy with --rtl unrolled."
        )
    return Format(True, BEAT_BITS - 1 - node.format.fraction, node.format.fraction)
