"""XGBoost's models, from the JSON that it saves."""

import json
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from blindmap.errors import InputError
from blindmap.trees.ensemble import DecisionTree, TreeEnsemble, TreeModel

UNDERSTOOD = {
    # These are read, or measured as the constant.
    *("feature_names", "tree_info", "default_left", "left_children", "right_children", "split_conditions"),
    *("split_indices", "num_feature", "base_score", "attributes"),
    # These follow from those, or do not change the margin.
    *("version", "objective", "feature_types", "boost_from_average", "num_class", "num_target", "id"),
    *("num_parallel_tree", "num_trees", "iteration_indptr", "base_weights", "loss_changes", "parents"),
    *("sum_hessian", "num_deleted", "num_nodes"),
}
"""The keys of a saved model. Any other must be empty or 0."""
_CATEGORICAL = "has categorical splits. Encode those features as numbers, and train again"
REFUSED = {
    "name": "is no gbtree booster. Train with booster='gbtree'",
    "size_leaf_vector": "has several values in a leaf. Train with multi_strategy='one_output_per_tree'",
    **dict.fromkeys(("split_type", "categories", "categories_nodes", "categories_segments"), _CATEGORICAL),
    **dict.fromkeys(("categories_sizes", "enc", "feature_segments", "sorted_idx"), _CATEGORICAL),
}
"""What to say of a key that is not at its default."""
_DEFAULTS = {"name": "gbtree", "size_leaf_vector": "1"}


def from_file(name: str, data: bytes) -> TreeModel:
    """A file is scored by the interface that saved it. It does not hold a missing marker."""
    import xgboost

    booster = xgboost.Booster(model_file=bytearray(data))
    return _read(name, _until_best(booster) if booster.attr("scikit_learn") else booster)


def from_model(name: str, model: Any) -> TreeModel:
    if not hasattr(model, "get_booster"):
        return _read(name, model)
    run = partial(model.predict, output_margin=True, validate_features=False)
    marker = None if model.missing is None or np.isnan(model.missing) else float(np.float32(model.missing))
    return _read(name, _until_best(model.get_booster()), run, marker)


def settings(part: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each key of a saved model with its value, at whatever depth."""
    for key, value in part.items():
        if key in UNDERSTOOD or not (isinstance(value, dict) or key == "trees"):
            yield key, value
        else:
            for each in value if key == "trees" else [value]:
                yield from settings(each)


def _until_best(booster: Any) -> Any:
    """After early stopping, the scikit-learn interface ends at the best round. A `Booster` does not."""
    return booster[: booster.best_iteration + 1] if booster.attr("best_iteration") else booster


def _margin(booster: Any, rows: np.ndarray) -> np.ndarray:
    import xgboost

    return booster.predict(xgboost.DMatrix(rows), output_margin=True, validate_features=False)


def _read(name: str, booster: Any, run: Any = None, missing: float | None = None) -> TreeModel:
    saved = json.loads(booster.save_raw("json"))
    unread = {
        key: value
        for key, value in settings(saved)
        if key not in UNDERSTOOD
        and value not in ("0", _DEFAULTS.get(key))
        and any(value if isinstance(value, list) else [value])
    }
    for key in [*(key for key in REFUSED if key in unread), *unread][:1]:
        raise InputError(f"{name} {REFUSED.get(key, f'sets {key}, which is not supported')}.")
    model, by_output = saved["learner"]["gradient_booster"]["model"], dict[int, list[DecisionTree]]()
    for output, tree in zip(model["tree_info"], model["trees"], strict=True):
        numbers, children = (
            np.float32(tree["split_conditions"]),
            (tree["left_children"], tree["right_children"]),
        )
        made = DecisionTree.of(tree["split_indices"], numbers, numbers, *children, tree["default_left"])
        by_output.setdefault(output, []).append(made)
    rounds = list(map(list, zip(*by_output.values(), strict=True)))
    ensemble = TreeEnsemble(rounds, booster.num_features(), np.zeros(len(by_output)), False, missing=missing)
    names = tuple(booster.feature_names or ())
    return TreeModel(name, ensemble, run or partial(_margin, booster), names).with_measured_start()
