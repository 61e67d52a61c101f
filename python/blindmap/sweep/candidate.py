"""One design of a sweep: trained, scored and costed. This is what a worker runs."""

from dataclasses import asdict, dataclass

import numpy as np

from blindmap.data.panel import Panel
from blindmap.design import Design
from blindmap.firmware.unrolled.logic import build_logic
from blindmap.firmware.unrolled.pipeline import cut
from blindmap.graph import ops
from blindmap.networks.compression import Compression
from blindmap.sources.opening import convert
from blindmap.sweep.recipe import compressed, trigger_recipe
from blindmap.tasks import Result


@dataclass(frozen=True)
class Candidate:
    """`model` names a recipe. With no `compression`, it is the model as that recipe makes it."""

    model: str
    compression: Compression | None
    seed: int

    def scored(self, panel: Panel) -> tuple[Design, dict[str, np.ndarray]]:
        """Its design, and the (events,) scores of the stages `float` and `emulator`."""
        recipe, source = trigger_recipe(self.model)
        if self.compression:
            recipe = compressed(self.model, **asdict(self.compression), seed=self.seed)
        design = convert(recipe.fit(panel, source), write=False)
        return design, {stage: design.scores(panel.raw_rows, stage) for stage in ("float", "emulator")}

    def recipe_text(self) -> str:
        """A recipe file that makes it again."""
        if self.compression:
            settings = "".join(f"{name}={value}, " for name, value in vars(self.compression).items())
            module, function = "blindmap.sweep", "compressed"
            recipe = f"compressed({self.model!r}, {settings}seed={self.seed})"
        else:
            module, function = "blindmap.sweep.recipe", "trigger_recipe"
            recipe = f"trigger_recipe({self.model!r})[0]"
        heading = '"""The choice of `blindmap sweep`. Deploy it on the same data."""'
        return f"{heading}\n\nfrom {module} import {function}\n\nrecipe = {recipe}\n"


def measure(candidate: Candidate, panel: Panel) -> Result:
    """Its scores of `panel`, and counts of its non-zero weights, LUT (a quick estimate) and cycles."""
    design, scores = candidate.scored(panel)
    weights = [node.op.weights for node in design.graph.nodes if isinstance(node.op, ops.Dense)]
    target = design.target
    pipeline = cut(design.graph, build_logic(design.graph), target.clock_mhz, target.fabric, False)
    return {
        **scores,
        "weights": int(sum(map(np.count_nonzero, weights))),
        # alkaid's count of adder and multiplexer bits: a second's work, where Yosys takes minutes.
        "estimated_lut": round(build_logic(design.graph, probed=False).comb.cost),
        "latency_cycles": pipeline.latency,
    }
