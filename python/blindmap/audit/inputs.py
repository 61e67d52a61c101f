"""What a design's formats do to these events: its overflows, and the inputs that it ignores or clips."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from blindmap.audit.part import AuditPart, counted
from blindmap.deploy.overflows import overflow_json, overflow_table, overflow_warnings
from blindmap.emulation import count_overflows
from blindmap.emulation.inspection import clipped_inputs
from blindmap.graph import Graph
from blindmap.graph.influence import ignored_inputs
from blindmap.labels import listing
from blindmap.report import Section, Table

MAX_INPUTS_SHOWN = 60
METHOD = (
    "An input is ignored if no output depends on it for any event: all its weights are 0, or its bits are "
    "dropped. It is clipped if it saturates or wraps before it is mixed with another input."
)


def inspect_inputs(name: str, graph: Graph, rows: np.ndarray, inputs: Sequence[str]) -> AuditPart:
    """`inputs` names the columns of (events, inputs) `rows`."""
    overflows, ignored = count_overflows(graph, rows), ignored_inputs(graph)
    clipped = [each for each in clipped_inputs(graph, rows) if each.column not in ignored]
    unread, cut = [inputs[column] for column in ignored], [inputs[each.column] for each in clipped]
    ignores = f"ignores {len(unread):,} of its {len(inputs):,} inputs" + f" ({listing(unread)})" * bool(
        unread
    )
    clips = f"clips {len(cut):,} ({listing(cut)})" if cut else "clips none"
    lines = [
        (inputs[c.column], f"{c.events:,}", c.how, c.layer, f"{c.least:g} to {c.greatest:g}")
        for c in clipped[:MAX_INPUTS_SHOWN]
    ]
    title = "Clipped inputs" + f": the first {MAX_INPUTS_SHOWN}" * (len(clipped) > MAX_INPUTS_SHOWN)
    tables = [Table(title, ("input", "events", "how", "layer", "values clipped"), lines)] * bool(lines)
    tables += [overflow_table(hit) for hit in [[c for c in overflows if c.wraps + c.saturations]] if hit]
    every = overflow_table(overflows)
    return AuditPart(
        {
            "overflows": overflow_json(overflows),
            "ignored_inputs": unread,
            "clipped_inputs": [{"input": inputs[each.column], **asdict(each)} for each in clipped],
        },
        [f"{name} {ignores}, and on these {counted(len(rows))} it {clips}."],
        [f"{name}: {each}" for each in overflow_warnings(overflows)],
        [
            Section(
                f"Inputs and overflows: {name}",
                [METHOD, f"Ignored: {', '.join(unread) or 'none'}.", *tables[: bool(lines)], every],
            )
        ],
        [Table(f"{name}: {each.title.partition(' (')[0]}", each.header, each.rows) for each in tables],
    )
