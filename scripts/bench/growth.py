"""How each op's time and memory grow with ten times the elements. Usage: growth.py BUILD [PATTERN]

These are the sweep's float32, contiguous cases, from C. Memory is the process's peak beyond the inputs.
"""

import re
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from runners import C, start_runner
from sweep_cases import Case, cases_of, write_case

SHAPES, WORST = ((1201, 1000), (3799, 3162)), 6
LEAST_BYTES = 4 << 20  # less is lost in the allocator's rounding


def measure(case: Case, shape: tuple[int, int], programs: Path, folder: Path) -> tuple[float, int]:
    write_case(case, *shape, np.random.default_rng(0), folder)
    runner = start_runner(C, programs, folder)
    runner.ask("prepare call 0")
    runner.ask("trim")  # or results would reuse what loading the inputs left, and seem to take no memory
    runner.forget_peak()
    before = runner.resident_bytes("VmRSS")
    seconds = runner.seconds_a_call(runner.calls_for_a_turn(0.01))
    grown = runner.resident_bytes("VmHWM") - before
    runner.close()
    return seconds, max(grown, LEAST_BYTES)


def main(build: str, pattern: str = "") -> None:
    programs, times, memory = Path(build).resolve() / "bin", {}, {}
    with tempfile.TemporaryDirectory() as folder:
        for case in cases_of(programs / "neap"):
            if case.title.endswith("large contiguous float32") and re.search(pattern, case.title):
                small, large = (measure(case, shape, programs, Path(folder)) for shape in SHAPES)
                title = f"{case.name} {case.direction}"
                times[title], memory[title] = large[0] / small[0], large[1] / small[1]
    for what, growth in (("Time", times), ("Memory", memory)):
        most = ", ".join(
            f"{title} {growth[title]:.1f}x" for title in sorted(growth, key=growth.__getitem__)[-WORST:]
        )
        print(f"{what} grows {median(growth.values()):.1f}x at the median of {len(growth)} cases, and most in: {most}")
    print(f"A clone's time grows {times.get('clone forward', float('nan')):.1f}x, as it leaves the cache.")


main(*sys.argv[1:])
