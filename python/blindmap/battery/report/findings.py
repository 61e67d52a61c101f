"""What a run shows, and what to bear in mind, in sentences."""

from blindmap.battery.report.records import UNCONVERGED, Record, real, where
from blindmap.metrics.rates import FEW_TAIL_EVENTS


def null_controls(summary: Record) -> dict[str, int]:
    """Of the float selectors, how many have a null AUC that covers 0.5, and a null rate that covers alpha."""
    alpha = max(summary["alphas"])
    nulls = where(summary["cells"], partner="null", stage="float", alpha=alpha)
    return {
        "selectors": len(nulls),
        "auc": sum(cell["auc_ci"][0] <= 0.5 <= cell["auc_ci"][1] for cell in nulls),
        "rate": sum(cell["detection_ci"][0] <= alpha <= cell["detection_ci"][1] for cell in nulls),
    }


def findings(summary: Record) -> list[str]:
    alpha, null = max(summary["alphas"]), null_controls(summary)
    cells = real(where(summary["cells"], stage="float", alpha=alpha))
    inverted = [cell for cell in cells if cell["auc_ci"][1] < 0.5]
    labels: dict[str, list[str]] = {}
    for label, judged in summary["hypotheses"].items():
        labels.setdefault(judged["verdict"], []).append(label)
    found = [
        " ".join(f"{verdict.capitalize()}: {', '.join(each)}." for verdict, each in labels.items()),
        f"{len(inverted)} of {len(cells)} selectors and directions are inverted: they rank the signal as "
        "less anomalous than their own background.",
        f"On its own class, the AUC's interval covers 0.5 for {null['auc']} of {null['selectors']} "
        f"selectors, and the rate's covers {alpha:g} for {null['rate']}. About 95% should, "
        "though selectors of one reference share events and so miss together.",
    ]
    counts = []
    for stage in ("emulator", "hls", "rtl"):
        if checked := where(summary["agreement"], stage=stage):
            wrong, events = (sum(each[name] for each in checked) for name in ("mismatches", "events"))
            counts.append(f"{stage} {wrong:,} of {events:,} (cells: {len(checked):,})")
    if counts:
        found.append(f"Scores that differ from the quantized stage's: {'; '.join(counts)}.")
    return found


def faults(summary: Record) -> list[str]:
    """What makes the command fail."""
    found = []
    if failures := summary["failures"]:
        first = failures[0]
        found.append(
            f"{len(failures):,} of the tasks failed, and their cells are missing; the same command "
            f"tries them again. The first is {first['task']}: {first['reason']}"
        )
    if wrong := sorted({each["stage"] for each in summary["agreement"] if each["mismatches"]}):
        found.append(f"Scores of stage {' and '.join(wrong)} differ from the quantized model's.")
    return found


def notes(summary: Record) -> list[str]:
    found = []
    if not summary["registered"]:
        found.append(
            f"Amended: these are not the results of the registered plan, {summary['registered_hash']}. "
            "Read the verdicts as exploratory."
        )
    if any("simulated" in each["origin"] for each in summary["data"]):
        found.append(
            "The events are simulated, with no detector. No figure is a deployed trigger's efficiency."
        )
    if unconverged := where(summary["convergence"], converged=False):
        found.append(
            f"{len(unconverged)} of {len(summary['convergence'])} trainings with a diagnostic did not "
            f"converge. They are marked {UNCONVERGED} and left out of the verdicts."
        )
    if (seeds := len(summary["seeds"])) < 5:
        effect = "leave out the noise of training" if seeds == 1 else "are wide"
        found.append(f"With {seeds} seed{'s' if seeds > 1 else ''}, intervals {effect}.")
    fewest = min(each["calibration"] for each in summary["data"] if "calibration" in each)
    if (tail := int(fewest * min(summary["alphas"]))) < FEW_TAIL_EVENTS:
        found.append(
            f"At a rate of {min(summary['alphas']):g}, some thresholds rest on only {tail} of the events."
        )
    if where(summary["agreement"], stage="rtl"):
        found.append("The RTL is built from hls4ml's graph with open tools, not by Vitis.")
    return found
