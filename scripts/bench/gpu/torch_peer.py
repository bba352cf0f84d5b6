"""The runner for PyTorch. Usage: torch_peer.py DEVICE FOLDER. contestant.lua describes its commands."""

import math
import struct
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import torch_systems as systems
from peer_models import MODEL_KINDS, torch_model
from peer_systems import Work, array_system

SAMPLES, GOLDEN = 200, 0.6180339887498949  # as in works.lua
DTYPES = {4: "int32", 5: "int64", 8: "float32"}
DEVICE, FOLDER = sys.argv[1], Path(sys.argv[2])

torch.backends.cudnn.allow_tf32 = False  # its convolutions would otherwise not be true float32
torch.backends.cudnn.benchmark = True

PLAIN: dict[str, Work] = {
    "add": torch.add,
    "tanh": torch.tanh,
    "sum_first": lambda x: x.sum(0),
    "sum_last": lambda x: x.sum(1),
    "softmax": lambda x: x.softmax(1),
    "layer_norm": lambda x, w, b: torch.layer_norm(x, w.shape, w, b),
    "matmul": torch.matmul,
}


def read_input(number: int) -> Any:
    """From a list of one tensor, with no element shape, in the format of docs/lists.md."""
    data = np.fromfile(FOLDER / f"{number}.list", np.uint8)
    code, rank = int(data[9]), int(data[35])
    shape = struct.unpack_from(f"<{rank}q", data.data, 36)
    return np.frombuffer(data[36 + 8 * rank:-8].copy().data, DTYPES[code]).reshape(shape)


def with_cuda_graphs(work: Work) -> Work:
    torch.compiler.reset()
    compiled: Work = torch.compile(work, mode="reduce-overhead")
    return compiled


def as_it_is(work: Work) -> Work:
    return work


def tenth_step(kind: str, inputs: list[Any], compiles: bool) -> Work:
    step = torch_model(kind, with_cuda_graphs if compiles else as_it_is, *inputs)
    for _ in range(9):
        step()
    return step


def methods(kind: str, dtype: str, arrays: list[Any], compiles: bool) -> dict[str, Work]:
    def convert(array: Any) -> Any:
        tensor = torch.from_numpy(array).to(DEVICE)
        return tensor.to(getattr(torch, dtype)) if tensor.is_floating_point() else tensor

    if kind in ("roll", "concat"):
        work, args = array_system(torch, convert, kind, arrays)
        return {"-": partial(work, *args)}
    inputs = [convert(array) for array in arrays]
    if kind == "copy":
        return {"-": partial(torch.empty_like(inputs[0]).copy_, inputs[0])}
    if kind in MODEL_KINDS:
        return {"fused": tenth_step(kind, inputs, compiles)}
    if kind == "fill":
        args = [inputs[0] - 1, inputs[1], int(arrays[2][0])]
        return {"scatter": partial(systems.fill_by_scatter, *args), "sort": partial(systems.fill_by_sort, *args)}
    if kind == "fill_grad":
        ways = {"mask": systems.fill_grad_by_mask, "difference": systems.fill_grad_by_difference}
        return {name: partial(way, inputs[0] - 1, inputs[1]) for name, way in ways.items()}
    if kind == "accumulate":
        return {name: partial(systems.accumulate, *inputs, dense=name == "dense") for name in ("dense", "unique")}
    return {"-": partial(PLAIN[kind], *inputs)}


def synchronize() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def timed(work: Work, calls: int) -> float:
    synchronize()
    started = time.perf_counter()
    for _ in range(calls):
        work()
    synchronize()
    return time.perf_counter() - started


def samples(kind: str, results: Any) -> list[float]:
    found: list[float] = []
    for result in results if isinstance(results, tuple) else (results,):
        flat = result.detach().flatten()
        places = [*(math.floor(i * GOLDEN % 1 * len(flat)) for i in range(SAMPLES - 1)), len(flat) - 1]
        are_positions = kind == "fill" and flat.dtype == torch.int64
        found += [len(flat), *(float(value + are_positions) for value in flat[places].tolist())]
    return found


def prepare(kind: str, dtype: str, count: int, compiles: bool) -> tuple[Work, str]:
    """The fastest method, and the answer. A method that disagrees with another is a bug in the benchmark."""
    works = methods(kind, dtype, [read_input(number + 1) for number in range(count)], compiles)
    found = {name: samples(kind, work()) for name, work in works.items()}
    best = min(works, key=lambda name: min(timed(works[name], 2) for _ in range(3)))
    for name, own in found.items():
        np.testing.assert_allclose(own, found[best], 1e-5, err_msg=f"{name} and {best} disagree")
    return works[best], " ".join([best, *map(repr, found[best])])


def main() -> None:
    for line in sys.stdin:
        command, *words = line.split()
        if command == "hello":
            answer = f"PyTorch {torch.__version__} on {torch.cuda.get_device_name() if DEVICE == 'cuda' else 'the CPU'}"
        elif command == "prepare":
            work, answer = prepare(words[1], words[2], int(words[3]), words[4] == "true")
        else:
            answer = repr(timed(work, int(words[0])))
        print("\n=", answer, flush=True)


main()
