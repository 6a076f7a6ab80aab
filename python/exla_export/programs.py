"""Writes one StableHLO program for each shape."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.typing import DTypeLike

from . import gradients, ranges

# One shape for all inputs, or each input's own.
Shape = Sequence[int] | Mapping[str, Sequence[int]]
Bucket = dict[str, jax.ShapeDtypeStruct]

# The name that a program records for its weights.
WEIGHTS = "checkpoint"

_BUCKET_FILE = re.compile(r"(scalar|\d+)([x-](scalar|\d+))*\.mlir")


def plan(
    inputs: Mapping[str, DTypeLike], shapes: Sequence[Shape], folder: Path
) -> dict[str, Bucket]:
    """The buckets, by the names that their files will have."""
    if not inputs or not shapes:
        raise ValueError("an export needs at least one input and one shape")
    buckets: dict[str, Bucket] = {}
    for shape in shapes:
        bucket = _bucket(inputs, shape)
        name = _file_name(bucket)
        if name in buckets:
            raise ValueError(f"the shape {shape} is given twice")
        buckets[name] = bucket
    for path in sorted(folder.glob("*.mlir")):
        if _BUCKET_FILE.fullmatch(path.name) and path.name not in buckets:
            raise FileExistsError(
                f"{path} is from another export, and would be served with this one;"
                " remove it, or choose another folder"
            )
    return buckets


def export_each(
    function: Callable[..., Any],
    buckets: Mapping[str, Bucket],
    weights: object,
    given: ranges.Ranges,
) -> dict[str, str]:
    """The text of `function(*inputs, weights)` for each bucket."""
    inputs = next(iter(buckets.values()))
    jitted = jax.jit(_with_names(function, [*inputs, WEIGHTS]), keep_unused=True)
    allow_hooks = [jax.export.DisabledSafetyCheck.custom_call("exla_hook")]
    exporter = jax.export.export(
        jitted,
        platforms=["cpu"],
        disabled_checks=allow_hooks,
        _override_lowering_rules=gradients.lowering_rules(),
    )
    allowed = allowed_values(jitted, inputs, weights, given)
    by_position = {list(inputs).index(name): values for name, values in allowed.items()}
    texts = {}
    for name, bucket in buckets.items():
        with _deep_locations():
            text = exporter(*bucket.values(), weights).mlir_module()
        texts[name] = ranges.record(text, by_position)
    return texts


def allowed_values(
    function: Callable[..., Any], bucket: Bucket, weights: object, given: ranges.Ranges
) -> dict[str, range]:
    """For the integer inputs that have a range."""
    jaxpr = jax.make_jaxpr(function)(*bucket.values(), weights).jaxpr
    allowed = ranges.of_inputs(jaxpr, list(bucket), given)
    is_integer = {name: np.issubdtype(spec.dtype, np.integer) for name, spec in bucket.items()}
    return {name: values for name, values in allowed.items() if is_integer[name]}


def write(texts: Mapping[str, str], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    return [folder / name for name in texts]


def check_width(name: str, dtype: DTypeLike) -> None:
    """JAX would narrow a type of 64 bits in silence."""
    if jax.dtypes.canonicalize_dtype(dtype) != np.dtype(dtype):
        raise ValueError(f"{name} is {np.dtype(dtype)}, which JAX has only with `jax_enable_x64`")


@contextmanager
def _deep_locations() -> Iterator[None]:
    """JAX keeps ten frames for an operation, and under PyTorch the model's line lies deeper."""
    option = "jax_traceback_in_locations_limit"
    before = getattr(jax.config, option)
    jax.config.update(option, 24)
    try:
        yield
    finally:
        jax.config.update(option, before)


def _bucket(inputs: Mapping[str, DTypeLike], shape: Shape) -> Bucket:
    each = shape if isinstance(shape, Mapping) else dict.fromkeys(inputs, shape)
    if each.keys() != inputs.keys():
        raise ValueError(f"a shape names {list(each)}, but the inputs are {list(inputs)}")
    bucket = {}
    for name, dtype in inputs.items():
        if not isinstance(each[name], Sequence):
            raise TypeError(f"a shape is a tuple such as (8, 32), and not {each[name]!r}")
        check_width(f"the input {name}", dtype)
        bucket[name] = jax.ShapeDtypeStruct(each[name], dtype)
    return bucket


def _file_name(bucket: Bucket) -> str:
    sizes = ["x".join(map(str, spec.shape)) or "scalar" for spec in bucket.values()]
    return "-".join(sizes if len(set(sizes)) > 1 else sizes[:1]) + ".mlir"


def _with_names(function: Callable[..., Any], names: Sequence[str]) -> Callable[..., Any]:
    """JAX records the names in a function's signature, and the server offers them to clients."""

    def model(*arguments: object) -> object:
        return function(*arguments)

    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
    model.__dict__["__signature__"] = inspect.Signature(parameters)
    return model
