"""Exports a PyTorch module, which torchax runs on JAX's tracers."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import torch
from safetensors.torch import save_file
from torchax.ops.mappings import t2j, t2j_dtype
from torchax.tensor import Environment

from . import autograd, checkpoint, checks, kernels, layers, programs, scopes, torch_weights, trial


class _Tracing(Environment):  # type: ignore[misc]
    def _should_use_torchax_tensor(self, device: object) -> bool:
        """A tensor that is made without a device would be one that torchax refuses."""
        return device is None or super()._should_use_torchax_tensor(device)


def export(
    module: torch.nn.Module,
    inputs: Mapping[str, torch.dtype],
    shapes: Sequence[programs.Shape],
    folder: str | PathLike[str],
    weights: str | PathLike[str] | None = None,
    *,
    example: Mapping[str, torch.Tensor] | None = None,
    tolerance: float | None = None,
    ranges: Mapping[str, range | None] | None = None,
) -> list[Path]:
    """Writes `module(**inputs)` at each shape into `folder`, and returns the paths.

    `inputs` gives the name and type of each. A shape is one tuple for all inputs, or a dictionary
    with one for each.

    `weights` is the `.safetensors` file, or the folder of them, that the module was loaded from.
    The programs then take its tensors as they are. Without it, the module's weights are saved in
    `folder` as `weights.safetensors`.

    torchax gets some operations wrong, so its results are first compared with PyTorch's, on
    `example` or on random inputs. They may differ by `tolerance` times an output's largest number.

    An input that picks rows of a weight may hold only their numbers, from 0 on. `ranges` gives an
    input other values, or with `None`, any.
    """
    if any(part.training for part in module.modules()):
        raise ValueError("the module is in training mode; call `module.eval()` first")
    folder = Path(folder)
    # As in PyTorch, integers have 64 bits, and a GPU does not round the factors of a product.
    with jax.enable_x64(True), jax.default_matmul_precision("highest"), torch.no_grad():
        types = {name: t2j_dtype(dtype) for name, dtype in inputs.items()}
        buckets = programs.plan(types, shapes, folder)
        first_sample = example or trial.random_inputs(inputs, trial.smallest(buckets.values()), {})
        with trial.UsedTensors() as used:
            expected = trial.run_in_pytorch(module, first_sample)
        if weights is None:
            sources = torch_weights.under_own_names(module)
        else:
            sources = torch_weights.find_in(Path(weights), module, used.includes)
        environment = _Tracing()
        lookups = checks.Lookups()
        layers.use_kernels(environment)
        layers.replace(environment, torch.nn.functional.embedding, lookups.embedding)

        def forward(*arguments: Any) -> list[jax.Array]:  # noqa: ANN401
            *values, stored = arguments
            state = environment.j2t_iso(sources.state(module, stored))
            keywords = environment.j2t_iso(dict(zip(inputs, values, strict=True)))
            with (
                torch_weights.replaced(module, state),
                scopes.by_layer(module),
                autograd.rules_kept(environment, lookups),
                environment,
            ):
                outputs = environment.v2t_iso(trial.tensors_in(module(**keywords)))
            pairs = zip(environment.t2j_iso(outputs), expected, strict=True)
            results = [ours.astype(t2j_dtype(theirs.dtype)) for ours, theirs in pairs]
            return results + lookups.take_status()

        def run(sample: Mapping[str, torch.Tensor]) -> list[jax.Array]:
            values = [t2j(sample[name].cpu(), use_dlpack=False) for name in inputs]
            results: list[jax.Array] = jax.jit(forward)(*values, sources.arrays(module))
            return results

        found = run(first_sample)
        trial.compare(found[: len(expected)], expected, tolerance)
        if example is None:
            bucket = trial.smallest_with_several_rows(buckets.values())
            allowed = programs.allowed_values(forward, bucket, sources.specs, ranges or {})
            sample = trial.random_inputs(inputs, bucket, allowed)
            trial.compare(
                run(sample)[: len(expected)], trial.run_in_pytorch(module, sample), tolerance
            )
        texts = programs.export_each(forward, buckets, sources.specs, ranges or {})

    if len(found) > len(expected):
        texts = {name: checks.mark(text) for name, text in texts.items()}
    paths = programs.write({name: kernels.mark(text) for name, text in texts.items()}, folder)
    if weights is None:
        save_file(sources.tensors(module), folder / checkpoint.OWN_FILE)
    return paths
