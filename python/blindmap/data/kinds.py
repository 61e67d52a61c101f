"""What one event of a sample is."""

from enum import StrEnum


class Kind(StrEnum):
    JETS = "jets"  # (constituents, 3), as in `jets`
    OBJECTS = "trigger objects"  # (19, 4), as in `objects`
    MAPS = "calorimeter maps"  # (18, 14)
    FEATURES = "plain features"  # (features,)
    LEVEL1 = "Level-1 events"  # (57,), in hardware units
