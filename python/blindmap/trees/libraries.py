"""Tree models of scikit-learn, XGBoost and conifer. No file is read by pickle.

conifer's own converters take a forest's first class and misread XGBoost's base score, so these are ours.
"""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.errors import BlindmapError, InputError, brief
from blindmap.graph import Format, Overflow, Rounding
from blindmap.networks.network import is_from, require_model_file
from blindmap.trees.ensemble import LEAF, DecisionTree, TreeEnsemble

CHECKED_EVENTS = 200
_TREE_KEYS = re.compile(rb'"(learner|init_predict|n_trees)"\s*:')
_ROLES = ("input", "threshold", "score")


@dataclass(frozen=True)
class TreeModel:
    """A library's model: its trees, and its own way of scoring (events, features)."""

    name: str
    ensemble: TreeEnsemble
    run: Callable[[np.ndarray], Any]
    formats: Mapping[str, Format] = field(default_factory=dict)
    """Those that a conifer model states: of the input, the thresholds and the score."""

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """A boosted model's raw score, or a forest's probability."""
        return np.asarray(self.run(rows), np.float64).reshape(len(rows), -1)


def is_trees(model: Any) -> bool:
    if not isinstance(model, str | os.PathLike):
        return any(is_from(model, library) for library in ("sklearn", "xgboost", "conifer"))
    require_model_file(path := Path(model))
    return path.suffix.lower() == ".ubj" or (
        path.suffix.lower() == ".json" and bool(_TREE_KEYS.search(path.read_bytes()))
    )


def read_trees(model: Any) -> TreeModel:
    name = Path(model).stem if isinstance(model, str | os.PathLike) else type(model).__name__
    try:
        if isinstance(model, str | os.PathLike):
            data = Path(model).read_bytes()
            said = json.loads(data) if Path(model).suffix.lower() == ".json" else {"learner": None}
            return (
                _from_xgboost(name, _booster(data, said)) if "learner" in said else _from_conifer(name, said)
            )
        if is_from(model, "conifer"):
            said = vars(model) | {"trees": [[vars(tree) for tree in each] for each in model.trees]}
            return _from_conifer(name, said | {"config": vars(model.config)})
        return _from_xgboost(name, model) if is_from(model, "xgboost") else _from_sklearn(name, model)
    except BlindmapError:
        raise
    except Exception as error:  # Each library has errors of its own.
        given = model if isinstance(model, str | os.PathLike) else name
        raise InputError(f"{given} is not a whole, trained tree model: {brief(error)}") from error


def _booster(data: bytes, said: dict[str, Any]) -> Any:
    import xgboost

    return xgboost.Booster(model_file=bytearray(json.dumps(said).encode() if said["learner"] else data))


def _from_xgboost(name: str, model: Any) -> TreeModel:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    # As XGBoost's scikit-learn interface predicts after early stopping.
    booster = booster[: booster.best_iteration + 1] if booster.attr("best_iteration") else booster
    method = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    if method["name"] != "gbtree" or any(any(tree["split_type"]) for tree in method["model"]["trees"]):
        raise InputError("Only XGBoost's gbtree booster converts, and only without categorical splits.")
    outputs, by_output = method["model"]["tree_info"], dict[int, list[DecisionTree]]()
    for output, tree in zip(outputs, method["model"]["trees"], strict=True):
        numbers = np.float32(tree["split_conditions"])
        made = DecisionTree.of(
            tree["split_indices"], numbers, numbers, tree["left_children"], tree["right_children"]
        )
        by_output.setdefault(output, []).append(made)

    run = partial(booster.inplace_predict, predict_type="margin", validate_features=False)
    return _started(
        name, list(map(list, zip(*by_output.values(), strict=True))), booster.num_features(), False, run
    )


def _from_sklearn(name: str, model: Any) -> TreeModel:
    def plain(estimator: Any, values: np.ndarray) -> DecisionTree:
        tree = estimator.tree_
        return DecisionTree.of(tree.feature, tree.threshold, values, tree.children_left, tree.children_right)

    def binned(nodes: np.ndarray) -> DecisionTree:
        left, right = (
            np.where(nodes["is_leaf"], LEAF, nodes[side].astype(int)) for side in ("left", "right")
        )
        return DecisionTree.of(nodes["feature_idx"], nodes["num_threshold"], nodes["value"], left, right)

    features, run = model.n_features_in_, getattr(model, "decision_function", model.predict)
    if name.startswith("HistGradientBoosting"):
        trees = [[binned(each.nodes) for each in round_] for round_ in model._predictors]
    elif name.startswith("GradientBoosting"):
        trees = [
            [plain(e, e.tree_.value[:, 0, 0] * model.learning_rate) for e in row] for row in model.estimators_
        ]
    elif name.startswith(("RandomForest", "ExtraTree", "DecisionTree")):
        members, classes = getattr(model, "estimators_", [model]), len(getattr(model, "classes_", [0]))
        kept = range(classes == 2, classes)
        trees = [[plain(e, e.tree_.value[:, 0, c] / len(members)) for c in kept] for e in members]
        run = partial(_probabilities, model, kept) if hasattr(model, "classes_") else run
    else:
        raise InputError(
            f"Cannot convert a {name}. Of scikit-learn, gradient boosting, random forests, extra trees and "
            "single trees convert."
        )
    return _started(name, trees, features, True, run)


def _probabilities(model: Any, classes: range, rows: np.ndarray) -> np.ndarray:
    return model.predict_proba(rows)[:, classes]


def _started(
    name: str, trees: list[list[DecisionTree]], features: int, ties_go_left: bool, run: Callable[..., Any]
) -> TreeModel:
    """The constant that a library adds is measured, which also proves that the trees were read rightly."""
    ensemble = TreeEnsemble(trees, features, np.zeros(len(trees[0])), ties_go_left)
    rows = ensemble.events_near_cuts(CHECKED_EVENTS)
    theirs, ours = TreeModel(name, ensemble, run).predict(rows), ensemble.scores(rows)
    if theirs.shape != ours.shape or np.ptp(theirs - ours, axis=0).max() > 1e-4 * (1 + np.abs(theirs).max()):
        raise InputError(
            f"The score of {name} is not the sum of its trees and a constant. Train it without categorical "
            "features, several targets, a link function or an initial estimator."
        )
    return TreeModel(name, replace(ensemble, start=np.median(theirs - ours, axis=0)), run)


def _from_conifer(name: str, said: Mapping[str, Any]) -> TreeModel:
    keys = ("feature", "threshold", "value", "children_left", "children_right")
    for tree in (tree for each in said["trees"] for tree in each):
        splits = np.array(tree["children_left"]) != LEAF
        weights = np.array(tree["weight"], float)[splits] if "weight" in tree else None
        if (
            weights is not None
            and (weights != np.eye(said["n_features"])[np.array(tree["feature"])[splits]]).any()
        ):
            raise InputError(
                f"{name} has oblique splits, on several features at once, which are not supported."
            )
    trees = [[DecisionTree.of(*(tree[key] for key in keys)) for tree in each] for each in said["trees"]]
    start, convention = (
        np.array(said["init_predict"], float)[: len(trees[0])],
        said.get("splitting_convention", "<="),
    )
    ensemble = TreeEnsemble(trees, int(said["n_features"]), start, convention == "<=", float(said["norm"]))
    config = said.get("config") or {}
    texts: list[Any] = [config.get(f"{role}_precision") or config.get("precision") for role in _ROLES]
    is_fixed = all(text and text not in ("float", "double") for text in texts)
    formats = {
        r: Format.parse(t, (Rounding.TRN, Overflow.WRAP))
        for r, t in zip(_ROLES, texts, strict=True)
        if is_fixed
    }
    return TreeModel(name, ensemble, partial(_by_conifer, ensemble), formats)


def _by_conifer(ensemble: TreeEnsemble, rows: np.ndarray) -> np.ndarray:
    from conifer.model import ModelBase

    return ModelBase(conifer_dictionary(ensemble)).decision_function(rows)


def conifer_dictionary(ensemble: TreeEnsemble) -> dict[str, Any]:
    """Only numbers, so that nothing of a user's file can become C++."""

    def described(tree: DecisionTree) -> dict[str, Any]:
        splits = tree.left != LEAF
        arrays = {
            "feature": np.where(splits, tree.feature, -2),
            "weight": (tree.feature[:, None] == np.arange(ensemble.features)) * splits[:, None] * 1,
            "threshold": tree.threshold,
            "value": tree.value,
            "children_left": tree.left,
            "children_right": tree.right,
        }
        return {key: array.tolist() for key, array in arrays.items()}

    return {
        "n_classes": max(len(ensemble.start), 2),
        "n_features": ensemble.features,
        "n_trees": len(ensemble.trees),
        "max_depth": max(len(way) for tree in ensemble.every_tree for way in tree.paths().values()),
        "init_predict": ensemble.start.tolist(),
        "norm": ensemble.scale,
        "library": "blindmap",
        "splitting_convention": "<=" if ensemble.ties_go_left else "<",
        "trees": [[described(tree) for tree in each] for each in ensemble.trees],
    }
