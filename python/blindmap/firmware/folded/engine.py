"""The engine's build-time parameters, and its sources."""

from dataclasses import asdict, dataclass
from pathlib import Path

from blindmap import bundled
from blindmap.errors import InputError
from blindmap.toolchain.verilator import Hdl

TOP = "folded_engine"
# Addresses and counts in an instruction have 16 bits.
MAX_DEPTH = 1 << 16


@dataclass(frozen=True)
class Engine:
    """The parameters of firmware/folded_engine.sv, which describes each. The defaults are its defaults."""

    lanes: int = 12
    """Events that it works on at once."""
    columns: int = 8
    """Multipliers in a lane."""
    weight_width: int = 8
    """Bits in a weight."""
    bank_depth: int = 2048
    """Values in each lane's working memory."""
    program_depth: int = 1536
    """Entries in its program memory."""
    weight_depth: int = 43008
    """Rows of weights."""
    bias_depth: int = 8192
    """Biases that it can hold."""
    table_depth: int = 2048
    """Entries for look-up tables."""
    positions: int = 32768
    """Outputs in a frame that it can monitor."""
    channels: int = 7168
    """Live channels that it can monitor."""
    multiplier_bits: int = 25
    """The wider input of the part's multiplier blocks: 25, or 18 for an ECP5. It changes no result."""

    def __post_init__(self) -> None:
        depths = [value for name, value in asdict(self).items() if name.endswith("_depth")]
        rules = {
            "an even number of lanes, from 2 to 64": self.lanes in range(2, 65, 2),
            "2 to 8 columns": 2 <= self.columns <= 8,
            "weights of at most 18 bits, and 16 to 64 bits in a row of them": (
                self.weight_width <= 18 and 16 <= self.columns * self.weight_width <= 64
            ),
            f"memories of 128 to {MAX_DEPTH:,} entries": all(
                128 <= depth <= MAX_DEPTH for depth in (*depths, self.positions, self.channels)
            ),
            "a bank depth that is a power of two, up to 32,768": (
                self.bank_depth.bit_count() == 1 and self.bank_depth < MAX_DEPTH
            ),
            "positions and a weight depth that are multiples of 64": (
                self.positions % 64 == self.weight_depth % 64 == 0
            ),
            "multipliers of 18 or 25 bits": self.multiplier_bits in (18, 25),
        }
        for rule, holds in rules.items():
            if not holds:
                raise InputError(f"The folded engine needs {rule}, unlike {self}.")

    @property
    def multipliers(self) -> int:
        """Those of the lanes, and the one that makes Z."""
        return self.lanes * self.columns + 1

    def require_room(self, channels: int, positions: int) -> None:
        """Raise InputError if a monitor of this size does not fit."""
        if channels > self.channels or positions > self.positions:
            raise InputError(
                f"The folded engine monitors at most {self.channels:,} live channels among "
                f"{self.positions:,} positions, not {channels:,} among {positions:,}."
            )

    def hdl(self, folder: Path | None = None) -> Hdl:
        """The bundled sources, or their copies in `folder`."""
        bundle = bundled.folder("firmware")
        modules = sorted(file.name for file in bundle.glob("folded_*.sv"))
        names = list(dict.fromkeys(["folded.sv", "folded_pipeline.sv", *modules, "stream_fifo.sv"]))
        parameters = {name.upper(): value for name, value in asdict(self).items()}
        return Hdl(TOP, [(folder or bundle) / name for name in names], parameters)


DEFAULT_ENGINE = Engine()


def lint_targets() -> list[Hdl]:
    """The default engine and a small one, for Verilator's lint."""
    small = Engine(lanes=2, columns=3, weight_width=12, weight_depth=1024, multiplier_bits=18)
    return [DEFAULT_ENGINE.hdl(), small.hdl()]
