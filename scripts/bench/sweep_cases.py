"""The cases of the sweep, and their files.

The runners read a case from call.txt, which has the op, "forward" or "backward", the device, and then its arguments:

    tensor:DTYPE:TURNED:SHAPE   the next input, cast, with its last two dimensions swapped if TURNED is 1, and expanded
    list:COUNT                  so many of the tensors that follow
    number:X  integers:X,Y  string:X  flag:1  none:
"""

import itertools
import json
import math
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sweep_recipes import DTYPE, LEFT_OUT, RECIPES, Recipe, Tensor, formula
from workloads import write_inputs

DEVICE = os.environ.get("DEVICE") or "cpu"
SIZES = {"tiny": (6, 64), "medium": (10**4, 10**5), "large": (10**6, 4 * 10**6)}
if DEVICE == "cuda":  # where a million elements take no longer than a launch
    SIZES |= {"medium": (10**5, 10**6), "large": (8 * 10**6, 2 * 10**7)}
MAKERS = r"(torch\.(zeros|ones|full|eye|arange|linspace|rand|randn|randint|randperm)\([^()]*)"
LAYOUTS, DIRECTIONS = ("contiguous", "transposed", "broadcast"), ("forward", "backward")
TOLERANCES = {"float32": 1e-3, "float64": 1e-9, "int64": 0, "bfloat16": 0.1}  # of a result's largest sample
RECORDS = """for _, op in ipairs(neap.ops()) do
  if op.group ~= "internal" then print(op.name, op.effect, #op.params, op.params[#op.params].kind) end
end"""
NORMALS = np.random.default_rng(0).standard_normal(10**7, np.float32)


@dataclass(frozen=True)
class Case:
    name: str
    direction: str
    size: str
    layout: str
    dtype: str
    effect: str
    recipe: Recipe

    @property
    def title(self) -> str:
        return " ".join((self.name, self.direction, self.size, self.layout, self.dtype))


def recipes_of(neap: Path) -> Iterator[tuple[str, str, Recipe]]:
    for record in subprocess.check_output([neap, "-e", RECORDS], text=True).splitlines():
        op, effect, arity, last_kind = record.split()
        own = {name: recipe for name, recipe in RECIPES.items() if name.split()[0] == op}
        if not own and op not in LEFT_OUT:
            if last_kind != "operand":
                sys.exit(f"sweep_recipes.py lacks {op}")
            own = {op: formula(op, int(arity))}
        yield from ((name, effect, recipe) for name, recipe in own.items())


def tensors_in(arguments: list[Any]) -> list[Tensor]:
    flat = itertools.chain(*(own if isinstance(own, list) else [own] for own in arguments))
    return [own for own in flat if isinstance(own, Tensor)]


def is_data(tensor: Tensor) -> bool:
    return tensor.fill not in ("positions", "mask") and len(tensor.shape) > 1


def cases_of(neap: Path) -> Iterator[Case]:
    for name, effect, recipe in recipes_of(neap):
        arguments = recipe.arguments(4, 4)
        data = sum(map(is_data, tensors_in(arguments)))
        layouts = LAYOUTS[: 1 if data == 0 else 2 if effect == "writes" and data == 1 else 3]
        has_dtype = DTYPE in arguments or any(t.fill != "positions" for t in tensors_in(arguments))
        dtypes = [own for own in TOLERANCES if own != "int64" or not recipe.floats_only] if has_dtype else ["int64"]
        for direction, size, layout, dtype in itertools.product(DIRECTIONS, SIZES, layouts, dtypes):
            if direction == "forward" or (recipe.has_gradient and dtype != "int64"):
                yield Case(name, direction, size, layout, dtype, effect, recipe)


def values_of(tensor: Tensor, shape: tuple[int, ...], dtype: str, random: Any) -> Any:
    count = math.prod(shape)
    if tensor.fill == "positions":
        return random.integers(1, tensor.limit + 1, shape)
    start = random.integers(len(NORMALS) // 2)
    x = np.resize(NORMALS[start:][:count], shape)
    scale = 100 if dtype == "int64" else 1
    fills: dict[str, Callable[[], Any]] = {
        "normal": lambda: x * scale,
        "positive": lambda: (np.abs(x) + 0.1) * scale,
        "signs": lambda: np.sign(x),
        "few": lambda: np.floor(np.abs(x) * 2),
        "zeros": lambda: np.zeros_like(x),
        "mask": lambda: np.maximum(x, 0),
    }
    return fills[tensor.fill]()


def write_case(case: Case, rows: int, columns: int, random: Any, folder: Path) -> None:
    """The first matrix is the one that is transposed, and the last the one that is broadcast."""
    arguments = case.recipe.arguments(rows, columns)
    data = [i for i, tensor in enumerate(tensors_in(arguments)) if is_data(tensor)]
    arrays: list[Any] = []

    def word(own: Any) -> str:
        if isinstance(own, list):
            return " ".join([f"list:{len(own)}", *map(word, own)])
        if isinstance(own, Tensor):
            turned = case.layout == "transposed" and len(arrays) == data[0]
            spread = case.layout == "broadcast" and len(arrays) == data[-1]
            shape = (
                own.shape[:-2] + (own.shape[:-3:-1] if turned else (1, own.shape[-1]))
                if turned or spread
                else own.shape
            )
            arrays.append(values_of(own, shape, case.dtype, random))
            dtype = {"positions": "int64", "mask": "bool"}.get(own.fill, case.dtype)
            return f"tensor:{dtype}:{turned:d}:{','.join(map(str, own.shape))}"
        if isinstance(own, tuple):
            return "integers:" + ",".join(map(str, own))
        if own is DTYPE or isinstance(own, str):
            return f"string:{case.dtype if own is DTYPE else own}"
        return "none:" if own is None else "flag:1" if own is True else f"number:{own}"

    torch = case.recipe.torch
    if DEVICE == "cuda":
        torch = re.sub(MAKERS, r"\1, device=device", torch)
        arguments += [] if tensors_in(arguments) else [DEVICE] if DTYPE in arguments else [DTYPE, DEVICE]
    (folder / "call.txt").write_text(" ".join([case.name.split()[0], case.direction, DEVICE, *map(word, arguments)]))
    peers = {"torch": torch, "numpy": case.recipe.numpy, "r": rows, "n": columns, "dtype": case.dtype}
    (folder / "peers.json").write_text(json.dumps(peers))
    write_inputs(lambda _: arrays, folder)
