"""One audit, from its options to its files. Only this module sees all the options."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

from blindmap.audit import events as event_sources
from blindmap.audit.answers import answer
from blindmap.audit.designs import distinct_names, stages_to_run
from blindmap.audit.file_task import FileReading
from blindmap.audit.gathering import AuditEvents
from blindmap.audit.menu import MenuDecisions, menu_decisions
from blindmap.audit.opening import first_screen
from blindmap.audit.options import NOT_GIVEN, AuditOptions
from blindmap.audit.part import AuditPart, short_names
from blindmap.audit.parts import design_parts, map_of, over_all_events, version_changes
from blindmap.audit.rates import measure_rates
from blindmap.audit.recorded import READINGS
from blindmap.audit.report import RESULTS, Audit, write_audit
from blindmap.comparison.proving import PROOF_SECONDS, PROVED_STAGES, prove_stages
from blindmap.comparison.result import Comparison
from blindmap.comparison.run import compare_with_cpp
from blindmap.data.event_files import event_blocks, is_open_data
from blindmap.data.level1.events import ORBIT_CROSSINGS
from blindmap.data.level1.open_data import OpenData
from blindmap.data.level1.prescales import ORBIT_HZ, Menu
from blindmap.data.sample import reference_class
from blindmap.deployments.folder import edited_files, inner_deployments, is_deployment
from blindmap.design import Design
from blindmap.emulation.events import require_numbers
from blindmap.errors import InputError
from blindmap.files import Outputs, forcing, require_cache, require_not_input, sole_use
from blindmap.files.globs import expand
from blindmap.labels import listing
from blindmap.metrics.rates import hertz
from blindmap.questions.rates import Questions, require_classes
from blindmap.sources.opening import convert
from blindmap.tasks import Store
from blindmap.toolchain.process import DEFAULT_THREADS

Paths = str | Path | Iterable[str | Path]
STORE_NAME = "scored"


def audit_folders(
    folders: Paths, out: str | Path = "build/audit", *, data: Paths = (), force: bool = False, **options: Any
) -> Audit:
    """Do what `blindmap audit` does. If stages differ, the result's `failure` says where.

    `folders` may also be saved models, or recipes of trained ones. Their C++ and RTL are compiled, so their
    code runs. `options` are the command's. `vendor`, `config`, `threshold` and `recorded` are one value, or a
    list with one for each folder. `data` may hold globs, and `workers` or `scheduler` spreads its files over
    processes.
    """
    for name in ("vendor", "config", "threshold", "recorded", "stage"):
        options[name] = [",".join(map(str, _listed(each))) for each in _listed(options.get(name))]
    for name in ("menu_names", "prescales"):
        options[name] = Path(options[name]) if options.get(name) else None
    options["replaces"], options["input_hz"] = _listed(options.get("replaces")), _input_rate(options)
    options["questions"] = Questions.taken_from(options)
    given, patterns = (tuple(map(Path, _listed(each))) for each in (folders, data))
    files, options["globbed"] = expand(patterns)
    opened = (OpenData(file, options.get("events")) for file in files if is_open_data(file))
    is_long = any(total > event_sources.SLOW_EVENTS for total in accumulate(map(len, opened)))
    options = {"threads": DEFAULT_THREADS, "is_long": is_long} | options
    with forcing(force):
        return _audit(AuditOptions(given, Path(out), files, **options))


def _input_rate(options: dict[str, Any]) -> float | None:
    """From `bunches` or `input_rate`. The questions get it too, if any of them is asked."""
    bunches = options.pop("bunches", None)
    if bunches is None:
        return float(hertz(options["input_rate"])) if options.get("input_rate") else None
    if options.get("input_rate"):
        raise InputError("Give --bunches or --input-rate, not both.")
    if bunches not in range(1, ORBIT_CROSSINGS + 1):
        raise InputError(f"--bunches counts the colliding bunches: 1 to {ORBIT_CROSSINGS:,}, not {bunches}.")
    if any(_listed(options.get(name)) for name in ("alpha", "rate", "by", "search", "menu")):
        options["input_rate"] = f"{bunches * ORBIT_HZ:.1f}Hz"
    return round(bunches * ORBIT_HZ, 1)


def _listed(value: Any) -> list[Any]:
    return [] if value is None else [value] if isinstance(value, str | Path | int | float) else list(value)


def _audit(options: AuditOptions) -> Audit:
    """Check what can be checked quickly, then run every stage."""
    outputs = Outputs(options.out, RESULTS, "audit")
    outputs.check()
    require_not_input(outputs.present(), [*options.data, options.menu_names, options.prescales])
    menu = Menu.read(options.prescales, options.prescale_column, options.replaces)
    require_cache()
    designs = _open(options)
    versions = [designs[source] for source in options.folders]
    if len(options.threshold) == 1 and len({x.score_step for x in versions if x.thresholds}) > 1:
        raise InputError(
            "These scores have different steps, so one code would be a different cut in each. Give "
            "--threshold once for each folder, or compare them at a --rate."
        )
    bits = {design.name: each for design, each in zip(versions, options.bits, strict=True) if each}
    stages, lacking = _stages(designs.values(), options)
    is_compared, questions = len(versions) > 1 or options.questions.are_asked, options.questions
    if is_compared:
        for design in versions:
            design.score_step  # noqa: B018  Rates need a score that has codes.
    has_points = any(design.thresholds for design in versions) or questions.are_asked
    asks_rates = bool(options.input_hz or options.prescales or options.replaces)
    if asks_rates and not has_points:
        raise InputError("A rate needs a working point. Give --threshold, or --rate to have one set.")
    if options.reference and not (has_points or is_compared):
        raise InputError(
            "--reference names the class whose rate counts. Give two folders, --threshold or --alpha."
        )
    if is_compared or has_points:
        questions = questions.weighted_as(options.data)

    with sole_use(options.out):
        reads_columns = is_compared or bool(questions.weight) or not options.goes_by_file
        events = _events(
            list(designs.values()), stages, bits, questions if reads_columns else None, menu, options
        )
        require_classes(Questions(by=questions.by, search=questions.search), len(events.sizes))
        reference = _reference(events, options.reference, is_compared or asks_rates)
        _require_fit(designs.values(), events, bits, bool(options.menu_names))
        fired = menu_decisions(menu, questions.menu, events)
        with outputs.replacing():
            comparisons = {
                design.name: _compare(
                    design, source, events, stages[design.name], lacking[design.name], options
                )
                for source, design in designs.items()
            }
            return _review(
                list(designs.values()),
                versions,
                comparisons,
                events,
                reference,
                fired,
                questions,
                bits,
                options,
            )


def _review(
    designs: Sequence[Design],
    versions: Sequence[Design],
    comparisons: Mapping[str, Comparison],
    events: AuditEvents,
    reference: str,
    menu: MenuDecisions,
    questions: Questions,
    bits: Mapping[str, Sequence[str]],
    options: AuditOptions,
) -> Audit:
    """Measure what the scores show, and write the files."""
    from blindmap.report.figures import coloured

    has_data, threads = bool(options.data), options.threads
    scores = {each.name: comparisons[each.name].firmware_scores for each in versions}
    with coloured(design.name for design in (*versions, *designs)):
        rates = measure_rates(versions, scores, events, reference, menu, questions, options.input_hz)
        maps = {
            x.name: map_of(x, comparisons[x.name], events, reference if has_data else None, threads)
            for x in versions
        }
        parts = [
            design_parts(x, comparisons[x.name], events, bits.get(x.name, ()), has_data, threads)
            for x in designs
        ]
        for design, own in zip(designs, parts, strict=True):
            own.append(AuditPart(rates.summaries.get(design.name, {"working_points": []}), [], [], [], []))
            own += [found.part] if (found := maps.get(design.name)) else []
        changes, spot, answers = None, None, [rates.part]
        is_weighted = len(versions) > 1 and bool(questions.weight)
        if len(versions) > 1:
            changes = version_changes(versions, scores, events, reference, menu.fired, questions)
        if (options.questions.are_asked or is_weighted) and len(events.sizes) > 1:
            asked = replace(questions, menu=menu.columns)
            part, spot = answer(asked, versions, scores, events, reference, menu.fired)
            answers.append(part)
        opening = first_screen(
            comparisons, rates, changes.studies[-1] if changes else None, maps, spot, events, has_data
        )
        return write_audit(
            options.out,
            designs,
            comparisons,
            parts,
            events,
            changes,
            answers,
            versions[-1].name,
            opening,
            menu.fired,
        )


def _open(options: AuditOptions) -> dict[Path, Design]:
    """A monitor's second network is audited too, though it is no version of the first."""
    if len({folder.resolve() for folder in options.folders}) < len(options.folders):
        raise InputError("A folder is given twice.")
    vendors = [each or (NOT_GIVEN if options.vendor else None) for each in options.each("vendor")]
    events = partial(event_blocks, options.data, ()) if options.data else None
    designs = {}
    for source, config, vendor, thresholds in zip(
        options.folders, options.each("config"), vendors, options.thresholds, strict=True
    ):
        if options.out.resolve().is_relative_to(source.resolve()):
            raise InputError(f"An audit writes nothing into {source}. Choose an --out that lies outside it.")
        if not source.exists():
            raise InputError(f"There is no folder {source}.")
        vendor = None if vendor == NOT_GIVEN and source.is_file() else vendor
        shared: dict[str, Any] = {"score": options.score, "rtl": options.rtl, "as_it_is": True}
        designs[source] = convert(
            source, config=config, vendor=vendor, thresholds=thresholds, events=events, **shared
        )
        designs |= {inner: convert(inner, config=config, **shared) for inner in inner_deployments(source)}
    for design, name in zip(designs.values(), distinct_names(list(designs)), strict=True):
        design.name = name
    return designs


def _stages(
    designs: Iterable[Design], options: AuditOptions
) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """By design: the stages that run, and those that this install cannot run."""
    of_rtl = (
        options.prove
        or options.rtl
        or options.rtl_events
        or options.vendor_events
        or any(options.each("vendor"))
    )
    stages, lacking = {}, {}
    for design in designs:
        if options.rtl:
            design.require_stage("rtl")
        stages[design.name], lacking[design.name] = stages_to_run(
            design, options.stage, bool(options.stage or of_rtl)
        )
    running = {stage for each in stages.values() for stage in each}
    if options.vendor_events and "vendor" not in running:
        raise InputError("--vendor-events is given, and there is no vendor's RTL. Name it with --vendor.")
    if options.prove and (bare := [name for name, each in stages.items() if not {*PROVED_STAGES} & {*each}]):
        raise InputError(f"--prove is given, and {bare[0]} has no rtl or vendor stage to prove.")
    if options.rtl_events and not {"rtl", "netlist"} & running:
        raise InputError("--rtl-events is given, and there is no rtl stage to run.")
    return stages, lacking


def _events(
    designs: Sequence[Design],
    stages: Mapping[str, Sequence[str]],
    bits: Mapping[str, Sequence[str]],
    questions: Questions | None,
    menu: Menu,
    options: AuditOptions,
) -> AuditEvents:
    size = designs[0].inputs.size
    if other := next((design for design in designs if design.inputs.size != size), None):
        raise InputError(f"{other.name} takes {other.inputs.size:,} numbers an event, not {size:,}.")
    if len({file.resolve() for file in options.data}) < len(options.data):
        raise InputError("A data file is given twice.")
    needs_words = any(
        "vendor" in stages[x.name] and x.stage("vendor").rtl.reads_global_trigger for x in designs
    )
    reading = FileReading(
        tuple(dict.fromkeys(x.inputs.as_level1() if needs_words else x.inputs for x in designs)),
        options.events,
        options.menu_names and options.menu_names.absolute(),
        keeps_words=needs_words,
        questions=questions,
        bits=tuple(bit for each in bits.values() for bit in each),
        menu=menu,
    )
    if not options.data:
        return event_sources.own_events(designs[0], reading)
    if not options.goes_by_file:
        return event_sources.held_events(options.data, reading)

    scorers, threads = {}, 1 if options.workers or options.scheduler else options.threads
    for design in designs:
        stage = "emulator" if "emulator" in stages[design.name] else "hls"
        if stage == "hls" and options.hls_events:
            raise InputError(
                f"{design.name} has no emulator stage, so its C++ scores every event. Leave out --hls-events."
            )
        scorers[design.name] = (
            design.scorer(stage, threads),
            list(READINGS) if design.name in bits else ["half"],
        )
    share = options.hls_events or max(
        event_sources.default_share(size), options.rtl_events or 1, options.vendor_events or 1
    )
    store = Store(options.out / STORE_NAME)
    return event_sources.scored_events(
        options.data, options.globbed, reading, scorers, share, store, options.workers or 0, options.scheduler
    )


def _require_fit(
    designs: Iterable[Design], events: AuditEvents, bits: Mapping[str, Sequence[str]], names_bits: bool
) -> None:
    if (bits or names_bits) and not any(each.has_bits for each in events.level1.values()):
        raise InputError("--recorded and --menu-names need Level-1 events with recorded bits. Give --data.")
    for design in designs:
        require_numbers(events.rows, design.graph)


def _reference(events: AuditEvents, wanted: str | None, is_needed: bool) -> str:
    """The class whose rate counts, if one stands out. A test vector also goes by its short name."""
    names = {alias: name for name, alias in short_names(events.sizes).items()}
    try:
        return wanted if wanted and wanted in events.sizes else names[reference_class(names, wanted)]
    except InputError:
        if wanted or is_needed:
            raise
        return ""


def _compare(
    design: Design,
    source: Path,
    events: AuditEvents,
    stages: Sequence[str],
    lacking: Sequence[str],
    options: AuditOptions,
) -> Comparison:
    shares = {"rtl": options.rtl_events, "netlist": options.rtl_events, "vendor": options.vendor_events}
    needs_rtl = bool(options.stage or options.rtl or options.rtl_events)
    comparison = compare_with_cpp(
        design, events.rows, stages, options.threads, shares, events.words, needs_rtl
    )
    if options.prove:
        prove_stages(design, comparison, events.rows, options.time_limit or PROOF_SECONDS)
    if is_deployment(source) and (edited := edited_files(source)):
        said = f"Changed since the deployment: {listing(edited)}."
        (comparison.faults if comparison.failures else comparison.notes).append(said)
    unavailable = ("emulator",) if options.stage else ("emulator", "rtl")
    comparison.notes += dict.fromkeys(design.absent[stage] for stage in unavailable if stage in design.absent)
    if lacking:
        comparison.notes.append(
            f"Skipped by the light install, and so not checked: {', '.join(lacking)}. "
            "Install it all: make setup."
        )
    return over_all_events(comparison, events, events.scored.get(design.name))
