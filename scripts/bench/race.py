"""Races neap against its peers and prints Markdown tables. Usage: race.py BUILD [PATTERN]

Each contestant is a runner in a process of its own, which answers each command with one line of numbers:

    prepare KIND        load the inputs and run ten times; answers samples of the last results
    time CALLS          answers the seconds that so many calls took
    limit KIND AMOUNT   (C only) answers the seconds that the hardware needs for that much work
    elements            (Lua only) answers the seconds for one t[i], and for one t[i] = v

The runners take turns, and all but one are stopped, so that no idle thread pool spins against another's work.
"""

import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from statistics import median, quantiles

import numpy as np

from workloads import ROWS, SAMPLES, Row, write_inputs

HERE = Path(__file__).resolve().parent
ROUNDS, SECONDS_A_TURN = 15, 0.06
LUA, C, LIMIT = "neap", "neap C", "limit"

# Each peer at its best: freed memory is kept, and OpenBLAS picks its own kernels.
PEER_ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")},
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
    "JAX_PLATFORMS": "cpu",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}


class Runner:
    def __init__(self, command: list[str], folder: Path, environment: dict[str, str] | None = None) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, cwd=folder, env=environment, stdin=pipe, stdout=pipe, text=True)

    def ask(self, command: str) -> list[float]:
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        print(command, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"{self.process.args!r} failed at: {command}")
        self.process.send_signal(signal.SIGSTOP)
        return [float(word) for word in answer.split()]

    def seconds_a_call(self, calls: int) -> float:
        self.ask(f"time {max(calls // 4, 1)}")  # the other runners have had the caches since the last turn
        return self.ask(f"time {calls}")[0] / calls

    def calls_for_a_turn(self) -> int:
        calls = 1
        while (seconds := self.ask(f"time {calls}")[0]) < SECONDS_A_TURN / 4:
            calls *= 4
        return math.ceil(calls * SECONDS_A_TURN / seconds)

    def close(self) -> None:
        self.process.send_signal(signal.SIGCONT)
        self.process.communicate()


def duration(seconds: float) -> str:
    scale, unit = next(
        (s, u) for s, u in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")) if seconds >= s or u == "ns"
    )
    return f"{seconds / scale:.3g} {unit}"


def with_spread(times: list[float]) -> str:
    low, middle, high = quantiles(times, n=4)
    return f"{duration(middle)} ±{50 * (high - low) / middle:.0f}%"


def verdict(ratio: float, target: float) -> str:
    return f"{ratio:.2f}x | {target:g}x {'met' if ratio >= target else 'MISSED'}"


def check_results(row: Row, samples: dict[str, list[float]]) -> None:
    expected = np.reshape(samples[row.peers[0]], (-1, SAMPLES))
    tolerance = 1e-4 * np.abs(expected) + 1e-5 * np.abs(expected).max(1, keepdims=True)
    for name, own in samples.items():
        if len(own) != expected.size or not np.all(np.abs(np.reshape(own, expected.shape) - expected) <= tolerance):
            sys.exit(f"{row.title}: {name} gives {own}, but {row.peers[0]} gives {expected}")


def race(row: Row, runners: dict[str, Runner], folder: Path) -> str:
    write_inputs(row, folder)
    names = [LUA, C, *row.peers]
    check_results(row, {name: runners[name].ask(f"prepare {row.kind}") for name in names})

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
        runners = {
            LUA: Runner([neap, str(HERE / "runner.lua")], folder),
            C: Runner([str(programs / "bench-runner")], folder),
        }
        environment = {**PEER_ENVIRONMENT, "UNORDERED_MAP_LIBRARY": str(programs / "bench-unordered-map.so")}
        for peer in {peer for row in ROWS for peer in row.peers}:
            runners[peer] = Runner([sys.executable, str(HERE / "peer.py"), peer], folder, environment)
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
    for script in ("job", "frames"):
        if re.search(pattern, script):
            subprocess.run([neap, str(HERE / f"{script}.lua")], check=True)


main()
