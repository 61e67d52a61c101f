"""A deployment's folder, for the commands that write it and for those that read it.

`folder` reads it, `outputs` replaces its files, and `summary` records which of them were tested. `options`
is what `deploy` was asked, and `result` what it found.
"""
