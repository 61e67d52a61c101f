"""report.html for a DepthViT deployment."""

from blindmap.budget.result import HlsBudget
from blindmap.dqm.deploy import boxes, plots, tables
from blindmap.dqm.deploy.measures import Outcomes
from blindmap.dqm.deploy.sample import MapSample
from blindmap.dqm.evaluation import LIMIT_RATE
from blindmap.dqm.member import Member
from blindmap.report import Page, Plot, Section, Table


def deployment_page(
    summary: tables.Summary,
    outcomes: Outcomes,
    sample: MapSample,
    member: Member,
    failure: str | None,
    budget: HlsBudget | None,
) -> Page:
    notes = ["Scaling is done on the host. The network and the decision are in the firmware."]
    if sample.simulated:
        notes.insert(
            0, "The maps are simulated. These figures say nothing of the CMS detector or its monitoring."
        )
    if sample.expected is None:
        notes.append("There is no counting limit here: a file does not hold its counts' true means.")
    subtitle = (
        f"DepthViT with {summary['weights']:,} weights of {member.sizes.bits} bits, trained on "
        f"{len(sample.training):,} lumisections ({sample.source})"
    )
    sections = [_detection(summary, sample, member), _drift(summary, outcomes), _stages(summary)]
    if budget:
        section = budget.section()
        sections.append(Section(section.title, [tables.firmware_table(summary), *section.blocks]))
    findings = [*filter(None, [failure]), *tables.findings(summary, budget)]
    return Page(summary["model"], subtitle, notes, findings, sections)


def _detection(summary: tables.Summary, sample: MapSample, member: Member) -> Section:
    fault = f"{sample.detector.label(int(sample.faulty[0]))} at factor {plots.SHOWN_FACTOR:g}"
    return Section(
        "Faults found",
        [
            f"Each window of {sample.window} lumisections is judged clean, then with one random live channel "
            'multiplied by each factor. "No network" applies the same rule to the scaled input. The counting '
            f"limit knows each count's true mean, and is cut for {LIMIT_RATE:.0%} false alarms. The slow "
            "stages judge only the first windows, so their columns show agreement and measure no rate.",
            Plot("recall", plots.recall_by_factor(summary), "Recall, with 95% intervals."),
            *tables.detection_tables(summary),
            Plot(
                "window",
                plots.one_window(member, sample),
                f"The mean of one window, with {fault} (ringed), and the {member.scaling}-scaled network's "
                "reconstruction. Grey cells hold no live channel.",
            ),
        ],
    )


def _drift(summary: tables.Summary, outcomes: Outcomes) -> Section:
    caption = "The wider of the two scalings' gaps. Dashed lines are the threshold."
    blocks: list[str | Table | Plot] = [Plot("gap", plots.gap_scores(outcomes, summary["gap"]), caption)]
    if summary["drift"]:
        blocks += [
            "Drift is the recall lost between the float snapshot and the emulator, with its 95% interval, "
            "on the same windows. At float's cut, the emulator's false alarms move to "
            f"{summary['drift'][0]['fixed_alpha']:.1%}.",
            tables.drift_table(summary),
        ]
    else:
        blocks.append(
            f"There are too few windows to cut at {LIMIT_RATE:.0%} false alarms, so no drift is given."
        )
    return Section("From float to fixed point", blocks)


def _stages(summary: tables.Summary) -> Section:
    overflows = tables.overflow_table(summary)
    tests = summary["stages"].get("rtl", {}).get("cocotb_tests", ())
    kinds = dict.fromkeys(test.partition("/")[0].replace("_", " ") for test in tests)
    return Section(
        "Stages and firmware",
        [
            "Each stage runs both networks on every patch of its clean windows, and on every patch that a "
            "fault changes. The fixed-point stages share the emulator's statistics, and their residuals go "
            "through the bit-exact model of the firmware's decision. Cycles are for one lumisection "
            "through one network.",
            tables.stages_table(summary),
            *([tables.monitor_table(summary)] if summary["monitor"] else []),
            *([boxes.box_table(summary["boxes"])] if summary["boxes"] else []),
            *([f"All {len(tests)} cocotb tests passed: {'; '.join(kinds)}."] if tests else []),
            overflows if overflows.rows else "No layer saturated on the first clean windows.",
        ],
    )
