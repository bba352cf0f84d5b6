"""The rows of the benchmark, and their inputs. Each runner has its own version of every kind of work."""

import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

EVERY_PEER = ("numpy", "torch", "torch.compile", "jax")


@dataclass(frozen=True)
class Row:
    title: str
    kind: str
    shapes: tuple[tuple[int, ...], ...]
    target: float  # the fastest peer's time over neap's
    peers: tuple[str, ...] = EVERY_PEER
    flops: float = 0


def matmul(rows: int, depth: int, cols: int) -> Row:
    shapes = ((rows, depth), (depth, cols))
    return Row(f"matmul {rows}x{depth}x{cols}", "matmul", shapes, 1, ("numpy", "torch", "jax"), 2 * rows * depth * cols)


def adam(batch: int, inputs: int, hidden: int, classes: int) -> Row:
    shapes = ((batch, inputs), (batch,), (hidden, inputs), (hidden,), (classes, hidden), (classes,))
    return Row(f"eager Adam step {inputs}-{hidden}-{classes}, batch {batch}", "adam", shapes, 1.5, ("torch",))


def matrix_rows(title: str, kind: str, target: float, *shapes: tuple[int, int]) -> list[Row]:
    affine = 2 if kind == "layer_norm" else 0
    return [Row(f"{title} {r}x{c}", kind, ((r, c),) + ((c,),) * affine, target) for r, c in shapes]


# The first size of each kind is the one in the targets; the others are there to catch tuning to it.
ROWS = [
    *[Row(f"a + b, {n} elements", "add", ((n,), (n,)), 3) for n in (4, 13)],
    matmul(512, 512, 512),
    matmul(2048, 2048, 2048),
    matmul(601, 467, 539),
    matmul(1500, 2200, 1900),
    *matrix_rows("softmax", "softmax", 2, (4096, 1024), (3500, 1111)),
    *matrix_rows("layer norm", "layer_norm", 1.25, (4096, 1024), (5000, 777)),
    *matrix_rows("sum, first dimension", "sum_first", 1.5, (4096, 4096), (5003, 3001)),
    *matrix_rows("sum, last dimension", "sum_last", 0.95, (4096, 4096), (5003, 3001)),
    adam(64, 784, 256, 10),
    adam(50, 700, 300, 13),
]


def write_inputs(row: Row, folder: Path) -> None:
    """Saves the inputs as 1.idx, 2.idx and so on, in float32. Labels count from 1."""
    random = np.random.default_rng(0)
    for number, shape in enumerate(row.shapes, 1):
        values: Any = random.standard_normal(shape)
        if row.kind == "adam" and number == 2:
            values = random.integers(1, row.shapes[-1][0] + 1, shape)
        elif row.kind == "adam" and number > 2:
            values /= math.sqrt(shape[-1])
        header = struct.pack(f">4B{len(shape)}I", 0, 0, 0x0D, len(shape), *shape)
        (folder / f"{number}.idx").write_bytes(header + values.astype(">f4").tobytes())


def read_input(path: Path) -> Any:
    data = path.read_bytes()
    shape = struct.unpack_from(f">{data[3]}I", data, 4)
    return np.frombuffer(data, ">f4", offset=4 + 4 * len(shape)).astype(np.float32).reshape(shape)
