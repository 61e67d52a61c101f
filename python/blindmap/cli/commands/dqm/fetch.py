from pathlib import Path
from typing import Annotated

import typer

from blindmap.cli.commands.dqm.learn import DetectorOption, HistogramOption
from blindmap.cli.help import grouped
from blindmap.cli.output import JsonOption, print_json, print_line


def fetch(
    run: Annotated[int, typer.Argument(min=1, help="The run's number.")],
    out: Annotated[Path | None, typer.Option(help="The file to write (build/runs/RUN.parquet).")] = None,
    detector: DetectorOption = None,
    histogram: HistogramOption = None,
    dataset: Annotated[str | None, typer.Option(help="The dataset, if the run is in several.")] = None,
    workspace: Annotated[str, typer.Option(help="DIALS's workspace.")] = "hcal",
    url: Annotated[str | None, typer.Option(help="A DIALS server other than CERN's.")] = None,
    login_url: Annotated[str | None, typer.Option(help="A Keycloak server other than CERN's.")] = None,
    login_client: Annotated[
        str | None, typer.Option(help="That DIALS's public application, for the log-in.")
    ] = None,
    audience: Annotated[str | None, typer.Option(help="That DIALS's own application, for the token.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Fetch a run's histograms from CMS DIALS. It needs the extra `dials`."""
    from blindmap.dqm.fetching import DialsServer, fetch_run
    from blindmap.dqm.hcal import subdetector
    from blindmap.dqm.monitor.options import refuse_given
    from blindmap.dqm.readers.histograms import hcal_histograms
    from blindmap.files import require_writable

    if histogram:
        refuse_given("--histogram says what to fetch", detector=detector)
    names = histogram or hcal_histograms(subdetector(detector or "HE"))
    require_writable(out := out or Path(f"build/runs/{run}.parquet"))
    server = DialsServer(
        workspace=workspace, url=url, login_url=login_url, login_client=login_client, audience=audience
    )
    lumisections = fetch_run(run, names, out, server, dataset)
    if as_json:
        print_json({"format": 1, "file": str(out), "run": run, "lumisections": lumisections})
    else:
        print_line(f"Wrote {out}: {lumisections:,} lumisections of {len(names)} histograms")


def register(group: typer.Typer) -> None:
    group.command(
        cls=grouped(
            "dqm fetch 380360 --out 380360.parquet",
            {
                "Histograms": "detector histogram dataset workspace",
                "Another server": "url login-url login-client audience",
            },
        )
    )(fetch)
