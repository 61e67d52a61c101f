"""One run of `prove`, from its options to its files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.data.event_files import event_blocks
from blindmap.deployments.result import Deployment
from blindmap.design import Design
from blindmap.errors import InputError
from blindmap.files import Outputs, forcing, require_not_input, sole_use, write_json
from blindmap.files.digests import Digests
from blindmap.files.globs import matching
from blindmap.labels import find
from blindmap.proof.outcome import DEFAULT_SECONDS, PROVED, Outcome, prove_each
from blindmap.proof.region import Region, require_few
from blindmap.proof.requirements import read_requirements
from blindmap.proof.views import ASSUMES, outcome_section, outcome_table
from blindmap.report import Page, write_page
from blindmap.sources.opening import convert

PROOF_FORMAT = 1
RESULTS = ("summary.json", "report.html", "report_figures")


@dataclass(frozen=True)
class Proof(Deployment):
    """What `prove` found. Its files are already written, and a notebook shows its report."""

    was_stopped: bool = False
    """Whether Ctrl-C left some requirements undecided."""


def prove_requirements(
    design: Any,
    requirements: str | Path,
    out: str | Path = "build/prove",
    *,
    data: str | Path | Iterable[str | Path] = (),
    lowest: str | None = None,
    time_limit: float = DEFAULT_SECONDS,
    force: bool = False,
    **options: Any,
) -> Proof:
    """Do what `blindmap prove` does. Unless every requirement is proved, the result's `failure` says which.

    `design` is a `Design`, or anything that `convert` opens with `options`, such as `score` and `config`.
    `time_limit` is in seconds, for each requirement.
    """
    if not 0 < time_limit < np.inf:
        raise InputError(f"--time-limit is in seconds, and above 0, not {time_limit:g}.")
    asked, out = read_requirements(Path(requirements)), Path(out)
    files = [
        file for each in ([data] if isinstance(data, str | Path) else data) for file in matching(Path(each))
    ]
    if isinstance(design, str | Path) and out.resolve().is_relative_to(Path(design).resolve()):
        raise InputError(f"A proof writes nothing into {design}. Choose an --out that lies outside it.")
    with forcing(force):
        (outputs := Outputs(out, RESULTS, "prove")).check()
        require_not_input(outputs.present(), [Path(requirements), *files])
        if not isinstance(design, Design):
            design = convert(design, events=partial(event_blocks, files, ()) if files else None, **options)
        elif any(options.values()):
            raise InputError(f"A Design is proved as it is. Give {', '.join(options)} to convert.")
        design.require_stage("emulator")
        design.score_step  # noqa: B018  A threshold needs a score that has codes.
        uses_data = any(each.others == "data" for each in asked)
        if files and not uses_data and not (design.precision and design.precision.formats):
            raise InputError('--data is given, and no requirement has others = "data". Leave it out.')
        events = _events(files, design) if files and uses_data else None
        regions = [Region(design, each, events) for each in asked]
        rising = (
            None
            if lowest is None
            else design.inputs.labels.index(find(lowest, design.inputs.labels, "input"))
        )
        if lowest is not None and not any(rising in each.ranges for each in regions):
            raise InputError(f"--lowest names {lowest}, and no requirement gives a range for it.")
        with sole_use(out), outputs.replacing():
            return _written(out, design, prove_each(regions, time_limit, rising))


def _events(files: Sequence[Path], design: Design) -> np.ndarray:
    count, blocks = event_blocks(files, (), design.inputs)
    require_few(count, design.inputs.size)
    return np.vstack([np.zeros((0, design.inputs.size)), *blocks])


def _written(out: Path, design: Design, outcomes: Sequence[Outcome]) -> Proof:
    failed = [each for each in outcomes if each.status != PROVED]
    summary = {
        "format": PROOF_FORMAT,
        "design": design.name,
        "proved": not failed,
        "score": str(design.score),
        "score_step": design.score_step,
        "input_names": list(design.inputs.labels),
        "requirements": [each.to_json() for each in outcomes],
        **(Digests.of(design.files).to_json() if design.files else {}),
        "versions": {"blindmap": metadata.version("blindmap")},
    }
    write_json(out / "summary.json", summary)
    findings, table = (
        [each.sentence() for each in sorted(outcomes, key=lambda x: x.status == PROVED)],
        outcome_table(outcomes),
    )
    sections = [outcome_section(each, number) for number, each in enumerate(outcomes, 1)]
    subtitle = f"{len(outcomes) - len(failed)} of {len(outcomes)} proved."
    page = Page(f"Requirements on {design.name}", subtitle, [ASSUMES], findings, sections)
    write_page(page, out / "report.html")
    failure = "\n".join(f"{each.name}: {each.status}." for each in failed) or None
    return Proof(
        summary,
        [table],
        findings,
        failure,
        out / "report.html",
        any(x.was_stopped for x in outcomes),
        plots=page.plots,
    )
