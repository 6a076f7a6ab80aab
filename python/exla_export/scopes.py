"""Puts each PyTorch layer's name and line on its operations, for profiles and errors."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial

import jax
import torch
from jax._src.source_info_util import register_inclusion


@contextmanager
def by_layer(module: torch.nn.Module) -> Iterator[None]:
    open_scopes: list[AbstractContextManager[None]] = []

    def enter(name: str, *_: object) -> None:
        open_scopes.append(jax.named_scope(name))
        open_scopes[-1].__enter__()

    def leave(*_: object) -> None:
        open_scopes.pop().__exit__(None, None, None)

    # JAX leaves out the lines of packages that lie under Python's own library.
    for package in {type(layer).__module__ for layer in module.modules()}:
        if source := getattr(sys.modules.get(package), "__file__", None):
            register_inclusion(source)

    with ExitStack() as hooks:
        for name, layer in module.named_modules():
            # Scopes nest, and a layer's name has its parents' already.
            if name and not list(layer.children()):
                hooks.enter_context(layer.register_forward_pre_hook(partial(enter, name)))
                hooks.enter_context(layer.register_forward_hook(leave, always_call=True))
        yield
