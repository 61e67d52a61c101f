from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

import blindmap
from blindmap.cli.help import grouped
from blindmap.cli.output import ForceOption, JsonOption, print_blocks, print_json, print_line
from blindmap.progress import log

StoreOption = Annotated[Path, typer.Option(help="The monitor's folder, which holds what it has learned.")]
WindowOption = Annotated[int, typer.Option("--window", "-T", min=1, help="Lumisections in a window.")]


@contextmanager
def if_stopped(state: str) -> Iterator[None]:
    """After Ctrl-C or a full disk, say where the work stands."""
    try:
        yield
    except (KeyboardInterrupt, OSError):
        log.warning("Stopped. %s", state)
        raise


def status(store: StoreOption, as_json: JsonOption = False) -> None:
    """Show a store's good runs, measured false-alarm rate, members, known faults and history."""
    found = blindmap.monitor_status(store)
    if as_json:
        print_json(found.summary)
        return
    print_blocks(f"{store}:", *found.findings(), *found.tables())


def rollback(
    store: StoreOption,
    run: Annotated[
        str | None,
        typer.Option(help="Undo this run (its number, or its file) and all that came after it."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Undo the last learn, refresh or forget, and bring back any pair that it retired."""
    from blindmap.dqm.api import identity_in
    from blindmap.dqm.monitor.store import MonitorStore

    opened = MonitorStore(store)
    undone = opened.roll_back(run and identity_in(opened, run))
    if as_json:
        print_json({"format": 1, "undone": [state.model_dump() for state in undone]})
        return
    for state in reversed(undone):
        print_line(f"Undid {state.action} {state.run.name} ({state.time})")


def instruct(
    text: Annotated[str, typer.Argument(help="What to do when it goes bad. An empty one removes it.")],
    store: StoreOption,
    histogram: Annotated[str, typer.Option(help="The histogram's name, or a pattern.")] = "*",
    as_json: JsonOption = False,
) -> None:
    """Store an instruction for the shift crew. A scan shows the one for its worst histogram."""
    from blindmap.dqm.monitor.store import MonitorStore

    opened = MonitorStore(store)
    ensemble = opened.ensemble(opened.current())
    opened.instructions.set(histogram, text, ensemble.histograms or [ensemble.detector.name])
    if as_json:
        print_json({"format": 1, "instructions": opened.instructions.read()})
    else:
        print_line(f"{'Stored' if text.strip() else 'Removed'} the instruction for {histogram}.")


def export(
    store: StoreOption,
    out: Annotated[Path, typer.Option(help="The folder to write.")] = Path("build/images"),
    window: WindowOption = 5,
    gap: Annotated[float, typer.Option(help="The gap test's threshold, G0.")] = 0.3,
    as_json: JsonOption = False,
    force: ForceOption = False,
) -> None:
    """Write each member's load image for the folded engine, with its current statistics."""
    from blindmap.dqm.monitor.export import export_images
    from blindmap.dqm.monitor.store import MonitorStore
    from blindmap.files import forcing

    with forcing(force):
        document = export_images(MonitorStore(store), out, window, gap)
    if as_json:
        print_json(document)
        return
    for member in document["members"]:
        print_line(f"Wrote {out / member['image']}: {member['scaling']} scaling, trained on {member['run']}")


def register(group: typer.Typer) -> None:
    group.command(cls=grouped("dqm status --store store"))(status)
    group.command(cls=grouped("dqm rollback --store store"))(rollback)
    group.command(cls=grouped('dqm instruct "Call the HCAL on-call." --store store'))(instruct)
    group.command(cls=grouped("dqm export --store store"))(export)
