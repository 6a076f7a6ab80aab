"""The definitions of exla's CPU kernels, which run in their place on other devices.

They are for PyTorch's layers only. JAX's `vmap` and `grad` would change what such a function
computes, and keep its name.
"""

import re

import jax
import jax.numpy as jnp

_FUNCTION = re.compile(
    r"^(\s*func\.func private @exla_kernel_([a-z_]+?)(?:_\d+)?\(.*) \{$", re.MULTILINE
)


def mark(text: str) -> str:
    """Tells exla which kernel each of these functions defines."""
    return _FUNCTION.sub(r'\1 attributes {exla.kernel = "exla.\2"} {', text)


@jax.jit
def exla_kernel_dense(x: jax.Array, weights: jax.Array, bias: jax.Array) -> jax.Array:
    """`[rows, in]`, `[out, in]` and `[out]` give `[rows, out]`."""
    return jnp.einsum("ri,oi->ro", x, weights, preferred_element_type=jnp.float32) + bias


@jax.jit
def exla_kernel_gelu(x: jax.Array) -> jax.Array:
    return jnp.where(jnp.isneginf(x), 0, jax.nn.gelu(x, approximate=False))


@jax.jit
def exla_kernel_layer_norm(
    x: jax.Array, scale: jax.Array, bias: jax.Array, epsilon: jax.Array
) -> jax.Array:
    """Along the last axis."""
    centred = x - x.mean(-1, keepdims=True)
    variance = jnp.square(centred).mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt(variance + epsilon) * scale + bias


@jax.jit
def exla_kernel_attend_all(
    queries: jax.Array, keys: jax.Array, values: jax.Array, bias: jax.Array, scale: jax.Array
) -> jax.Array:
    """The first three are `[batch, tokens, heads, width]`. The bias is added to the scores, which
    are `[batch, heads, queries, keys]`. A query that sees no key gives zeros."""
    group = queries.shape[2] // keys.shape[2]
    keys = jnp.repeat(keys, group, axis=2)
    values = jnp.repeat(values, group, axis=2)
    scores = jnp.einsum("bqhw,bkhw->bhqk", queries * scale, keys) + bias
    peak = scores.max(-1, keepdims=True, initial=jnp.finfo(scores.dtype).min)
    shares = jnp.exp(scores - peak)
    total = shares.sum(-1, keepdims=True)
    return jnp.einsum("bhqk,bkhw->bqhw", shares / jnp.where(total == 0, 1, total), values)
