"""How the sweep calls each op, and what its peers write for it.

A recipe maps a matrix's rows and columns to the op's arguments. The peers' code names them a, b, c and so on, with
positions from 0, and has r and n for the rows and columns. A peer that lacks the op or the dtype is left out.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int, ...]
    fill: str = "normal"  # or positive, signs, few, zeros, mask, or positions from 1 to `limit`
    limit: int = 0


DTYPE = object()  # stands for the case's dtype
Arguments = Callable[[int, int], list[Any]]


@dataclass(frozen=True)
class Recipe:
    arguments: Arguments
    torch: str = ""
    numpy: str = ""
    floats_only: bool = False
    has_gradient: bool = True
    gives_positions: bool = False


def matrix(*rest: Any, fill: str = "normal") -> Arguments:
    return lambda r, n: [Tensor((r, n), fill), *rest]


def pair(first: str = "normal", second: str = "normal") -> Arguments:
    return lambda r, n: [Tensor((r, n), first), Tensor((r, n), second)]


def positions(limit: int, *shape: int) -> Tensor:
    return Tensor(shape, "positions", limit)


def product(r: int, n: int) -> tuple[int, int, int]:
    """Sizes for which a product takes about as long as a few passes over the matrix."""
    return math.ceil(r**0.8), math.ceil(n**0.8), math.ceil((r * n) ** 0.4)


def images(r: int, n: int) -> Tensor:
    side = max(4, round((r * n) ** 0.25))
    return Tensor((math.ceil(math.sqrt(r) / 4), math.ceil(math.sqrt(n) / 2), side, side))


def convolution(r: int, n: int) -> list[Any]:
    x = images(r, n)
    return [x, Tensor((x.shape[1] + 3, x.shape[1], 3, 3))]


def attention(r: int, n: int) -> list[Any]:
    return [Tensor((1, math.ceil(r**0.3), math.ceil(r**0.7), math.ceil(n**0.55)))] * 3


def sparse(r: int, n: int) -> list[Any]:
    count = math.ceil(r * n / 8)
    return [positions(min(r, n), count, 2), Tensor((count,)), (r, n)]


def formula(name: str, arity: int) -> Recipe:
    """Of an elementwise op that the table below does not mention."""
    needs_positive = name in ("log", "log1p", "sqrt", "rsqrt", "pow")
    first, second = "positive" if needs_positive else "normal", "few" if name == "pow" else "positive"
    exact = "neg abs sign relu add sub mul pow mod floor_div minimum maximum".split()
    tests = "isnan logical_not eq ne lt le gt ge logical_and logical_or".split()
    operators = dict(add="+", sub="-", mul="*", div="/", mod="%", floor_div="//", pow="**")
    operators |= dict(eq="==", ne="!=", lt="<", le="<=", gt=">", ge=">=")
    own = {
        "neg": ("-a", "-a"),
        "relu": ("a.relu()", "np.maximum(a, 0)"),
        "silu": ("F.silu(a)", "a / (1 + np.exp(-a))"),
        "sigmoid": ("a.sigmoid()", "1 / (1 + np.exp(-a))"),
        "softplus": ("F.softplus(a)", "np.logaddexp(a, 0)"),
        "rsqrt": ("a.rsqrt()", "1 / np.sqrt(a)"),
        "erf": ("a.erf()", ""),
    }
    operands = "a" if arity == 1 else "a, b"
    code = own.get(name, (f"torch.{name}({operands})", f"np.{name}({operands})"))
    return Recipe(
        matrix(fill=first) if arity == 1 else pair(first, second),
        *((f"a {operators[name]} b",) * 2 if name in operators else code),
        floats_only=name not in exact + tests[1:],
        has_gradient=name not in [*tests, "sign", "floor", "ceil", "round", "floor_div"],
    )


def maker(arguments: Arguments, torch: str, numpy: str, floats_only: bool = False) -> Recipe:
    return Recipe(arguments, torch, numpy, floats_only, has_gradient=False)


def on_floats(arguments: Arguments, torch: str, numpy: str = "") -> Recipe:
    return Recipe(arguments, torch, numpy, floats_only=True)


def reductions(name: str, dim: int) -> Recipe:
    torch = {"min": "amin", "max": "amax"}.get(name, name)
    numpy = {"var": "a.var({}, ddof=1)", "std": "a.std({}, ddof=1)", "logsumexp": ""}.get(name, f"a.{name}({{}})")
    return Recipe(
        matrix(dim, fill="signs" if name == "prod" else "normal"),
        f"a.{torch}({dim - 1})",
        "" if "softmax" in name else numpy.format(dim - 1),
        floats_only=name in ("mean", "var", "std", "logsumexp", "softmax", "log_softmax"),
        has_gradient="arg" not in name,
        gives_positions="arg" in name,
    )


def writes(name: str, numpy: str) -> Recipe:
    return maker(pair(second="signs"), f"a.{name}(b)", f"np.{numpy}(a, b, out=a)", floats_only=name == "div_")


ALONG = "sum mean prod min max var std logsumexp argmin argmax cumsum softmax log_softmax".split()
ADD_AT = "(lambda sums: (np.add.at(sums, {}, {}), sums)[1])(np.zeros({}, dtype))"

# A name may go on after a space, for another way to call the op.
RECIPES: dict[str, Recipe] = {
    **{f"{name} along {dim}": reductions(name, dim) for name in ALONG for dim in (1, 2)},
    **{name: writes(name, numpy) for name, numpy in dict(add_="add", sub_="subtract", mul_="multiply").items()},
    "div_": writes("div_", "divide"),
    "fill_": maker(matrix(3), "a.fill_(3)", "(a.fill(3), a)[1]"),
    "copy_": maker(pair(), "a.copy_(b)", "(np.copyto(a, b), a)[1]"),
    "where": Recipe(lambda r, n: [Tensor((r, n), "mask"), *pair()(r, n)], "torch.where(a, b, c)", "np.where(a, b, c)"),
    "leaky_relu": on_floats(matrix(), "F.leaky_relu(a)", "np.maximum(a, a * 0.01)"),
    "gelu": on_floats(matrix(), "F.gelu(a)"),
    "clamp": Recipe(matrix(-1, 1), "a.clamp(-1, 1)", "a.clip(-1, 1)"),
    "zeros": maker(lambda r, n: [(r, n), DTYPE], "torch.zeros(a, dtype=b)", "np.zeros(a, b)"),
    "ones": maker(lambda r, n: [(r, n), DTYPE], "torch.ones(a, dtype=b)", "np.ones(a, b)"),
    "full": maker(lambda r, n: [(r, n), 3, DTYPE], "torch.full(a, b, dtype=c)", "np.full(a, b, c)"),
    "zeros_like": maker(matrix(), "torch.zeros_like(a)", "np.zeros_like(a)"),
    "ones_like": maker(matrix(), "torch.ones_like(a)", "np.ones_like(a)"),
    "eye": maker(lambda r, n: [math.isqrt(r * n), DTYPE], "torch.eye(a, dtype=b)", "np.eye(a, dtype=b)"),
    "range": maker(lambda r, n: [0, r * n - 1, 1, DTYPE], "torch.arange(b + 1, dtype=d)", "np.arange(b + 1, dtype=d)"),
    "linspace": maker(
        lambda r, n: [0, 1, r * n, DTYPE], "torch.linspace(a, b, c, dtype=d)", "np.linspace(a, b, c, dtype=d)", True
    ),
    "rand": maker(lambda r, n: [(r, n), DTYPE], "torch.rand(a, dtype=b)", "random.random(a, b)", True),
    "randn": maker(lambda r, n: [(r, n), DTYPE], "torch.randn(a, dtype=b)", "random.standard_normal(a, b)", True),
    "randint": maker(
        lambda r, n: [0, 99, (r, n), DTYPE], "torch.randint(100, c, dtype=d)", "random.integers(0, 100, c)"
    ),
    "randperm": maker(lambda r, n: [r * n], "torch.randperm(a)", "random.permutation(a)"),
    "multinomial": maker(matrix(1, fill="positive"), "a.multinomial(1)", "", True),
    "cast": Recipe(matrix("float16"), "a.half()", "a.astype('f2')", has_gradient=False),
    "to": maker(matrix("cpu"), "a.to('cpu')", "a.to_device('cpu')"),
    "clone": Recipe(matrix(), "a.clone()", "a.copy('K')"),
    "contiguous": Recipe(matrix(), "a.contiguous()", "np.ascontiguousarray(a)"),
    "detach": maker(matrix(), "a.detach()", "a.view()"),
    "select": Recipe(matrix(1, 2), "a[1]", "a[1]"),
    "slice": Recipe(matrix(2, 2, -1), "a[:, 1:]", "a[:, 1:]"),
    "transpose": Recipe(matrix(1, 2), "a.t()", "a.T"),
    "permute": Recipe(matrix((2, 1)), "a.permute(1, 0)", "a.transpose(1, 0)"),
    "squeeze": Recipe(lambda r, n: [Tensor((1, r, n))], "a.squeeze()", "a.squeeze()"),
    "unsqueeze": Recipe(matrix(1), "a.unsqueeze(0)", "a[None]"),
    "expand": Recipe(lambda r, n: [Tensor((r, n)), (2, r, n)], "a.expand(b)", "np.broadcast_to(a, b)"),
    "reshape": Recipe(lambda r, n: [Tensor((r, n)), (r * n, 1)], "a.reshape(b)", "a.reshape(b)"),
    "flatten": Recipe(matrix(), "a.flatten()", "a.ravel()"),
    "any": maker(matrix(fill="zeros"), "bool(a.any())", "a.any()"),
    "all": maker(matrix(fill="positive"), "bool(a.all())", "a.all()"),
    "equal": maker(pair("zeros", "zeros"), "a.equal(b)", "np.array_equal(a, b)"),
    "allclose": maker(pair("zeros", "zeros"), "a.allclose(b)", "np.allclose(a, b)"),
    "matmul": Recipe(lambda r, n: [Tensor(product(r, n)[:2]), Tensor(product(r, n)[1:])], "a @ b", "a @ b"),
    "cat": Recipe(lambda r, n: [pair()(r, n), 2], "torch.cat(a, 1)", "np.concatenate(a, 1)"),
    "stack": Recipe(lambda r, n: [pair()(r, n), 1], "torch.stack(a)", "np.stack(a)"),
    "parallel_concat": Recipe(lambda r, n: [[Tensor((1, r, n))] * 2], "torch.cat(a)", "np.concatenate(a)"),
    "flip": Recipe(matrix(2), "a.flip(1)", "a[:, ::-1].copy()"),
    "roll": Recipe(matrix(1, 2), "a.roll(1, 1)", "np.roll(a, 1, 1)"),
    "tril": Recipe(matrix(), "a.tril()", "np.tril(a)"),
    "triu": Recipe(matrix(), "a.triu()", "np.triu(a)"),
    "sparse_to_dense": Recipe(
        sparse,
        "torch.zeros(c, dtype=dtype).index_put_((a[:, 0], a[:, 1]), b, True)",
        ADD_AT.format("tuple(a.T)", "b", "c"),
    ),
    "segment_sum": Recipe(
        lambda r, n: [Tensor((r, n)), positions(r // 2, r), r // 2],
        "torch.zeros(c, n, dtype=dtype).index_add_(0, b, a)",
        ADD_AT.format("b", "a", "(c, n)"),
    ),
    "index_select along 1": Recipe(
        lambda r, n: [Tensor((r, n)), 1, positions(r, r)], "a.index_select(0, c)", "a.take(c, 0)"
    ),
    "index_select along 2": Recipe(
        lambda r, n: [Tensor((r, n)), 2, positions(n, n)], "a.index_select(1, c)", "a.take(c, 1)"
    ),
    "gather": Recipe(
        lambda r, n: [Tensor((r, n)), 2, positions(n, r, n)], "a.gather(1, c)", "np.take_along_axis(a, c, 1)"
    ),
    "scatter_add": Recipe(
        lambda r, n: [Tensor((r, n)), 2, positions(n, r, n), Tensor((r, n))], "a.scatter_add(1, c, d)"
    ),
    "masked_select": Recipe(pair(second="mask"), "a.masked_select(b)", "a[b]"),
    "nonzero": Recipe(matrix(fill="few"), "a.nonzero()", "np.argwhere(a)", has_gradient=False, gives_positions=True),
    "one_hot": maker(lambda r, n: [positions(n, r), n], "F.one_hot(a, b)", ""),
    # NumPy's sort alone would not give the positions.
    "sort": Recipe(matrix(), "a.sort(stable=True)[0]", "np.take_along_axis(a, a.argsort(1, 'stable'), 1)"),
    "topk": Recipe(lambda r, n: [Tensor((r, n)), min(n, 10)], "a.topk(b)[0]"),
    "linear": on_floats(
        lambda r, n: [Tensor(product(r, n)[:2]), Tensor(product(r, n)[:0:-1]), Tensor(product(r, n)[2:])],
        "F.linear(a, b, c)",
        "a @ b.T + c",
    ),
    "conv2d": on_floats(convolution, "F.conv2d(a, b)"),
    "max_pool2d": on_floats(lambda r, n: [images(r, n), 2], "F.max_pool2d(a, 2)"),
    "avg_pool2d": on_floats(lambda r, n: [images(r, n), 2], "F.avg_pool2d(a, 2)"),
    "layer_norm": on_floats(lambda r, n: [Tensor((r, n)), Tensor((n,)), Tensor((n,))], "F.layer_norm(a, (n,), b, c)"),
    "rms_norm": on_floats(lambda r, n: [Tensor((r, n)), Tensor((n,))], "F.rms_norm(a, (n,), b, 1e-5)"),
    "batch_norm": on_floats(
        lambda r, n: [Tensor((r, n)), None, None, Tensor((n,)), Tensor((n,)), True], "F.batch_norm(a, b, c, d, e, f)"
    ),
    "embedding": on_floats(lambda r, n: [positions(r, r), Tensor((r, n))], "F.embedding(a, b)", "b.take(a, 0)"),
    "embedding_bag": on_floats(lambda r, n: [positions(r, r // 2, 4), Tensor((r, n))], "F.embedding_bag(a, b)"),
    "dropout": on_floats(matrix(0.3), "F.dropout(a, b)"),
    "attention": on_floats(attention, "F.scaled_dot_product_attention(a, b, c)"),
    "cross_entropy": on_floats(lambda r, n: [Tensor((r, n)), positions(n, r)], "F.cross_entropy(a, b)"),
    "mse_loss": on_floats(pair(), "F.mse_loss(a, b)", "np.square(a - b).mean()"),
    "huber_loss": on_floats(pair(), "F.huber_loss(a, b)"),
    "binary_cross_entropy_with_logits": on_floats(pair(), "F.binary_cross_entropy_with_logits(a, b)"),
}

# Neither peer has the first two, and the others are no single call there. The race's rows time all but two of them.
LEFT_OUT = ("sparse_fill_empty_rows", "sparse_fill_empty_rows_grad", "sgd_step", "adam_step", "rmsprop_step")
