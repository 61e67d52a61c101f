"""A battery from its plan to its files."""

from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from blindmap.battery.classes import data_file, load_classes
from blindmap.battery.layout import CellLayout, lay_out
from blindmap.battery.outcome import FinishedCells
from blindmap.battery.reading import read_plan
from blindmap.battery.registration import OUTPUTS, Frozen, earlier, freeze, register
from blindmap.battery.report.page import battery_page
from blindmap.battery.results import FORMAT, Record, gather
from blindmap.battery.schedule import CellTasks
from blindmap.errors import InputError
from blindmap.files import Outputs, atomic_path, require_not_input, sole_use, write_json
from blindmap.progress import step
from blindmap.report import write_page
from blindmap.tasks import Store, run_tasks


def prepare(plan: Path, workers: int = 1, registered: str | None = None) -> tuple[CellLayout, Frozen]:
    """Check a plan and its data. Nothing is trained."""
    checked = read_plan(plan)
    layout = lay_out(checked, load_classes(checked, workers))
    frozen = freeze(layout)
    if registered is not None and registered.strip().lower() != frozen.hash:
        raise InputError(f"This plan and its data have the hash {frozen.hash}, not {registered}.")
    return layout, frozen


def run_battery(
    plan: Path,
    out: Path,
    *,
    workers: int = 1,
    scheduler: str | None = None,
    registered: str | None = None,
    amend: bool = False,
) -> dict[str, Any]:
    """Run what `out` lacks, write the results, and return summary.json's content.

    `registered` is the hash that plan and data must have. `amend` lets a changed plan reuse the folder.
    """
    outputs = Outputs(out, OUTPUTS, "battery", adopt=bool(earlier(out)))
    outputs.check()
    layout, frozen = prepare(plan, workers, registered)
    inputs = [plan, *(data_file(each, layout.checked.folder) for each in layout.checked.plan.data)]
    require_not_input([out / name for name in OUTPUTS], inputs)
    with sole_use(out):
        outputs.claim()
        registration = register(out, frozen, amend)
        schedule, store = CellTasks(layout), Store(out / "cells")
        with step(f"Running {layout.cells:,} cells of {layout.checked.plan.name!r} ({frozen.hash})"):
            failures = run_tasks(schedule.tasks, store, workers=workers, scheduler=scheduler)
        with step("Measuring"):
            results = gather(FinishedCells(schedule, store, failures), registration, frozen)
        with step("Writing the report"), outputs.replacing():
            _write_table(out / "results.parquet", results.rows, frozen.hash)
            _write_table(out / "distributions.parquet", results.distributions, frozen.hash)
            write_page(battery_page(results), out / "report.html")
            write_json(out / "summary.json", results.summary)
    return results.summary


def _write_table(path: Path, rows: list[Record], plan: str) -> None:
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: [row.get(name) for row in rows] for name in names}
    table = pyarrow.table(columns, metadata={"blindmap.format": str(FORMAT), "blindmap.hash": plan})
    with atomic_path(path) as partial:
        pyarrow.parquet.write_table(table, partial)
