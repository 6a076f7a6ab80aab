"""Keeps the `backward` of a module's own `torch.autograd.Function`s in its export."""

from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch

import jax.numpy as jnp
import torch
from torch.autograd.function import Function, FunctionCtx, _SingleLevelFunction
from torchax.tensor import Environment, Tensor
from torchax.view import View

from .checks import Lookups
from .gradients import Arrays, is_differentiable, replaced, with_rule


class _Context(FunctionCtx):
    """PyTorch's own saves nothing where no tensor requires a gradient."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.to_save = ()
        self.dirty_tensors = ()
        self.non_differentiable = ()

    @property
    def saved_tensors(self) -> tuple[torch.Tensor | None, ...]:
        # `backward` may write over them.
        return tuple(saved if saved is None else saved.clone() for saved in self.to_save)


def rules_kept(
    environment: Environment, lookups: Lookups, orders: int = 1
) -> AbstractContextManager[object]:
    def apply(function: type[Function], /, *arguments: object) -> object:
        # PyTorch's own, such as the one of checkpoints, change no gradient.
        if function.__module__.startswith("torch."):
            return super(_SingleLevelFunction, function).apply(*arguments)  # type: ignore[misc]
        return _apply(environment, lookups, orders, function, arguments)

    # `Function.apply` calls this, also where a module has kept it under another name.
    return patch.object(_SingleLevelFunction, "apply", classmethod(apply), create=True)


def _apply(
    environment: Environment,
    lookups: Lookups,
    orders: int,
    function: type[Function],
    arguments: tuple[Any, ...],
) -> object:
    def array(tensor: torch.Tensor) -> Any:  # noqa: ANN401
        return environment.t2j_iso(environment.v2t_iso(tensor))

    def is_float(value: object) -> bool:
        return isinstance(value, Tensor | View) and is_differentiable(array(value))

    inputs = [n for n, argument in enumerate(arguments) if is_float(argument)]
    given = [array(arguments[n]) for n in inputs]
    context = _Context(tuple(map(is_float, arguments)))
    returned = _forward(function, context, arguments)
    results = returned if isinstance(returned, tuple) else (returned,)
    without_gradient = {id(result) for result in context.non_differentiable}
    outputs = [n for n, it in enumerate(results) if is_float(it) and id(it) not in without_gradient]

    def rule(gradients: Arrays) -> Arrays:
        zeros = [torch.zeros_like(it) if isinstance(it, torch.Tensor) else None for it in results]
        incoming = replaced(zeros, outputs, environment.j2t_iso(gradients))
        # A `backward` may apply its own function, and its lookups are none of the program's.
        with rules_kept(environment, lookups, orders - 1), patch.object(lookups, "are_inside", []):
            found = function.backward(context, *incoming)
        found = found if isinstance(found, tuple) else (found,)
        return [
            jnp.zeros_like(x) if found[n] is None else _summed_like(x, array(found[n]))
            for n, x in zip(inputs, given, strict=True)
        ]

    floats = [array(results[n]) for n in outputs]
    passed = with_rule(function.__name__, floats, given, rule, orders)
    detached = [it.detach() if id(it) in without_gradient else it for it in results]
    ruled = replaced(detached, outputs, environment.j2t_iso(passed))
    for result, with_gradient in zip(results, ruled, strict=True):
        if any(result is argument for argument in context.dirty_tensors):
            result.copy_(with_gradient)
    return tuple(ruled) if isinstance(returned, tuple) else ruled[0]


def _forward(function: type[Function], context: _Context, arguments: tuple[Any, ...]) -> Any:  # noqa: ANN401
    if function.setup_context is Function.setup_context:
        return function.forward(context, *arguments)
    returned = function.forward(*arguments)
    function.setup_context(context, arguments, returned)
    return returned


def _summed_like(argument: Any, gradient: Any) -> Any:  # noqa: ANN401
    """PyTorch takes a gradient of another type, or of a shape that the argument broadcasts to."""
    gradient = gradient.sum(range(gradient.ndim - argument.ndim))
    spread = [axis for axis, size in enumerate(argument.shape) if size == 1]
    return gradient.sum(spread, keepdims=True).reshape(argument.shape).astype(argument.dtype)
