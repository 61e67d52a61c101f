"""That stages agree is a claim about particular files. It carries their digest, and lapses if they change."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from blindmap.errors import InputError
from blindmap.files import OWNER_MARK, Outputs, content_key, write_json
from blindmap.files.keys import file_digest
from blindmap.labels import listing
from blindmap.report import Page
from blindmap.report.page import amend_page

# Every sentence of a report that claims agreement has these words.
CLAIM_WORDS = "bit for bit"
# Scripts, test vectors and saved settings cannot change what the design computes.
_NO_LOGIC = (".tcl", ".sh", ".yml", ".dat", ".keras", ".toml")


def file_claim(files: Mapping[str, Path]) -> dict[str, Any]:
    """For a summary: `files` has each one's SHA-256, and `digest` stands for them all."""
    digests = {name: file_digest(files[name]) for name in sorted(files) if files[name].is_file()}
    return {"digest": content_key(json.dumps(digests)), "files": digests}


def named_from(folder: Path, files: Iterable[Path], prefix: str = "") -> dict[str, Path]:
    """By their paths within `folder`, so that a digest holds wherever that is moved."""
    inside = folder.resolve()
    return {
        prefix + (file.relative_to(inside).as_posix() if file.is_relative_to(inside) else file.name): file
        for file in (each.parent.resolve() / each.name for each in files)
    }


def design_files(deployment: Path) -> dict[str, Path]:
    """The C++ and RTL that we wrote there. Files that the user has added are in no stage."""
    marks = (
        m for depth in ("", "*/") for n in ("hls", "rtl") for m in deployment.glob(f"{depth}{n}/{OWNER_MARK}")
    )
    files = (mark.parent / name for mark in marks for name in Outputs(mark.parent).listed())
    return named_from(deployment, (file for file in files if file.suffix not in _NO_LOGIC))


def read_summary(deployment: Path) -> dict[str, Any]:
    path = deployment / "summary.json"
    try:
        summary = json.loads(path.read_bytes())
        summary["stages"].keys()
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is missing or damaged. Deploy the model again.") from error
    return summary


def seal(deployment: Path, summary: Mapping[str, Any]) -> dict[str, Any]:
    """Add the digest of the files to a finished deployment's summary and report. Returns the summary."""
    sealed = {**summary, **file_claim(design_files(deployment))}
    if (deployment / "summary.json").exists():
        publish(deployment, sealed)
    return sealed


def changed_files(deployment: Path, summary: Mapping[str, Any]) -> list[str]:
    """Those that are no longer as they were when the stages were compared."""
    claimed = summary.get("files", {})
    now = file_claim({name: deployment / name for name in claimed})["files"]
    return [name for name, digest in claimed.items() if now.get(name) != digest]


def publish(deployment: Path, summary: Mapping[str, Any], extra: Page | None = None) -> None:
    """Write the summary, and put into the report what its claim now covers, and `extra`."""
    extra, lapse = extra or Page(""), summary.get("lapsed")
    write_json(deployment / "summary.json", summary)
    notes = [f"The stages were compared on the files with digest {summary.get('digest')}."] * (not lapse)
    page = Page("", "", [*notes, *extra.notes], extra.findings, extra.sections)
    if (deployment / "report.html").exists():
        amend_page(deployment / "report.html", page, lapse and (CLAIM_WORDS, _lapse_in_words(lapse)))


def _lapse_in_words(lapse: Mapping[str, Any]) -> str:
    changed = f"{listing(lapse['files'])} changed since" if lapse["files"] else "it names no files"
    outcome = lapse["failure"] or f"Its stages agree, on {lapse['events']:,} events."
    return (
        f"The deployment's comparison of stages has lapsed: {changed}. The figures below are of the design "
        f"as it was then. The files as they are now, with digest {lapse['digest']}, were audited. {outcome}"
    )
