"""Each contestant is a runner in a process of its own, which answers each command with one line of numbers:

    prepare KIND CALLS  load the inputs and make so many calls; answers samples of the last results
    time CALLS          answers the seconds that so many calls took
    limit KIND AMOUNT   (C only) answers the seconds that the hardware needs for that much work
    trim                (C only) gives back the buffers that neap has cached
    elements            (Lua only) answers the seconds for one t[i], and for one t[i] = v

The runners take turns, and all but one are stopped, so that no idle thread pool spins against another's work.
"""

import contextlib
import math
import os
import select
import signal
import subprocess
import sys
from pathlib import Path
from statistics import quantiles

HERE = Path(__file__).resolve().parent
ROUNDS, SECONDS_A_TURN = 15, 0.06
LUA, C = "neap", "neap C"

# Each peer at its best: freed memory is kept, and OpenBLAS picks its own kernels.
PEER_ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")},
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
    # PyTorch brings its own CUDA libraries, which those that the bundle found for neap must not displace.
    "LD_LIBRARY_PATH": os.environ.get("PEER_LIBRARY_PATH", os.environ.get("LD_LIBRARY_PATH", "")),
    "JAX_PLATFORMS": "cpu",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}
if os.environ.get("NEAP_CPU") == "avx2":
    PEER_ENVIRONMENT |= {
        "ATEN_CPU_CAPABILITY": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "OPENBLAS_CORETYPE": "Haswell",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    }


class RunnerFailed(Exception):
    pass


class Runner:
    patience: float | None = None  # the seconds after which it is taken to hang

    def __init__(self, command: list[str], folder: Path, environment: dict[str, str] | None = None) -> None:
        self.name, pipe = " ".join(Path(word).name for word in command), subprocess.PIPE
        self.process = subprocess.Popen(command, cwd=folder, env=environment, stdin=pipe, stdout=pipe, text=True)

    def ask(self, command: str) -> list[float]:
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            os.write(self.process.stdin.fileno(), f"{command}\n".encode())
        if not select.select([self.process.stdout], [], [], self.patience)[0]:
            self.process.kill()
        answer = self.process.stdout.readline()
        if not answer:
            raise RunnerFailed(f"{self.name} ended with status {self.process.wait()} at: {command}")
        self.process.send_signal(signal.SIGSTOP)
        return [float(word) for word in answer.split()]

    def seconds_a_call(self, calls: int) -> float:
        self.ask(f"time {max(calls // 4, 1)}")  # the other runners have had the caches since the last turn
        return self.ask(f"time {calls}")[0] / calls

    def calls_for_a_turn(self, turn: float = SECONDS_A_TURN) -> int:
        calls = 1
        while (seconds := self.ask(f"time {calls}")[0]) < turn / 4:
            calls *= 4
        return math.ceil(calls * turn / seconds)

    def resident_bytes(self, field: str) -> int:
        """`field` is VmRSS for now, or VmHWM for the peak since forget_peak."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.partition(field + ":")[2].split()[0])

    def forget_peak(self) -> None:
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")

    def close(self) -> None:
        self.process.send_signal(signal.SIGCONT)
        self.process.communicate()


def start_runner(name: str, programs: Path, folder: Path, variables: dict[str, str] = PEER_ENVIRONMENT) -> Runner:
    if name == LUA:
        return Runner([str(programs / "neap"), str(HERE / "runner.lua")], folder)
    if name == C:
        return Runner([str(programs / "bench-runner")], folder)
    environment = {**variables, "UNORDERED_MAP_LIBRARY": str(programs / "bench-unordered-map.so")}
    return Runner([sys.executable, str(HERE / "peer.py"), name], folder, environment)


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
