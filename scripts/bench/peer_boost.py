"""LightGBM's and XGBoost's versions of boosting. Training saves a model, which prediction loads."""

import os
from typing import Any

from peer_systems import Work

ROUNDS, THREADS = 100, len(os.sched_getaffinity(0))


def prepare_lightgbm(kind: str, inputs: list[Any]) -> tuple[Work, list[Any]]:
    import lightgbm

    if kind == "predict":
        model, threads = lightgbm.Booster(model_file="lightgbm.txt"), THREADS if len(inputs[0]) > 1 else 1
        return lambda x: model.predict(x, num_threads=threads), inputs
    settings = {
        **{"objective": "binary", "learning_rate": 0.1, "max_depth": 6, "num_leaves": 64, "max_bin": 255},
        **{"lambda_l2": 1, "min_data_in_leaf": 1, "min_sum_hessian_in_leaf": 1, "num_threads": THREADS, "verbose": -1},
    }
    return lambda x, y: lightgbm.train(settings, lightgbm.Dataset(x, y), ROUNDS).save_model("lightgbm.txt"), inputs


def prepare_xgboost(kind: str, inputs: list[Any]) -> tuple[Work, list[Any]]:
    """It predicts with neap's model, so that the results can be compared."""
    import xgboost

    if kind == "predict":
        model = xgboost.Booster({"nthread": THREADS if len(inputs[0]) > 1 else 1}, model_file="neap.json")
        return lambda x: model.inplace_predict(x, validate_features=False), inputs
    settings = {"objective": "binary:logistic", "eta": 0.1, "max_depth": 6, "tree_method": "hist", "nthread": THREADS}
    train, binned = xgboost.train, xgboost.QuantileDMatrix
    return lambda x, y: train(settings, binned(x, y), ROUNDS).save_model("xgboost.json"), inputs
