"""A runner for one peer, named by the argument. race.py describes the commands that it reads."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from workloads import read_input

Work = Callable[..., Any]


def numpy_softmax(x: Any) -> Any:
    y = x - x.max(1, keepdims=True)
    np.exp(y, out=y)
    y /= y.sum(1, keepdims=True)
    return y


def array_works(xp: Any) -> dict[str, Work]:
    return {
        "add": xp.add,
        "matmul": xp.matmul,
        "layer_norm": lambda x, w, b: (x - x.mean(1, keepdims=True)) / xp.sqrt(x.var(1, keepdims=True) + 1e-5) * w + b,
        "sum_first": lambda x: x.sum(0),
        "sum_last": lambda x: x.sum(1),
    }


def prepare_numpy(kind: str, inputs: list[Any]) -> tuple[Work, list[Any]]:
    return {**array_works(np), "softmax": numpy_softmax}[kind], inputs


def prepare_jax(kind: str, inputs: list[Any]) -> tuple[Work, list[Any]]:
    import jax

    compiled = jax.jit({**array_works(jax.numpy), "softmax": jax.nn.softmax}[kind])
    return lambda *args: compiled(*args).block_until_ready(), [jax.device_put(x) for x in inputs]


def torch_adam(x: Any, labels: Any, *params: Any) -> Work:
    import torch
    from torch.nn.functional import cross_entropy, linear

    w1, b1, w2, b2 = (p.requires_grad_() for p in params)
    optimizer = torch.optim.Adam(params, lr=1e-5, fused=True)
    classes = labels.long() - 1

    def step() -> Any:
        optimizer.zero_grad()
        loss = cross_entropy(linear(linear(x, w1, b1).relu(), w2, b2), classes)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def prepare_torch(kind: str, inputs: list[Any]) -> tuple[Work, list[Any]]:
    import torch

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    tensors = [torch.tensor(x) for x in inputs]
    if kind == "adam":
        return torch_adam(*tensors), []
    works = array_works(torch)
    works["softmax"] = lambda x: torch.softmax(x, 1)
    works["layer_norm"] = lambda x, w, b: torch.layer_norm(x, w.shape, w, b)
    return works[kind], tensors


def prepare_compiled(kind: str, inputs: list[Any]) -> tuple[Work, list[Any]]:
    import torch
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    if not pick_vec_isa():
        sys.exit("torch.compile would emit scalar code here, which is no fair race")
    torch.compiler.reset()
    work, tensors = prepare_torch(kind, inputs)
    return torch.compile(work, dynamic=False), tensors


def timed(kind: str, work: Work, args: list[Any], calls: int) -> float:
    started = time.perf_counter()
    if kind == "add" and work is np.add:  # small enough that the operator beats the function
        a, b = args
        for _ in range(calls):
            a + b
    else:
        for _ in range(calls):
            work(*args)
    return time.perf_counter() - started


def main() -> None:
    prepare = {"numpy": prepare_numpy, "jax": prepare_jax, "torch": prepare_torch, "torch.compile": prepare_compiled}
    for line in sys.stdin:
        command, *words = line.split()
        if command == "prepare":
            kind, inputs = words[0], [read_input(Path(f"{i}.idx")) for i in range(1, int(words[1]) + 1)]
            work, args = prepare[sys.argv[1]](kind, inputs)
            timed(kind, work, args, 9)
            result = np.asarray(work(*args)).ravel()
            print(*(result[i * 104729 % result.size] for i in range(32)), flush=True)
        else:
            print(timed(kind, work, args, int(words[0])), flush=True)


main()
