"""SmolLM2's decode step in JAX: one call for each token, with the cache donated."""

import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from shape_common import ANGLES, CAPACITY, EPSILON, HEAD_WIDTH, HEADS, KEY_HEADS, LAYERS, serve

Weights = dict[str, jax.Array]
Caches = list[tuple[jax.Array, jax.Array]]


def load(path: str) -> Weights:
    def in_bf16(stored: np.ndarray) -> jax.Array:
        numbers = stored.view(jnp.bfloat16) if stored.dtype == np.uint16 else stored
        return jnp.asarray(numbers, jnp.bfloat16)

    # The layers are `[inputs, outputs]` here, as Flax keeps them.
    return {
        key: in_bf16(value.T if key.startswith("layers.") else value)
        for key, value in np.load(path).items()
    }


def norm(x: jax.Array, gain: jax.Array) -> jax.Array:
    wide = x.astype(jnp.float32)
    scale = jax.lax.rsqrt(jnp.square(wide).mean(-1, keepdims=True) + EPSILON)
    return (wide * scale).astype(x.dtype) * gain


def rotate(x: jax.Array, position: jax.Array) -> jax.Array:
    cos, sin = (jnp.asarray(f(ANGLES), x.dtype)[position] for f in (np.cos, np.sin))
    first, second = jnp.split(x, 2, -1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


@partial(jax.jit, donate_argnums=(1, 2))
def decode(
    tokens: jax.Array, position: jax.Array, caches: Caches, w: Weights
) -> tuple[jax.Array, jax.Array, Caches, jax.Array]:
    rows = len(tokens)
    is_visible = jnp.arange(CAPACITY) <= position
    x = w["embedding.weight"][tokens]
    kept = []
    for index, (keys, values) in enumerate(caches):
        layer = f"layers.{index}"
        projected = norm(x, w[f"{layer}.attention_norm"]) @ w[f"{layer}.query_key_value.weight"]
        heads = projected.reshape(rows, -1, HEAD_WIDTH)
        query, key, value = jnp.split(heads, [HEADS, HEADS + KEY_HEADS], 1)
        keys = jax.lax.dynamic_update_index_in_dim(keys, rotate(key, position), position, 2)
        values = jax.lax.dynamic_update_index_in_dim(values, value, position, 2)
        kept.append((keys, values))

        grouped = rotate(query, position).reshape(rows, KEY_HEADS, -1, HEAD_WIDTH)
        scores = jnp.einsum("rhgw,rhcw->rhgc", grouped, keys) / HEAD_WIDTH**0.5
        shares = jax.nn.softmax(jnp.where(is_visible, scores, -jnp.inf))
        mixed = jnp.einsum("rhgc,rhcw->rhgw", shares, values)
        x += mixed.reshape(rows, -1) @ w[f"{layer}.output.weight"]

        inner = norm(x, w[f"{layer}.mlp_norm"]) @ w[f"{layer}.gate_up.weight"]
        gate, up = jnp.split(inner, 2, -1)
        x += (jax.nn.silu(gate) * up) @ w[f"{layer}.down.weight"]
    logits = norm(x, w["norm"]) @ w["embedding.weight"].T
    return logits.argmax(-1), position + 1, kept, logits


class Conversations:
    def __init__(self, weights: Weights, rows: int) -> None:
        empty = partial(jnp.zeros, (rows, KEY_HEADS, CAPACITY, HEAD_WIDTH), jnp.bfloat16)
        self.caches = [(empty(), empty()) for _ in range(LAYERS)]
        self.weights = weights
        self.rows = rows

    def place(self, token: int, position: int) -> None:
        self.tokens = jnp.full(self.rows, token, jnp.int32)
        self.position = jnp.int32(position)

    def step(self) -> list[int]:
        made = decode(self.tokens, self.position, self.caches, self.weights)
        self.tokens, self.position, self.caches, self.last_logits = made
        return list(np.asarray(self.tokens))

    def logits(self) -> list[float]:
        return [float(logit) for logit in np.asarray(self.last_logits[0], np.float32)]


if __name__ == "__main__":
    path, platform = sys.argv[1:]
    jax.config.update("jax_platforms", platform)
    serve(f"JAX {jax.__version__}", partial(Conversations, load(path)))
