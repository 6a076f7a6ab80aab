"""Keeps `stop_gradient` and `detach` in an export, of which JAX would leave no trace."""

import jax
import jax.numpy as jnp
from jax.interpreters import mlir


@jax.jit
def stop_gradient(x: jax.Array) -> jax.Array:
    """exla knows it by its name. Without the copy, JAX would drop the call."""
    return jnp.copy(x)


LOWERING_RULES = ((jax.lax.stop_gradient_p, mlir.lower_fun(stop_gradient, multiple_results=False)),)
