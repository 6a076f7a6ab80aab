"""Runs of a module in PyTorch itself, which an export must agree with."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import jax
import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .programs import Bucket

_TOLERANCE = 1e-3
_TOLERANCE_OF_16_BITS = 0.1


class UsedTensors(TorchDispatchMode):
    """Notes the tensors that operations read. Some parameters are for training only."""

    def __init__(self) -> None:
        super().__init__()
        self._addresses: set[int] = set()

    def __torch_dispatch__(
        self,
        func: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        operands = tree_leaves((args, kwargs))
        self._addresses.update(_address(one) for one in operands if isinstance(one, torch.Tensor))
        return func(*args, **kwargs or {})

    def includes(self, tensor: torch.Tensor) -> bool:
        return _address(tensor) in self._addresses


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def smallest(buckets: Iterable[Bucket]) -> Bucket:
    return min(buckets, key=lambda bucket: sum(spec.size for spec in bucket.values()))


def smallest_with_several_rows(buckets: Collection[Bucket]) -> Bucket:
    """If there is one."""
    batches = [one for one in buckets if any(spec.shape[:1] > (1,) for spec in one.values())]
    return smallest(batches or buckets)


def random_inputs(
    inputs: Mapping[str, torch.dtype], bucket: Bucket, allowed: Mapping[str, range]
) -> dict[str, torch.Tensor]:
    """Integers without a range are 0 or 1, which suits tokens and masks alike."""
    seeded = torch.Generator().manual_seed(len(allowed))
    example = {}
    for name, dtype in inputs.items():
        values = torch.randn(bucket[name].shape, generator=seeded)
        if name in allowed:
            end = min(allowed[name].stop, torch.iinfo(dtype).max)
            values = torch.randint(allowed[name].start, end, values.shape, generator=seeded)
        elif not dtype.is_floating_point:
            values = values > -1
        example[name] = values.to(dtype)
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
