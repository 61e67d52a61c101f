from pathlib import Path
from typing import Annotated

import typer

from blindmap.cli.commands.dqm.scan import FAULTS_PRINTED, GoodListOption
from blindmap.cli.help import grouped
from blindmap.cli.output import JsonOption, print_blocks, print_json
from blindmap.errors import InputError


def overview(
    results: Annotated[list[Path], typer.Argument(help="Folders that dqm scan wrote, or their JSON files.")],
    out: Annotated[Path, typer.Option(help="The page to write.")] = Path("build/overview.html"),
    good_list: GoodListOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show many scanned runs on one page: their verdicts, and each fault's history."""
    from blindmap.dqm.monitor import overview as joined
    from blindmap.files import require_writable, write_json
    from blindmap.report import write_page

    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The overview is a web page, so its name must end in .html, unlike {out}.")
    if good_list and good_list.resolve() == out.resolve():
        raise InputError(f"--out and --good-list both name {out}. Choose another name for one.")
    outputs = [out, good_list] if good_list else [out]
    for path in outputs:
        require_writable(path)
    document = joined.overview(results, outputs)
    if good_list:
        if bare := next((run for run in document["runs"] if not (run["run"] or run["error"])), None):
            raise InputError(f"--good-list is by run number, and {bare['file']} has none.")
        write_json(good_list, document["good_lumisections"])
    write_page(joined.overview_page(document), out, save_figures=False)
    if as_json:
        print_json(document)
        return
    faults = [joined.history_table(document, FAULTS_PRINTED)] if document["faults"] else []
    print_blocks(*joined.overview_findings(document), joined.run_table(document), *faults, f"\nWrote {out}")


def register(group: typer.Typer) -> None:
    group.command(cls=grouped("dqm overview build/scan"))(overview)
