"""Looks for the events that come closest to breaking a requirement, by many random descents at once."""

from collections.abc import Callable

import numpy as np

from blindmap.proof.space import Boxes

DESCENTS, MOVES = 64, 48
# Every so many rounds, the worse half of the descents start again.
RESTART_ROUNDS = 40


def descend(
    margin: Callable[[np.ndarray], np.ndarray],
    boxes: Boxes,
    rounds: int,
    rng: np.random.Generator,
    hint: np.ndarray | None = None,
    stops_below: float = 0,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each descent ended: its cell, its box and its margin. A `hint` is a cell to start some from."""

    def fresh(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        box = rng.integers(len(boxes), size=count * MOVES)
        cells = rng.integers(boxes.low[box], boxes.high[box], endpoint=True)
        # Ordinary values lie near the middle of a signed range, and at the start of an unsigned one.
        is_signed = rng.random((len(box), 1)) < 0.5
        usual = np.where(is_signed, (boxes.low[box] + boxes.high[box]) >> 1, boxes.low[box])
        usual = usual if hint is None else hint.clip(boxes.low[box], boxes.high[box])
        cells = np.where(rng.random(cells.shape) < 2 * rng.random((len(box), 1)) - 0.5, usual, cells)
        margins = margin(cells)
        best = np.arange(count) * MOVES + margins.reshape(count, -1).argmin(axis=1)
        return cells[best], box[best], margins[best]

    cells, box, margins = fresh(DESCENTS)
    axes = np.flatnonzero((boxes.high > boxes.low).any(axis=0))
    rows, descents = np.arange(DESCENTS * MOVES), np.arange(DESCENTS)
    for done in range(1, rounds * bool(axes.size)):
        if margins.min() < stops_below:
            break
        tried, own = cells.repeat(MOVES, axis=0), box.repeat(MOVES)
        for chance in (1, 0.6, 0.3):
            axis = rng.choice(axes, len(rows))
            low, high = boxes.low[own, axis], boxes.high[own, axis]
            # Steps of every length are as likely, up to one that reaches either end.
            steps = (2.0 * (high - low) + 1) ** rng.random(len(rows)) * rng.choice([-1, 1], len(rows))
            moved = tried[rows, axis] + steps.astype(np.int64) * (rng.random(len(rows)) < chance)
            tried[rows, axis] = moved.clip(low, high)
        # No one input can move along a narrow valley. The line between two descents often does.
        a, b = rng.integers(DESCENTS, size=(2, len(along := rows[::4])))
        stride = (cells[a] - cells[b]) * 2.0 ** rng.uniform(-5, 0, (len(along), 1))
        tried[along] = (cells[along // MOVES] + stride.astype(np.int64)).clip(
            boxes.low[own[along]], boxes.high[own[along]]
        )
        found = margin(tried).reshape(DESCENTS, MOVES)
        best = found.argmin(axis=1)
        # Moves that change nothing are taken too, since saturation leaves wide flats.
        takes = found[descents, best] <= margins
        cells[takes], margins[takes] = tried[(descents * MOVES + best)[takes]], found[descents, best][takes]
        if done % RESTART_ROUNDS == 0 and done + RESTART_ROUNDS < rounds:
            worse = np.argsort(margins, kind="stable")[DESCENTS // 2 :]
            cells[worse], box[worse], margins[worse] = fresh(len(worse))
    return cells, box, margins
