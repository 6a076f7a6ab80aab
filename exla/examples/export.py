"""Exports a program and a stream's step from JAX, with JAX's own results beside them.

python export.py FOLDER
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

Weights = dict[str, jax.Array]


def export(function: Callable[..., object], *arguments: object) -> str:
    """StableHLO text for one platform and fixed shapes, with every argument kept and named."""
    allow_hooks = [jax.export.DisabledSafetyCheck.custom_call("exla_hook")]
    jitted = jax.jit(function, keep_unused=True)
    exported = jax.export.export(jitted, platforms=["cpu"], disabled_checks=allow_hooks)
    return str(exported(*arguments).mlir_module())


def hook(name: str, *values: jax.Array) -> None:
    jax.ffi.ffi_call("exla_hook", (), has_side_effect=True)(*values, name=name)


def layer(x: jax.Array, w: Weights) -> jax.Array:
    return jnp.tanh(x @ w["kernel"] + w["bias"])


def step(x: jax.Array, state: jax.Array, w: Weights) -> tuple[jax.Array, jax.Array]:
    """(input, state, constants) -> (output, next state)"""
    state = layer(x + state, w)
    hook("largest", state.max())
    return state.sum(), state


def main(folder: Path) -> None:
    kernel, bias = np.linspace(-1, 1, 9, dtype=np.float32).reshape(3, 3), np.ones(3, np.float32)
    w = {"kernel": jnp.asarray(kernel), "bias": jnp.asarray(bias)}
    inputs = jnp.arange(12, dtype=jnp.float32).reshape(4, 3) / 10

    # exla run program.mlir --input inputs.npz
    program = folder / "layer"
    program.mkdir(parents=True, exist_ok=True)
    (program / "program.mlir").write_text(export(layer, inputs, w))
    np.savez(program / "inputs.npz", x=inputs, kernel=kernel, bias=bias)
    np.savez(program / "expected.npz", layer(inputs, w))

    # exla stream step.mlir --const const.npz --hooks hooks.jsonl < in.jsonl
    stream, state = folder / "recurrent", jnp.zeros(3)
    stream.mkdir(exist_ok=True)
    (stream / "step.mlir").write_text(export(step, inputs[0], state, w))
    np.savez(stream / "const.npz", kernel=kernel, bias=bias)
    lines: dict[str, list[object]] = {"in": [], "out": [], "hooks": []}
    for x in inputs:
        state = layer(x + state, w)
        lines["in"].append(x.tolist())
        lines["out"].append(float(state.sum()))
        lines["hooks"].append({"name": "largest", "values": [float(state.max())]})
    for name, values in lines.items():
        (stream / f"{name}.jsonl").write_text("".join(json.dumps(v) + "\n" for v in values))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
