"""The rows of the benchmark, and their inputs. Each runner has its own version of every kind of work."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

ARRAY_PEERS = ("torch", "numpy", "torch.compile", "jax")
MODEL_PEERS = ("torch", "torch.compile", "jax")
SAMPLES = 32  # of each result

Inputs = Callable[[Any], list[Any]]  # from a random generator. Positions count from 1


@dataclass(frozen=True)
class Row:
    title: str
    kind: str
    inputs: Inputs
    target: float  # the fastest peer's time over neap's
    peers: tuple[str, ...] = ARRAY_PEERS  # the first gives the reference results
    limit: tuple[str, int] | None = None  # work that bounds the time: flops, or bytes to read or copy


def normal(*shapes: tuple[int, ...]) -> Inputs:
    return lambda random: [random.standard_normal(shape, np.float32) for shape in shapes]


def matmul(rows: int, depth: int, cols: int) -> Row:
    inputs, limit = normal((rows, depth), (depth, cols)), ("flops", 2 * rows * depth * cols)
    return Row(f"matmul {rows}x{depth}x{cols}", "matmul", inputs, 1, ("torch", "numpy", "jax"), limit)


def layers(random: Any, *shapes: tuple[int, ...]) -> list[Any]:
    """A weight of each shape, and its bias."""
    weights = normal(*(own for shape in shapes for own in (shape, shape[:1])))(random)
    return [w / math.sqrt(math.prod(w.shape[1:] or w.shape)) for w in weights]


def mlp(title: str, kind: str, target: float, peers: tuple[str, ...], batch: int, *sizes: int) -> Row:
    """The inputs of every model are a batch, its labels, and the weights."""

    def inputs(random: Any) -> list[Any]:
        labels = random.integers(1, sizes[-1] + 1, batch)
        return [*normal((batch, sizes[0]))(random), labels, *layers(random, *zip(sizes[1:], sizes))]

    return Row(f"{title} {'-'.join(map(str, sizes))}, batch {batch}", kind, inputs, target, peers)


def adam(batch: int, *sizes: int) -> Row:
    return mlp("eager Adam step", "adam", 1.5, ("torch",), batch, *sizes)


def compiled_adam(target: float, batch: int, *sizes: int) -> Row:
    return mlp("compiled Adam step", "compiled_adam", target, MODEL_PEERS, batch, *sizes)


def cnn(batch: int, side: int, *sizes: int) -> Row:
    def inputs(random: Any) -> list[Any]:
        shapes = (sizes[1], sizes[0], 3, 3), (sizes[2], sizes[1], 3, 3), (10, sizes[2] * (side // 4) ** 2)
        return [*normal((batch, sizes[0], side, side))(random), random.integers(1, 11, batch), *layers(random, *shapes)]

    title = f"compiled Adam step, CNN {'-'.join(map(str, sizes))}, {side}x{side}, batch {batch}"
    return Row(title, "cnn", inputs, 2, MODEL_PEERS)


def transformer(batch: int, tokens: int, width: int, symbols: int = 65) -> Row:
    def inputs(random: Any) -> list[Any]:
        block = (width,), (3 * width, width), (width, width), (width,), (4 * width, width), (width, 4 * width)
        ids, labels = random.integers(1, symbols + 1, (2, batch, tokens))
        weights = layers(random, *block, *block, (width,), (symbols, width))
        return [ids, labels.ravel(), *normal((symbols, width), (tokens, width))(random), *weights]

    title = f"compiled Adam step, transformer of width {width}, {tokens} tokens, batch {batch}"
    return Row(title, "transformer", inputs, 1.7, MODEL_PEERS)


def inference(*sizes: int) -> Row:
    return mlp("frozen inference", "inference", 8, MODEL_PEERS, 1, *sizes)


def chain(count: int, target: float) -> Row:
    title = f"compiled tanh(a*b+c)*sigmoid(a), {count:,} elements"
    limit = ("read", 16 * count) if count >= 10**6 else None  # three inputs and the result
    return Row(title, "chain", normal((count,), (count,), (count,)), target, limit=limit)


def matrix_rows(title: str, kind: str, target: float, bound: str, *shapes: tuple[int, int]) -> list[Row]:
    affine = 2 if kind == "layer_norm" else 0
    return [
        Row(f"{title} {r}x{c}", kind, normal((r, c), *[(c,)] * affine), target, limit=(bound, 4 * r * c))
        for r, c in shapes
    ]


def roll(rows: int, cols: int, shifts: list[int], dims: list[int], target: float) -> Row:
    def inputs(random: Any) -> list[Any]:
        return [*normal((rows, cols))(random), np.array(shifts), np.array(dims)]

    title = f"roll {rows}x{cols}, {'both dimensions' if len(dims) > 1 else 'last dimension'}"
    return Row(title, "roll", inputs, target, (*ARRAY_PEERS, "tensorflow"), ("copy", 4 * rows * cols))


def sparse_rows(rows: int, entries: int, empty: float) -> list[Row]:
    def ordered(random: Any) -> list[Any]:
        used = 1 + np.flatnonzero(random.random(rows) >= empty)
        own_rows = np.sort(np.concatenate([used, random.choice(used, entries - len(used))]))
        indices = np.stack([own_rows, random.integers(1, 1001, entries)], 1)
        return [indices, *normal((entries,))(random), np.array([rows, 1000])]

    def shuffled(random: Any) -> list[Any]:
        indices, *rest = ordered(random)
        return [random.permutation(indices), *rest]

    def gradient(random: Any) -> list[Any]:
        own_rows = ordered(random)[0][:, 0]
        fillers = np.cumsum(np.bincount(own_rows, minlength=rows + 1)[1:] == 0)
        # Whole numbers, which every contestant sums exactly.
        grad = random.integers(-9, 10, entries + fillers[-1]).astype(np.float32)
        return [np.arange(1, entries + 1) + fillers[own_rows - 1], grad]

    sizes, peers = f"{rows:,} rows, {entries:,} entries", ("tensorflow",)
    return [
        Row(f"sparse fill, ordered, {sizes}", "fill", ordered, 4, peers),
        Row(f"sparse fill, shuffled, {sizes}", "fill", shuffled, 4, peers),
        Row(f"sparse fill's gradient, {sizes}", "fill_grad", gradient, 3, peers),
    ]


def pushes(count: int, width: int) -> Row:
    title = f"{count:,} pushes of {width} floats, then stack"
    return Row(title, "pushes", normal((count, width)), 2, ("numpy", "torch", "tensorflow"))


def concat(rows: int, cols: int) -> Row:
    peers, limit = ("torch", "numpy", "jax", "tensorflow"), ("copy", 4 * rows * cols)
    return Row(f"parallel concat {rows}x{cols}", "concat", normal((rows, cols)), 1.1, peers, limit)


def accumulate(rows: int, partitions: int, features: int, scattered: bool = False) -> Row:
    def inputs(random: Any) -> list[Any]:
        ids = random.integers(-(2**63), 2**63, features) if scattered else np.arange(features)
        feature_ids = np.stack([random.choice(ids, rows), np.zeros(rows, np.int64)], 1)
        return [random.integers(0, partitions, rows, np.int32), feature_ids, *normal((rows,), (rows,))(random)]

    title = f"accumulate {rows:,} rows and flush, {partitions * features:,} keys{', 64-bit ids' if scattered else ''}"
    return Row(title, "accumulate", inputs, 4, ("pandas", "unordered_map"))


# The first size of each kind is the one in the targets; the others are there to catch tuning to it.
ROWS = [
    *[Row(f"a + b, {n} elements", "add", normal((n,), (n,)), 3) for n in (4, 13)],
    matmul(512, 512, 512),
    matmul(2048, 2048, 2048),
    matmul(601, 467, 539),
    matmul(1500, 2200, 1900),
    *matrix_rows("softmax", "softmax", 2, "copy", (4096, 1024), (3500, 1111)),
    *matrix_rows("layer norm", "layer_norm", 1.25, "copy", (4096, 1024), (5000, 777)),
    *matrix_rows("sum, first dimension", "sum_first", 1.5, "read", (4096, 4096), (5003, 3001)),
    *matrix_rows("sum, last dimension", "sum_last", 0.95, "read", (4096, 4096), (5003, 3001)),
    adam(64, 784, 256, 10),
    adam(50, 700, 300, 13),
    roll(4096, 4096, [1000, -77], [1, 2], 1.3),
    roll(5003, 3001, [-1, 1], [1, 2], 1.3),
    roll(1_000_000, 4, [1], [2], 1),
    roll(777_777, 7, [-2], [2], 1),
    concat(256, 65536),
    concat(333, 45001),
    *sparse_rows(1_000_000, 4_000_000, 0.3),
    *sparse_rows(1_300_001, 3_100_003, 0.2),
    pushes(10_000, 16),
    pushes(7_001, 23),
    accumulate(4_000_000, 64, 256),
    accumulate(4_000_000, 64, 256, scattered=True),
    accumulate(3_100_003, 37, 601),
    accumulate(4_000_000, 100, 10_000),
    accumulate(4_000_000, 100, 10_000, scattered=True),
    accumulate(3_100_003, 7, 100_003),
    *[chain(count, target) for count, target in ((1000, 3), (777, 3), (10**6, 2), (1_300_001, 2), (16 * 10**6, 1.3))],
    compiled_adam(2, 64, 784, 256, 10),
    compiled_adam(2, 50, 700, 300, 13),
    compiled_adam(3, 32, 32, 64, 64, 4),
    compiled_adam(3, 27, 29, 70, 50, 5),
    cnn(64, 28, 1, 32, 64),
    cnn(50, 36, 3, 24, 56),
    transformer(16, 64, 128),
    transformer(11, 90, 160),
    inference(32, 64, 64, 4),
    inference(29, 70, 50, 5),
]

DTYPE_CODES = {"int32": 4, "int64": 5, "float32": 8}


def encoded_list(arrays: list[Any]) -> bytes:
    """In the format of docs/lists.md: a list of lists, each of which holds one array."""
    parts = [b"neaplist", struct.pack("<BBBq", 1, 255, 255, len(arrays))]
    for position, array in enumerate(arrays, 1):
        parts.append(struct.pack("<qBBq", position, DTYPE_CODES[array.dtype.name], 255, 1))
        parts += [struct.pack(f"<qqB{array.ndim}q", 1, 1, array.ndim, *array.shape), array.tobytes(), bytes(8)]
    return b"".join([*parts, bytes(8)])


def write_inputs(inputs: Inputs, folder: Path) -> None:
    arrays = inputs(np.random.default_rng(0))
    (folder / "inputs.list").write_bytes(encoded_list(arrays))
    np.savez(folder / "inputs.npz", *arrays)
