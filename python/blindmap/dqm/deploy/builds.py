"""One scaling's network, trained and converted."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.design import Design
from blindmap.dqm import training
from blindmap.dqm.deploy.sample import MapSample
from blindmap.dqm.deploy.settings import DepthVitSettings
from blindmap.dqm.member import Member
from blindmap.dqm.scaling import Scaling
from blindmap.files import atomic_path, cached_arrays, result_key
from blindmap.firmware.folded import Engine
from blindmap.networks.depthvit.model import depthvit
from blindmap.networks.depthvit.training import POSITIONS, with_weights
from blindmap.progress import step
from blindmap.sources.opening import convert

FLOAT_BATCH = 240


@dataclass(frozen=True, eq=False)
class _Traced:
    """The float model as a traced graph, which is three times as fast as its eager pass."""

    model: Any
    pixels: int

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.model.predict(np.hsplit(rows, [self.pixels]), batch_size=FLOAT_BATCH, verbose=0)


@dataclass(frozen=True, eq=False)
class Build:
    design: Design
    member: Member
    float_member: Member
    """Has the float snapshot's positions, for the `float` stage."""
    weights: int
    engine: Engine

    def save(self, example: np.ndarray, stage: str = "quantized") -> None:
        """The Keras model, the member, and `stage`'s test vectors for Vitis from `example`'s counts."""
        design, rows = self.design, self.member.rows(example)
        with atomic_path(design.folder / "model.keras") as partial:
            design.network.save(partial)
        self.member.save(design.folder / "member")
        design.hls.write_test_vectors(rows, design.predict(rows, stage))


def build(sample: MapSample, scaling: Scaling, recipe: DepthVitSettings, name: str, out: Path) -> Build:
    trained, sizes, depths = _trained(sample, scaling, recipe), recipe.sizes, sample.detector.shape[2]
    model = with_weights(depthvit(sizes, depths), trained.quantized)
    snapshot = with_weights(depthvit(sizes, depths, quantized=False), trained.floating)
    design = convert(
        model,
        out,
        name=f"{name}_{scaling}",
        target=recipe.target,
        rtl="folded",
        float_model=snapshot,
        engine=recipe.engine,
    )
    design.stage("float").network = _Traced(snapshot, design.graph.output_size)
    member = Member(design.graph, trained.quantized[POSITIONS], sample.detector, scaling, trained.gain, sizes)
    return Build(
        design,
        member,
        replace(member, positions=trained.floating[POSITIONS]),
        snapshot.count_params(),
        recipe.engine,
    )


def _trained(sample: MapSample, scaling: Scaling, recipe: DepthVitSettings) -> training.TrainedWeights:
    """Cached until the data, the settings or the code that trains change."""
    inputs = sample.training, sample.detector, scaling, recipe.sizes, recipe.schedule, recipe.seed
    stages = ("floating", "quantized")

    def train() -> dict[str, Any]:
        with step(f"Training on {len(sample.training):,} {scaling}-scaled lumisections"):
            fresh = training.train_weights(*inputs)
        weights = {f"{stage}:{name}": w for stage in stages for name, w in getattr(fresh, stage).items()}
        return weights | {"gain": fresh.gain}

    reused = f"Using the {scaling}-scaled weights trained earlier from this recipe and data."
    saved = cached_arrays("models", result_key(inputs, _trained), train, reused)
    weights = [{n.partition(":")[2]: saved[n] for n in saved if n.startswith(s)} for s in stages]
    return training.TrainedWeights(float(saved["gain"]), *weights)
