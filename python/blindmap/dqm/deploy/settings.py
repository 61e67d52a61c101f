"""All that a DepthViT recipe can set."""

from dataclasses import dataclass, field

from blindmap.dqm.zscores import GAP_THRESHOLD, WINDOW
from blindmap.errors import InputError
from blindmap.firmware.folded import Engine
from blindmap.networks.depthvit.settings import Schedule, Sizes

MIN_WINDOWS, MAX_WINDOWS = 2, 10_000


@dataclass(frozen=True)
class DepthVitSettings:
    """The fields of `DepthVitPair`."""

    sizes: Sizes = field(default_factory=Sizes)
    """The shape of both networks, and the bits of their weights."""
    schedule: Schedule = field(default_factory=Schedule)
    """How long, and how, each is trained."""
    window: int = WINDOW
    """T, in lumisections."""
    gap: float = GAP_THRESHOLD
    """G0: a window is flagged if (Z1 - Z2) / Z1 passes this."""
    lumisections: int = 1500
    """Of the simulated run."""
    windows: int = 1000
    """For each fault factor. Float and the emulator judge them all, and the slow stages the first few."""
    quantized_windows: int = 20
    """Of those, how many QKeras judges."""
    hls_windows: int = 4
    """How many the C simulation judges."""
    rtl_windows: int = 2
    """How many the RTL judges."""
    target: str = "zu9eg"
    """The part for which the hls4ml projects' reuse factors are chosen. The folded engine is far smaller."""
    seed: int = 0
    """Picks the simulated detector, the split, the faulty channels and the first weights."""
    engine: Engine = field(default_factory=Engine)
    """The size of the folded engine."""

    def __post_init__(self) -> None:
        slow = (self.quantized_windows, self.hls_windows, self.rtl_windows)
        if not MIN_WINDOWS <= self.windows <= MAX_WINDOWS or min(slow) < 1:
            raise InputError(
                f"A recipe takes {MIN_WINDOWS} to {MAX_WINDOWS:,} windows, and 1 or more a stage."
            )
        if not 1 <= self.window <= self.lumisections // 5 or not 0 <= self.gap < 1:
            raise InputError("A window is 1 lumisection to a fifth of the run, and the gap 0 to under 1.")
