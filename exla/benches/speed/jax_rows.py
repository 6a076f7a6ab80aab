"""JAX's side of the benchmark: reads a row's name, times one batch, prints microseconds."""

import json
import queue
import sys
import threading
import time
from collections.abc import Callable
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback

Batch = Callable[[], float]
Weights = dict[str, jax.Array]
Layers = list[tuple[jax.Array, jax.Array]]

SIZE = 16
HEADS, WIDTH, LAYERS, CACHED = 12, 768, 6, 256
ONES = np.ones(SIZE, np.float32)
VECTOR = jax.ShapeDtypeStruct((SIZE,), np.float32)

weights: Weights = {}
tokens = [464]


def timed(count: int, operation: Callable[[], object]) -> float:
    start = time.perf_counter()
    for _ in range(count):
        operation()
    return (time.perf_counter() - start) * 1e6 / count


def chained(count: int, step: Callable[[jax.Array], jax.Array], gain: int) -> Batch:
    """Each call takes the result of the last, so that one check covers them all."""

    def run() -> float:
        total = jnp.asarray(ONES)
        start = time.perf_counter()
        for _ in range(count):
            total = step(total).block_until_ready()
        each = (time.perf_counter() - start) * 1e6 / count
        assert total[0] == 1 + count * gain
        return each

    return run


def dispatch() -> Batch:
    add, b = jax.jit(jnp.add), jnp.asarray(2 * ONES)
    return chained(2000, lambda total: add(total, b), 2)


def host_roundtrip() -> Batch:
    add, b = jax.jit(jnp.add), jnp.asarray(2 * ONES)

    def call() -> None:
        assert np.asarray(add(ONES, b))[0] == 3

    return lambda: timed(2000, call)


def many_arguments() -> Batch:
    layers = [{"weight": jnp.asarray(ONES), "bias": jnp.asarray(ONES)} for _ in range(250)]
    add_up = jax.jit(lambda tree: sum(jax.tree.leaves(tree)))

    def step(total: jax.Array) -> jax.Array:
        layers[0]["weight"] = total
        result: jax.Array = add_up(layers)
        return result

    return chained(100, step, 499)


def hook() -> Batch:
    rounds = 300
    seen: list[np.ndarray] = []

    def body(_: int, total: jax.Array) -> jax.Array:
        io_callback(seen.append, None, total + 1, ordered=True)
        return total + 1

    count = jax.jit(lambda first: jax.lax.fori_loop(0, rounds, body, first))

    def run() -> None:
        seen.clear()
        count(0 * ONES).block_until_ready()
        jax.effects_barrier()
        assert len(seen) == rounds and np.asarray(seen[-1])[0] == rounds

    return lambda: timed(1, run) / rounds


def stream_step() -> Batch:
    rounds = 200
    inputs: queue.SimpleQueue[np.ndarray] = queue.SimpleQueue()
    outputs: queue.SimpleQueue[np.ndarray] = queue.SimpleQueue()

    def body(_: int, total: jax.Array) -> jax.Array:
        total = total + io_callback(inputs.get, VECTOR, ordered=True)
        io_callback(outputs.put, None, total, ordered=True)
        return total

    loop = jax.jit(lambda first: jax.lax.fori_loop(0, rounds + 2, body, first))

    def advance() -> np.ndarray:
        inputs.put(ONES)
        return np.asarray(outputs.get())

    def run() -> float:
        thread = threading.Thread(target=lambda: loop(0 * ONES).block_until_ready())
        thread.start()
        advance()
        each = timed(rounds, advance)
        assert advance()[0] == rounds + 2
        thread.join()
        return each

    return run


@partial(jax.jit, donate_argnums=(1, 2))
def decode_step(
    token: jax.Array, position: jax.Array, layers: Layers, w: Weights
) -> tuple[jax.Array, jax.Array, Layers]:
    def dense(x: jax.Array, name: str) -> jax.Array:
        return x @ w[f"{name}.weight"] + w.get(f"{name}.bias", 0.0)

    def norm(x: jax.Array, name: str) -> jax.Array:
        scaled = (x - x.mean()) * jax.lax.rsqrt(x.var() + 1e-5)
        return scaled * w[f"{name}.weight"] + w[f"{name}.bias"]

    x = w["wte.weight"][token] + w["wpe.weight"][position]
    kept = []
    for index, (keys, values) in enumerate(layers):
        block = f"h.{index}"
        projected = dense(norm(x, f"{block}.ln_1"), f"{block}.c_attn")
        query, key, value = projected.reshape(3, HEADS, -1)
        keys = jax.lax.dynamic_update_index_in_dim(keys, key, position, 1)
        values = jax.lax.dynamic_update_index_in_dim(values, value, position, 1)
        scores = jnp.einsum("hd,htd->ht", query, keys) / (WIDTH / HEADS) ** 0.5
        shares = jax.nn.softmax(jnp.where(jnp.arange(CACHED) <= position, scores, -jnp.inf))
        x += dense(jnp.einsum("ht,htd->hd", shares, values).reshape(-1), f"{block}.attn_proj")
        hidden = jax.nn.gelu(dense(norm(x, f"{block}.ln_2"), f"{block}.c_fc"))
        x += dense(hidden, f"{block}.mlp_proj")
        kept.append((keys, values))
    return jnp.argmax(w["wte.weight"] @ norm(x, "ln_f")), position + 1, kept


def decode() -> Batch:
    shape = (HEADS, CACHED, WIDTH // HEADS)
    token, position = jnp.int32(tokens[0]), jnp.int32(0)
    layers = [(jnp.zeros(shape), jnp.zeros(shape)) for _ in range(LAYERS)]

    def advance() -> None:
        nonlocal token, position, layers
        token, position, layers = decode_step(token, position, layers, weights)
        tokens.append(int(token))

    return lambda: timed(8, advance)


@cache
def prepared(name: str) -> Batch:
    rows = [dispatch, host_roundtrip, many_arguments, hook, stream_step, decode]
    return next(row for row in rows if row.__name__ == name)()


def answer(request: str) -> str:
    match request.split(" ", 1):
        case ["version"]:
            return str(jax.__version__)
        case ["tokens"]:
            return json.dumps(tokens)
        case ["load_weights", path]:
            for key, value in np.load(path).items():
                # The layers are `[inputs, outputs]` here, as Flax keeps them.
                weights[key] = jnp.asarray(value.T if key.startswith("h.") else value)
            return "loaded"
        case _:
            return str(prepared(request)())


if __name__ == "__main__":
    for line in sys.stdin:
        print(answer(line.rstrip("\n")), flush=True)
