from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from blindmap.cli.help import grouped
from blindmap.cli.output import (
    JsonOption,
    conclude,
    print_blocks,
    print_json,
)
from blindmap.errors import InputError


class StepName(StrEnum):
    yosys = "yosys"
    netlist = "netlist"
    route = "route"
    hls = "hls"
    cosim = "cosim"
    implement = "implement"


class BoardName(StrEnum):
    ulx3s = "ulx3s"


def synth(
    model: Annotated[str, typer.Argument(help="What `deploy` takes, or a folder that it wrote.")],
    out: Annotated[Path | None, typer.Option(help="The deployment's folder. Default: build/MODEL.")] = None,
    only: Annotated[
        list[StepName] | None, typer.Option(help="Run this step. Repeat it. Default: all whose tool is here.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(help="A name in hls/targets.toml. Default: the model's.")
    ] = None,
    timeout: Annotated[float, typer.Option(help="Seconds after which a tool is stopped.")] = 24 * 3600,
    json: JsonOption = False,
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Replace outputs that were edited, and start HLS even if the project is over budget.",
        ),
    ] = False,
    board: Annotated[
        BoardName | None, typer.Option(help="Also build this board's bitstream. The target is then ecp5_85.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=1, max=2**31 - 1, help="The seed of nextpnr's placement. Default: 1.")
    ] = None,
) -> None:
    """Map a design with Yosys, route it on an ECP5, and run Vitis HLS and Vivado if they are on PATH."""
    from blindmap.deploy.run import current_deployment
    from blindmap.files import forcing
    from blindmap.hls.settings import Target
    from blindmap.synthesis.deployed import checked_deployment
    from blindmap.synthesis.flow import require_tools, synthesise
    from blindmap.synthesis.results import CAVEAT

    if not 0 < timeout <= 14 * 24 * 3600:
        raise InputError(f"--timeout is in seconds, above 0 and up to two weeks, not {timeout:g}.")
    target = target or ("ecp5_85" if board else None)
    steps, other = [name.value for name in only or ()], Target.named(target) if target else None
    require_tools(steps)
    with forcing(force):
        design = checked_deployment(current_deployment(model, out))
        design = replace(design, target=other or design.target)
        synthesis = synthesise(design, steps, timeout, seed, bool(board), force)

    if json:
        print_json(synthesis.to_json())
    else:
        report = f"\nReport: {design.folder / 'report.html'}"
        print_blocks(*synthesis.tables(), "", *synthesis.findings(), CAVEAT, report)
    where = f"The tools' files are in {design.folder / 'synth'}."
    conclude(synthesis.warnings, synthesis.failures and [*synthesis.failures, where])


def register(app: typer.Typer) -> None:
    app.command(
        cls=grouped(
            "synth build/model --target ecp5_85", {"Part": "target board seed", "Steps": "only timeout"}
        )
    )(synth)
