"""Data-quality monitoring of a detector's occupancy maps, with DepthViT.

`geometry` says which cells of a map are channels; everything else works on (lumisections, channels) arrays.
`simulate` makes runs, `faults` breaks them and `runs` stores them. A `member` scales a run (`scaling`), cuts
it into `patches` and gives residuals, which `zscores` turns into a decision. `evaluation` measures
how well any rule finds faults.
"""
