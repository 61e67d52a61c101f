"""Outcomes as a table, and as a page's sections."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from blindmap.proof.outcome import PROVED, Outcome
from blindmap.report import Plot, Section, Table

ASSUMES = (
    "A proof covers every rounding, saturation and wrap of the design's fixed-point graph, from the "
    "inputs to the "
    "comparison. That the C++ and the RTL compute this graph is what deploy and audit check."
)
PLOTTED_VALUES, PLOTTED_EVENTS = 96, 1024
MOST_LISTED = 200


def outcome_table(outcomes: Sequence[Outcome]) -> Table:
    rows = [
        (x.name, x.status, x.region.threshold, ", ".join(x.methods), f"{x.seconds:.1f}") for x in outcomes
    ]
    return Table("Requirements", ("requirement", "status", "threshold", "by", "seconds"), rows)


def outcome_section(outcome: Outcome, number: int) -> Section:
    inputs, event = (
        outcome.region.design.inputs,
        outcome.counterexample or (outcome.lowest and outcome.lowest.event_below),
    )
    blocks: list[str | Table | Plot] = [outcome.sentence()]
    blocks += [] if outcome.status == PROVED else [f"What was required: {outcome.claim()}."]
    if plot := _scores_plot(outcome, number):
        blocks.append(plot)
    if event:
        shown = [n for n, value in enumerate(event.inputs) if value or n in outcome.region.ranges][
            :MOST_LISTED
        ]
        rows = [
            (inputs.labels[n], f"{event.inputs[n]:.10g}", inputs.units[n] if inputs.units else "")
            for n in shown
        ]
        title = f"The event that scores {event.code}, less its zeros"
        blocks += [Table(title, ("input", "value", "unit"), rows)] if rows else []
    return Section(outcome.name, blocks)


def _scores_plot(outcome: Outcome, number: int) -> Plot | None:
    from blindmap.report.figures import COLOURS, drawing, new_figure, plain

    region, inputs = outcome.region, outcome.region.design.inputs
    along = next((n for n, (low, high) in region.ranges.items() if low < high), None)
    if outcome.lowest:
        region = region.from_the_bottom(along := inputs.labels.index(outcome.lowest.input))
    if along is None or outcome.was_stopped:
        return None
    size, design = region.question.ladders[along].size, region.design
    values = region.values(along, np.unique(np.linspace(0, size - 1, PLOTTED_VALUES).astype(np.int64)))
    events, codes = region.drawn(PLOTTED_EVENTS, np.random.default_rng(0))[0], []
    for value in values:
        events[:, along] = value
        codes.append(np.quantile(design.codes(design.scorer("emulator", 1).scores(events)), [0, 0.5, 1]))
    least, median, most = np.transpose(codes)

    @drawing
    def draw() -> Any:
        figure, (axes,) = new_figure(width=6.4)
        axes.fill_between(
            values, least, most, color=COLOURS[0], alpha=0.25, linewidth=0, label="range in a sample"
        )
        axes.plot(values, median, color=COLOURS[0], label="median")
        axes.axhline(region.threshold, color="black", linestyle="--", linewidth=1, label="threshold")
        if event := outcome.counterexample or (outcome.lowest and outcome.lowest.event_below):
            axes.plot(
                event.inputs[along], event.code, "o", color=COLOURS[2], label="counterexample", clip_on=False
            )
        if region.threshold > 0 and most.max() > 30 * region.threshold:
            axes.set_yscale("symlog", linthresh=region.threshold / 4)
        unit = f" [{inputs.units[along]}]" if inputs.units and inputs.units[along] else ""
        axes.set(xlabel=plain(inputs.labels[along] + unit), ylabel="score's code")
        axes.legend()
        return figure

    caption = (
        f"Scores of {PLOTTED_EVENTS:,} random events of the region at each value. The verdict does not "
        "rest on them."
    )
    return Plot(f"requirement-{number}", draw(), caption)
