"""One audit, from its options to its files."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.audit.answers import answer
from blindmap.audit.census import Census
from blindmap.audit.constructed import construct_events
from blindmap.audit.deployed import scaling_of
from blindmap.audit.designs import Audited, open_designs
from blindmap.audit.events import AuditEvents, load_events, standardized
from blindmap.audit.globs import expand
from blindmap.audit.inputs import inspect_inputs
from blindmap.audit.many_files import score_files
from blindmap.audit.options import AuditOptions
from blindmap.audit.part import AuditPart, short_names
from blindmap.audit.recorded import READINGS, compare_recorded
from blindmap.audit.report import RESULTS, Audit, stages_part, write_audit
from blindmap.audit.stages import StageAudit, audit_stages
from blindmap.audit.versions import Version, compare_versions, level1_bits
from blindmap.audit.versions_changes import share
from blindmap.data.sample import REFERENCE_NAMES
from blindmap.deploy.questions import Questions, require_classes
from blindmap.discriminant import CHOICES
from blindmap.emulation.events import require_numbers
from blindmap.errors import InputError
from blindmap.files import Outputs, forcing, require_cache, sole_use
from blindmap.labels import find
from blindmap.report import Section, Table
from blindmap.report.wording import percent
from blindmap.toolchain.process import DEFAULT_THREADS

Paths = str | Path | Iterable[str | Path]
_RECORDED_NAMES = ("data", "zerobias", "minbias", "dijet")


def audit_folders(
    folders: Paths, out: str | Path = "build/audit", *, data: Paths = (), force: bool = False, **options: Any
) -> Audit:
    """Do what `blindmap audit` does. If stages differ, the result's `failure` says where.

    The folders' C++ and RTL are compiled, so their code runs. `options` are the command's. `vendor`,
    `config`, `threshold` and `recorded` are one value, or a list with one for each folder. `data` may
    hold globs, and `workers` or `scheduler` spreads its files over processes.
    """
    for name in ("vendor", "config", "threshold", "recorded", "stage"):
        options[name] = [",".join(map(str, _listed(each))) for each in _listed(options.get(name))]
    menu, options["questions"] = options.pop("menu_names", None), Questions.taken_from(options)
    given, patterns = (tuple(map(Path, _listed(each))) for each in (folders, data))
    files, options["globbed"] = expand(patterns)
    options = {"threads": DEFAULT_THREADS, "menu_names": menu and Path(menu)} | options
    return audit(AuditOptions(given, Path(out), files, **options), force)


def _listed(value: Any) -> list[Any]:
    return [] if value is None else [value] if isinstance(value, str | Path | int | float) else list(value)


def audit(options: AuditOptions, force: bool = False) -> Audit:
    """Check what can be checked quickly, then run every stage. `force` replaces results edited by hand."""
    with forcing(force):
        outputs = Outputs(options.out, RESULTS, "audit")
        outputs.check()
        require_cache()
        designs = open_designs(options)
        versions = sum(each.is_version for each in designs)
        is_compared = versions > 1 or options.questions.are_asked
        for each in designs:
            _require_score(each, options, is_compared)
        with sole_use(options.out):
            events, census = (score_files if options.goes_by_file else _load)(options, designs, is_compared)
            require_classes(options.questions, len(census.sizes))
            reference = _reference(census, options.reference) if is_compared else None
            for each in designs:
                _require_fit(each, events, census)
            with outputs.replacing():
                results = [audit_stages(each, events, census, options) for each in designs]
                parts = [_parts(result, events, census, options) for result in results]
                compared = [result for result in results if result.audited.is_version]
                changes = _changes(compared, census, reference) if reference and versions > 1 else None
                answers = None
                if reference and options.questions.are_asked:
                    answers = answer(options.questions, compared, census, reference)
                return write_audit(options.out, results, parts, changes, answers, census)


def _load(options: AuditOptions, designs: Sequence[Audited], _: bool) -> tuple[AuditEvents, Census]:
    events = load_events(options, designs)
    columns = events.columns(events.rows(designs[0].design), options.questions, options.data)
    return events, Census(events.origin, events.sizes, events.level1, *columns)


def _require_score(audited: Audited, options: AuditOptions, is_compared: bool) -> None:
    design, graph = audited.design, audited.design.graph
    if is_compared or audited.thresholds:
        if graph.output_size > 1 and not (options.score or getattr(design, "summary", {}).get("score")):
            raise InputError(f"{design.name} has {graph.output_size} outputs. Give --score: {CHOICES}.")
        audited.rule.step(graph)


def _require_fit(audited: Audited, events: AuditEvents, census: Census) -> None:
    require_numbers(events.rows(audited.design), audited.design.graph)
    recorded = [each for each in census.level1.values() if each.has_bits]
    if audited.bits and not recorded:
        raise InputError("--recorded is given, and the data have no recorded trigger bits.")
    for each in recorded:
        for bit in audited.bits:
            each.bit_name(bit)


def _reference(census: Census, wanted: str | None) -> str:
    """The class whose rate counts: the one asked for, or one that is named as ordinary events are."""
    short = short_names(census.sizes)
    if wanted:
        names = {alias: name for name, alias in short.items()} | {name: name for name in short}
        return names[find(wanted, names, "class")]
    for word in (*REFERENCE_NAMES, *_RECORDED_NAMES):
        if len(named := [name for name in short if word in short[name].casefold()]) == 1:
            return named[0]
    if len(short) > 1:
        raise InputError(f"Which class sets the rate? Give --reference with one of: {', '.join(short)}.")
    return next(iter(short))


def _codes(audited: Audited, scores: np.ndarray) -> np.ndarray:
    return np.rint(scores / audited.rule.step(audited.design.graph)).astype(np.int64)


def _parts(result: StageAudit, events: AuditEvents, census: Census, options: AuditOptions) -> list[AuditPart]:
    audited, design, parts = result.audited, result.audited.design, [stages_part(result)]
    scored = census.scored.get(design.name)
    if audited.bits:
        readings = {"half": result.all_scores, **(scored.readings if scored else {})}
        for reading in READINGS.keys() - readings.keys():
            rows = events.rows(design, reading)
            readings[reading] = audited.rule(rows, design.predict(rows, "hls", options.threads))
        codes = {reading: _codes(audited, scores) for reading, scores in readings.items()}
        pairs = list(zip(audited.thresholds, audited.bits, strict=True))
        part = compare_recorded(design.name, codes, pairs, census.level1)
        parts.append(replace(part, summary={"recorded": part.summary}))
    if audited.thresholds:
        parts.append(_kept(result, census))
    if not design.hls.unread:
        parts.append(inspect_inputs(design.name, design.graph, result.rows, events.input_names(design)))
        if audited.thresholds and not result.failures:
            more = standardized(scored.highest, scaling_of(design)) if scored else None
            names = events.input_names(design)
            parts.append(construct_events(result, min(audited.thresholds), names, options.threads, more))
    return parts


def _kept(result: StageAudit, census: Census) -> AuditPart:
    audited, short = result.audited, short_names(census.sizes)
    name, step, scores = audited.design.name, audited.rule.step(audited.design.graph), result.all_scores
    # Against a Python float, float32 scores would be compared in float32.
    counts = [
        (
            threshold,
            each,
            int(np.count_nonzero(scores[span] >= np.float64((threshold - 0.5) * step))),
            census.sizes[each],
        )
        for threshold in audited.thresholds
        for each, span in census.spans.items()
    ]
    rows = [(t, f"{t * step:g}", short[c], f"{k:,} of {n:,}", percent(share(k, n))) for t, c, k, n in counts]
    table = Table(f"Events that {name} keeps", ("Threshold", "As a score", "Class", "Kept", "Share"), rows)
    kept = [dict(zip(("threshold", "class", "kept", "events"), row, strict=True)) for row in counts]
    sections = [Section(f"Thresholds: {name}", [table])]
    return AuditPart({"score_step": step, "thresholds": kept}, [], [], sections, [table] * (not audited.bits))


def _changes(results: Sequence[StageAudit], census: Census, reference: str) -> AuditPart:
    versions = [
        Version(r.audited.design.name, _codes(r.audited, r.all_scores), r.audited.thresholds) for r in results
    ]
    kinematics = {name: census.columns[name] for name in census.searched if census.level1}
    bits = level1_bits(census.level1)
    recorded = [each for each in census.level1.values() if each.has_bits]
    own = [each.bit_name(bit) for result in results for bit in result.audited.bits for each in recorded]
    are_vectors = any(each.numbered for each in recorded)
    return compare_versions(versions, census.labels, reference, kinematics, bits, own, are_vectors)
