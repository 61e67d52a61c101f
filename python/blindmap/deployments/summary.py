"""A comparison of stages records which files were tested, and is out of date once one of them changes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from blindmap.deployments.folder import design_files
from blindmap.files import write_json
from blindmap.files.digests import Digests
from blindmap.labels import listing
from blindmap.report import Page
from blindmap.report.page import amend_page

SUMMARY_FORMAT = 1
# Every sentence of a report that claims agreement has these words.
CLAIM_WORDS = "bit for bit"


def seal(deployment: Path, summary: Mapping[str, Any]) -> dict[str, Any]:
    """Add the digest of the files to a finished deployment's summary and report. Returns the summary."""
    sealed = {**summary, **Digests.of(design_files(deployment)).to_json()}
    if (deployment / "summary.json").exists():
        publish(deployment, sealed)
    return sealed


def publish(deployment: Path, summary: Mapping[str, Any], extra: Page | None = None) -> None:
    """Write the summary, and put into the report what its claim now covers, and `extra`."""
    extra, lapse = extra or Page(""), summary.get("lapsed")
    write_json(deployment / "summary.json", summary)
    notes = (
        []
        if lapse
        else [f"The stages were compared on the files with the joint hash {summary.get('digest')}."]
    )
    page = Page("", "", [*notes, *extra.notes], extra.findings, extra.sections)
    if (deployment / "report.html").exists():
        amend_page(
            deployment / "report.html", page, lapse and (CLAIM_WORDS, _outdated_in_words(lapse, summary))
        )


def _outdated_in_words(lapse: Mapping[str, Any], summary: Mapping[str, Any]) -> str:
    outcome = lapse["failure"] or f"Its stages agree, on {lapse['events']:,} events."
    audited = f"The files as they are now, with the joint hash {lapse['digest']}, were audited. {outcome}"
    if not lapse["files"] and "hls" in summary.get("skipped", ()):
        return f"The deployment did not run its C++. {audited}"
    changed = f"{listing(lapse['files'])} changed since" if lapse["files"] else "it names no files"
    return (
        f"The deployment's comparison of stages is out of date: {changed}. The figures below are "
        "of the design "
        f"as it was then. {audited}"
    )
