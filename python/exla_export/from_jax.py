"""Exports a JAX function."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.typing import DTypeLike
from safetensors.numpy import save_file

from . import checkpoint, programs


def export(
    function: Callable[..., Any],
    inputs: Mapping[str, DTypeLike],
    shapes: Sequence[programs.Shape],
    folder: str | PathLike[str],
    weights: object = None,
    *,
    ranges: Mapping[str, range | None] | None = None,
) -> list[Path]:
    """Writes `function(*inputs, weights)` at each shape into `folder`, and returns the paths.

    `inputs` gives the name and type of each. A shape is one tuple for all inputs, or a dictionary
    with one for each.

    `weights` is the path of a `.safetensors` file or of a folder of them, and the function then
    gets a dictionary with their keys. Or it is a pytree of arrays, which is saved in `folder` as
    `weights.safetensors`. Without weights, the function gets only the inputs.

    An input that picks rows of a weight may hold only their numbers, from 0 on. `ranges` gives an
    input other values, or with `None`, any.
    """
    folder = Path(folder)
    buckets = programs.plan(inputs, shapes, folder)
    ranges = ranges or {}
    if weights is None:
        texts = programs.export_each(lambda *given: function(*given[:-1]), buckets, None, ranges)
        return programs.write(texts, folder)

    if isinstance(weights, str | PathLike):
        specs = {key: one.spec for key, one in checkpoint.list_tensors(Path(weights)).items()}
        for key, spec in specs.items():
            programs.check_width(f"the weight {key!r}", spec.dtype)
        return programs.write(programs.export_each(function, buckets, specs, ranges), folder)

    # As the function will see them, so that NumPy's float64 is saved as what JAX makes of it.
    weights = jax.tree.map(jax.numpy.asarray, weights)
    arrays = _by_key(weights)
    paths = programs.write(programs.export_each(function, buckets, weights, ranges), folder)
    save_file(arrays, folder / checkpoint.OWN_FILE)
    return paths


def _by_key(weights: object) -> dict[str, np.ndarray]:
    arrays = {}
    for path, leaf in jax.tree.leaves_with_path(weights):
        key = programs.WEIGHTS + jax.tree_util.keystr(path)
        arrays[key] = np.asarray(leaf, order="C")
    return arrays
