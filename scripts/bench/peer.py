"""A runner for one peer, named by the argument. runners.py describes the commands that it reads."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from peer_boost import prepare_lightgbm, prepare_xgboost
from peer_call import prepare_call
from peer_models import MODEL_KINDS, jax_model, torch_model
from peer_systems import Work, array_system, comparable, prepare_pandas, prepare_tensorflow, prepare_unordered_map
from workloads import SAMPLES

SYSTEMS = ("roll", "concat", "pushes")


def numpy_softmax(x: Any) -> Any:
    y = x - x.max(1, keepdims=True)
    np.exp(y, out=y)
    y /= y.sum(1, keepdims=True)
    return y


def numpy_chain(a: Any, b: Any, c: Any) -> Any:
    return np.tanh(a * b + c) / (1 + np.exp(-a))


def array_works(xp: Any) -> dict[str, Work]:
    return {
        "add": xp.add,
        "matmul": xp.matmul,
        "layer_norm": lambda x, w, b: (x - x.mean(1, keepdims=True)) / xp.sqrt(x.var(1, keepdims=True) + 1e-5) * w + b,
        "sum_first": lambda x: x.sum(0),
        "sum_last": lambda x: x.sum(1),
    }


def prepare_numpy(kind: str, inputs: list[Any]) -> tuple[Work, list[Any]]:
    if kind in SYSTEMS:
        return array_system(np, np.asarray, kind, inputs)
    works: dict[str, Work] = {**array_works(np), "softmax": numpy_softmax, "chain": numpy_chain}
    return works[kind], inputs


def prepare_jax(kind: str, inputs: list[Any]) -> tuple[Work, list[Any]]:
    import jax

    if kind in MODEL_KINDS:
        return jax_model(kind, *inputs), []
    if kind in SYSTEMS:
        work, args = array_system(jax.numpy, jax.device_put, kind, inputs)
    else:
        works = {**array_works(jax.numpy), "softmax": jax.nn.softmax}
        works["chain"] = lambda a, b, c: jax.numpy.tanh(a * b + c) * jax.nn.sigmoid(a)
        work, args = works[kind], [jax.device_put(x) for x in inputs]
    compiled = jax.jit(work)
    return lambda *args: compiled(*args).block_until_ready(), args


def prepare_torch(kind: str, inputs: list[Any]) -> tuple[Work, list[Any]]:
    import torch

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    if kind in SYSTEMS:
        return array_system(torch, torch.tensor, kind, inputs)
    tensors = [torch.tensor(x) for x in inputs]
    if kind in MODEL_KINDS:
        return torch_model(kind, lambda function: function, *tensors), []
    works = array_works(torch)
    works["chain"] = lambda a, b, c: torch.tanh(a * b + c) * torch.sigmoid(a)
    works["softmax"] = lambda x: torch.softmax(x, 1)
    works["layer_norm"] = lambda x, w, b: torch.layer_norm(x, w.shape, w, b)
    return works[kind], tensors


def prepare_compiled(kind: str, inputs: list[Any]) -> tuple[Work, list[Any]]:
    import torch
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    if not pick_vec_isa():
        sys.exit("torch.compile would emit scalar code here, which is no fair race")
    torch.compiler.reset()
    if kind in MODEL_KINDS:
        return torch_model(kind, torch.compile, *(torch.tensor(x) for x in inputs)), []
    work, tensors = prepare_torch(kind, inputs)
    return torch.compile(work, dynamic=False), tensors


def looped(kind: str, work: Work, args: list[Any]) -> Callable[[int], Any]:
    """Gives a function that makes so many calls, and returns the last result."""

    def loop(calls: int) -> Any:
        if kind == "add" and work is np.add:  # small enough that the operator beats the function
            a, b = args
            for _ in range(calls - 1):
                a + b
        else:
            for _ in range(calls - 1):
                work(*args)
        return work(*args)

    return loop


PEERS = {
    "numpy": prepare_numpy,
    "jax": prepare_jax,
    "torch": prepare_torch,
    "torch.compile": prepare_compiled,
    "tensorflow": prepare_tensorflow,
    "pandas": prepare_pandas,
    "lightgbm": prepare_lightgbm,
    "xgboost": prepare_xgboost,
    "unordered_map": prepare_unordered_map,
}


def prepare(name: str, kind: str) -> Callable[[int], Any]:
    inputs = list(np.load("inputs.npz").values())
    return prepare_call(name, inputs) if kind == "call" else looped(kind, *PEERS[name](kind, inputs))


def main() -> None:
    for line in sys.stdin:
        command, *words = line.split()
        if command == "prepare":
            kind, calls = words[0], int(words[1])
            loop = prepare(sys.argv[1], kind)
            results = [x for x in comparable(kind, loop(calls)) if x.size > 0] if calls > 0 else []
            print(*(float(x.flat[i * 104729 % x.size]) for x in results for i in range(SAMPLES)), flush=True)
        else:
            started = time.perf_counter()
            loop(int(words[0]))
            print(time.perf_counter() - started, flush=True)


main()
