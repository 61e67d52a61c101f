"""The ways to compute a network: its framework, its C++, the emulator, RTL, a netlist or a board.

A stage takes the network's own inputs and gives its outputs. It knows nothing of files, scaling or scores.
"""
