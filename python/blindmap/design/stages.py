"""A converted model, and running each of its stages."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from blindmap.design.board import design_id
from blindmap.emulation import Emulator, count_overflows, trace
from blindmap.emulation.emulator import require_threads
from blindmap.emulation.events import as_batch, require_numbers
from blindmap.errors import InputError
from blindmap.firmware.folded import FoldedRtl
from blindmap.firmware.folded.engine import DEFAULT_ENGINE, Engine
from blindmap.firmware.interface import Rtl
from blindmap.graph import Graph, Overflow
from blindmap.hls.exactness import Departure
from blindmap.hls.precision import ChosenPrecision
from blindmap.hls.settings import Target
from blindmap.networks.network import Network, SavedNetwork
from blindmap.progress import log, step, track

# The RTL's writers and the C++ project are imported where they are used, so that emulating starts sooner.
if TYPE_CHECKING:
    from blindmap.firmware.unrolled.netlist import Netlist
    from blindmap.hls.project import HlsProject

STAGES = ("float", "quantized", "hls", "emulator", "rtl")
"""From the framework to the logic."""
HARDWARE_STAGES = ("netlist", "board")
"""These run only when they are named: one needs synthesis, and the other a board."""
RTL_STYLES = ("unrolled", "folded")
"""One event a clock, or one engine that is used many times."""
CHUNK_VALUES = 1 << 23
"""Events are converted this many values at a time, so that no stage copies them all at once."""
_UNCOPIED_CHUNKS = 16
# Any input this many times past its format's range saturates alike.
_FAR_OUT_OF_RANGE = 16
_WATCHED_EVENTS = 4096
_UNCLIP = "Convert it with events like these, or give it a wider precision."


class Design:
    """Made by `blindmap.convert`. The RTL is written, and each simulator compiled, on first use.

    It can be pickled. The copy carries its C++ and its networks, and works in a temporary folder of its own.
    """

    def __init__(
        self,
        name: str,
        folder: Path,
        hls: "HlsProject | Any",
        graph: Graph,
        network: Network | None,
        float_network: Network | Any | None,
        target: Target,
        rtl_style: str,
        departures: tuple[Departure, ...] = (),
        engine: Engine = DEFAULT_ENGINE,
    ) -> None:
        self.name = name
        """The model's."""
        self.folder = folder
        """Holds hls/ and rtl/."""
        self.hls = hls
        """The C++ project."""
        self.graph = graph
        """The fixed-point graph."""
        self.network = network
        """What scores the `quantized` stage, if anything does."""
        self.target = target
        """The part and its clock."""
        self.rtl_style = rtl_style
        """One of RTL_STYLES."""
        self.engine = engine
        """The size of the folded engine, if the RTL is folded."""
        self.departures = departures
        """The layers at which firmware cannot equal the framework. With none, four stages are equal."""
        self.float_network = float_network
        """What scores the `float` stage, if that is not `network` with its quantizers off."""
        self.precision: ChosenPrecision | None = None
        """The formats that were chosen where the model has no quantizer."""
        self.framework_stage = "quantized" if network else None
        """The stage that is the user's own model, which the firmware is to follow."""
        self.register_inputs = False
        """Whether unrolled RTL spends a cycle on a register at its port."""
        self.port: str | None = None
        """The serial port of the `board` stage. By default it is BLINDMAP_PORT."""
        self._rtl: Rtl | None = None

    def __getstate__(self) -> dict[str, Any]:
        state = {key: value for key, value in vars(self).items() if key not in ("emulator", "_unquantized")}
        for name in ("network", "float_network"):
            if getattr(state[name], "suffix", None) in (".keras", ".onnx"):
                state[name] = SavedNetwork(state[name])
        return state | {"_rtl": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, folder=scratch_folder())
        self.own_folder()

    def own_folder(self) -> None:
        """Remove `folder` when this design goes."""
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    @cached_property
    def emulator(self) -> Emulator:
        """The fast integer evaluation of `graph`."""
        return Emulator(self.graph)

    @property
    def stages(self) -> tuple[str, ...]:
        """A design made from a ModelGraph has no `quantized`, and `float` only if it came with a model."""
        return STAGES if self.network else ("float",) * bool(self.float_network) + STAGES[2:]

    @property
    def has_network(self) -> bool:
        """Whether it was made from a framework's model, which reads float32."""
        return bool(self.network)

    @property
    def depends_on_events(self) -> bool:
        """Whether a conversion with other events could choose another precision."""
        return bool(self.precision and (self.departures or self.precision.formats))

    @property
    def is_exact(self) -> bool:
        """Whether the firmware should equal a framework's forward pass."""
        return self.has_network and not self.departures

    @property
    def rtl_name(self) -> str:
        """The top module of unrolled RTL."""
        return self.hls.name

    @property
    def rtl(self) -> Rtl:
        """The RTL in `folder`/rtl, which is written first if it has not been."""
        return self._rtl or self.write_rtl()

    @property
    def netlist(self) -> "Netlist":
        """Yosys's cells for the target's part. They are made from `rtl` if they are not in the cache."""
        from blindmap.firmware.unrolled import UnrolledRtl
        from blindmap.firmware.unrolled.netlist import Netlist

        self.require_stage("netlist")
        assert isinstance(self.rtl, UnrolledRtl)
        with step(f"Mapping {self.rtl.name} to the cells of {self.target.part}"):
            return Netlist.of(self.graph, self.rtl.hdl(), self.target.fabric)

    def write_hls(self) -> None:
        """Write the C++ project to `folder`/hls."""
        self.hls.write()

    def write_rtl(self) -> Rtl:
        """Write the RTL now, in place of any that was written before."""
        from blindmap.firmware.unrolled import UnrolledRtl

        rtl: Rtl
        if self.rtl_style == "folded":
            rtl = FoldedRtl(self.graph, self.folder / "rtl", self.engine)
        else:
            timing = self.target.clock_mhz, self.target.fabric, self.register_inputs
            rtl = UnrolledRtl(self.graph, self.folder / "rtl", self.rtl_name, *timing)
        with step(f"Writing {self.rtl_style} RTL"):
            rtl.write()
        self._rtl = rtl
        return rtl

    def predict(self, x: Any, stage: str = "emulator", threads: int = 1) -> np.ndarray:
        """Run one stage. Returns float64, shaped (events, *output shape).

        Several inputs come as a list of arrays, or as one row of them all, flattened. Several outputs come
        back as such a row.
        """
        self.require_stage(stage)
        require_threads(threads)
        events = self.as_events(x)
        result = np.empty((len(events), self.graph.output_size))
        if stage == "emulator" and events.dtype == np.float32 and events.flags.c_contiguous:
            # Nothing is copied, so chunks are only for showing progress.
            for rows in self.chunks(len(events), stage, _UNCOPIED_CHUNKS):
                self.emulator.predict(events[rows], threads, rows.start, result[rows])
        else:
            for rows in self.chunks(len(events), stage):
                result[rows] = self.score(events[rows], stage, threads, rows.start)
        # Where a quantizer clips, it was trained to. Any other format is ours, and the model has none.
        if self.departures and stage in (*STAGES[2:], *HARDWARE_STAGES) and len(events):
            for warning in self.clipping(events):
                log.warning("%s", warning)
        return result.reshape(len(events), *self.output_shape)

    def as_events(self, x: Any) -> np.ndarray:
        """`x` with events along its first axis. Raises InputError if its shape does not fit."""
        return as_batch(x, self.graph)

    def require_stage(self, stage: str) -> None:
        """Raise InputError unless it is among `stages`, or is one of HARDWARE_STAGES that can run."""
        if stage in HARDWARE_STAGES:
            from blindmap.firmware import board
            from blindmap.firmware.unrolled.netlist import UNROLLED_ONLY

            self.require_stage("rtl")
            if self.rtl_style != "unrolled":
                raise InputError(UNROLLED_ONLY if stage == "netlist" else board.UNROLLED_ONLY)
            if stage == "board" and not self._port:
                raise InputError("Name the board's serial port, with --port, port= or BLINDMAP_PORT.")
        elif stage not in self.stages:
            raise InputError(f"This design has no stage {stage!r}. It has: {', '.join(self.stages)}.")

    def chunks(self, events: int, stage: str, times: int = 1) -> Iterator[slice]:
        """Slices that cover so many events, with progress shown."""
        size = max(1, times * CHUNK_VALUES // self.graph.input_size)
        slices = [slice(first, first + size) for first in range(0, events, size)]
        return track(slices, f"Scoring with {stage}", len(slices))

    @property
    def output_shape(self) -> tuple[int, ...]:
        """Of one event's result."""
        outputs = self.graph.outputs
        return outputs[0].shape if len(outputs) == 1 else (self.graph.output_size,)

    def score(self, chunk: np.ndarray, stage: str, threads: int = 1, first_row: int = 0) -> np.ndarray:
        """One chunk of events in, flat rows out. `first_row` is the chunk's place, for messages."""
        rows = self._as_framework_reads(chunk)
        if stage == "emulator":
            return self.emulator.predict(rows, threads, first_row)
        require_numbers(rows, self.graph, first_row)
        if stage == "hls":
            return self.hls.predict(self._clipped(rows), threads)
        if stage == "rtl":
            return self.graph.decode(self.rtl.run(self.emulator.encode(rows), threads))
        if stage == "netlist":
            return self.graph.decode(self.netlist.run(self.emulator.encode(rows), threads))
        if stage == "board":
            from blindmap.firmware import board

            codes = self.emulator.encode(rows)
            return self.graph.decode(board.run_on_board(self.graph, design_id(self.graph), codes, self._port))
        if self.network and stage == "quantized":
            return self.network.predict(self._clipped(rows, stage))
        return (self.float_network or self._unquantized).predict(rows.astype(np.float32, copy=False))

    @property
    def _port(self) -> str:
        return self.port or os.environ.get("BLINDMAP_PORT", "")

    @cached_property
    def _unquantized(self) -> Network:
        assert self.network
        return self.network.without_quantizers()

    def loudest(self, x: Any, others: int) -> np.ndarray:
        """As flat rows: the events with each input's extremes, and about `others` from all over."""
        rows = self.as_events(x).reshape(-1, self.graph.input_size)
        ports = [rows[:, span] for _, span in self.graph.input_columns]
        ends = [end(port) // port.shape[1] for port in ports for end in (np.argmax, np.argmin)]
        return rows[np.union1d(ends, np.arange(0, len(rows), -(-len(rows) // others)))]

    def clipping(self, x: Any) -> list[str]:
        """A sentence for each input or derived format that these events pass. A long file is sampled."""
        rows = self.loudest(x, _WATCHED_EVENTS)
        watched = {port.name for port in self.graph.inputs} | set(
            self.precision.formats if self.precision else ()
        )
        return [
            f"These events clip: {c.layer!r} {'wraps' if c.wraps else 'saturates'} "
            f"{c.wraps + c.saturations:,} of {c.values:,} values checked, in {c.format}. "
            + ("The model's own quantizer does so too." if self.is_exact else _UNCLIP)
            for c in count_overflows(self.graph, rows)
            if c.layer in watched and c.wraps + c.saturations
        ]

    def encode(self, x: Any) -> np.ndarray:
        """Events as the integer codes that the RTL's port takes."""
        return self.emulator.encode(self._as_framework_reads(x))

    def trace(self, x: Any, stage: str) -> dict[str, np.ndarray]:
        """(events, size) values of each layer that can be seen in a bit-exact stage, in graph order."""
        rows = self._as_framework_reads(x)
        require_numbers(rows, self.graph)
        if stage == "emulator":
            layers = trace(self.graph, rows)
        elif stage == "hls":
            layers = self.hls.trace(self._clipped(rows))
        elif stage == "rtl":
            seen = self.rtl.trace(self.emulator.encode(rows))
            layers = {name: codes * self.graph[name].format.step for name, codes in seen.items()}
        elif stage in HARDWARE_STAGES:
            layers = {}  # Synthesis keeps no layer's names.
        elif stage == "quantized" and self.network:
            layers = self.network.trace(self._clipped(rows, stage))
        else:
            raise InputError(f"This design has no bit-exact stage {stage!r} to trace.")
        return {node.name: layers[node.name] for node in self.graph.nodes if node.name in layers}

    def _as_framework_reads(self, x: Any) -> np.ndarray:
        """Frameworks round inputs to float32 first, so every stage must, or they would differ near ties."""
        rows = self.as_events(x).reshape(-1, self.graph.input_size)
        with np.errstate(over="ignore"):
            return rows.astype(np.float32, copy=False) if self.has_network else rows

    def _clipped(self, rows: np.ndarray, stage: str = "hls") -> np.ndarray:
        """QKeras computes x + (q - x), which loses q when x is huge, and ap_fixed mishandles infinity."""
        # The framework does not saturate an input that it does not quantize.
        free = {departure.layer for departure in self.departures if stage == "quantized"}
        limits = [
            np.full(
                n.size,
                np.inf if n.format.overflow is Overflow.WRAP or n.name in free else 2.0**n.format.integer,
            )
            for n in self.graph.inputs
        ]
        limit = (_FAR_OUT_OF_RANGE * np.concatenate(limits)).astype(np.result_type(rows, np.float32))
        return np.clip(rows, -limit, limit)


def scratch_folder() -> Path:
    """A new temporary folder, for a design that was given none."""
    return Path(tempfile.mkdtemp(prefix="blindmap-"))
