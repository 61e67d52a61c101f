"""Whether pipelined RTL equals a graph for every input.

`netlist` and `unrolling` turn the RTL into one function of one event, and `reference` does the same for the
graph. Both are built in one `circuit`, where sums are compared as integer `forms`, and only what lies between
the sums is left to a SAT solver, as `gates`. `decide` asks the question, and `departure` explains a no.
"""
