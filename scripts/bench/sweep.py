"""Times every op beside PyTorch and NumPy, and prints the worst ratios. Usage: sweep.py BUILD [PATTERN [SHARE [SEED]]]

PATTERN picks cases by their titles, and SHARE keeps that share of them at random. Every case goes to BUILD/sweep.tsv.
"""

import math
import re
import sys
import tempfile
import zlib
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

from runners import C, LUA, Runner, duration, start_runner
from sweep_cases import DIRECTIONS, LAYOUTS, SIZES, TOLERANCES, Case, cases_of, write_case

TURNS, SECONDS_A_TURN, SECONDS_TO_SETTLE, WORST = 3, 0.003, 0.04, 10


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
    return case.effect == "random" or np.allclose(ours[: len(expected)], expected, 0, tolerance, equal_nan=True)


def race(case: Case, runners: dict[str, Runner]) -> tuple[dict[str, float], bool]:
    """Each contestant's seconds, and whether neap's results are PyTorch's."""
    has_numpy = case.recipe.numpy and case.direction == "forward" and case.dtype != "bfloat16"
    own = {name: runner for name, runner in runners.items() if name != "numpy" or has_numpy}
    samples = {name: runner.ask("prepare call 1") for name, runner in own.items()}
    own[LUA].calls_for_a_turn(SECONDS_TO_SETTLE)  # until its results go into buffers that the collector has freed
    calls = {name: runner.calls_for_a_turn(SECONDS_A_TURN) for name, runner in own.items()}
    turns = [{name: runner.seconds_a_call(calls[name]) for name, runner in own.items()} for _ in range(TURNS)]
    is_right = all(agrees(case, samples[name], samples["torch"]) for name in (LUA, C))
    return {name: median(turn[name] for turn in turns) for name in own}, is_right


def print_summary(results: list[tuple[Case, float, float, str]]) -> None:
    print("| Cases | Count | Lua: geometric mean | Under 0.9x | C: geometric mean | Under 0.9x |\n" + "|---" * 6 + "|")
    for group in ("", *DIRECTIONS, *SIZES, *LAYOUTS, *TOLERANCES):
        own = [(lua, c) for case, lua, c, _ in results if group in ("", *case.title.split()[-4:])]
        sides = (f"{geometric_mean(side):.2f}x | {sum(ratio < 0.9 for ratio in side)}" for side in zip(*own))
        if own:
            print(f"| {group or 'all'} | {len(own)} | {' | '.join(sides)} |")
    print("\n| Worst case | Shape | neap, Lua | neap, C | Fastest peer | Ratio |\n" + "|---" * 6 + "|")
    for case, ratio, _, row in sorted(results, key=lambda result: result[1])[:WORST]:
        print(f"| {case.title} | {row} | {ratio:.2f}x |")


def main(build: str, pattern: str = "", share: str = "1", seed: str = "0") -> None:
    programs, picks = Path(build).resolve() / "bin", np.random.default_rng(int(seed))
    cases = [c for c in cases_of(programs / "neap") if picks.random() < float(share) and re.search(pattern, c.title)]
    results, wrong = [], []
    with tempfile.TemporaryDirectory() as name, open(Path(build) / "sweep.tsv", "w", buffering=1) as table:
        runners = {own: start_runner(own, programs, Path(name)) for own in (LUA, C, "torch", "numpy")}
        try:
            for case in cases:
                shape = draw_case(case, int(seed), Path(name))
                times, is_right = race(case, runners)
                peer = min(times.keys() - {LUA, C}, key=times.__getitem__)
                row = f"{shape} | {duration(times[LUA])} | {duration(times[C])} | {peer} {duration(times[peer])}"
                results.append((case, times[peer] / times[LUA], times[peer] / times[C], row))
                wrong += [] if is_right else [case.title]
                print(*(f"{ratio:.3f}" for ratio in results[-1][1:3]), case.title, row, sep="\t", file=table)
        finally:
            for runner in runners.values():
                runner.close()
    print_summary(results)
    if wrong:
        sys.exit("These differ from PyTorch:\n" + "\n".join(wrong))


main(*sys.argv[1:])
