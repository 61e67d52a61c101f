"""The output folder: never a stranger's files overwritten, never an old result beside a new design."""

from pathlib import Path

from blindmap.deployments.folder import GRAPH, GRAPH_RECORD, MODEL_FILES
from blindmap.files import Outputs
from blindmap.progress import log

DESIGN_FOLDERS = ("hls", "rtl")
RESULTS = (
    "origin.json",
    "summary.json",
    "scores.parquet",
    "report.html",
    "report_figures",
    "waves.vcd",
    *MODEL_FILES,
    GRAPH,
    GRAPH_RECORD,
    "synth",
)


def deployment_outputs(out: Path, *more: str, keep: Path | None = None) -> Outputs:
    """The results of a deployment, and `more`, but not `keep`: a model may be deployed where it lies."""
    names = [name for name in (*RESULTS, *more) if not keep or (out / name).resolve() != keep.resolve()]
    return Outputs(out, names, "deploy")


def clear_results(out: Path, keep: Path | None = None) -> None:
    """Call as the new design is written, so that a later failure leaves no result that looks current."""
    deployment_outputs(out, keep=keep).clear()
    retire_reports(out / "synth")


def clear_rtl(out: Path) -> None:
    """For a deployment that writes none: an earlier one's RTL must not pass for this design's."""
    if (out / "rtl").is_dir():
        Outputs(out / "rtl").clear()


def retire_reports(work: Path) -> None:
    """Rename the tools' reports that a killed run, or 0.1.0, left unlisted. They may be the user's."""
    for pattern in (
        "*/**/*.rpt",
        "*/**/*_csynth.xml",
        "*/**/csynth.xml",
        "*/**/*_results.log",
        "*_failure.txt",
    ):
        for report in list(work.glob(pattern)):
            log.warning("%s is from an earlier run. It now ends in .earlier.", report)
            report.rename(report.with_name(f"{report.name}.earlier"))
