"""Finds the tensors of a `.safetensors` file, or of a folder of them, without reading them."""

from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
from safetensors import safe_open

# What an export calls the file of weights that it writes itself.
OWN_FILE = "weights.safetensors"

_TYPES = {
    "BOOL": jnp.bool,
    "U8": jnp.uint8,
    "U16": jnp.uint16,
    "U32": jnp.uint32,
    "U64": jnp.uint64,
    "I8": jnp.int8,
    "I16": jnp.int16,
    "I32": jnp.int32,
    "I64": jnp.int64,
    "F8_E4M3": jnp.float8_e4m3fn,
    "F8_E5M2": jnp.float8_e5m2,
    "F16": jnp.float16,
    "BF16": jnp.bfloat16,
    "F32": jnp.float32,
    "F64": jnp.float64,
}


class Stored(NamedTuple):
    file: Path
    spec: jax.ShapeDtypeStruct


def list_tensors(path: Path) -> dict[str, Stored]:
    """Those of a type that exla lacks are left out."""
    files = sorted(path.glob("*.safetensors")) if path.is_dir() else [path]
    if not files:
        raise FileNotFoundError(f"there is no .safetensors file in {path}")
    tensors: dict[str, Stored] = {}
    for file in files:
        with safe_open(file, framework="numpy") as opened:
            for key in opened.offset_keys():
                header = opened.get_slice(key)
                if key in tensors:
                    raise ValueError(f"both {tensors[key].file} and {file} have {key!r}")
                if header.get_dtype() not in _TYPES:
                    continue
                spec = jax.ShapeDtypeStruct(header.get_shape(), _TYPES[header.get_dtype()])
                tensors[key] = Stored(file, spec)
    return tensors
