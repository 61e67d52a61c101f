"""Verilator's lint, with every warning on, over all of firmware/."""

from blindmap import bundled
from blindmap.firmware import board
from blindmap.firmware.folded import lint_targets
from blindmap.toolchain.verilator import Hdl, lint

firmware = bundled.folder("firmware")
targets = [
    *lint_targets(),
    *(Hdl("stream_valid", [firmware / "stream_valid.sv"], {"LATENCY": n}) for n in (1, 9)),
    Hdl("serial_link", [firmware / name for name in board.SOURCES]),
    Hdl("stream_adapter", [firmware / "stream_adapter.sv", firmware / "stream_fifo.sv"], {"LATENCY": 7}),
    Hdl("shift_pins", [firmware / "shift_pins.sv"]),
    *(Hdl("shift_adder", [firmware / "shift_adder.sv"], {"SHIFT1": n}) for n in (-2, 0, 3)),
]
for target in targets:
    lint(target, ("-Wall", "--timescale", "1ns/1ps"))
if missed := {file.name for file in firmware.glob("*.sv")} - {file.name for t in targets for file in t.files}:
    raise SystemExit(f"No lint target holds {', '.join(sorted(missed))}.")
