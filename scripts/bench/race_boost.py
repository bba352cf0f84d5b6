"""Races boosted trees: training, with its memory and accuracy, and then prediction."""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from boost_accuracy import compare_accuracy
from runners import C, LUA, ROUNDS, duration, start_runner, verdict, with_spread
from workloads import Inputs, write_inputs

PEERS = ("lightgbm", "xgboost")
TRAINING_TURNS, TEST_ROWS = 3, 200_000
# Rows, columns and the share of missing values. The first is the one in the targets.
SIZES = ((1_000_000, 28, 0), (300_001, 75, 0.1))


def labelled(rows: int, columns: int, missing: float) -> Inputs:
    """The label depends on 22 columns, some of them only together, and on noise."""

    def inputs(random: Any) -> list[Any]:
        x = random.standard_normal((rows, columns), np.float32)
        signal = np.sin(2 * x[:, 0]) + 0.3 * x[:, 1:12].sum(1) + 0.4 * np.abs(x[:, 12:18]).sum(1) - 1.9
        signal += (x[:, 18] > 0.5) * x[:, 19] + (x[:, 20] + 0.5) * (x[:, 21] - 0.5) / 2
        x[random.random(x.shape, np.float32) < missing] = np.nan
        return [x, (signal + 0.7 * random.logistic(size=rows) > 0).astype(np.float32)]

    return inputs


def train_once(name: str, programs: Path, folder: Path, **settings: Any) -> tuple[float, int]:
    """In a new process: the seconds, and the bytes by which its peak passes what it held with the data."""
    runner = start_runner(name, programs, folder, **settings)
    runner.ask("prepare boost 0")
    runner.forget_peak()
    before = runner.resident_bytes("VmRSS")
    seconds = runner.ask("time 1")[0]
    grown = runner.resident_bytes("VmHWM") - before
    runner.close()
    return seconds, grown


def table_row(title: str, times: dict[str, list[float]]) -> str:
    fastest, other = sorted(PEERS, key=lambda name: median(times[name]))
    return (
        f"| {title} | {with_spread(times[LUA])} | {duration(median(times[C]))} "
        f"| {fastest} {with_spread(times[fastest])} | {verdict(median(times[fastest]) / median(times[LUA]), 2)} "
        f"| {other} {duration(median(times[other]))} |"
    )


def test_scores(folder: Path, x: Any, y: Any) -> str:
    import lightgbm
    import xgboost

    models = {name: xgboost.Booster(model_file=folder / f"{name}.json") for name in (LUA, "xgboost")}
    predicted = {name: model.inplace_predict(x) for name, model in models.items()}
    predicted["lightgbm"] = lightgbm.Booster(model_file=folder / "lightgbm.txt").predict(x)
    return ", ".join(
        f"{name} {np.mean((p > 0.5) == y):.4f} and {-np.mean(np.log(np.where(y, p, 1 - p))):.4f}"
        for name, p in predicted.items()
    )


def race_training(programs: Path, folder: Path, rows: int, columns: int, missing: float) -> str:
    """Prints its row, and returns a note on memory and accuracy."""
    write_inputs(labelled(rows, columns, missing), folder)
    times: dict[str, list[float]] = {name: [] for name in (LUA, C, *PEERS)}
    for _ in range(TRAINING_TURNS):
        for name, own in times.items():
            own.append(train_once(name, programs, folder)[0])
    title = f"boosting {rows:,}x{columns}" + (f", {missing:.0%} missing" if missing else "")
    print(table_row(title, times), flush=True)
    # A malloc that keeps freed memory would count against the peers here.
    memory = {name: train_once(name, programs, folder, variables=dict(os.environ))[1] for name in (LUA, *PEERS)}
    scores = test_scores(folder, *labelled(TEST_ROWS, columns, missing)(np.random.default_rng(1)))
    sizes = ", ".join(f"{name} {size / 1e6:.0f}" for name, size in memory.items())
    return f"{title}: peak MB beyond the data: {sizes}. Test accuracy and log loss: {scores}."


def race_prediction(programs: Path, folder: Path, rows: int, columns: int, missing: float) -> None:
    write_inputs(lambda random: labelled(rows, columns, missing)(random)[:1], folder)
    runners = {name: start_runner(name, programs, folder) for name in (LUA, C, *PEERS)}
    samples = {name: runner.ask("prepare predict 2") for name, runner in runners.items()}
    if not np.allclose([samples[LUA], samples[C]], samples["xgboost"], rtol=0, atol=1e-5):
        sys.exit(f"neap predicts {samples[LUA]}, but XGBoost {samples['xgboost']}")
    calls = {name: runner.calls_for_a_turn() for name, runner in runners.items()}
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(TRAINING_TURNS if rows > 10**5 else ROUNDS):
        for name, runner in runners.items():
            times[name].append(runner.seconds_a_call(calls[name]))
    for runner in runners.values():
        runner.close()
    print(table_row(f"its prediction of {rows:,}", times), flush=True)


def race_boost(programs: Path) -> None:
    print("\n| Workload | neap, Lua | neap, C | Fastest peer | Ratio | Target | Other peer |\n" + "|---" * 7 + "|")
    notes = []
    with tempfile.TemporaryDirectory() as name:
        for rows, columns, missing in SIZES:
            notes.append(race_training(programs, Path(name), rows, columns, missing))
            for count in (rows, 1000, 1):
                race_prediction(programs, Path(name), count, columns, missing)
        print("", *notes, "", sep="\n")
        compare_accuracy(programs / "neap", Path(name))
