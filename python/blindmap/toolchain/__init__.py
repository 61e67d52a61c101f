"""The one place that finds and runs compilers, Verilator, GHDL and Yosys."""
