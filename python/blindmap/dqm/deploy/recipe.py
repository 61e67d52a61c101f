"""What a DepthViT file in models/ defines."""

from dataclasses import dataclass, field

from blindmap.deploy.outputs import DESIGN_FOLDERS, deployment_outputs
from blindmap.deploy.recipe import Deployment, DeployOptions
from blindmap.dqm.deploy.sample import MIN_WINDOWS, MapSample, recorded_sample, simulated_sample
from blindmap.dqm.patches import Patches
from blindmap.dqm.scaling import SCALINGS
from blindmap.dqm.zscores import GAP_THRESHOLD, WINDOW
from blindmap.errors import InputError
from blindmap.firmware.folded import Engine
from blindmap.hls.settings import Target
from blindmap.networks.depthvit.settings import Schedule, Sizes
from blindmap.progress import step

MAX_WINDOWS = 10_000


@dataclass(frozen=True)
class DepthVitPair:
    sizes: Sizes = field(default_factory=Sizes)
    schedule: Schedule = field(default_factory=Schedule)
    window: int = WINDOW
    gap: float = GAP_THRESHOLD
    lumisections: int = 1500
    """Of the simulated run."""
    windows: int = 1000
    """For each fault factor. Float and the emulator judge them all, and the slow stages the first few."""
    quantized_windows: int = 20
    hls_windows: int = 4
    rtl_windows: int = 2
    target: str = "vu13p"
    """For the hls4ml projects, which hold every layer side by side. The folded engine is far smaller."""
    seed: int = 0

    def __post_init__(self) -> None:
        slow = (self.quantized_windows, self.hls_windows, self.rtl_windows)
        if not MIN_WINDOWS <= self.windows <= MAX_WINDOWS or min(slow) < 1:
            raise InputError(
                f"A recipe takes {MIN_WINDOWS} to {MAX_WINDOWS:,} windows, and 1 or more a stage."
            )
        if not 1 <= self.window <= self.lumisections // 5 or not 0 <= self.gap < 1:
            raise InputError("A window is 1 lumisection to a fifth of the run, and the gap 0 to under 1.")

    def deploy(self, options: DeployOptions) -> Deployment:
        # The first scaling's files lie where every model's do, and the second's in a folder beside them.
        folders = (options.out, options.out / SCALINGS[1])
        deployment_outputs(folders[0], "member").check()
        (second := deployment_outputs(folders[1], *DESIGN_FOLDERS, "member")).check()
        target, sample = Target.named(self.target), self._sample(options)
        Engine().require_room(
            int(sample.live.sum()), Patches(sample.detector, self.sizes.patch).channels.size
        )
        # After the quick refusals, since it loads TensorFlow.
        from blindmap.dqm.deploy.flow import run_flow

        with second.recording():
            return run_flow(self, sample, target, folders, options)

    def _sample(self, options: DeployOptions) -> MapSample:
        if options.rtl == "unrolled":
            raise InputError("DepthViT has too many weights to unroll. Use --rtl folded, its default.")
        if options.reference:
            raise InputError(
                "DepthViT learns from one good run, which has no classes. Leave out --reference."
            )
        if len(options.data) > 1:
            raise InputError("DepthViT is deployed from one good run. For several, use `blindmap dqm learn`.")
        if options.data:
            return recorded_sample(options.data[0], self.windows, self.window, self.seed)
        with step("Simulating occupancy maps"):
            return simulated_sample(self.lumisections, self.windows, self.window, self.seed)
