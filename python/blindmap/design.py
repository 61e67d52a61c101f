"""A design: everything between a user's numbers and a decision."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from blindmap.data.kinds import Kind
from blindmap.data.network_inputs import Inputs
from blindmap.data.scaling import Scaling
from blindmap.emulation import Emulator
from blindmap.emulation.events import require_numbers
from blindmap.errors import InputError
from blindmap.graph import Graph
from blindmap.hls.exactness import Departure
from blindmap.hls.precision import ChosenPrecision
from blindmap.hls.settings import HlsSettings, Target
from blindmap.progress import log
from blindmap.runner.files import Scorer
from blindmap.runner.fixed_scaling import LEVEL1_PORT, FixedScaling, in_fixed_point, why_floating
from blindmap.runner.runner import WATCHED_EVENTS, Runner
from blindmap.runner.score import CHOICES, ScoreRule
from blindmap.runner.trigger import WholeTrigger
from blindmap.settings import StatedInputs, StatedScaling, StoredDesign
from blindmap.stages.board import BoardStage
from blindmap.stages.stage import FRAMEWORK_STAGES, HARDWARE_STAGES, EmulatorStage, Stage
from blindmap.stages.workspace import Workspace

if TYPE_CHECKING:
    from blindmap.budget.result import HlsBudget


@dataclass(eq=False, kw_only=True)
class Design:
    """Made by `blindmap.convert`. Its RTL is written, and each simulator compiled, on first use.

    Every method takes the user's own numbers, before any scaling. It can be pickled: the copy carries its
    networks and any C++ that blindmap generated, and works in a temporary folder of its own.
    """

    name: str
    """The model's."""
    inputs: Inputs
    """The shape of an event, the names and units of its numbers, and the kind of event that it is."""
    scaling: Scaling | None = None
    """What is done to those numbers before the network sees them."""
    graph: Graph
    """The network in fixed point."""
    score: ScoreRule | None = None
    """How its outputs become one score. None if it has several, and nothing says how."""
    thresholds: tuple[int, ...] = ()
    """The score's codes at or above which it fires."""

    supplied: Mapping[str, Any] = field(repr=False)
    """The stages that its source supplies, by name."""
    absent: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Why a stage that could be expected is not among them."""
    target: Target = field(default_factory=lambda: HlsSettings().target)
    """The part and its clock."""
    port: str | None = None
    """The serial port of the `board` stage. By default it is BLINDMAP_PORT."""
    workspace: Workspace = field(default_factory=Workspace, repr=False)
    """Where its C++ and RTL are written."""

    reads_float32: bool = False
    """Whether inputs are rounded to float32 first, as the framework that it came from does."""
    framework_stage: str | None = None
    """The stage that is the user's own model, which the firmware is to follow."""
    departures: tuple[Departure, ...] = ()
    """The layers at which firmware cannot equal the framework. With none, four stages are equal."""
    precision: ChosenPrecision | None = None
    """The formats that were chosen where the model has no quantizer."""
    files: Mapping[str, Path] = field(default_factory=dict, repr=False)
    """The files that it was read from, by their names within its source."""
    notes: tuple[str, ...] = ()
    """What its source gave reason to say, for a report."""

    def __post_init__(self) -> None:
        size = self.graph.input_size
        if self.inputs.size != size:
            raise InputError(f"The model takes {size:,} features an event, not {self.inputs.size:,}.")
        if self.scaling and len(self.scaling.mean) != size:
            raise InputError(
                f"The scaling is for {len(self.scaling.mean):,} inputs, not the model's {size:,}."
            )
        if self.scaling:
            self.scaling = in_fixed_point(self.scaling, self.graph, self.inputs.kind is Kind.LEVEL1)
        if self.score:
            self.score.require_fit(self.graph)
        elif self.graph.output_size == 1:
            self.score = ScoreRule("output")
        if self.thresholds:
            self.score_step  # noqa: B018  A threshold needs a score that has codes.

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("emulator", "_netlist")}

    # Running it

    def predict(self, x: Any, stage: str = "emulator", threads: int = 1) -> np.ndarray:
        """One stage's outputs. Returns float64, shaped (events, *output shape).

        Several inputs come as a list of arrays, or as one row of them all, flattened. Several outputs come
        back as such a row.
        """
        outputs = self.runner.outputs(self.stage(stage), x, threads)
        # Where a quantizer clips, it was trained to. Any other format is ours, and the model has none.
        if self.departures and stage not in FRAMEWORK_STAGES:
            warnings = self.clipping(x)
        elif self.precision and self.precision.formats and stage not in FRAMEWORK_STAGES:
            # Trees lose nothing by clipping, since it is past their last threshold.
            some = self.runner.as_events(x)[:: len(outputs) // WATCHED_EVENTS + 1]
            warnings = self.runner.rounding(self.runner.network_rows(some))
        else:
            warnings = []
        for warning in warnings:
            log.warning("%s", warning)
        return outputs.reshape(len(outputs), *self.output_shape)

    def scores(self, x: Any, stage: str = "emulator", threads: int = 1) -> np.ndarray:
        """(events,): one stage's `score`, higher for the more unusual."""
        self.require_score()
        return self.runner.scores(x, self.predict(x, stage, threads))

    def decisions(self, x: Any, stage: str = "emulator", threads: int = 1) -> np.ndarray:
        """(events, thresholds) of bool: whether each event fires at each of `thresholds`."""
        if not self.thresholds:
            raise InputError(f"{self.name} has no thresholds. Convert or deploy it with some.")
        return self.scores(x, stage, threads)[:, None] >= np.multiply(self.thresholds, self.score_step)

    def codes(self, scores: np.ndarray) -> np.ndarray:
        """The firmware's scores as the integers that it compares with a threshold."""
        codes = np.rint(scores / self.score_step)
        if np.abs(codes).max(initial=0) >= 2.0**63:
            raise InputError(
                f"The score of {self.name} needs over 63 bits. Give its outputs a narrower precision."
            )
        return codes.astype(np.int64)

    def encode(self, x: Any) -> np.ndarray:
        """Events as the integer codes that the network takes, after any scaling."""
        return self.emulator.encode(self.runner.network_rows(x))

    def trace(self, x: Any, stage: str) -> dict[str, np.ndarray]:
        """(events, size) values of each layer that can be seen in a bit-exact stage, in graph order."""
        rows = self.runner.network_rows(x)
        require_numbers(rows, self.graph)
        layers = self.stage(stage).trace(rows)
        return {node.name: layers[node.name] for node in self.graph.nodes if node.name in layers}

    def clipping(self, x: Any) -> list[str]:
        """A sentence for each input or derived format that these events pass. A long array is sampled."""
        return self.runner.clipping(self.runner.loudest(x))

    @property
    def runner(self) -> Runner:
        """What takes events to any of its stages, and their outputs to scores."""
        derived = tuple(self.precision.formats) if self.precision else ()
        return Runner(
            self.graph, self.inputs, self.scaling, self.score, self.reads_float32, derived, self.is_exact
        )

    def scorer(self, stage: str, threads: int = 1) -> Scorer:
        """`runner` with one stage, for a worker."""
        return Scorer(self.runner, stage, self.stage(stage), threads)

    # Its score

    def require_score(self) -> ScoreRule:
        """`score`. Raises InputError if there is none, since any rate would then be a guess."""
        if not self.score:
            raise InputError(f"{self.name} has {self.graph.output_size} outputs. Give --score: {CHOICES}.")
        return self.score

    @property
    def score_step(self) -> float:
        """Every score of the firmware is a whole number of these."""
        return self.require_score().step(self.graph)

    @property
    def output_shape(self) -> tuple[int, ...]:
        """Of one event's result."""
        outputs = self.graph.outputs
        return outputs[0].shape if len(outputs) == 1 else (self.graph.output_size,)

    def whole_trigger(self, takes_words: bool = False) -> WholeTrigger:
        """What an export holds. With `takes_words`, its inputs are those of the Global Trigger."""
        if self.scaling is not None and not isinstance(self.scaling, FixedScaling):
            raise InputError(
                f"The scaling of {self.name} cannot be put into fixed point: "
                f"{why_floating(self.scaling, self.graph)}"
            )
        port = LEVEL1_PORT if takes_words else None
        return WholeTrigger(self.graph, self.scaling, self.score, self.thresholds, port, takes_words)

    # Its stages

    @property
    def stages(self) -> tuple[str, ...]:
        """The names of those that it can run, apart from `netlist` and `board`, which its RTL may give."""
        return tuple(self.supplied)

    def stage(self, name: str) -> Any:
        """The stage of this name. Raises InputError with the reason if there is none."""
        if name in self.supplied:
            return self.supplied[name]
        if name in HARDWARE_STAGES:
            rtl = self.stage("rtl")
            return self._netlist if name == "netlist" else BoardStage.of(self.graph, rtl.style, self.port)
        listed = f"This design has no stage {name!r}. It has: {', '.join(self.stages)}."
        raise InputError(self.absent.get(name, listed))

    def require_stage(self, stage: str) -> None:
        """Raise InputError unless it can run this stage."""
        self.stage(stage)

    @property
    def is_exact(self) -> bool:
        """Whether the firmware should equal a framework's forward pass."""
        return self.reads_float32 and not self.departures

    @cached_property
    def emulator(self) -> Emulator:
        """The fast integer evaluation of `graph`. It takes scaled inputs."""
        return self.supplied.get("emulator", EmulatorStage(self.graph)).emulator

    @property
    def network(self) -> Any:
        """What scores the `quantized` stage, if anything does."""
        return self.stage("quantized").network if "quantized" in self.supplied else None

    @property
    def hls(self) -> Any:
        """The C++ project."""
        return self.stage("hls").project

    def hls_budget(self) -> "HlsBudget | None":
        """What its C++ asks of the vendor's tool and of `target`. None for trees."""
        from blindmap.budget.count import count_budget

        if not self.hls.folder.exists():
            self.hls.write()
        return count_budget(self.hls.folder, self.target, self.graph, self.hls)

    @property
    def rtl(self) -> Any:
        """The RTL, which is written to `folder`/rtl first unless it came with the design."""
        return self.stage("rtl").rtl

    @property
    def netlist(self) -> Any:
        """Yosys's cells for the target's part."""
        return self.stage("netlist").rtl

    @cached_property
    def _netlist(self) -> Stage:
        return self.stage("rtl").synthesized(self.target)

    # Writing it

    @property
    def folder(self) -> Path:
        """Holds what it writes: design.json, hls/ and rtl/."""
        return self.workspace.folder

    def write_hls(self) -> None:
        """Write the C++ project to `folder`/hls, and beside it design.json, which has the rest."""
        StoredDesign.outputs(self.folder).check()
        self.stage("hls").write()
        self.stored().write(self.folder)

    def write_rtl(self) -> Any:
        """Write the RTL now, in place of any that was written before."""
        vars(self.stage("rtl")).pop("rtl", None)
        vars(self).pop("_netlist", None)
        return self.rtl

    def stored(self) -> StoredDesign:
        """All but the network, as design.json holds it."""
        inputs = self.inputs
        return StoredDesign(
            inputs=StatedInputs.model_validate(inputs, from_attributes=True),
            is_from_cpp=inputs.is_from_cpp,
            is_exact_shape=inputs.is_exact_shape,
            jet_recipe=getattr(inputs.jet_features, "recipe", None),
            probe_features=getattr(inputs.jet_features, "probe_features", []),
            scaling=StatedScaling(**self.scaling.to_json()) if self.scaling else None,
            score=self.score.text if self.score else None,
            thresholds=list(self.thresholds),
            reads_float32=self.reads_float32,
            departures=list(self.departures),
            derived=list(self.runner.derived),
        )
