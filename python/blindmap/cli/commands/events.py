from pathlib import Path
from typing import Annotated

import typer

from blindmap.cli.help import grouped
from blindmap.cli.output import JsonOption, print_json, print_line
from blindmap.errors import InputError


def events(
    file: Annotated[
        Path,
        typer.Argument(
            help=(
                "A test vector, CMS's open Level-1 data (a file or a split's folder), an L1Ntuple, a "
                "NanoAOD with L1 objects, or events from `generate`."
            )
        ),
    ],
    out: Annotated[Path, typer.Option(help="The .parquet file to write.")],
    menu_names: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="Names for the recorded bits: columns `bit` and `name`."),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Write Level-1 objects in hardware units, and the recorded trigger bits, a row for each crossing."""
    from blindmap.data.level1.conversion import convert_events

    if out.suffix.lower() != ".parquet":
        raise InputError(
            f"The output is a parquet file: name it {out.parent / (out.stem or 'events')}.parquet."
        )
    written = convert_events(file, menu_names, out)
    if json:
        print_json({"format": 1, "out": str(out), **written})
    else:
        print_line(f"{written['origin']}.")
        print_line(
            f"Wrote {written['events']:,} events, with {len(written['bits'])} recorded bits that are ever "
            f"set, to {out}"
        )


def register(app: typer.Typer) -> None:
    app.command(cls=grouped("events TestVector_000.txt --menu-names bits.csv --out orbit.parquet"))(events)
