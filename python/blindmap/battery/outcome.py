"""What the workers left in the store, read back by setting and seed."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from blindmap.battery.complexity import from_batches
from blindmap.battery.layout import Setting
from blindmap.battery.plan import NULL
from blindmap.battery.schedule import CellTasks
from blindmap.battery.view import CALIBRATION, evaluation
from blindmap.battery.work import scores_of
from blindmap.metrics import Estimate
from blindmap.tasks import Store

REMEMBERED_RESULTS = 256


@dataclass(frozen=True)
class Scores:
    reference: str
    by_panel: dict[str, np.ndarray]

    @property
    def calibration(self) -> np.ndarray:
        return self.by_panel[CALIBRATION]

    def of(self, partner: str) -> np.ndarray:
        """The null's events are the reference's own, held out from training and calibration."""
        return self.by_panel[evaluation(self.reference if partner == NULL else partner)]

    def ranked_against(self, partner: str) -> np.ndarray:
        return self.calibration if partner == NULL else self.of(NULL)

    def equals(self, other: "Scores") -> bool:
        return all(np.array_equal(x, other.by_panel[name]) for name, x in self.by_panel.items())


@dataclass(frozen=True)
class Description:
    """Of a reference and a partner in one representation."""

    separation: float
    separation_ci: tuple[float, float]
    reference: dict[str, Estimate]
    partner: dict[str, Estimate]


class FinishedCells:
    def __init__(self, schedule: CellTasks, store: Store, failures: dict[str, str]) -> None:
        self.schedule, self.layout, self.plan = schedule, schedule.layout, schedule.layout.checked.plan
        self._failed = set(failures)
        self._read = lru_cache(REMEMBERED_RESULTS)(store.__getitem__)
        self.failures = {task.label: failures[task.key] for task in schedule.tasks if task.key in failures}
        self.descriptions: dict[tuple[str, str, str], Description] = {}
        for names, key in schedule.descriptions.items():
            if key not in failures:
                found = store[key]
                sides = (scores_of(found, role).items() for role in ("reference", "partner"))
                measures = [{name: from_batches(values) for name, values in side} for side in sides]
                self.descriptions[names] = Description(found["separation"], found["separation_ci"], *measures)
        self.seconds = sum(store[key]["seconds"] for key in {t.key for t in schedule.tasks} - self._failed)
        self.convergence, self.agreement = {}, {}
        """By setting and seed. `agreement` has each later stage's comparison with the quantized one."""
        for cell, key in schedule.cells.items():
            found = {} if key in failures else store[key]
            if found.get("convergence"):
                self.convergence[cell] = found["convergence"]
            self.agreement[cell] = found.get("agreement", {})

    def seeds(self, *settings: Setting) -> list[int]:
        """Those for which all of `settings` finished."""
        cells = self.schedule.cells
        return [seed for seed in self.plan.seeds if all(cells[s, seed] not in self._failed for s in settings)]

    def teacher(self, setting: Setting) -> Setting | None:
        family = self.layout.checked.recipes[setting.family].teacher
        return setting.trained._replace(family=family) if family else None

    def converged(self, setting: Setting, seed: int) -> bool:
        """What is made from an unconverged training counts as unconverged."""
        own, teacher = self.convergence.get((setting.trained, seed)), self.teacher(setting)
        return (not own or own["converged"]) and (not teacher or self.converged(teacher, seed))

    def stages(self, setting: Setting, seed: int) -> dict[str, Scores]:
        result = self._read(self.schedule.cells[setting, seed])
        stages = ["quantized", *result["agreement"]] if setting.bits else ["float"]
        return {stage: Scores(setting.reference, scores_of(result, stage)) for stage in stages}

    def float_scores(self, setting: Setting, seed: int) -> Scores:
        return self.stages(setting.trained, seed)["float"]
