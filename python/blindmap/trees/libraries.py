"""Tree models of scikit-learn, XGBoost and conifer. No file is read by pickle.

conifer's own converters take a forest's first class and misread XGBoost's base score, so these are ours.
"""

import json
import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from blindmap.errors import BlindmapError, InputError, brief
from blindmap.graph import Format, Overflow, Rounding
from blindmap.networks.model_files import require_model_file
from blindmap.networks.network import is_from
from blindmap.trees import xgboost_models
from blindmap.trees.ensemble import LEAF, DecisionTree, TreeEnsemble, TreeModel

_TREE_KEYS = re.compile(rb'"(learner|init_predict|n_trees|nodeid|tree_structure)"\s*:')
_TREE_FIELDS = ("feature", "threshold", "value", "children_left", "children_right")
_ROLES = ("input", "threshold", "score")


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
            return _from_file(name, Path(model))
        if is_from(model, "conifer"):
            said = vars(model) | {"trees": [[vars(tree) for tree in each] for each in model.trees]}
            return _from_conifer(name, said | {"config": vars(model.config)})
        return (xgboost_models.from_model if is_from(model, "xgboost") else _from_sklearn)(name, model)
    except BlindmapError:
        raise
    except Exception as error:  # Each library has errors of its own.
        given = model if isinstance(model, str | os.PathLike) else name
        raise InputError(f"{given} is not a complete, trained tree model: {brief(error)}") from error


def _from_file(name: str, path: Path) -> TreeModel:
    if path.suffix.lower() != ".json":
        return xgboost_models.from_file(name, path.read_bytes())
    said = json.loads(path.read_bytes())
    if isinstance(said, list):
        raise InputError(
            f"{path} is XGBoost's dump_model, which lacks the base score. Save the model with save_model."
        )
    if "tree_info" in said:
        raise InputError(
            f"{path} holds LightGBM's trees. Those of XGBoost, scikit-learn and conifer convert."
        )
    if "learner" in said:
        return xgboost_models.from_file(name, json.dumps(said).encode())
    return _from_conifer(name, said)


def _from_sklearn(name: str, model: Any) -> TreeModel:
    def plain(estimator: Any, values: np.ndarray) -> DecisionTree:
        tree = estimator.tree_
        return DecisionTree.of(tree.feature, tree.threshold, values, tree.children_left, tree.children_right)

    def binned(nodes: np.ndarray) -> DecisionTree:
        left, right = (
            np.where(nodes["is_leaf"], LEAF, nodes[side].astype(int)) for side in ("left", "right")
        )
        return DecisionTree.of(nodes["feature_idx"], nodes["num_threshold"], nodes["value"], left, right)

    run = getattr(model, "decision_function", model.predict)
    if cause := _no_sum_of_trees(model):
        raise InputError(f"The score of {name} is not the sum of its trees and a constant: it has {cause}.")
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
    ensemble = TreeEnsemble(trees, model.n_features_in_, np.zeros(len(trees[0])), ties_go_left=True)
    names = tuple(map(str, getattr(model, "feature_names_in_", ())))
    return TreeModel(name, ensemble, run, names).with_measured_start()


def _no_sum_of_trees(model: Any) -> str | None:
    if np.any(getattr(model, "is_categorical_", None)):
        return "categorical features. Encode them as numbers"
    if getattr(model, "n_outputs_", 1) > 1:
        return "several targets. Train a model for each"
    if getattr(model, "loss", None) in ("poisson", "gamma"):
        return f"the loss {model.loss!r}, whose prediction is an exponential. Use squared_error"
    if getattr(model, "init", None) not in (None, "zero"):
        return "an initial estimator. Train it with init=None"
    return None


def _probabilities(model: Any, classes: range, rows: np.ndarray) -> np.ndarray:
    return model.predict_proba(rows)[:, classes]


def _from_conifer(name: str, said: Mapping[str, Any]) -> TreeModel:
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
    trees = [
        [
            DecisionTree.of(
                *(({"missing_left": False} | tree)[key] for key in (*_TREE_FIELDS, "missing_left"))
            )
            for tree in each
        ]
        for each in said["trees"]
    ]
    start, convention = (
        np.array(said["init_predict"], float)[: len(trees[0])],
        said.get("splitting_convention", "<="),
    )
    if convention not in ("<", "<="):
        raise InputError(f"{name} splits by {convention!r}, and only < and <= are supported.")
    missing = None if said.get("missing") is None else float(said["missing"])
    features, scale = int(said["n_features"]), float(said["norm"])
    ensemble = TreeEnsemble(trees, features, start, convention == "<=", scale, missing)
    config = said.get("config") or {}
    texts: list[Any] = [config.get(f"{role}_precision") or config.get("precision") for role in _ROLES]
    is_fixed = all(text and text not in ("float", "double") for text in texts)
    formats = {
        r: Format.parse(t, (Rounding.TRN, Overflow.WRAP))
        for r, t in zip(_ROLES, texts, strict=True)
        if is_fixed
    }
    # Only a file that we wrote has a marker, and conifer knows none.
    run = partial(_by_conifer, _numbers_of(said)) if missing is None else ensemble.scores
    return TreeModel(name, ensemble, run, formats=formats, takes_batches=missing is not None)


def _numbers_of(said: Mapping[str, Any]) -> dict[str, Any]:
    """The trees as they were given. Older files lack what is filled in here."""
    one_hot = np.eye(said["n_features"])
    trees = [
        [
            {key: tree[key] for key in _TREE_FIELDS}
            | {"weight": tree.get("weight", one_hot[np.maximum(tree["feature"], 0)])}
            for tree in each
        ]
        for each in said["trees"]
    ]
    given = {
        key: said[key] for key in ("n_classes", "n_features", "n_trees", "max_depth", "init_predict", "norm")
    }
    return given | {
        "trees": trees,
        "library": "",
        "splitting_convention": said.get("splitting_convention", "<="),
    }


def _by_conifer(described: Mapping[str, Any], rows: np.ndarray) -> np.ndarray:
    from conifer.model import ModelBase

    return ModelBase(described).decision_function(rows)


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
        if ensemble.missing is not None:
            arrays["missing_left"] = tree.missing_left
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
        **({} if ensemble.missing is None else {"missing": ensemble.missing}),
    }
