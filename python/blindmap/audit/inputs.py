"""What a design's formats do to these events: its overflows, and the inputs that it ignores or clips."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from blindmap.audit.part import AuditPart, counted
from blindmap.data.scaling import Scaling
from blindmap.design import Design
from blindmap.emulation import count_overflows
from blindmap.emulation.inspection import ClippedInput, clipped_inputs
from blindmap.graph.influence import ignored_inputs
from blindmap.labels import listing
from blindmap.questions.overflows import overflow_json, overflow_table, overflow_warnings
from blindmap.report import Section, Table

MAX_INPUTS_SHOWN = 60
METHOD = (
    "An input is ignored if no output depends on it for any event: all its weights are 0, or its bits are "
    "dropped. It is clipped if it saturates or wraps before it is mixed with another input."
)


def inspect_inputs(design: Design, events: np.ndarray, inputs: Sequence[str]) -> AuditPart:
    """`inputs` names the columns of the (events, inputs) `events`."""
    name, graph, rows = design.name, design.graph, design.runner.network_rows(events)
    overflows, ignored = count_overflows(graph, rows), ignored_inputs(graph)
    clipped = [
        _unscaled(each, design.scaling) for each in clipped_inputs(graph, rows) if each.column not in ignored
    ]
    unread, cut = [inputs[column] for column in ignored], [inputs[each.column] for each in clipped]
    ignores = f"ignores {len(unread):,} of its {len(inputs):,} inputs"
    if unread:
        ignores += f" ({listing(unread)})"
    clips = f"clips {len(cut):,} ({listing(cut)})" if cut else "clips none"
    lines = [
        (inputs[c.column], f"{c.events:,}", c.how, c.layer, f"{c.least:g} to {c.greatest:g}")
        for c in clipped[:MAX_INPUTS_SHOWN]
    ]
    title = "Clipped inputs" if len(lines) == len(clipped) else f"Clipped inputs: the first {len(lines)}"
    clip_tables = (
        [Table(title, ("input", "events", "how", "layer", "values clipped"), lines)] if lines else []
    )
    hit = [count for count in overflows if count.wraps + count.saturations]
    tables = [*clip_tables, overflow_table(hit)] if hit else clip_tables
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
                [METHOD, f"Ignored: {', '.join(unread) or 'none'}.", *clip_tables, overflow_table(overflows)],
            )
        ],
        [Table(f"{name}: {each.title.partition(' (')[0]}", each.header, each.rows) for each in tables],
    )


def _unscaled(clipped: ClippedInput, scaling: Scaling | None) -> ClippedInput:
    if not scaling:
        return clipped
    least, greatest = scaling.undo(np.array([[clipped.least], [clipped.greatest]]))[
        :, clipped.column
    ].tolist()
    return replace(clipped, least=least, greatest=greatest)
