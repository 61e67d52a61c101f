"""Random tree models, each trained for a moment."""

import numpy as np
import xgboost
from sklearn import ensemble

KINDS = {
    "boosted": ensemble.GradientBoostingClassifier,
    "boosted regression": ensemble.GradientBoostingRegressor,
    "histogram": lambda n_estimators, **more: ensemble.HistGradientBoostingClassifier(
        max_iter=n_estimators, **more
    ),
    "forest": ensemble.RandomForestClassifier,
    "extra trees": ensemble.ExtraTreesRegressor,
    "xgboost": lambda **more: xgboost.XGBClassifier(n_jobs=1, **more),
    "xgboost regression": lambda **more: xgboost.XGBRegressor(n_jobs=1, **more),
}


def build(case, x):
    ((kind, seed),) = case.layers
    rng = np.random.default_rng(seed)
    rows = (case.scale * rng.normal(size=(200, x.shape[1]))).astype(np.float32)
    target = np.sin(rows @ rng.normal(size=x.shape[1]) / case.scale)
    classes = np.digitize(target, np.quantile(target, [[0.6], [0.3, 0.7]][rng.integers(2)]))
    model = KINDS[kind](
        n_estimators=int(rng.integers(1, 12)), max_depth=int(rng.integers(1, 5)), random_state=seed
    )
    return model.fit(
        rows, classes if type(model).__name__.endswith("Classifier") else target * case.scale
    ), {}
