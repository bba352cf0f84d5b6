"""Times every op beside PyTorch and NumPy, and prints the worst ratios.

Usage: sweep.py BUILD [PATTERN [SHARE [SEED [SECONDS]]]]

PATTERN picks cases by their titles, and SHARE keeps that share of them at random. They run in a random order until
SECONDS have passed. Every case goes to sweep.tsv, in the folder OUT or else in BUILD. DEVICE=cuda races on the GPU.
"""

import math
import os
import re
import sys
import tempfile
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean, median
from typing import TextIO

import numpy as np

from runners import C, LUA, Runner, RunnerFailed, duration, start_runner
from sweep_cases import DEVICE, DIRECTIONS, LAYOUTS, SIZES, TOLERANCES, Case, cases_of, write_case

TURNS, WORST, MOST_WAIT = 3, 10, 60
ON_GPU = DEVICE == "cuda"
SECONDS_A_TURN, SECONDS_TO_SETTLE = (0.001, 0.01) if ON_GPU else (0.003, 0.04)
# Compiling a case's kernels takes far longer than timing them, so other lanes prepare while one holds the clock. They
# can only lengthen its turns, of which the shortest therefore counts.
LANES, CLOCK = max(len(os.sched_getaffinity(0)) * 5 // 8, 1) if ON_GPU else 1, threading.Lock()
# Columns of equal numbers leave batch norm's gradient only rounding error, and PyTorch breaks topk's ties as it likes.
NO_ONE_ANSWER = "batch_norm backward .* broadcast|topk backward .* bfloat16"
Result = tuple[Case, float, float, str]  # the ratios from Lua and from C, and the row's cells


def draw_case(case: Case, seed: int, folder: Path) -> str:
    """Returns the shape that it drew."""
    random = np.random.default_rng([seed, zlib.crc32(case.title.encode())])
    count = math.exp(random.uniform(*np.log(SIZES[case.size])))
    rows = max(2, round(count ** random.uniform(0.35, 0.65)))
    columns = max(3, round(count / rows))
    write_case(case, rows, columns, random, folder)
    return f"{rows}x{columns}"


def agrees(case: Case, ours: list[float], theirs: list[float]) -> bool:
    expected = np.array(theirs) + case.recipe.gives_positions
    tolerance = TOLERANCES[case.dtype] * max(1, np.abs(expected).max(initial=0))
    is_exempt = case.effect == "random" or re.match(NO_ONE_ANSWER, case.title) is not None
    return is_exempt or np.allclose(ours[: len(expected)], expected, 0, tolerance, equal_nan=True)


def race(case: Case, runners: dict[str, Runner]) -> tuple[dict[str, float], bool]:
    """Each contestant's seconds, and whether neap's results are PyTorch's."""
    has_numpy = case.recipe.numpy and case.direction == "forward" and case.dtype != "bfloat16"
    own = {name: runner for name, runner in runners.items() if name != "numpy" or has_numpy}
    samples = {name: runner.ask("prepare call 1") for name, runner in own.items()}
    with CLOCK:
        own[LUA].calls_for_a_turn(SECONDS_TO_SETTLE)  # until its results go into buffers that the collector has freed
        calls = {name: runner.calls_for_a_turn(SECONDS_A_TURN) for name, runner in own.items()}
        turns = [{name: runner.seconds_a_call(calls[name]) for name, runner in own.items()} for _ in range(TURNS)]
    is_right = all(agrees(case, samples[name], samples["torch"]) for name in (LUA, C))
    times = {name: [turn[name] for turn in turns] for name in own}
    return {name: min(times[name]) if ON_GPU else median(times[name]) for name in own}, is_right


class Sweep:
    def __init__(self, programs: Path, cases: list[Case], seed: int, seconds: float, table: TextIO) -> None:
        self.programs, self.cases, self.seed, self.table = programs, iter(cases), seed, table
        self.ends_at = time.monotonic() + seconds
        self.results: list[Result] = []
        self.has_failed = False

    def fail(self, case: Case, problem: str) -> None:
        self.has_failed = True
        print(f"FAILED {case.title}: {problem}\n", end="", flush=True)

    def run_case(self, case: Case, runners: dict[str, Runner], folder: Path) -> None:
        shape = draw_case(case, self.seed, folder)
        times, is_right = race(case, runners)
        peer = min(times.keys() - {LUA, C}, key=times.__getitem__)
        row = f"{shape} | {duration(times[LUA])} | {duration(times[C])} | {peer} {duration(times[peer])}"
        lua, c = times[peer] / times[LUA], times[peer] / times[C]
        self.results.append((case, lua, c, row))
        if not is_right:
            self.fail(case, "it differs from PyTorch")
        self.table.write(f"{lua:.3f}\t{c:.3f}\t{case.title}\t{row}\n")

    def run_lane(self) -> None:
        """A runner that dies fails its case, and is started again."""
        names, runners = (LUA, C, "torch") if ON_GPU else (LUA, C, "torch", "numpy"), dict[str, Runner]()
        with tempfile.TemporaryDirectory() as folder:
            try:
                while time.monotonic() < self.ends_at and (case := next(self.cases, None)):
                    for name in names:
                        if name not in runners or runners[name].process.returncode is not None:
                            runners[name] = start_runner(name, self.programs, Path(folder))
                            runners[name].patience = MOST_WAIT
                    try:
                        self.run_case(case, runners, Path(folder))
                    except RunnerFailed as failure:
                        self.fail(case, str(failure))
            finally:
                for runner in runners.values():
                    runner.close()


def print_summary(results: list[Result]) -> None:
    print("| Cases | Count | Lua: geometric mean | Under 0.9x | C: geometric mean | Under 0.9x |\n" + "|---" * 6 + "|")
    for group in ("", *DIRECTIONS, *SIZES, *LAYOUTS, *TOLERANCES):
        own = [(lua, c) for case, lua, c, _ in results if group in ("", *case.title.split()[-4:])]
        sides = (f"{geometric_mean(side):.2f}x | {sum(ratio < 0.9 for ratio in side)}" for side in zip(*own))
        if own:
            print(f"| {group or 'all'} | {len(own)} | {' | '.join(sides)} |")
    print("\n| Worst case | Shape | neap, Lua | neap, C | Fastest peer | Ratio |\n" + "|---" * 6 + "|")
    for case, ratio, _, row in sorted(results, key=lambda result: result[1])[:WORST]:
        print(f"| {case.title} | {row} | {ratio:.2f}x |")


def main(build: str, pattern: str = "", share: str = "1", seed: str = "0", seconds: str = "inf") -> None:
    programs, picks = Path(build).resolve() / "bin", np.random.default_rng(int(seed))
    cases = [c for c in cases_of(programs / "neap") if picks.random() < float(share) and re.search(pattern, c.title)]
    cases = [cases[i] for i in picks.permutation(len(cases))]
    with open(Path(os.environ.get("OUT", build)) / "sweep.tsv", "w", buffering=1) as table:
        sweep = Sweep(programs, cases, int(seed), float(seconds), table)
        with ThreadPoolExecutor(LANES) as pool:
            for lane in [pool.submit(sweep.run_lane) for _ in range(LANES)]:
                lane.result()
    print_summary(sweep.results)
    sys.exit(sweep.has_failed)


main(*sys.argv[1:])
