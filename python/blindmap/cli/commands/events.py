from pathlib import Path
from typing import Annotated

import typer

from blindmap.cli.output import JsonOption, print_json, print_line
from blindmap.errors import InputError


def events(
    file: Annotated[
        Path,
        typer.Argument(
            help="A Global Trigger test vector, a NanoAOD with L1 objects, or events from `generate`."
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
    from blindmap.data.level1 import read_level1, write_level1

    if out.suffix.lower() != ".parquet":
        raise InputError(
            f"The output is a parquet file: name it {out.parent / (out.stem or 'events')}.parquet."
        )
    if out.resolve() == file.resolve():
        raise InputError(f"--out would replace {file}, which is being read. Choose another name.")
    classes = read_level1(file, menu_names)
    first = next(iter(classes.values()))
    if menu_names and not first.has_bits:
        raise InputError(f"{file} has no recorded trigger bits for --menu-names to name.")
    write_level1(classes, out, class_column=list(classes) != [file.stem])
    sizes = {name: len(each) for name, each in classes.items()}
    bits = list(dict.fromkeys(name for each in classes.values() for name in each.bits))
    total = sum(sizes.values())
    if json:
        print_json(
            {
                "format": 1,
                "out": str(out),
                "origin": first.origin,
                "events": total,
                "classes": sizes,
                "bits": bits,
            }
        )
    else:
        print_line(f"{first.origin}.")
        print_line(f"Wrote {total:,} events, with {len(bits)} recorded bits that are ever set, to {out}")


def register(app: typer.Typer) -> None:
    app.command()(events)
