"""The monitor: `learning` adds good runs to a `store`, and `scanning` judges new ones.

Two rules give a window its `verdict`: the paper's `gap` rule, and the default one, of like `conditions`. That
finds the good `stretches` that the window resembles, and hands it to their runs' `calibrated` rule: a
`reference`, with thresholds from `validation`, which leaves out whole runs. `ranking` sets it against two
`controls`. `certification` judges a whole run, `follow` watches a folder, and `overview` joins the results.
`options` holds what a user can choose, and `blindmap.dqm.api` the public calls.
"""
