"""Neighbouring bad channels as one finding."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from blindmap.dqm.geometry import Detector
from blindmap.dqm.monitor.verdict import kind_of, worst

Fault = dict[str, Any]


def joined(faults: Sequence[Fault], channels: Sequence[int], detector: Detector) -> list[Fault]:
    """These channels' faults, all of one direction. Those that touch at one depth and time are one."""
    cells = np.argwhere(detector.mask)[list(channels)].tolist()
    places = {tuple(cell): place for place, cell in enumerate(cells)}
    links = [
        (place, other)
        for place, (row, column, depth) in enumerate(cells)
        for down, across in product((0, 1), (-1, 0, 1))
        if (other := places.get((row + down, column + across, depth))) is not None
        and _overlap(faults[place]["spans"], faults[other]["spans"])
    ]
    if not links:
        return []
    labels = connected_components(
        coo_array((np.ones(len(links)), tuple(np.transpose(links)))), directed=False
    )[1]
    groups: dict[int, list[Fault]] = {}
    for place in np.argsort(channels).tolist():
        groups.setdefault(labels[place], []).append(faults[place])
    return [each[0] if len(each) == 1 else _region(each, detector.axis_names) for each in groups.values()]


def _overlap(ours: Sequence[Sequence[int]], theirs: Sequence[Sequence[int]]) -> bool:
    return any(a <= d and c <= b for (a, b), (c, d) in product(ours, theirs))


def _region(faults: list[Fault], axes: Sequence[str]) -> Fault:
    """As its clearest channel, with the size of its median one."""
    found = dict(max(faults, key=lambda each: each["z"]))
    size = "shift" if "shift" in found else "factor"
    found[size] = float(np.median([each[size] for each in faults]))
    found["kind"] = kind_of(found[size]) if size == "factor" else found["kind"]
    spans: list[list[int]] = []
    for first, last in sorted(span for each in faults for span in each["spans"]):
        if not spans or first > spans[-1][1] + 1:
            spans.append([first, last])
        spans[-1][1] = max(spans[-1][1], last)
    names = {"name": f"{faults[0]['name']} to {faults[-1]['name']}"} if "name" in found else {}
    return (
        found
        | names
        | {
            "cells": len(faults),
            "region": {axis: [end(each[axis] for each in faults) for end in (min, max)] for axis in axes},
            "severity": worst(each["severity"] for each in faults),
            "windows": max(each["windows"] for each in faults),
            "spans": spans,
        }
    )
