"""Has torchax turn PyTorch's heavy layers into exla's kernels, where their types and shapes fit."""

import inspect
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import torch
from jax.typing import DTypeLike
from torchax.ops.jtorch import _functional_max_pool2d
from torchax.tensor import Environment

from . import kernels

Array = jax.Array


def use_kernels(environment: Environment) -> None:
    replace(environment, torch.nn.functional.linear, _linear)
    replace(environment, torch.nn.functional.gelu, _gelu)
    replace(environment, torch.nn.functional.layer_norm, _layer_norm)
    replace(environment, torch.nn.functional.scaled_dot_product_attention, _attention)
    replace(environment, torch.nn.functional.max_pool2d, _max_pool)


def replace(environment: Environment, layer: object, ours: Callable[..., Array]) -> None:
    def on_tensors(*arguments: object, **keywords: object) -> object:
        arguments, keywords = environment.t2j_iso((arguments, keywords))
        return environment.j2t_iso(ours(*arguments, **keywords))

    environment.override_op_definition(layer, on_tensors)


def _linear(input: Array, weight: Array, bias: Array | None = None) -> Array:
    if input.dtype not in (jnp.float32, jnp.bfloat16) or weight.ndim != 2:
        product = input @ weight.T
        return product if bias is None else product + bias
    *batch, inputs = input.shape
    outputs = weight.shape[0]
    rows = input.reshape(math.prod(batch), inputs)
    y: Array = kernels.exla_kernel_dense(rows, weight, _vector(bias, outputs, default=0))
    return y.reshape(*batch, outputs).astype(input.dtype)


def _gelu(input: Array, approximate: str = "none") -> Array:
    if input.dtype != jnp.float32 or approximate != "none":
        return jax.nn.gelu(_widened(input), approximate == "tanh").astype(input.dtype)
    y: Array = kernels.exla_kernel_gelu(input)
    return y


def _layer_norm(
    input: Array,
    normalized_shape: Sequence[int],
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
) -> Array:
    width = math.prod(normalized_shape)
    x = _widened(input).reshape(*input.shape[: -len(normalized_shape)], width)
    scale = _vector(weight, width, default=1, dtype=x.dtype)
    shift = _vector(bias, width, default=0, dtype=x.dtype)
    y = _in_f32(kernels.exla_kernel_layer_norm, x, scale, shift, jnp.asarray(eps, x.dtype))
    return y.reshape(input.shape).astype(input.dtype)


def _attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    if dropout_p > 0:
        raise ValueError("attention with dropout cannot be exported")
    *_, queries, width = query.shape
    keys = key.shape[-2]
    dtype = _widened(query).dtype

    if is_causal:
        attn_mask = jnp.tri(queries, keys, dtype=bool)
    if attn_mask is None:
        attn_mask = jnp.zeros(keys, dtype)
    if attn_mask.dtype == bool:
        attn_mask = jnp.where(attn_mask, jnp.asarray(0, dtype), -jnp.inf)
    bias = attn_mask.astype(dtype)
    factor = jnp.asarray(width**-0.5 if scale is None else scale, dtype)

    # All axes before the heads become one.
    rank = max(4, query.ndim, key.ndim, value.ndim)
    *operands, bias = [jax.lax.broadcast_to_rank(x, rank) for x in (query, key, value, bias)]
    batch = jnp.broadcast_shapes(*(x.shape[:-3] for x in operands))
    heads = max(x.shape[-3] for x in operands)
    key_heads = max(x.shape[-3] for x in operands[1:])

    def by_token(x: Array, heads: int) -> Array:
        whole = jnp.broadcast_to(x.astype(dtype), (*batch, heads, *x.shape[-2:]))
        return jax.lax.collapse(whole, 0, -3).swapaxes(1, 2)

    bias_batch = batch if math.prod(bias.shape[:-3]) > 1 else bias.shape[:-3]
    bias = jnp.broadcast_to(bias, (*bias_batch, *bias.shape[-3:-1], keys))
    operands = list(map(by_token, operands, [heads, key_heads, key_heads]))
    y = _in_f32(kernels.exla_kernel_attend_all, *operands, jax.lax.collapse(bias, 0, -3), factor)
    y = y.swapaxes(1, 2).reshape(*batch, heads, queries, value.shape[-1])
    return y.reshape(y.shape[-max(query.ndim, key.ndim, value.ndim) :]).astype(query.dtype)


def _max_pool(input: Array, *arguments: object, **keywords: object) -> Array:
    """torchax would do it in `float64` wherever JAX has that type."""
    with jax.enable_x64(input.dtype.itemsize == 8):
        y: Array = _functional_max_pool2d(input, *arguments, **keywords)
    return y


def _in_f32(kernel: Callable[..., Array], *operands: Array) -> Array:
    """The kernel for `float32`, and its bare definition for `float64`."""
    function = kernel if operands[0].dtype == jnp.float32 else inspect.unwrap(kernel)
    y: Array = function(*operands)
    return y


def _widened(x: Array) -> Array:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def _vector(x: Array | None, length: int, default: int, dtype: DTypeLike = jnp.float32) -> Array:
    given = jnp.asarray(default if x is None else x, dtype)
    return jnp.broadcast_to(given.reshape(-1), (length,))
