from dataclasses import asdict
from typing import Annotated

import typer

from blindmap.cli.help import grouped
from blindmap.cli.output import JsonOption, print_json, print_table
from blindmap.errors import CheckFailed


def doctor(
    fetch: Annotated[
        bool, typer.Option("--fetch", help="First fetch Verilator, Yosys and the solver, if needed.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Say which tools were found and which are missing."""
    from blindmap.toolchain import programs, solver
    from blindmap.toolchain.doctor import examine

    for name in programs.FETCHABLE if fetch else ():
        programs.require(name)
    if fetch:
        solver.require()
    findings = examine()
    if json:
        print_json({"format": 1, "tools": [asdict(finding) for finding in findings]})
    else:
        rows = [
            (f.name, "found" if f.found else "MISSING" if f.needed else "absent", f.found or f.remedy)
            for f in findings
        ]
        print_table("Tools", ("name", "state", ""), rows)
    if missing := [finding.name for finding in findings if finding.needed and not finding.found]:
        raise CheckFailed(f"Missing: {', '.join(missing)}.")


def register(app: typer.Typer) -> None:
    app.command(cls=grouped("doctor --fetch"))(doctor)
