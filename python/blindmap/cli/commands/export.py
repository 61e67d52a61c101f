from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from blindmap.cli.help import grouped
from blindmap.cli.model_options import RUNS_CODE
from blindmap.cli.output import ForceOption, JsonOption, print_blocks, print_json


class ExportKind(StrEnum):
    vivado_ip = "vivado-ip"
    vhdl = "vhdl"
    patterns = "patterns"
    cmssw = "cmssw"


def export(
    folder: Annotated[Path, typer.Argument(help=f"A deployment, or an hls4ml project. {RUNS_CODE}")],
    to: Annotated[ExportKind, typer.Option(help="What to write.")],
    out: Annotated[Path | None, typer.Option(help="Where to write. Default: build/FOLDER-KIND.")] = None,
    name: Annotated[
        str | None, typer.Option(help="The prefix of every module, or the namespace. Default: nn_MODEL.")
    ] = None,
    json: JsonOption = False,
    force: ForceOption = False,
) -> None:
    """Hand a design over as Vivado IP, VHDL, test patterns or a CMSSW emulator, and audit the result."""
    from blindmap.comparison.result import StageResult
    from blindmap.comparison.views import stage_table
    from blindmap.export.run import export_design

    exported = export_design(folder, to.value, out, name=name, force=force)
    if json:
        print_json(exported)
    else:
        stages = {name: StageResult(**facts) for name, facts in exported["stages"].items()}
        print_blocks(stage_table(stages, "hls"), f"\nWrote {exported['top']} to {exported['out']}")


def register(app: typer.Typer) -> None:
    app.command(cls=grouped("export build/l1_q8 --to vhdl"))(export)
