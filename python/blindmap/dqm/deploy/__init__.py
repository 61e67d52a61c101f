"""`blindmap deploy` for DepthViT: a max-scaled and a quantile-scaled network through every stage.

A `recipe`, with its `settings`, starts the `flow`: `sample` makes windows, `builds` trains and converts,
`window_judge` and `monitor` run the networks, `judging` turns residuals into verdicts, `measures` counts
them and `report` shows them.
"""
