"""Audit a written design: against its other stages, its recorded decisions, and its other versions.

`run` is the command. `designs` opens the folders, `events` the data, and `stages` compares. `inputs`,
`recorded` and `versions` each add a part to what `report` writes. `many_files` hands files to
`file_task`, and `gathering` makes a `census` of what that keeps.
"""
