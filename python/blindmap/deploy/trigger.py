"""Recipes for triggers: networks from which each event gets one score, higher for the more unusual."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.data.kinds import Kind
from blindmap.data.panel import SCORED, Panel, feature_rows, make_panel
from blindmap.data.sample import Sample, load_sample, split
from blindmap.deploy.columns import kinematics, named_columns, places
from blindmap.deploy.questions import require_classes
from blindmap.deploy.recipe import Deployment, DeployOptions
from blindmap.deploy.stage_choice import require_framework
from blindmap.deploy.trigger_report import report_trigger
from blindmap.deploy.trigger_stages import run_stages
from blindmap.design import Design, convert, is_project
from blindmap.design.written import NO_VENDOR
from blindmap.discriminant import CHOICES, ScoreRule
from blindmap.errors import InputError
from blindmap.firmware.folded import Engine
from blindmap.graph import Graph
from blindmap.hls.settings import HlsSettings, Target
from blindmap.labels import folded
from blindmap.networks.cached_training import recipe_code, trained
from blindmap.progress import hushed, log

RANDOM_EVENTS = 3000
SHIPPED_CLASSES = ("qcd", "top")


@dataclass(frozen=True, kw_only=True)
class _Deployed:
    score: str | None = None
    """As `--score`. A model with one output needs none."""
    target: str | Target = "vu9p"
    """A name in hls/targets.toml, or a part and clock."""
    hls_layers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """hls4ml's options for single layers, by name."""
    rtl: str = "unrolled"
    """As `--rtl`, which overrides it."""
    engine: Engine | None = None
    """The size of the folded engine, for folded RTL. `--rtl unrolled` overrides both."""

    @property
    def hls_settings(self) -> HlsSettings:
        """The target and the layers' options, as `blindmap.convert` takes them."""
        target = Target.named(self.target) if isinstance(self.target, str) else self.target
        return HlsSettings(target, self.hls_layers)

    def score_rule(self, graph: Graph, given: str | None = None) -> ScoreRule:
        """How `graph`'s outputs become a score: as `given` by --score, or else as the recipe says."""
        rule = ScoreRule.parse(given or self.score or "output:0")
        rule.require_fit(graph)
        return rule

    def _convert(self, model: Any, options: DeployOptions, **more: Any) -> Design:
        more = {"error_budget": options.error_budget} | more
        settings = self.hls_settings
        if options.target:
            settings = HlsSettings(Target.named(options.target), self.hls_layers)
        return convert(
            model,
            options.out,
            name=options.name,
            settings=None
            if is_project(model) and settings == HlsSettings() and not options.target
            else settings,
            register_inputs=options.register_inputs,
            rtl=options.rtl or self.rtl,
            engine=None if options.rtl == "unrolled" else self.engine,
            precision=options.precision,
            approximate=options.approximate,
            write=False,
            config=options.config,
            vendor=NO_VENDOR if is_project(model) else None,
            **more,
        )

    def _run(
        self, design: Design, sample: Sample, panel: Panel, options: DeployOptions, float_is: str
    ) -> Deployment:
        for stage in ("emulator", *options.stages):
            design.require_stage(stage)
        require_framework(options, design.framework_stage)
        graph = design.graph
        if panel.rows.shape[1] != graph.input_size:
            raise InputError(
                f"The model takes {graph.input_size} features an event, and the data give "
                f"{panel.rows.shape[1]}."
            )
        rule = self.score_rule(graph, options.score)
        if not (options.score or self.score) and graph.output_size > 1 and len(sample.classes) > 1:
            log.warning(
                "Retention is of the first of %d outputs. Choose with --score: %s.",
                graph.output_size,
                CHOICES,
            )
        require_classes(options.questions, len(sample.classes))
        if options.threshold:
            rule.step(graph)
        where, known = (
            places(sample, panel.classes, panel.events),
            kinematics(sample, panel.classes, panel.events),
        )
        asked = named_columns(options.questions.columns, known, options.data, where, panel.rows)
        columns = {"source_file": where[:, 0], "source_event": where[:, 1], **known, **asked}
        results = run_stages(design, panel.rows, rule, options)
        return report_trigger(design, results, panel, sample.origin, float_is, options, columns, list(known))


@dataclass(frozen=True)
class Trigger(_Deployed):
    """A network that is trained on the data first."""

    network: Callable[[int], Any]
    """Features an event -> a new QKeras or Brevitas model."""
    train: Callable[..., Any]
    """(model, events of the reference class): fits it in place, and returns its float snapshot."""
    constituents: int = 19
    """How many of a jet's hardest constituents it reads. Plain features are all read."""
    jet_features: Callable[[np.ndarray], np.ndarray] | None = None
    """In place of constituents: (jets, constituents, 3) of pT, eta and phi -> what the network reads."""
    standardize: bool = True
    """Whether plain features are brought to mean 0 and spread 1."""
    seed: int = 0
    """Of the first weights and of the training."""
    teacher_features: Callable[[np.ndarray], np.ndarray] | None = None
    """As `jet_features`, for a teacher that sees more than the network. `train` gets `teacher_rows` too."""

    def panel(self, sample: Sample, reference: str, scored: tuple[str, ...] = SCORED) -> Panel:
        """`sample` as this network's float32 (events, features). `scored` names the splits to score."""
        features = self.jet_features or self.constituents
        panel = make_panel(sample, reference, features, standardize=self.standardize, scored=scored)
        if not self.teacher_features:
            return panel
        if not sample.are_jets:
            raise InputError(f"This recipe's teacher reads jets, and the data hold {sample.kind}.")
        jets = sample.classes[reference]
        jets = jets[split(reference, len(jets))["training"]]
        return replace(panel, teacher_rows=feature_rows(jets, sample.kind, self.teacher_features))

    def scores(self, rows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """(events,) scores of (events, features) `rows`, from the network's `outputs` for them."""
        return ScoreRule.parse(self.score or "output:0")(rows, outputs)

    def trained(self, panel: Panel, source: Path) -> tuple[Any, Any]:
        """The quantized model and its float snapshot. `source` is the recipe's file."""
        build = partial(self.network, panel.rows.shape[1])
        more = {"teacher_rows": panel.teacher_rows} if self.teacher_features else {}
        return trained(
            build, partial(self.train, **more), panel.training, self.seed, (recipe_code(source), more)
        )

    def deploy(self, options: DeployOptions) -> Deployment:
        """Train, convert, run every stage and write the report."""
        sample = load_sample(options.data)
        panel = self.panel(sample, sample.reference(options.reference))
        model, snapshot = self.trained(panel, options.source)
        shape = panel.rows.shape[1:]
        design = self._convert(model, options, input_shape=shape, float_model=snapshot, events=panel.training)
        return self._run(
            design, sample, panel, options, "the snapshot taken before quantizers were turned on"
        )


@dataclass(frozen=True)
class Trained(_Deployed):
    """A model that is trained already: anything that `blindmap.convert` takes."""

    model: Any
    """The model, or its file."""
    input_shape: tuple[int, ...] | None = None
    """Of one event, for a model that does not state it."""
    float_model: Any = None
    """What scores the `float` stage."""

    def deploy(self, options: DeployOptions) -> Deployment:
        """Convert, run every stage and write the report."""
        make = partial(
            self._convert, self.model, options, input_shape=self.input_shape, float_model=self.float_model
        )
        # The events depend on the model's size, and its precision on the events, so it may convert twice.
        with hushed() as said:
            design = make(error_budget=None)
        size = design.graph.input_size
        wants_jets = not options.data and folded(options.reference or "") in SHIPPED_CLASSES
        sample = (
            load_sample(options.data, size=size) if options.data or wants_jets else _random_sample(design)
        )
        if sample.are_jets and size % 3:
            raise InputError(
                f"The model takes {size} features an event, and jets give 3 for each constituent."
            )
        if not options.data:
            log.warning("No --data was given, so the events are %s.", sample.origin)
        panel = make_panel(sample, sample.reference(options.reference), size // 3, training=False)
        events = panel.rows[panel.splits == "calibration"] if options.data or wants_jets else None
        if design.depends_on_events or options.error_budget:
            design = make(events=events)
        else:
            said.release()
        given = self.float_model or not design.network
        float_is = (
            "the model given for it"
            if given or design.framework_stage == "float"
            else "the saved weights with quantizers turned off"
        )
        return self._run(design, sample, panel, options, float_is)


def _random_sample(design: Design) -> Sample:
    """Enough to show that the stages agree. Inputs fill their quantizers' ranges, or have a spread of 1."""
    rng, unquantized = np.random.default_rng(0), {departure.layer for departure in design.departures}
    columns = []
    for port in design.graph.inputs:
        quantized = design.network and port.name not in unquantized
        draws = rng.normal(0, 2.0**port.format.integer / 4 if quantized else 1, (RANDOM_EVENTS, port.size))
        columns.append(draws if port.format.signed else np.abs(draws))
    origin = "random numbers, which test agreement only. For the shipped jets, give --reference qcd"
    return Sample(classes={"random": np.hstack(columns, dtype=np.float32)}, kind=Kind.FEATURES, origin=origin)
