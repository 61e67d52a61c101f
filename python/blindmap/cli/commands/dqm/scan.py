import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import blindmap
from blindmap.cli.commands.dqm.learn import HistogramOption, RepeatsOption, RunOption
from blindmap.cli.commands.dqm.store import StoreOption, WindowOption, if_stopped
from blindmap.cli.output import ForceOption, JsonOption, print_blocks, print_json, print_line
from blindmap.progress import log
from blindmap.toolchain.process import cores

FAULTS_PRINTED = 20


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
    threads: Annotated[int, typer.Option(min=1, help="Threads for the emulator.")] = min(cores(), 4),
    as_json: JsonOption = False,
    force: ForceOption = False,
) -> None:
    """Judge each window of a run, and name the faulty channels. Faults do not change the exit status."""
    from blindmap.dqm.monitor import follow as following
    from blindmap.dqm.monitor.options import ScanOptions, refuse_given
    from blindmap.dqm.monitor.results import dump
    from blindmap.dqm.monitor.scanner import Scanner
    from blindmap.dqm.monitor.store import MonitorStore
    from blindmap.files import forcing

    options: dict[str, Any] = {
        "rule": rule,
        "window": window,
        "false_alarm_rate": false_alarm_rate,
        "gap": gap,
    }
    options |= {"histograms": histogram or (), "run": run, "repeats": repeats, "threads": threads}
    if not follow:
        refuse_given("Only --follow waits for files", idle=idle, poll=poll)
        with if_stopped(f"{path} has no new result in {out}."):
            document = blindmap.scan_run(path, store, out, page=page, force=force, **options).document
        if as_json:
            dump(document, sys.stdout)
        else:
            _print(document, following.page_path(path, out) if page else following.result_path(path, out))
        return
    scanner, files = Scanner(MonitorStore(store), ScanOptions(**options)), []
    log.info("Following %s; results go to %s", path, out)
    with (
        forcing(force),
        suppress(KeyboardInterrupt),
        if_stopped(f"Finished files are kept in {out}; the same command goes on."),
    ):
        for document in following.follow(scanner, path, out, page, poll or following.POLL_SECONDS, idle):
            files.append({key: document.get(key) for key in ("file", "anomalous_windows", "stale", "error")})
            if "error" in document:
                log.warning("%s", document["error"])
            elif not as_json:
                _print(document, None)
    if as_json:
        print_json({"format": 1, "files": files})


def _print(document: dict[str, Any], written: Path | None) -> None:
    from blindmap.dqm.monitor.results import fault_table, findings, notes

    print_line(f"{document['file']}: " + "\n".join([*findings(document), *notes(document)]))
    if document["faults"]:
        print_blocks(fault_table(document, FAULTS_PRINTED))
    print_line(f"\nWrote {written}" if written else "")
    sys.stdout.flush()


def register(group: typer.Typer) -> None:
    group.command()(scan)
