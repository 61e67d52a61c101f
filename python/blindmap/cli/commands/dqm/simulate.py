from pathlib import Path
from typing import Annotated

import typer

from blindmap.cli.help import grouped
from blindmap.cli.output import JsonOption, print_json, print_line
from blindmap.errors import InputError

FAULT_HELP = (
    "WHERE=FACTOR[@FIRST-LAST], where WHERE is ieta,iphi,depth, a readout box or randomN: "
    "20,5,3=0 or HEP07=0.8@100-150 or random10=2. May be repeated."
)
CHANNELS_SHOWN = 10


def simulate(
    out: Annotated[
        Path, typer.Option(help="The run file to write (.npz), or a plain (N, 64, 72, 7) array (.npy).")
    ] = Path("build/run.npz"),
    run: Annotated[
        int, typer.Option(help="Run of the campaign: 1-6 have the 2018 dead sector, 7-26 follow a shutdown.")
    ] = 1,
    lumisections: Annotated[int, typer.Option(help="Length of the run.")] = 1500,
    seed: Annotated[int, typer.Option(help="Picks the detector: its gains, and their history.")] = 0,
    repeat: Annotated[int, typer.Option(help="Picks an independent recording of the same run.")] = 0,
    fault: Annotated[list[str] | None, typer.Option(help=FAULT_HELP)] = None,
    as_json: JsonOption = False,
) -> None:
    """Simulate one run of HE occupancy maps, with or without faults."""
    import numpy as np

    from blindmap.dqm.faults import inject, parse_fault
    from blindmap.dqm.runs import save_run
    from blindmap.dqm.simulate import simulate_run
    from blindmap.files import atomic_path, require_writable

    if out.suffix not in (".npz", ".npy"):
        raise InputError(f"A run is written as .npz or .npy, and {out} is neither.")
    require_writable(out)
    good = simulate_run(run - 1, lumisections, seed, repeat)
    rng = np.random.default_rng([seed, run, repeat])
    faults = [parse_fault(text, good, rng) for text in fault or []]
    simulated, detector = inject(good, faults), good.detector
    if out.suffix == ".npz":
        save_run(simulated, out)
    else:
        with atomic_path(out) as partial:
            np.save(partial, detector.to_maps(simulated.counts))

    spans = [each.lumisections or (1, lumisections) for each in faults]
    if as_json:
        described = [
            {
                "factor": f.factor,
                "first_ls": first,
                "last_ls": last,
                "channels": [*map(detector.cell, f.channels)],
            }
            for f, (first, last) in zip(faults, spans, strict=True)
        ]
        run_facts = {"simulated": True, "run": run, "lumisections": lumisections, "faults": described}
        print_json({"format": 1, "file": str(out)} | run_facts)
        return
    print_line(
        f"Wrote {out}: simulated run {run}, {lumisections:,} lumisections of {detector.size:,} channels"
    )
    for each, (first, last) in zip(faults, spans, strict=True):
        few = len(each.channels) <= CHANNELS_SHOWN
        where = "; ".join(map(detector.label, each.channels)) if few else f"{len(each.channels):,} channels"
        print_line(f"  factor {each.factor:g} in lumisections {first}-{last}: {where}")


def register(group: typer.Typer) -> None:
    group.command(cls=grouped("dqm simulate --run 3 --fault 20,5,3=0@401-600 --out run3.npz"))(simulate)
