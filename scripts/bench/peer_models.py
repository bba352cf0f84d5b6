"""The peers' models: an Adam step on one batch, or inference. Labels and tokens count from 1."""

from collections.abc import Callable
from typing import Any

from peer_systems import Work

MODEL_KINDS = ("adam", "compiled_adam", "inference", "cnn", "transformer")
HEADS = 4
RATE = 1e-7  # so small that the batch is never learnt, which would leave only subnormal gradients


def transformer(params: Any, ids: Any, linear: Work, norm: Work, gelu: Work, attend: Work) -> Any:
    """`attend` takes and gives heads as (batch, tokens, heads, size)."""
    x = params[0][ids] + params[1]
    for i in range(2, len(params) - 4, 12):
        heads = linear(norm(x, *params[i:][:2]), *params[i + 2:][:2]).reshape(*ids.shape, 3, HEADS, -1)
        x = x + linear(attend(heads).reshape(x.shape), *params[i + 4:][:2])
        hidden = gelu(linear(norm(x, *params[i + 6:][:2]), *params[i + 8:][:2]))
        x = x + linear(hidden, *params[i + 10:][:2])
    logits = linear(norm(x, *params[-4:-2]), *params[-2:])
    return logits.reshape(-1, logits.shape[-1])


def torch_model(kind: str, compiler: Callable[[Work], Work], x: Any, labels: Any, *weights: Any) -> Work:
    import torch
    from torch.nn import functional as F

    def mlp(x: Any) -> Any:
        for layer in range(0, len(params), 2):
            x = F.linear(x.relu() if layer else x, params[layer], params[layer + 1])
        return x

    def cnn(x: Any) -> Any:
        for layer in (0, 2):
            x = F.max_pool2d(F.conv2d(x, params[layer], params[layer + 1], padding=1).relu_(), 2)
        return F.linear(x.flatten(1), *params[4:])

    def attend(heads: Any) -> Any:
        q, k, v = heads.permute(2, 0, 3, 1, 4).unbind()
        return F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)

    def language_model(ids: Any) -> Any:
        def norm(x: Any, weight: Any, bias: Any) -> Any:
            return F.layer_norm(x, weight.shape, weight, bias)

        return transformer(params, ids, F.linear, norm, lambda x: F.gelu(x, approximate="tanh"), attend)

    x, *params = [t.to(memory_format=torch.channels_last) if t.dim() == 4 else t for t in (x, *weights)]
    x = x - 1 if kind == "transformer" else x
    forward = {"cnn": cnn, "transformer": language_model}.get(kind, mlp)
    if kind == "inference":
        infer = compiler(forward)
        return lambda: infer(x)
    optimizer = torch.optim.Adam([p.requires_grad_() for p in params], lr=RATE, fused=True)
    classes, loss_of = labels - 1, compiler(lambda x, classes: F.cross_entropy(forward(x), classes))

    def step() -> Any:
        optimizer.zero_grad()
        loss = loss_of(x, classes)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def jax_model(kind: str, batch: Any, labels: Any, *weights: Any) -> Work:
    import jax
    import jax.numpy as jnp

    def mlp(params: Any, x: Any) -> Any:
        for layer in range(0, len(params), 2):
            x = (jax.nn.relu(x) if layer else x) @ params[layer] + params[layer + 1]
        return x

    def cnn(params: Any, x: Any) -> Any:
        for layer in (0, 2):
            x = jax.lax.conv_general_dilated(x, params[layer], (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))
            x = jax.nn.relu(x + params[layer + 1])
            x = x.reshape(len(x), x.shape[1] // 2, 2, x.shape[2] // 2, 2, -1).max((2, 4))
        return x.transpose(0, 3, 1, 2).reshape(len(x), -1) @ params[4] + params[5]

    def norm(x: Any, weight: Any, bias: Any) -> Any:
        x = x - x.mean(-1, keepdims=True)
        return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weight + bias

    def attend(heads: Any) -> Any:
        q, k, v = heads.transpose(2, 0, 3, 1, 4)
        scores = jnp.where(jnp.tri(q.shape[2], dtype=bool), q @ k.swapaxes(2, 3) * q.shape[3] ** -0.5, -jnp.inf)
        return (jax.nn.softmax(scores) @ v).swapaxes(1, 2)

    def language_model(params: Any, ids: Any) -> Any:
        def linear(x: Any, weight: Any, bias: Any) -> Any:
            return (x.reshape(-1, len(weight)) @ weight + bias).reshape(*x.shape[:-1], -1)

        return transformer(params, ids, linear, norm, jax.nn.gelu, attend)

    forward = {"cnn": cnn, "transformer": language_model}.get(kind, mlp)

    def loss_of(params: Any, x: Any, classes: Any) -> Any:
        return -jnp.take_along_axis(jax.nn.log_softmax(forward(params, x)), classes[:, None], 1).mean()

    def update(state: Any, x: Any, classes: Any) -> Any:
        params, firsts, seconds, count = state
        loss, grads = jax.value_and_grad(loss_of)(params, x, classes)
        firsts = [0.9 * m + 0.1 * g for m, g in zip(firsts, grads)]
        seconds = [0.999 * v + 0.001 * g * g for v, g in zip(seconds, grads)]
        rate, unbias = RATE / (1 - 0.9**count), 1 / (1 - 0.999**count)
        params = [p - rate * m / (jnp.sqrt(v * unbias) + 1e-8) for p, m, v in zip(params, firsts, seconds)]
        return (params, firsts, seconds, count + 1), loss

    tables = 2 if kind == "transformer" else 0
    turned = [w.transpose(2, 3, 1, 0) if w.ndim == 4 else w.T for w in weights[tables:]]
    params, classes = [jnp.array(w) for w in (*weights[:tables], *turned)], jnp.array(labels - 1)
    x = jnp.array(batch - 1 if tables else batch.transpose(0, 2, 3, 1) if kind == "cnn" else batch)
    if kind == "inference":
        infer = jax.jit(lambda x: forward(params, x))
        return lambda: infer(x).block_until_ready()
    compiled = jax.jit(update, donate_argnums=0)
    state = (params, [jnp.zeros_like(p) for p in params], [jnp.zeros_like(p) for p in params], jnp.float32(1))

    def step() -> Any:
        nonlocal state
        state, loss = compiled(state, x, classes)
        return loss.block_until_ready()

    return step
