"""What a design's formats do to these events: its overflows, and the inputs that it ignores or clips."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from blindmap.audit.part import AuditPart, counted
from blindmap.data.level1.events import LEVEL1_INPUT_NAMES, LEVEL1_INPUT_UNITS
from blindmap.data.scaling import Scaling
from blindmap.design import Design
from blindmap.emulation.inspection import ClippedInput, clipped_inputs
from blindmap.graph.influence import ignored_inputs
from blindmap.labels import listing
from blindmap.questions.overflows import Overflows, layer_names
from blindmap.report import Section, Table

MAX_INPUTS_SHOWN = 60
METHOD = (
    "An input is ignored if no output depends on it for any event: all its weights are 0, or its bits are "
    "dropped. It is clipped if it saturates or wraps before it is mixed with another input."
)


def inspect_inputs(
    design: Design, events: np.ndarray, inputs: Sequence[str], are_the_users: bool
) -> AuditPart:
    """`inputs` names the columns of the (events, inputs) `events`."""
    name, graph, rows = design.name, design.graph, design.runner.network_rows(events)
    overflows, ignored = Overflows.of(design, events, are_the_users), ignored_inputs(graph)
    layers, units = (
        layer_names(graph),
        LEVEL1_INPUT_UNITS if inputs is LEVEL1_INPUT_NAMES else design.inputs.units,
    )
    clipped = [
        replace(_unscaled(each, design.scaling), layer=layers[each.layer])
        for each in clipped_inputs(graph, rows)
        if each.column not in ignored
    ]
    unread, cut = [inputs[column] for column in ignored], [inputs[each.column] for each in clipped]
    ignores = f"ignores {len(unread):,} of its {len(inputs):,} inputs"
    if unread:
        ignores += f" ({listing(unread)})"
    clips = f"clips {len(cut):,} ({listing(cut)})" if cut else "clips none"
    lines = [
        (
            inputs[c.column],
            f"{c.events:,}",
            c.how,
            c.layer,
            f"{c.least:g} to {c.greatest:g} {units[c.column] if units else ''}".rstrip(),
        )
        for c in clipped[:MAX_INPUTS_SHOWN]
    ]
    title = "Clipped inputs" if len(lines) == len(clipped) else f"Clipped inputs: the first {len(lines)}"
    clip_tables = (
        [Table(title, ("input", "events", "how", "layer", "values clipped"), lines)] if lines else []
    )
    tables = [each for each in (*clip_tables, overflows.table(only_met=True)) if each.rows]
    return AuditPart(
        {
            "overflows": overflows.to_json(),
            "ignored_inputs": unread,
            "clipped_inputs": [{"input": inputs[each.column], **asdict(each)} for each in clipped],
        },
        [f"{name} {ignores}, and on these {counted(len(rows))} it {clips}."],
        [f"{name}: {each}" for each in overflows.warnings()],
        [
            Section(
                f"Inputs and overflows: {name}",
                [METHOD, f"Ignored: {', '.join(unread) or 'none'}.", *clip_tables, overflows.table()],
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
