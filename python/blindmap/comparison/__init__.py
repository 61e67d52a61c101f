"""Do a design's stages agree? `run` finds out, `result` is the answer, and `views` draws it.

`faithful` asks the other half: whether the firmware follows a model that it cannot equal.
"""
