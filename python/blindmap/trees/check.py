"""Compare converted trees with their library's own call."""

import numpy as np

from blindmap.emulation import trace
from blindmap.errors import InputError
from blindmap.graph import Graph
from blindmap.networks.own_call import own_call
from blindmap.trees.ensemble import TreeModel
from blindmap.trees.made_events import at_cuts, between_cuts
from blindmap.trees.rounding import RoundedTrees

CHECKED_EVENTS = 128
# At thresholds. Fewer where the library walks each tree for each event in Python.
MOST_EVENTS, MOST_WALKS = 6000, 50_000


def check_trees(source: TreeModel, rounded: RoundedTrees, graph: Graph, own: np.ndarray) -> None:
    """`own` are some of the user's events."""
    ensemble = source.ensemble
    most = MOST_EVENTS if source.takes_batches else MOST_WALKS // len(ensemble.every_tree)
    made = at_cuts(ensemble, int(np.clip(most, CHECKED_EVENTS, MOST_EVENTS)))
    rows = np.vstack([made, between_cuts(ensemble, CHECKED_EVENTS), own]).astype(np.float32)
    with own_call(source.name):
        theirs = source.predict(rows)
    # Libraries add their leaves in float32.
    _require_close(source.name, rows, ensemble.scores(rows.astype(np.float64)), theirs, 1e-5 * ensemble.reach)
    rows = rows[:: -(-len(rows) // CHECKED_EVENTS)]
    _require_close(source.name, rows, trace(graph, rows)["score"], rounded.predict(rows), 0)


def _require_close(name: str, rows: np.ndarray, ours: np.ndarray, theirs: np.ndarray, allowed: float) -> None:
    if not (errors := np.abs(ours - theirs)).max() <= allowed:
        worst = np.unravel_index(errors.argmax(), errors.shape)
        raise InputError(
            f"{name} does not convert to its own function: for the event {rows[worst[0]].tolist()} its trees "
            f"would give {ours[worst]:.7g}, and not {theirs[worst]:.7g}. It has a setting that blindmap does "
            "not follow. Train it without that."
        )
