"""What `analyse` returns, and its JSON form."""

import math
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

from blindmap.frames import data_frame, tables_in
from blindmap.metrics.detection import Gap, Retention
from blindmap.metrics.estimate import Estimate
from blindmap.metrics.paired import Drift, Overlap, SecondSelector
from blindmap.metrics.ranking import Auc
from blindmap.metrics.regions import Cut

FORMAT = 1
# An AUC whose whole interval is below this counts as weak discrimination.
WEAK_AUC = 0.7


@dataclass(frozen=True, kw_only=True)
class Row(Retention):
    selector: str
    partner: str
    auc: Auc
    evaluation_alpha: Estimate | None  # The rate on background events that did not set the threshold.
    pure_alpha: Estimate | None = None  # The share of the background that this keeps and the menu does not.
    pure_detection: Estimate | None = None

    @property
    def failure_modes(self) -> list[str]:
        """The ways of failing that the whole 95% intervals support."""
        supported = {
            "weak discrimination": self.auc.ci[1] < WEAK_AUC and not self.auc.inverted,
            "directional inversion": self.auc.inverted,
            "rate-budget assimilation": self.auc.ci[0] > 0.5 and self.assimilation.ci[0] > 0.5,
        }
        return [mode for mode, holds in supported.items() if holds]


@dataclass(frozen=True, kw_only=True)
class DriftRow(Drift):
    baseline: str
    selector: str
    partner: str
    auc_change: Estimate
    rank_correlation: Estimate  # On the signal class.
    reference_rank_correlation: Estimate


@dataclass(frozen=True, kw_only=True)
class OverlapRow(Overlap):
    a: str
    b: str
    partner: str

    @property
    def failure_modes(self) -> list[str]:
        return ["correlated blindness"] if self.excess.ci[0] > 0 else []


@dataclass(frozen=True, kw_only=True)
class SecondRow(SecondSelector):
    first: str
    second: str
    partner: str


@dataclass(frozen=True, kw_only=True)
class GapRow(Gap):
    selector: str
    reverse_selector: str
    partner: str
    reverse_auc: Auc


@dataclass(frozen=True, kw_only=True)
class BinRow:
    selector: str
    partner: str
    alpha: float
    column: str
    label: str
    low: float | None
    high: float | None
    events: int
    detection: Estimate
    centre: float | None = None


@dataclass(frozen=True, kw_only=True)
class TurnOn:
    selector: str
    partner: str
    alpha: float
    column: str
    plateau: Estimate  # The efficiency in the last bin.
    half_way: float
    is_level: bool  # Whether the bin before agrees with it.


@dataclass(frozen=True, kw_only=True)
class BlindSpot:
    selector: str
    partner: str
    alpha: float
    baseline: (
        str | None
    )  # If set, only the events that it keeps count, so this is where `selector` loses them.
    cuts: tuple[Cut, ...]
    events: int
    share: float
    detection: Estimate  # On the half of the events that was not searched.
    elsewhere: Estimate
    picture: tuple[np.ndarray, ...]


@dataclass(frozen=True, kw_only=True)
class SpotSearch:
    selector: str
    partner: str
    alpha: float
    baseline: str | None
    regions_tested: int
    smallest_share: float | None  # An estimate: of a region that keeps nothing, and would be found.
    tree: BlindSpot | None  # The control.


@dataclass(frozen=True, kw_only=True)
class CurvePoint:
    selector: str
    partner: str
    alpha: float
    detection: Estimate
    threshold: float = math.nan


@dataclass(frozen=True, kw_only=True)
class Distribution:
    selector: str
    name: str  # Of the class.
    edges: np.ndarray
    shares: np.ndarray  # The outer bins also hold what lies beyond them.
    logarithmic: bool


@dataclass(frozen=True, kw_only=True)
class OperatingPoint:
    alpha: float
    rate_hz: float | None
    events_needed: int  # To know the rate to 10%.
    skipped: str | None  # The reason, if the sample is too small.


@dataclass(kw_only=True)
class Analysis:
    """Every statistic of one table. Over several seeds, each figure is the mean of theirs."""

    reference: str
    """The background class."""
    partners: list[str]
    """The classes that are judged."""
    selectors: list[str]
    """The names of the score columns."""
    same_as: dict[str, str]
    """Columns that equal an earlier one on every event."""
    low_is_anomalous: list[str]
    """The selectors that keep low scores."""
    baseline: str | None
    """The selector from which drift is measured."""
    seeds: list[str]
    """The trainings that figures are averaged over."""
    weighted: bool
    """Whether events have weights."""
    calibration_events: int
    """Background events that set the thresholds."""
    evaluation_events: dict[str, int]
    """How many were judged, by class."""
    operating_points: list[OperatingPoint]
    """Each rate that was asked for."""
    rows: list[Row] = field(default_factory=list)
    """For each selector, class and rate."""
    drift: list[DriftRow] = field(default_factory=list)
    """From the baseline, for each other selector, class and rate."""
    overlap: list[OverlapRow] = field(default_factory=list)
    """For each pair of selectors, class and rate."""
    second_selectors: list[SecondRow] = field(default_factory=list)
    """What each adds to the first, at the same total rate."""
    gaps: list[GapRow] = field(default_factory=list)
    """For each selector that was reversed."""
    bins: list[BinRow] = field(default_factory=list)
    """Efficiency in each bin of each mapped column."""
    warnings: list[str] = field(default_factory=list)
    """Sentences on what the figures cannot show."""
    curves: list[CurvePoint] = field(default_factory=list)
    """Efficiency and threshold against rate."""
    distributions: list[Distribution] = field(default_factory=list)
    """Histograms of the scores, by class."""
    menu: list[str] = field(default_factory=list)
    """The columns of the triggers that run already."""
    blind_spots: list[BlindSpot] = field(default_factory=list)
    """The confirmed ones, strongest first."""
    searches: list[SpotSearch] = field(default_factory=list)
    """One for each selector, class and rate that was searched."""
    turn_ons: list[TurnOn] = field(default_factory=list)
    """For the columns of `bins` along which efficiency rises."""
    rate_bins: list[BinRow] = field(default_factory=list)
    """As `bins`, of the background class."""

    @property
    def alphas(self) -> list[float]:
        """The operating points that were measured."""
        return [point.alpha for point in self.operating_points if not point.skipped]

    @property
    def distinct(self) -> list[str]:
        """The selectors that repeat no earlier one."""
        return [name for name in self.selectors if name not in self.same_as]

    def to_dataframe(self, table: str = "rows") -> Any:
        """One of its lists, such as "drift" or "overlap", for pandas. Intervals are `x_low` and `x_high`."""
        return data_frame(tables_in(_record(self, omit=("distributions",))), table)

    def to_json(self) -> dict[str, Any]:
        """Strict JSON: `x_ci` follows each estimate `x`, NaN is null, and infinities are text."""
        return {"format": FORMAT, **_record(self, omit=("curves", "distributions"))}


def _record(record: Any, omit: tuple[str, ...] = ("picture",)) -> dict[str, Any]:
    values = {each.name: getattr(record, each.name) for each in fields(record) if each.name not in omit}
    document = {name: None for name, value in values.items() if isinstance(value, str)}  # Names lead.
    for name, value in values.items():
        document[name] = _plain(value)
        if isinstance(value, Estimate):
            document[f"{name}_ci"] = _plain(value.ci)
            if value.by_seed:
                document[f"{name}_by_seed"] = _plain(value.by_seed)
        if isinstance(value, Auc):
            document[name.replace("auc", "inverted")] = _plain(value.inverted)
    if isinstance(record, Row | OverlapRow):
        document["failure_modes"] = _plain(record.failure_modes)
    return document


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return _record(value)
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, np.longdouble):
        return _plain(float(value)) if value == float(value) else int(value)
    if isinstance(value, Estimate) and value.whole is not None:
        return value.whole
    if isinstance(value, float):
        if math.isinf(value):
            return "Infinity" if value > 0 else "-Infinity"
        return None if math.isnan(value) else float(value) + 0.0
    return value
