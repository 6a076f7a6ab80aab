"""Keeps in an export what it takes to differentiate it, of which JAX would leave no trace.

That is `stop_gradient`, and custom rules for gradients. Each becomes a function that exla
knows by its name, and that only passes values on when the program runs as it is.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax._src.export._export import call_exported_p
from jax.extend.core import Primitive, jaxpr_as_fun, primitives
from jax.interpreters import mlir

Arrays = Sequence[jax.Array]


# JAX drops a call's result if that is one of its arguments, so these functions give copies.
@jax.jit
def stop_gradient(x: jax.Array) -> jax.Array:
    return jnp.copy(x)


@jax.jit
def exla_lost_gradient(results: Arrays) -> Arrays:
    return [jnp.copy(result) for result in results]


def is_differentiable(x: jax.Array) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.inexact))


def with_rule(
    name: str, results: Arrays, arguments: Arrays, rule: Callable[[Arrays], Arrays]
) -> Arrays:
    """Gives `results` again. `rule` takes their gradients to those of `arguments`.

    A rule that cannot be exported does not stop the export, but exla then refuses to trace it.
    """
    if not results or not arguments:
        return results
    try:
        exported, residuals = _export_rule(rule, results)
    except Exception as error:  # noqa: BLE001
        message = f"the export will run, but not inside a trace: the gradient of {name} fails"
        warnings.warn(f"{message} with {error!r}", stacklevel=2)
        lost: Arrays = exla_lost_gradient(results)
        return lost
    passed: Arrays = _with_rule_p.bind(
        *results, *arguments, *residuals, rule=exported, count=len(results)
    )
    return passed


def _export_rule(
    rule: Callable[[Arrays], Arrays], results: Arrays
) -> tuple[jax.export.Exported, Arrays]:
    """It takes the gradients of the results, and then the values that the rule has closed over."""
    traced = jax.make_jaxpr(rule)(results)
    residuals = [jnp.asarray(value) for value in traced.consts]

    def backward(gradients: Arrays, residuals: Arrays) -> Arrays:
        return jax.core.eval_jaxpr(traced.jaxpr, residuals, *gradients)

    # An export of its own has JAX's usual lowering, so a rule that calls its function has an end.
    any_platform = [jax.export.DisabledSafetyCheck.platform()]
    exporter = jax.export.export(jax.jit(backward), platforms=["cpu"], disabled_checks=any_platform)
    exported = exporter(*jax.tree.map(jax.ShapeDtypeStruct.like, [[*results], residuals]))
    if "@lapack_" in exported.mlir_module():
        raise NotImplementedError("it calls LAPACK")
    return exported, residuals


def _call_beside_rule(*operands: jax.Array, rule: jax.export.Exported, count: int) -> Arrays:
    """The function takes the results, their gradients, the arguments and the residuals. It gives the
    results, and the gradients of the arguments, which nothing here uses."""

    def function(results: Arrays, gradients: Arrays, others: Arrays) -> Arrays:
        residuals = others[len(rule.out_avals) :]
        # `rule.call` has a `custom_vjp`, whose rule would be exported in turn, without end.
        of_arguments = call_exported_p.bind(*gradients, *residuals, exported=rule)
        return [jnp.copy(value) for value in [*results, *of_arguments]]

    function.__name__ = f"exla_gradient_of_{count}_results"
    results = operands[:count]
    zeros = [jnp.zeros_like(result) for result in results]
    passed: Arrays = jax.jit(function, keep_unused=True)(results, zeros, operands[count:])
    return passed[:count]


# JAX would prune a plain call of the results that nothing uses.
_with_rule_p = Primitive("exla_with_rule")
_with_rule_p.multiple_results = True
_with_rule_p.def_abstract_eval(lambda *operands, rule, count: operands[:count])
mlir.register_lowering(_with_rule_p, mlir.lower_fun(_call_beside_rule))


def _custom_call(primitive: Primitive, *operands: jax.Array, **params: Any) -> Arrays:  # noqa: ANN401
    """A call of a `custom_vjp` or a `custom_jvp`."""
    function = params["call_jaxpr"]
    results = jaxpr_as_fun(function)(*operands)
    # No trace takes a `shard_map`, so there is nothing to warn of.
    if jax.sharding.get_abstract_mesh().manual_axes:
        lost: Arrays = exla_lost_gradient(results)
        return lost
    inputs = [
        n for n in range(params["num_consts"], len(operands)) if is_differentiable(operands[n])
    ]
    outputs = [n for n, result in enumerate(results) if is_differentiable(result)]

    def forward(arguments: Arrays) -> Arrays:
        given = replaced(operands, inputs, arguments)
        found = primitive.bind(*given, **primitive.get_bind_params(params))
        return [found[n] for n in outputs]

    arguments = [operands[n] for n in inputs]

    def rule(gradients: Arrays) -> Arrays:
        of_arguments: Arrays = jax.vjp(forward, arguments)[1](gradients)[0]
        return of_arguments

    name = function.debug_info.func_name
    passed = with_rule(name, [results[n] for n in outputs], arguments, rule)
    return replaced(results, outputs, passed)


def replaced[T](values: Sequence[T], places: Sequence[int], others: Sequence[T]) -> list[T]:
    by_place = dict(zip(places, others, strict=True))
    return [by_place.get(place, value) for place, value in enumerate(values)]


LOWERING_RULES = (
    (jax.lax.stop_gradient_p, mlir.lower_fun(stop_gradient, multiple_results=False)),
    *(
        (primitive, mlir.lower_fun(partial(_custom_call, primitive)))
        for primitive in (primitives.custom_vjp_call_p, primitives.custom_jvp_call_p)
    ),
)
