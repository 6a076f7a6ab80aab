"""Says where each tensor of a PyTorch module comes from when its program runs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import torch
from safetensors import safe_open
from torchax.ops.mappings import t2j, t2j_dtype

from . import checkpoint


@dataclass
class Sources:
    # The key of each of the module's tensors that a file holds. The rest go into the program.
    keys: dict[str, str]
    # What the file holds under those keys.
    specs: dict[str, jax.ShapeDtypeStruct]

    def state(
        self, module: torch.nn.Module, stored: Mapping[str, jax.Array]
    ) -> dict[str, jax.Array]:
        """All of the module's tensors, given those of the file."""
        state = {}
        for name, tensor in _tensors_of(module).items():
            if name in self.keys:
                state[name] = stored[self.keys[name]].astype(t2j_dtype(tensor.dtype))
            else:
                state[name] = t2j(tensor, use_dlpack=False)
        return state

    def arrays(self, module: torch.nn.Module) -> dict[str, jax.Array]:
        """What the file holds, as the module has it."""
        tensors = _tensors_of(module)
        return {key: t2j(tensors[name], use_dlpack=False) for name, key in self.keys.items()}

    def tensors(self, module: torch.nn.Module) -> dict[str, torch.Tensor]:
        """What a file must hold. They are copies, since the format refuses shared memory."""
        tensors = _tensors_of(module)
        return {key: tensors[name].contiguous().clone() for name, key in self.keys.items()}


@contextmanager
def replaced(module: torch.nn.Module, state: Mapping[str, torch.Tensor]) -> Iterator[None]:
    """Puts these in place of the module's tensors, wherever each is held, and then restores all."""
    by_identity = {id(tensor): state[name] for name, tensor in _originals(module)}
    holders: list[dict[str, Any]] = [
        holder
        for part in module.modules()
        for holder in (part._parameters, part._buffers, vars(part))
    ]
    saved = [dict(holder) for holder in holders]
    try:
        for holder in holders:
            holder.update(
                {name: by_identity.get(id(value), value) for name, value in holder.items()}
            )
        yield
    finally:
        for holder, before in zip(holders, saved, strict=True):
            holder.clear()
            holder.update(before)


def under_own_names(module: torch.nn.Module) -> Sources:
    specs = {}
    for name, tensor in _tensors_of(module).items():
        specs[name] = jax.ShapeDtypeStruct(tensor.shape, t2j_dtype(tensor.dtype))
    return Sources({name: name for name in specs}, specs)


def find_in(
    path: Path, module: torch.nn.Module, is_used: Callable[[torch.Tensor], bool]
) -> Sources:
    """Wrappers add to names, and loaders rename. So a key counts only if its values are equal."""
    stored = checkpoint.list_tensors(path)
    parameters = dict(module.named_parameters())
    keys = {}
    missing = []
    for name, tensor in _tensors_of(module).items():
        candidates = [key for key, one in stored.items() if one.spec.shape == tensor.shape]
        candidates.sort(key=lambda key: _likeness(name, key), reverse=True)
        if name not in parameters:
            # A buffer of zeros is not some other layer's bias.
            candidates = [key for key in candidates if _last_part(key) == _last_part(name)]
        key = next((key for key in candidates if _holds(stored[key].file, key, tensor)), None)
        if key is not None:
            keys[name] = key
        elif name in parameters and is_used(parameters[name]):
            missing.append(name)
    if missing:
        raise ValueError(
            f"{path} lacks the values of {len(missing)} of the module's parameters, such as"
            f" {missing[:3]}; leave `weights` out, and the module's own are saved"
        )
    return Sources(keys, {key: stored[key].spec for key in keys.values()})


def _tensors_of(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: tensor.detach().cpu() for name, tensor in _originals(module)}


def _originals(module: torch.nn.Module) -> list[tuple[str, torch.Tensor]]:
    """Its parameters, buffers and plain attributes. Tied weights come once."""
    named = [*module.named_parameters(), *module.named_buffers()]
    known = {id(tensor) for _, tensor in named}
    for path, part in module.named_modules():
        for name, value in vars(part).items():
            if isinstance(value, torch.Tensor) and id(value) not in known:
                known.add(id(value))
                named.append((f"{path}.{name}".removeprefix("."), value))
    return named


def _likeness(name: str, key: str) -> tuple[int, bool]:
    """Counted from the end: how many parts of the layers' names are equal, and if the last is."""
    pairs = zip(reversed(name.split(".")), reversed(key.split(".")), strict=False)
    last, *layer = [ours == theirs for ours, theirs in pairs]
    return sum(layer), last


def _last_part(name: str) -> str:
    return name.rpartition(".")[2]


def _holds(file: Path, key: str, tensor: torch.Tensor) -> bool:
    with safe_open(file, framework="pt") as opened:
        values = opened.get_tensor(key).to(tensor.dtype)
    return bool(values.isclose(tensor, rtol=0, atol=0, equal_nan=True).all())
