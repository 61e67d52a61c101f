"""What a design costs in silicon.

`flow.synthesise` runs Yosys, nextpnr for an ECP5, and Vitis HLS and Vivado where they are on PATH, on a
deployment's folder.
"""
