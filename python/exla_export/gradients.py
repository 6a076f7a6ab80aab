"""Keeps in an export what it takes to differentiate it, of which JAX would leave no trace.

That is `stop_gradient`, and custom rules for gradients. Each becomes a function that exla knows by
its name, and that only passes values on when the program runs as it is.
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
Rule = Callable[[Arrays], Arrays]


# JAX drops a call's result if that is one of its arguments, so these functions give copies.
@jax.jit
def stop_gradient(x: jax.Array) -> jax.Array:
    return jnp.copy(x)


def lowering_rules(orders: int = 3) -> tuple[tuple[Primitive, Any], ...]:
    """A rule may call its own function, so only this many orders of derivatives are kept."""
    custom_calls = (primitives.custom_vjp_call_p, primitives.custom_jvp_call_p)
    return (
        (jax.lax.stop_gradient_p, mlir.lower_fun(stop_gradient, multiple_results=False)),
        *((call, mlir.lower_fun(partial(_custom_call, call, orders))) for call in custom_calls),
    )


def is_differentiable(x: jax.Array) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.inexact))


def replaced[T](values: Sequence[T], places: Sequence[int], others: Sequence[T]) -> list[T]:
    by_place = dict(zip(places, others, strict=True))
    return [by_place.get(place, value) for place, value in enumerate(values)]


def with_rule(name: str, results: Arrays, arguments: Arrays, rule: Rule, orders: int) -> Arrays:
    """Gives `results` again. `rule` takes their gradients to those of `arguments`.

    A derivative past `orders` is an error in exla. So is one that needs a rule which could not be
    exported, but that does not stop the export.
    """
    if not results or not arguments:
        return results
    # No trace takes a `shard_map`, so there is nothing to warn of.
    if orders == 0 or jax.sharding.get_abstract_mesh().manual_axes:
        return _without_gradient(results, arguments)
    try:
        exported, residuals = _export_rule(rule, results, orders)
    except Exception as error:  # noqa: BLE001
        message = f"the export will run, but has no gradient through {name}, whose rule fails"
        warnings.warn(f"{message} with {error!r}", stacklevel=2)
        return _without_gradient(results, arguments)
    passed: Arrays = _with_rule_p.bind(
        *results, *arguments, *residuals, rule=exported, count=len(results)
    )
    return passed


def _without_gradient(results: Arrays, arguments: Arrays) -> Arrays:
    if not results:
        return results
    passed: Arrays = _with_rule_p.bind(*results, *arguments, rule=None, count=len(results))
    return passed


def _export_rule(rule: Rule, results: Arrays, orders: int) -> tuple[jax.export.Exported, Arrays]:
    """It takes the gradients of the results, and then the values that the rule has closed over."""
    traced = jax.make_jaxpr(rule)(results)
    residuals = [jnp.asarray(value) for value in traced.consts]

    def backward(gradients: Arrays, residuals: Arrays) -> Arrays:
        if orders == 1:
            places = [n for n, residual in enumerate(residuals) if is_differentiable(residual)]
            floats = [residuals[n] for n in places]
            residuals = replaced(residuals, places, _without_gradient(floats, floats))
        return jax.core.eval_jaxpr(traced.jaxpr, residuals, *gradients)

    exporter = jax.export.export(
        jax.jit(backward),
        platforms=["cpu"],
        disabled_checks=[jax.export.DisabledSafetyCheck.platform()],
        _override_lowering_rules=lowering_rules(orders - 1),
    )
    exported = exporter(*jax.tree.map(jax.ShapeDtypeStruct.like, [[*results], residuals]))
    if "@lapack_" in exported.mlir_module():
        raise NotImplementedError("it calls LAPACK")
    return exported, residuals


def _call_beside_rule(*operands: jax.Array, rule: jax.export.Exported | None, count: int) -> Arrays:
    """The function takes the results, their gradients, the arguments and the residuals. It gives the
    results, and the gradients of the arguments, which nothing here uses."""

    def function(results: Arrays, gradients: Arrays, others: Arrays) -> Arrays:
        if rule is None:
            of_arguments = [jnp.zeros_like(argument) for argument in others]
        else:
            residuals = others[len(rule.out_avals) :]
            # `rule.call` has a `custom_vjp`, whose rule would be exported in turn, without end.
            of_arguments = call_exported_p.bind(*gradients, *residuals, exported=rule)
        return [jnp.copy(value) for value in [*results, *of_arguments]]

    function.__name__ = f"exla_{'no_' if rule is None else ''}gradient_of_{count}_results"
    results = operands[:count]
    zeros = [jnp.zeros_like(result) for result in results]
    passed: Arrays = jax.jit(function, keep_unused=True)(results, zeros, operands[count:])
    return passed[:count]


# JAX would prune a plain call of the results that nothing uses.
_with_rule_p = Primitive("exla_with_rule")
_with_rule_p.multiple_results = True
_with_rule_p.def_abstract_eval(lambda *operands, rule, count: operands[:count])
mlir.register_lowering(_with_rule_p, mlir.lower_fun(_call_beside_rule))


def _custom_call(primitive: Primitive, orders: int, *operands: jax.Array, **params: Any) -> Arrays:  # noqa: ANN401
    """A call of a `custom_vjp` or a `custom_jvp`."""
    function = params["call_jaxpr"]
    results = jaxpr_as_fun(function)(*operands)
    own_operands = range(params["num_consts"], len(operands))
    inputs = [n for n in own_operands if is_differentiable(operands[n])]
    outputs = [n for n, result in enumerate(results) if is_differentiable(result)]
    arguments, floats = [operands[n] for n in inputs], [results[n] for n in outputs]

    def forward(arguments: Arrays) -> Arrays:
        given = replaced(operands, inputs, arguments)
        found = primitive.bind(*given, **primitive.get_bind_params(params))
        return [found[n] for n in outputs]

    def rule(gradients: Arrays) -> Arrays:
        of_arguments: Arrays = jax.vjp(forward, arguments)[1](gradients)[0]
        return of_arguments

    name = function.debug_info.func_name
    return replaced(results, outputs, with_rule(name, floats, arguments, rule, orders))
