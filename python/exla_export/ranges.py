"""Finds the inputs that pick rows of a table, such as tokens, and records which values they may have.

A compiled program raises no `IndexError`, so exla refuses other values before it runs.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
from jax.extend.core import Jaxpr, JaxprEqn, Var

Ranges = Mapping[str, range | None]

# These keep every value of their first operand.
_MOVES = {"broadcast_in_dim", "convert_element_type", "copy", "reshape", "squeeze", "transpose"}


class _Origin(NamedTuple):
    """Of a value that depends on the inputs: the one whose integers it holds, if any."""

    input: str | None


def of_inputs(function: Jaxpr, inputs: Sequence[str], given: Ranges) -> dict[str, range]:
    """`inputs` names the function's first arguments. What is `given` takes the place of what is found."""
    for name, values in given.items():
        if name not in inputs or values is not None and (values.step != 1 or not values):
            raise ValueError(
                f"ranges: {name!r} must be an input, with a `range(first, end)` or None"
            )
    found: dict[str, range] = {}
    origins: list[_Origin | None] = [_Origin(name) for name in inputs]
    _follow(function, origins + [None] * (len(function.invars) - len(inputs)), found)
    return {name: values for name, values in {**found, **given}.items() if values is not None}


def record(text: str, ranges: Mapping[int, range]) -> str:
    """`ranges` has the positions of arguments of `@main`."""
    start = text.index("func.func public @main(")
    end = text.index("\n", start)
    header = text[start:end]
    for position, values in ranges.items():
        attribute = f"exla.range = [{values.start}, {values.stop}]"
        argument = re.search(rf"%arg{position}: tensor<[^>]*>( \{{)?", header)
        assert argument, "an export keeps every argument"
        added = f"{attribute}, " if argument[1] else f" {{{attribute}}}"
        header = header[: argument.end()] + added + header[argument.end() :]
    return text[:start] + header + text[end:]


def _follow(
    jaxpr: Jaxpr, arguments: Sequence[_Origin | None], found: dict[str, range]
) -> list[_Origin | None]:
    origins = dict(zip(jaxpr.invars, arguments, strict=True))
    makers = {value: equation for equation in jaxpr.eqns for value in equation.outvars}

    def origin(value: object) -> _Origin | None:
        return origins.get(value) if isinstance(value, Var) else None

    for equation in jaxpr.eqns:
        operands = [origin(value) for value in equation.invars]
        result = _Origin(None) if any(operands) else None
        results = [result] * len(equation.outvars)
        name = equation.primitive.name
        if name in _MOVES:
            results = operands[:1]
        elif unwrapped := _counted_from_the_end(equation, makers):
            results = [origin(unwrapped)]
        elif name in ("jit", "custom_jvp_call"):
            inner = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
            results = _follow(inner.jaxpr, operands, found)
        elif name == "gather":
            _note_lookup(equation, operands[0], operands[1], found)
        origins.update(zip(equation.outvars, results, strict=True))
    return [origin(value) for value in jaxpr.outvars]


def _counted_from_the_end(equation: JaxprEqn, makers: Mapping[Var, JaxprEqn]) -> Any:  # noqa: ANN401
    """For `where(i < 0, i + size, i)`, which JAX makes of every index: that `i`."""
    if equation.params.get("name") == "_where":
        condition, if_negative, index = equation.invars
    elif equation.primitive.name == "select_n" and len(equation.invars) == 3:
        condition, index, if_negative = equation.invars
    else:
        return None
    for value, operation in [(condition, "lt"), (if_negative, "add")]:
        maker = makers.get(value) if isinstance(value, Var) else None
        if maker is None or maker.primitive.name != operation or maker.invars[0] is not index:
            return None
    return index


def _note_lookup(
    gather: JaxprEqn, table: _Origin | None, index: _Origin | None, found: dict[str, range]
) -> None:
    axes = gather.params["dimension_numbers"].start_index_map
    is_clipped_on_purpose = gather.params["mode"] == jax.lax.GatherScatterMode.CLIP
    if table or index is None or index.input is None or len(axes) != 1 or is_clipped_on_purpose:
        return
    shape = gather.invars[0].aval.shape  # type: ignore[attr-defined]
    end = shape[axes[0]] - gather.params["slice_sizes"][axes[0]] + 1
    found[index.input] = range(min(end, found.get(index.input, range(end)).stop))
