"""What a DepthViT file in models/ defines."""

from blindmap.deployments.options import DeployOptions
from blindmap.deployments.outputs import DESIGN_FOLDERS, deployment_outputs
from blindmap.deployments.result import Deployment
from blindmap.dqm.deploy.rtl_share import require_a_window
from blindmap.dqm.deploy.sample import MapSample, recorded_sample, simulated_sample
from blindmap.dqm.deploy.settings import DepthVitSettings
from blindmap.dqm.monitor.options import refuse_given
from blindmap.dqm.patches import Patches
from blindmap.dqm.scaling import SCALINGS
from blindmap.errors import InputError
from blindmap.hls.settings import Target
from blindmap.progress import step

_REFUSED = {
    "reference": "DepthViT learns from one good run, which has no classes",
    "score": "DepthViT's score is the gap between its two largest Z",
    "precision": "A quantizer bounds every value of DepthViT, so no default precision applies",
    "approximate": "Every scale of DepthViT is a power of two, so there is nothing to round",
    "config": "DepthViT's scaling and score are part of its recipe",
    "target": "DepthViT's RTL is the same for every part. Give the target to `blindmap synth`",
    "register_inputs": "The folded engine always registers its inputs",
    "error_budget": "A quantizer bounds every value of DepthViT, so no precision is derived",
    **dict.fromkeys(
        ("min_rank_correlation", "max_changed"), "DepthViT's firmware must equal its model exactly"
    ),
}


class DepthVitPair(DepthVitSettings):
    """The recipe for a max-scaled and a quantile-scaled DepthViT, on the folded engine."""

    def deploy(self, options: DeployOptions) -> Deployment:
        """Train both networks, run every stage on windows with faults, and write `options.out`."""
        # The first scaling's files lie where every model's do, and the second's in a folder beside them.
        folders = (options.out, options.out / SCALINGS[1])
        deployment_outputs(folders[0], "member").check()
        (second := deployment_outputs(folders[1], *DESIGN_FOLDERS, "member")).check()
        Target.named(self.target)
        sample = self._sample(options)
        patches = Patches(sample.detector, self.sizes.patch)
        self.engine.require_room(int(sample.live.sum()), patches.channels.size)
        require_a_window(options.rtl_events, len(SCALINGS) * self.window * len(patches))
        # After the quick refusals, since it loads TensorFlow.
        from blindmap.dqm.deploy.flow import run_flow

        with second.recording():
            return run_flow(self, sample, folders, options)

    def _sample(self, options: DeployOptions) -> MapSample:
        if options.rtl == "unrolled":
            raise InputError("DepthViT has too many weights to unroll. Use --rtl folded, its default.")
        for option, reason in _REFUSED.items():
            refuse_given(reason, **{option: getattr(options, option)})
        if options.questions.are_asked or options.threshold:
            raise InputError(
                "DepthViT has no rate, threshold or menu. Leave out the options that ask about them."
            )
        if not (options.runs("float") and options.runs("emulator")):
            raise InputError("DepthViT's report compares float with the emulator, so --stages needs both.")
        if len(options.data) > 1:
            raise InputError("DepthViT is deployed from one good run. For several, use `blindmap dqm learn`.")
        if options.data:
            return recorded_sample(options.data[0], self)
        with step("Simulating occupancy maps"):
            return simulated_sample(self)
