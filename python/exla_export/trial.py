"""One run of a module in PyTorch itself, which an export must agree with."""

from collections.abc import Iterable, Mapping, Sequence

import jax
import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from .programs import Bucket

_TOLERANCE = 1e-3
_TOLERANCE_OF_16_BITS = 0.1


def random_inputs(
    inputs: Mapping[str, torch.dtype], buckets: Iterable[Bucket]
) -> dict[str, torch.Tensor]:
    """For the smallest bucket. Integers are 0 or 1, which suits tokens and masks alike."""
    smallest = min(buckets, key=lambda bucket: sum(spec.size for spec in bucket.values()))
    seeded = torch.Generator().manual_seed(0)
    example = {}
    for name, dtype in inputs.items():
        values = torch.randn(smallest[name].shape, generator=seeded)
        example[name] = (values if dtype.is_floating_point else values > -1).to(dtype)
    return example


def run_in_pytorch(
    module: torch.nn.Module, example: Mapping[str, torch.Tensor]
) -> list[torch.Tensor]:
    device = next((parameter.device for parameter in module.parameters()), None)
    # Copies, since the module may write to its inputs.
    inputs = {name: values.to(device, copy=True) for name, values in example.items()}
    try:
        result = module(**inputs)
    except Exception as error:
        error.add_note("This was in PyTorch itself. If the inputs are at fault, pass `example`.")
        raise
    return [tensor.cpu() for tensor in tensors_in(result)]


def tensors_in(result: object) -> list[torch.Tensor]:
    leaves = [leaf for leaf in tree_leaves(result) if leaf is not None]
    for leaf in leaves:
        if not isinstance(leaf, torch.Tensor):
            kind = type(leaf).__name__
            raise TypeError(f"the module returns a {kind}; wrap it in one that returns tensors")
    return leaves


def compare(
    found: Sequence[jax.Array], expected: Sequence[torch.Tensor], tolerance: float | None
) -> None:
    for number, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        wide = theirs.to(torch.complex128).numpy()
        largest = np.abs(wide[np.isfinite(wide)]).max(initial=np.finfo(np.float32).tiny)
        allowed = largest * (_default_tolerance(theirs.dtype) if tolerance is None else tolerance)
        with np.errstate(invalid="ignore"):
            agrees = ours.shape == wide.shape and np.allclose(
                np.asarray(ours, np.complex128), wide, rtol=0, atol=allowed, equal_nan=True
            )
        if not agrees:
            raise ValueError(
                f"output {number} of the export differs from PyTorch's by more than {allowed:.1e}."
                " torchax loses writes in place through a view, for one: write such lines out of"
                " place. If rounding is the cause, pass a larger `tolerance`"
            )


def _default_tolerance(dtype: torch.dtype) -> float:
    if not (dtype.is_floating_point or dtype.is_complex):
        return 0
    return _TOLERANCE_OF_16_BITS if dtype.itemsize <= 2 else _TOLERANCE
