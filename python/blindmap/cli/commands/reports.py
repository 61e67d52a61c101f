from pathlib import Path
from typing import Annotated

import typer

from blindmap.cli.help import grouped
from blindmap.cli.output import JsonOption, conclude, print_blocks, print_json


def reports(
    path: Annotated[Path, typer.Argument(help="A report file, or a project folder to search.")],
    json: JsonOption = False,
) -> None:
    """Read Vitis HLS, Vivado and Yosys reports. Exits 1 if one shows a failure."""
    from blindmap.tool_reports import overview, read_reports
    from blindmap.tool_reports.overview import report_tables

    found = read_reports(path)
    document = overview(found)
    if json:
        print_json(document)
    else:
        root = path if path.is_dir() else path.parent
        print_blocks(*report_tables([(str(Path(r.path).relative_to(root)), r) for r in found], "file"))
    conclude(document["warnings"], document["failures"])


def register(app: typer.Typer) -> None:
    app.command(cls=grouped("reports my_project"))(reports)
