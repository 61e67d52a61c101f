"""An hls4ml project that is written already: its C++ compiled, and read into the fixed-point graph.

`layout` finds the files and `source` preprocesses them as synthesis would. `interpreter` then follows the
C++ with symbols in place of numbers (`scalars`), and `calls` hands hls4ml's own layers to the graph's
readers. `project` joins these to the compiled C++ (`simulation`), which is the truth for all of it.
"""
