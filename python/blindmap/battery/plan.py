"""What a plan file may say. `reading` turns its text into this, and `layout` checks it against the data."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from blindmap.battery.family import Strict
from blindmap.battery.representations import InputSizes

NULL = "null"
MEASURES = (
    "multiplicity",
    "occupancy",
    "sparsity",
    "dimension",
    "compressed_bits",
    "entropy",
    "code_length",
    "degree",
)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _no_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number, not true or false")
    return value


Number = BeforeValidator(_no_truth_value)
Listed = BeforeValidator(_listed)
# Letter case and stray spaces do not count in names.
Name = Annotated[str, BeforeValidator(lambda x: " ".join(x.split()).casefold() if isinstance(x, str) else x)]
Names = Annotated[list[Name], Listed]
Pair = Annotated[list[Name], Field(min_length=2, max_length=2)]
Alpha = Annotated[float, Number, Field(gt=0, lt=1)]
Share = Annotated[float, Number, Field(ge=0, lt=1)]
Seed = Annotated[int, Number, Field(ge=0, lt=2**32)]
Bits = Annotated[int, Number, Field(ge=2, le=12)]
Count = Annotated[int, Number, Field(ge=1)]


class DataEntry(Strict):
    file: str | None = None
    shipped: Literal["qcd_top", "higgs"] | None = None
    generate: Names | None = None
    events: Count | None = None
    """Of each class: how many to generate, or the most to take."""
    seed: Seed = 0
    rename: dict[Name, Name] = Field(default_factory=dict)
    weight: Literal["none"] | None = Field(None, exclude=True)
    """Counts events alike, though their file has weights. It changes no result, so it is not in the hash."""

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if sum(map(bool, (self.file, self.shipped, self.generate))) != 1:
            raise ValueError("give exactly one of file, shipped and generate")
        if self.generate and not self.events:
            raise ValueError("generate needs events, the number of each class")
        return self


class Grid(Strict):
    """Every combination of these, in both directions and for every seed."""

    pairs: list[Pair] | None = None
    """By default, all of the plan's that have the representation."""
    representations: Names = Field(min_length=1)
    families: Names = Field(min_length=1)
    bits: Annotated[list[Bits], Listed] = Field(default_factory=list)
    pruning: Annotated[list[Share], Listed, Field(min_length=1)] = Field(default_factory=lambda: [0.0])


class Check(Strict):
    """One deployed cell that also goes through the slow stages."""

    reference: Name
    representation: Name
    family: Name
    bits: Bits
    pruning: Share = 0.0
    seed: Seed | None = None
    stages: Annotated[list[Literal["hls", "rtl"]], Listed, Field(min_length=1)]


class Rule(Strict):
    """A hypothesis is supported if its effect's interval lies above `margin`, and contradicted if below."""

    alpha: Alpha
    margin: Annotated[float, Number, Field(ge=0, lt=1)]
    families: Names = Field(min_length=1)


class BaselineRule(Rule):
    against: Name = "ae"


class ComplexityRule(Rule):
    min_separation: Share = 0.6
    separation_within: Share = 0.05


class InheritanceRule(Rule):
    auc_within: Share = 0.05
    phi_margin: Share = 0.1


class DriftRule(Rule):
    min_detection: Share = 0.01


class Hypotheses(Strict):
    h1: BaselineRule | None = None
    h2: Rule | None = None
    h3: BaselineRule | None = None
    h4: ComplexityRule | None = None
    h5: InheritanceRule | None = None
    h6: DriftRule | None = None
    h7: BaselineRule | None = None


class BatteryPlan(Strict):
    format: Literal[1] = 1
    name: str = Field(min_length=1, max_length=100)
    seeds: Annotated[list[Seed], Listed, Field(min_length=1, max_length=100)]
    alphas: Annotated[list[Alpha], Listed, Field(min_length=1, max_length=8)]
    pairs: list[Pair] = Field(min_length=1, max_length=100)
    known: Names = Field(default_factory=list)
    """Classes that supervised families learn to tell from the reference."""
    panel: Names = Field(default_factory=list)
    """Classes on which a student with `panel_weight` is to shed its teacher's misses."""
    complexity_axis: Name = "multiplicity"
    data: Annotated[list[DataEntry], Listed, Field(min_length=1)]
    sizes: InputSizes = Field(default_factory=InputSizes)
    families: dict[Name, dict[str, Any]] = Field(default_factory=dict)
    """Settings by family. A new name needs `use`: a built-in family, or `file.py:Class`."""
    tuning_steps: Annotated[int, Number, Field(ge=0)] = 150
    """Of training with the quantizers on."""
    grid: Annotated[list[Grid], Listed, Field(min_length=1)]
    check: Annotated[list[Check], Listed] = Field(default_factory=list)
    hypotheses: Hypotheses = Field(default_factory=Hypotheses)
