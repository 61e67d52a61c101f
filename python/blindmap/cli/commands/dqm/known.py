from collections.abc import Callable
from typing import Annotated, Literal

import typer

from blindmap.cli.commands.dqm.store import StoreOption
from blindmap.cli.help import grouped
from blindmap.cli.output import JsonOption, print_json, print_line

WhereArgument = Annotated[
    list[str],
    typer.Argument(
        metavar="WHERE...", help="Boxes, histograms, or channels by coordinates (-20,5,3) or name."
    ),
]
# So that -20,5,3 is a channel. A mistyped option is then refused as no channel.
_NEGATIVE_NUMBERS = {"ignore_unknown_options": True}


def _adding(treatment: Literal["acknowledged", "masked"]) -> Callable[..., None]:
    def add(
        where: WhereArgument,
        store: StoreOption,
        reason: Annotated[str, typer.Option(help="Shown with every scan that it applies to.")],
        until: Annotated[
            str | None, typer.Option(help="Its last day or its end, in UTC: 2030-06-30 or 2030-06-30T18:00.")
        ] = None,
        until_run: Annotated[int | None, typer.Option(min=1, help="The last run that it applies to.")] = None,
        as_json: JsonOption = False,
    ) -> None:
        from blindmap.dqm.monitor.known import KnownFault, parse_end
        from blindmap.dqm.monitor.results import known_fault
        from blindmap.dqm.monitor.store import MonitorStore

        end, opened = None if until is None else parse_end(until), MonitorStore(store)
        faults = [
            KnownFault(where=place, treatment=treatment, reason=reason, until=end, until_run=until_run)
            for place in dict.fromkeys(where)
        ]
        opened.known.add(faults, opened.ensemble(opened.current()).detector)
        if as_json:
            print_json({"format": 1, "known_faults": [*map(known_fault, faults)]})
            return
        for fault in faults:
            print_line(f"{fault.where} is {treatment} until {fault.end}.")

    return add


def unmask(where: WhereArgument, store: StoreOption, as_json: JsonOption = False) -> None:
    """End a mask or an acknowledgement now."""
    from blindmap.dqm.monitor.store import MonitorStore

    opened = MonitorStore(store)
    opened.known.remove(where, opened.ensemble(opened.current()).detector)
    if as_json:
        print_json({"format": 1, "removed": where})
    else:
        print_line(f"Judged again: {'; '.join(where)}.")


def register(group: typer.Typer) -> None:
    group.command(
        "acknowledge",
        cls=grouped('dqm acknowledge HEM15 --store store --reason "Power supply" --until 2030-06-30'),
        help="Raise no alarm for a known fault until its end. Scans still say when it is seen.",
        context_settings=_NEGATIVE_NUMBERS,
    )(_adding("acknowledged"))
    group.command(
        "mask",
        cls=grouped('dqm mask 20,5,3 --store store --reason "Noisy SiPM" --until-run 325175'),
        help="Leave channels or boxes out of every scan until an end.",
        context_settings=_NEGATIVE_NUMBERS,
    )(_adding("masked"))
    group.command(cls=grouped("dqm unmask 20,5,3 --store store"), context_settings=_NEGATIVE_NUMBERS)(unmask)
