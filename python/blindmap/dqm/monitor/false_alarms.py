"""The false-alarm rate that was measured on good data which were left out, and what can be said of it."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel

from blindmap.dqm.monitor.threshold import FALSE_ALARM_RATE
from blindmap.metrics import binomial_interval

MIN_WINDOWS = round(1 / FALSE_ALARM_RATE)
"""Fewer independent windows than this would not hold one false alarm at the rate aimed for."""
_LASTING_SHARE = 0.05


class FalseAlarms(BaseModel):
    left_out: Literal["runs", "blocks"]
    parts: list[tuple[int, int]]
    """The flagged windows and all the windows of each run or block."""
    flagged: int
    windows: int
    independent_windows: int
    """Fewer, where the flags cluster in some parts."""
    rate: float | None
    """None if there is too little data to state one."""
    interval: tuple[float, float]
    """95%."""

    @classmethod
    def of(cls, flags: Sequence[np.ndarray], left_out: Literal["runs", "blocks"]) -> "FalseAlarms":
        """The interval is Clopper and Pearson's, for as many independent windows as would scatter so."""
        flagged, sizes = np.array([(own.sum(), len(own)) for own in flags]).T
        total = int(sizes.sum())
        rate = flagged.sum() / total
        between = ((flagged - rate * sizes) ** 2).sum() / total**2 * len(flags) / (len(flags) - 1)
        independent = min(total, max(1, round(rate * (1 - rate) / between))) if between else total
        # Two parts that flag each other throughout have shown one difference, and not how often it occurs.
        if rate == 1 or (len(flags) == 2 and rate > _LASTING_SHARE):
            independent = len(flags)
        shown = rate * independent
        low, high = (binomial_interval(int(end(shown)), independent) for end in (np.floor, np.ceil))
        return cls(
            left_out=left_out,
            parts=list(zip(flagged.tolist(), sizes.tolist(), strict=True)),
            flagged=int(flagged.sum()),
            windows=total,
            independent_windows=independent,
            rate=rate if independent >= MIN_WINDOWS else None,
            interval=(low[0], high[1]),
        )

    def sentences(self) -> list[str]:
        how = f"each of {len(self.parts)} runs" if self.left_out == "runs" else "blocks of time"
        counted = f"{self.flagged:,} of {self.windows:,} good windows flagged, leaving out {how}"
        interval = "95% interval {:.1%} to {:.1%}".format(*self.interval)
        if self.rate is not None:
            found = [f"The measured false-alarm rate is {self.rate:.1%} ({interval}): {counted}."]
        else:
            why = (
                f"It takes {MIN_WINDOWS} windows."
                if self.windows < MIN_WINDOWS
                else f"The flags come in bunches, worth {self.independent_windows:,} independent windows."
            )
            found = [f"There is too little data to state a false-alarm rate: {counted} ({interval}). {why}"]
        if self.left_out == "blocks":
            found.append(
                "One run cannot show how runs like it differ, so others may be flagged more. Learn more runs."
            )
        elif len(self.parts) == 2 and self.rate is None:
            found.append(
                "Each of two runs is judged against one only, so this count errs high. Learn a third."
            )
        return found
