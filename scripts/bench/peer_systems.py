"""The peers' versions of roll, concat, sparse fill, lists and accumulators. Their positions count from 0."""

import ctypes
import os
from collections.abc import Callable
from typing import Any

import numpy as np

Work = Callable[..., Any]


def pushed(stack: Work) -> Work:
    def work(rows: list[Any]) -> Any:
        items = []
        for row in rows:
            items.append(row)
        return stack(items)

    return work


def roll_of(xp: Any, shifts: Any, dims: Any) -> Work:
    shifts, dims = tuple(shifts.tolist()), tuple((dims - 1).tolist())
    return lambda x: xp.roll(x, shifts, dims)


def array_system(xp: Any, convert: Work, kind: str, inputs: list[Any]) -> tuple[Work, list[Any]]:
    """For NumPy, PyTorch and JAX."""
    if kind == "roll":
        return roll_of(xp, *inputs[1:]), [convert(inputs[0])]
    if kind == "concat":
        return xp.concatenate, [[convert(row[None].copy()) for row in inputs[0]]]
    # Joining and reshaping is several times as fast as stack.
    return pushed(lambda items: xp.concatenate(items).reshape(len(items), -1)), [[convert(r.copy()) for r in inputs[0]]]


def prepare_tensorflow(kind: str, inputs: list[Any]) -> tuple[Work, list[Any]]:
    import tensorflow as tf

    def push_all(rows: Any) -> Any:
        items = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
        for i in tf.range(len(rows)):
            items = items.write(i, rows[i])
        return items.stack()

    def fill(*args: Any) -> Any:
        return tf.raw_ops.SparseFillEmptyRows(indices=args[0], values=args[1], dense_shape=args[2], default_value=0.5)

    def fill_grad(positions: Any, grad: Any) -> Any:
        return tf.raw_ops.SparseFillEmptyRowsGrad(reverse_index_map=positions, grad_values=grad)

    if kind == "concat":
        return tf.stack, [[tf.constant(row) for row in inputs[0]]]
    works: dict[str, Work] = {"roll": tf.roll, "pushes": tf.function(push_all), "fill": fill, "fill_grad": fill_grad}
    positions = {"roll": 2, "fill": 0, "fill_grad": 0}.get(kind)
    return works[kind], [tf.constant(x - 1 if i == positions else x) for i, x in enumerate(inputs)]


def prepare_pandas(_: str, inputs: list[Any]) -> tuple[Work, list[Any]]:
    import pandas

    partitions, features, gradients, hessians = inputs
    keys = {"partition": partitions, "dimension": features[:, 1], "feature": features[:, 0]}
    return lambda frame: frame.groupby(list(keys)).sum(), [pandas.DataFrame({**keys, "g": gradients, "h": hessians})]


def prepare_unordered_map(_: str, inputs: list[Any]) -> tuple[Work, list[Any]]:
    summarize = ctypes.CDLL(os.environ["UNORDERED_MAP_LIBRARY"]).summarize
    outputs = [np.empty_like(x) for x in inputs]

    def work() -> list[Any]:
        keys = summarize(ctypes.c_int64(len(inputs[0])), *(ctypes.c_void_p(x.ctypes.data) for x in inputs + outputs))
        return [x[:keys] for x in outputs]

    return work, []


def comparable(kind: str, result: Any) -> list[Any]:
    """A peer's result as the arrays that neap gives."""
    if hasattr(result, "groupby"):
        frame = result.reset_index()
        return [frame[columns].to_numpy() for columns in ("partition", ["feature", "dimension"], "g", "h")]
    if str(getattr(result, "dtype", "")).startswith("torch."):
        return [(result.float() if "bfloat16" in str(result.dtype) else result).numpy(force=True)]
    arrays = [np.asarray(x) for x in (result if isinstance(result, (tuple, list)) else [result])]
    return [x + 1 if kind == "fill" and x.dtype == np.int64 else x for x in arrays]
