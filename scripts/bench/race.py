"""Races neap against its peers and prints Markdown tables. Usage: race.py BUILD [PATTERN]"""

import re
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from statistics import median

import numpy as np

from race_boost import race_boost
from runners import C, HERE, LUA, PEER_ENVIRONMENT, ROUNDS, Runner, duration, start_runner, verdict, with_spread
from workloads import ROWS, SAMPLES, Row, write_inputs

LIMIT = "limit"


def check_results(row: Row, samples: dict[str, list[float]]) -> None:
    expected = np.reshape(samples[row.peers[0]], (-1, SAMPLES))
    tolerance = 1e-4 * np.abs(expected) + 1e-5 * np.abs(expected).max(1, keepdims=True)
    for name, own in samples.items():
        if len(own) != expected.size or not np.all(np.abs(np.reshape(own, expected.shape) - expected) <= tolerance):
            sys.exit(f"{row.title}: {name} gives {own}, but {row.peers[0]} gives {expected}")


def race(row: Row, runners: dict[str, Runner], folder: Path) -> str:
    write_inputs(row.inputs, folder)
    names = [LUA, C, *row.peers]
    check_results(row, {name: runners[name].ask(f"prepare {row.kind} 10") for name in names})

    calls = {name: runners[name].calls_for_a_turn() for name in names}
    times: dict[str, list[float]] = {name: [] for name in [*names, LIMIT]}
    for _ in range(ROUNDS):
        for name in names:
            times[name].append(runners[name].seconds_a_call(calls[name]))
        if row.limit:
            times[LIMIT] += runners[C].ask("limit {} {}".format(*row.limit))

    ours, fastest = median(times[LUA]), min(row.peers, key=lambda name: median(times[name]))
    share = f"{100 * median(times[LIMIT]) / ours:.0f}%" if times[LIMIT] else ""
    rate = f" ({row.limit[1] / ours / 1e9:.0f} GFLOP/s)" if row.limit and row.limit[0] == "flops" else ""
    others = ", ".join(f"{name} {duration(median(times[name]))}" for name in row.peers if name != fastest)
    return (
        f"| {row.title} | {with_spread(times[LUA])}{rate} | {duration(median(times[C]))} "
        f"| {fastest} {with_spread(times[fastest])} | {verdict(median(times[fastest]) / ours, row.target)} "
        f"| {share} | {others} |"
    )


def start_up(command: list[str]) -> tuple[float, int]:
    """The seconds until a new process has printed its status after one op, and its resident kilobytes then."""
    started = time.perf_counter()
    with subprocess.Popen(command, env=PEER_ENVIRONMENT, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        resident = next(line for line in process.stdout if line.startswith("VmRSS"))
        seconds = time.perf_counter() - started
        process.stdout.read()
    return seconds, int(resident.split()[1])


def race_start_up(neap: str) -> str:
    lua = "local a = neap.ones{4}; a = a + a; print(io.open('/proc/self/status'):read '*a')"
    python = "import numpy; a = numpy.ones(4, 'f4'); a + a; print(open('/proc/self/status').read(), flush=True)"
    runs = [(start_up([neap, "-e", lua]), start_up([sys.executable, "-c", python])) for _ in range(ROUNDS)]
    ours, theirs = ([run[side][0] for run in runs] for side in (0, 1))
    our_size, their_size = (median(run[side][1] for run in runs) / 1024 for side in (0, 1))
    return (
        f"| start to first op | {with_spread(ours)} | | numpy {with_spread(theirs)} "
        f"| {verdict(median(theirs) / median(ours), 10)} | | |\n"
        f"| memory then | {our_size:.1f} MB | | numpy {their_size:.1f} MB | {verdict(their_size / our_size, 3)} | | |"
    )


def main() -> None:
    programs, pattern = Path(sys.argv[1]).resolve() / "bin", " ".join(sys.argv[2:])
    neap = str(programs / "neap")
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(subprocess.check_output([neap, "-v"], text=True).strip(), "on", processor[1] if processor else "this machine")
    print(", ".join(f"{name} {version(name)}" for name in ("torch", "jax", "numpy", "tensorflow-cpu", "pandas")), "\n")
    print("| Workload | neap, Lua | neap, C | Fastest peer | Ratio | Target | Of the limit | Other peers |")
    print("|---" * 8 + "|", flush=True)
    if re.search(pattern, "start to first op"):
        print(race_start_up(neap), flush=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        names = {LUA, C, *(peer for row in ROWS if re.search(pattern, row.title) for peer in row.peers)}
        runners = {own: start_runner(own, programs, folder) for own in names}
        try:
            for row in ROWS:
                if re.search(pattern, row.title):
                    print(race(row, runners, folder), flush=True)
            reading, writing = (median(times) for times in zip(*(runners[LUA].ask("elements") for _ in range(ROUNDS))))
            print(
                f"\nt[i] takes {duration(reading)} (the target is under 5 ns), and t[i] = v takes {duration(writing)}."
            )
        finally:
            for runner in runners.values():
                runner.close()
    if re.search(pattern, "boosting"):
        race_boost(programs)
    for script in ("job", "frames"):
        if re.search(pattern, script):
            subprocess.run([neap, str(HERE / f"{script}.lua")], check=True)


main()
