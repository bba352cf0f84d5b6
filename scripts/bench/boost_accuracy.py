"""Compares neap's trees with XGBoost's `hist` on scikit-learn's data sets, and has each read the other's file."""

import subprocess
from pathlib import Path
from typing import Any

import numpy as np

SPLITS = 20
OBJECTIVES = {"regression": "reg:squarederror", "binary": "binary:logistic", "multiclass": "multi:softprob"}
DATA_SETS = {"breast_cancer": "binary", "digits": "multiclass", "wine": "multiclass", "diabetes": "regression"}
LUA = """
local x, y, test = neap.io.load_npy "x.npy", neap.io.load_npy "y.npy", neap.io.load_npy "test.npy"
local model = neap.boost.train(x, y, { objective = "%s", rounds = 100, learning_rate = 0.1, progress = false })
model:save "neap.json"
neap.io.save_npy("predicted.npy", neap.stack { model:predict(test), neap.boost.load("xgboost.json"):predict(test) })
"""


def score(objective: str, predicted: Any, y: Any) -> float:
    """R squared or accuracy, in points."""
    if objective == "regression":
        return float(100 * (1 - np.mean((predicted - y) ** 2) / np.var(y)))
    return float(100 * np.mean((predicted > 0.5 if objective == "binary" else predicted.argmax(1)) == y))


def compare_split(neap: Path, folder: Path, objective: str, x: Any, y: Any, seed: int) -> list[float]:
    """Both scores, and the largest differences between the two libraries on each one's file."""
    import xgboost

    test, train = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) // 4])
    settings = {"objective": OBJECTIVES[objective], "eta": 0.1, "tree_method": "hist"}
    classes = {"num_class": int(y.max()) + 1} if objective == "multiclass" else {}
    peer = xgboost.train({**settings, **classes}, xgboost.DMatrix(x[train], y[train]), 100)
    peer.save_model(folder / "xgboost.json")
    for name, array in {"x": x[train], "y": y[train] + bool(classes), "test": x[test]}.items():
        np.save(folder / name, array)
    subprocess.run([neap, "-e", LUA % objective], cwd=folder, check=True)
    ours, ours_from_theirs = np.load(folder / "predicted.npy")
    theirs = peer.inplace_predict(x[test])
    theirs_from_ours = xgboost.Booster(model_file=folder / "neap.json").inplace_predict(x[test])
    differences = [float(np.abs(a - b).max()) for a, b in ((ours, theirs_from_ours), (theirs, ours_from_theirs))]
    return [score(objective, ours, y[test]), score(objective, theirs, y[test]), *differences]


def compare_accuracy(neap: Path, folder: Path) -> None:
    from sklearn import datasets

    print("| Data set | neap | XGBoost | Difference on neap's file | On XGBoost's |\n" + "|---" * 5 + "|")
    for name, objective in DATA_SETS.items():
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        splits = np.array([compare_split(neap, folder, objective, x, y, seed) for seed in range(SPLITS)])
        (ours, theirs), differences = splits[:, :2].mean(0), splits[:, 2:].max(0)
        print(f"| {name} | {ours:.2f} | {theirs:.2f} | {differences[0]:.1e} | {differences[1]:.1e} |", flush=True)
