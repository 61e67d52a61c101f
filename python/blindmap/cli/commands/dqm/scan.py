import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from blindmap.cli.commands.dqm.learn import ExposureOption, HistogramOption, RepeatsOption, RunOption
from blindmap.cli.commands.dqm.store import StoreOption, WindowOption, if_stopped
from blindmap.cli.help import grouped
from blindmap.cli.output import ForceOption, JsonOption, conclude, print_blocks, print_json, print_line
from blindmap.progress import log
from blindmap.toolchain.process import cores

FAULTS_PRINTED = 20
GoodListOption = Annotated[
    Path | None, typer.Option(help="Write the good lumisections to this file, in CMS's JSON form.")
]
_FOLLOWED_KEYS = ("file", "verdict", "anomalous_windows", "alarm_windows", "stale", "error")


def scan(
    path: Annotated[
        Path, typer.Argument(metavar="RUN", help="A run file, or with --follow a folder of them.")
    ],
    store: StoreOption,
    out: Annotated[Path, typer.Option(help="The folder for each run's NAME.json and NAME.html.")] = Path(
        "build/scan"
    ),
    window: WindowOption = 5,
    rule: Annotated[
        Literal["calibrated", "gap"], typer.Option(help="The default rule, or the paper's.")
    ] = "calibrated",
    false_alarm_rate: Annotated[
        float | None, typer.Option(help="The share of good windows that the default rule may flag (0.005).")
    ] = None,
    gap: Annotated[float | None, typer.Option(help="The threshold of --rule gap, G0 (0.3).")] = None,
    histogram: HistogramOption = None,
    run: RunOption = None,
    repeats: RepeatsOption = "refuse",
    exposure: ExposureOption = None,
    fail_on: Annotated[
        Literal["warning", "alarm", "bad"] | None,
        typer.Option(help="Exit 1 on any verdict but good; on any alarm; or on the verdict bad."),
    ] = None,
    good_list: GoodListOption = None,
    page: Annotated[bool, typer.Option(help="Write the HTML page.")] = True,
    follow: Annotated[
        bool, typer.Option("--follow", help="Scan files as they arrive, and skip those done.")
    ] = False,
    idle: Annotated[
        float | None, typer.Option(min=0, help="Stop following after this many seconds with no file.")
    ] = None,
    poll: Annotated[
        float | None, typer.Option(min=0.01, max=86400, help="Seconds between looks at the folder (2).")
    ] = None,
    on_alarm: Annotated[
        str | None,
        typer.Option(
            help="With --follow, a command to run on new alarms. It reads them as JSON on its input."
        ),
    ] = None,
    threads: Annotated[int, typer.Option(min=1, help="Threads for the emulator.")] = min(cores(), 4),
    as_json: JsonOption = False,
    force: ForceOption = False,
) -> None:
    """Judge each window of a run, and name its faults. Faults set the exit status only with --fail-on."""
    from blindmap.dqm.monitor import follow as following
    from blindmap.dqm.monitor.alarms import AlarmCommand
    from blindmap.dqm.monitor.certification import fails
    from blindmap.dqm.monitor.options import ScanOptions, refuse_given
    from blindmap.dqm.monitor.results import dump
    from blindmap.dqm.monitor.scanner import Scanner
    from blindmap.dqm.monitor.store import MonitorStore
    from blindmap.dqm.readers.exposures import table_beside
    from blindmap.files import forcing, require_not_input, require_writable, write_json

    options: dict[str, Any] = {
        "rule": rule,
        "window": window,
        "false_alarm_rate": false_alarm_rate,
        "gap": gap,
    }
    options |= {"histograms": histogram or (), "run": run, "repeats": repeats, "threads": threads}
    if not follow:
        refuse_given("Only --follow waits for files", idle=idle, poll=poll, on_alarm=on_alarm)
        options["exposure"] = exposure
        if good_list:
            require_writable(good_list)
            require_not_input([good_list], [path, exposure, table_beside(path)])
            MonitorStore(store).require_outside(good_list)
        with if_stopped(f"{path} has no new result in {out}."), forcing(force):
            scanner = Scanner(MonitorStore(store), ScanOptions(**options))
            result = following.scan_to(scanner, path, out, page, spared=good_list)
        document = result.document
        if good_list:
            if not document["run"]:
                log.warning(
                    "%s has no run number, so %s lists none of it. An .npz can give one as `run`.",
                    path,
                    good_list,
                )
            write_json(good_list, document["good_lumisections"])
        if as_json:
            dump(document, sys.stdout)
        else:
            _print(document, result.written[-1])
        conclude([], [_failure(document)] if fail_on and fails(document, fail_on) else [])
        return
    refuse_given("dqm overview joins the good lumisections of many files", good_list=good_list)
    refuse_given("Each file that arrives has its own NAME.exposure.csv", exposure=exposure)
    scanner, files, failures = Scanner(MonitorStore(store), ScanOptions(**options)), [], []
    command = None if on_alarm is None else AlarmCommand(on_alarm, out)
    log.info("Following %s; results go to %s", path, out)
    with (
        forcing(force),
        suppress(KeyboardInterrupt),
        if_stopped(f"Finished files are saved in {out}; the same command resumes."),
    ):
        for document in following.follow(
            scanner, path, out, page, poll or following.POLL_SECONDS, idle, command
        ):
            files.append({key: document.get(key) for key in _FOLLOWED_KEYS})
            if fail_on and fails(document, fail_on):
                failures.append(_failure(document))
            if "error" in document:
                log.warning("%s", document["error"])
            elif not as_json:
                _print(document, None)
    if as_json:
        print_json({"format": 1, "files": files})
    if command and command.failures:
        failures.append(f"The command of --on-alarm failed for {command.failures:,} files.")
    conclude([], failures)


def _failure(document: dict[str, Any]) -> str:
    return str(document.get("error") or "{file} has the verdict {verdict}: {reason}.".format_map(document))


def _print(document: dict[str, Any], written: Path | None) -> None:
    from blindmap.dqm.monitor.wording import (
        every_fault,
        fault_table,
        findings,
        headline,
        histogram_table,
        notes,
    )

    print_line(
        f"{document['file']}: " + "\n".join([*headline(document), *findings(document), *notes(document)])
    )
    if document["histograms"]:
        print_blocks(histogram_table(document, FAULTS_PRINTED))
    if every_fault(document):
        print_blocks(fault_table(document, FAULTS_PRINTED))
    print_line(f"\nWrote {written}" if written else "")
    sys.stdout.flush()


def register(group: typer.Typer) -> None:
    group.command(
        cls=grouped(
            "dqm scan run3.npz --store store",
            {
                "Store and rule": "store window rule false-alarm-rate gap",
                "Reading the run": "histogram run repeats exposure",
                "Following a folder": "follow idle poll on-alarm",
                "Output": "out json force threads page good-list fail-on",
            },
        )
    )(scan)
