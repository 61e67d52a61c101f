"""The continual-learning monitor: `learning` adds good runs to a `store`, and `scanning` judges new ones.

Two rules turn the members' outputs into a `verdict`: the paper's `gap` rule, and the default `calibrated`
one, which is built from a `baseline`, a `comparison` and a `threshold`. `follow` watches a folder.
`options` holds what a user can choose, and `blindmap.dqm.api` the public calls.
"""
