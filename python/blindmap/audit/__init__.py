"""`blindmap audit`: a design against its other stages, its recorded decisions, and its other versions.

`run` takes the options apart. `designs` opens the sources, and `events` the data: `file_task` keeps what is
needed of each file, and `gathering` joins that. `menu` says what the menu decided. `rates`, `inputs`,
`recorded`, `blind_map`, `versions` and `answers` each add a part to what `report` writes.
`opening` makes its first screen.
"""
