"""A case of the sweep, for PyTorch or NumPy. sweep_cases.py describes its files."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

# The loop holds the code itself, since calling a function would take as long as NumPy's smallest ops.
LOOP = """
def loop(calls, {names}):
    for _ in range(calls - 1):
        {code}
    return {code}
"""


class NumPy:
    scope: dict[str, Any] = {"np": np, "random": np.random.default_rng(0)}

    def dtype(self, name: str) -> Any:
        return np.dtype(name)

    def tensor(self, array: Any, dtype: str, turned: bool, shape: tuple[int, ...]) -> Any:
        array = array.astype(dtype).swapaxes(-1, -2) if turned else array.astype(dtype)
        return array if array.shape == shape else np.broadcast_to(array, shape)

    def finished(self, result: Any) -> Any:
        return result


class Torch:
    def __init__(self, device: str) -> None:
        import torch

        torch.backends.cudnn.allow_tf32 = False  # its convolutions would otherwise not be true float32
        self.scope: dict[str, Any] = {"torch": torch, "F": torch.nn.functional, "device": torch.device(device)}

    def dtype(self, name: str) -> Any:
        return getattr(self.scope["torch"], name)

    def tensor(self, array: Any, dtype: str, turned: bool, shape: tuple[int, ...]) -> Any:
        own = self.scope["torch"].tensor(array, device=self.scope["device"]).to(self.dtype(dtype))
        return (own.transpose(-1, -2) if turned else own).expand(shape).detach()

    def finished(self, result: Any) -> Any:
        if self.scope["device"].type == "cuda":
            self.scope["torch"].cuda.synchronize()
        return result


def arguments_of(peer: NumPy | Torch, words: Iterator[str], inputs: Iterator[Any]) -> Iterator[Any]:
    for word in words:
        kind, *fields = word.split(":")
        if kind == "tensor":
            array, shape = next(inputs), tuple(map(int, fields[2].split(",")))
            yield peer.tensor(array - (array.dtype == np.int64), fields[0], fields[1] == "1", shape)
        elif kind == "list":
            yield [next(arguments_of(peer, words, inputs)) for _ in range(int(fields[0]))]
        elif kind == "string":
            yield fields[0] if fields[0] in ("cpu", "cuda") else peer.dtype(fields[0])
        elif kind == "integers":
            yield tuple(map(int, fields[0].split(",")))
        else:
            yield json.loads(fields[0]) if kind == "number" else kind == "flag" or None


def prepare_call(name: str, inputs: list[Any]) -> Callable[[int], Any]:
    """Gives a function that makes so many calls, and returns the last result."""
    _, direction, device, *words = Path("call.txt").read_text().split()
    peer: NumPy | Torch = Torch(device) if name == "torch" else NumPy()
    case = json.loads(Path("peers.json").read_text())
    arguments = list(arguments_of(peer, iter(words), iter(inputs)))
    names = {**dict(zip("abcdef", arguments)), **peer.scope, "r": case["r"], "n": case["n"]}
    names["dtype"], code = peer.dtype(case["dtype"]), case[name]
    if direction == "backward":
        flat = [own for argument in arguments for own in (argument if isinstance(argument, list) else [argument])]
        names["weights"] = eval(code, names.copy()).clone(memory_format=names["torch"].contiguous_format)
        names["wrt"] = [t.requires_grad_() for t in flat if hasattr(t, "grad") and t.is_floating_point()]
        code = f"torch.autograd.grad((({code}) * weights).sum(), wrt)[0]"
    made: dict[str, Any] = {}
    exec(LOOP.format(names=", ".join(names), code=code), names.copy(), made)
    return lambda calls: peer.finished(made["loop"](calls, *names.values()))
