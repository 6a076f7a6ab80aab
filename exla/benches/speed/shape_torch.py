"""A Llama's decode step in PyTorch. On a GPU it is captured once, as a CUDA graph, and replayed."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from shape_common import CAPACITY, EPSILON, HEAD_WIDTH, HEADS, KEY_HEADS, LAYERS, serve
from torch.nn.functional import linear, rms_norm, scaled_dot_product_attention, silu

Weights = dict[str, torch.Tensor]
# From a layer's cache, and the queries, keys and values as [tokens, heads, width].
Attend = Callable[[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class Sizes:
    layers: int
    heads: int
    key_heads: int
    head_width: int
    capacity: int


SMOL = Sizes(LAYERS, HEADS, KEY_HEADS, HEAD_WIDTH, CAPACITY)


def load(path: str, device: str) -> Weights:
    def in_bf16(stored: np.ndarray) -> torch.Tensor:
        if stored.dtype == np.uint16:
            return torch.from_numpy(stored.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(stored).bfloat16()

    return {key: in_bf16(value).to(device) for key, value in np.load(path).items()}


def norm(x: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
    return rms_norm(x, list(gain.shape), gain, EPSILON)


def as_graph(step: Callable[[], None]) -> Callable[[], None]:
    # The libraries set themselves up in the first runs, which a capture does not allow.
    aside = torch.cuda.Stream()
    aside.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(aside):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(aside)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


class Conversations:
    """All state stays in the same tensors, since a graph holds their addresses."""

    def __init__(self, weights: Weights, rows: int, sizes: Sizes = SMOL) -> None:
        like, width = weights["norm"], sizes.head_width
        self.weights = weights
        self.sizes = sizes
        self.caches = like.new_zeros(sizes.layers, 2, rows, sizes.key_heads, sizes.capacity, width)
        self.tokens = like.new_zeros(rows, dtype=torch.int64)
        self.position = like.new_zeros(1, dtype=torch.int64)
        self.places = torch.arange(sizes.capacity, device=like.device)
        angles = np.outer(np.arange(sizes.capacity), 1e5 ** (-np.arange(0, width, 2) / width))
        self.cos = like.new_tensor(np.tile(np.cos(angles), 2))
        self.sin = like.new_tensor(np.hstack([-np.sin(angles), np.sin(angles)]))
        self.advance = as_graph(self.decode) if like.is_cuda else self.decode

    def hidden(self, tokens: torch.Tensor, positions: torch.Tensor, attend: Attend) -> torch.Tensor:
        w, sizes, rows = self.weights, self.sizes, len(tokens)
        cos, sin = self.cos[positions, None], self.sin[positions, None]
        x = w["embedding.weight"][tokens]
        for index, cache in enumerate(self.caches):
            layer = f"layers.{index}"
            normed = norm(x, w[f"{layer}.attention_norm"])
            projected = linear(normed, w[f"{layer}.query_key_value.weight"])
            heads = projected.view(rows, -1, sizes.head_width)
            turning, value = heads.split(sizes.heads + sizes.key_heads, 1)
            turned = torch.addcmul(turning * cos, turning.roll(sizes.head_width // 2, -1), sin)
            query, key = turned.split(sizes.heads, 1)
            mixed = attend(cache, query, key, value)
            x = torch.addmm(x, mixed.reshape(rows, -1), w[f"{layer}.output.weight"].T)

            inner = linear(norm(x, w[f"{layer}.mlp_norm"]), w[f"{layer}.gate_up.weight"])
            gate, up = inner.chunk(2, -1)
            x = torch.addmm(x, silu(gate) * up, w[f"{layer}.down.weight"].T)
        return x

    def logits_of(self, hidden: torch.Tensor) -> torch.Tensor:
        return linear(norm(hidden, self.weights["norm"]), self.weights["embedding.weight"])

    def decode(self) -> None:
        mask = torch.where(self.places <= self.position, 0.0, -torch.inf).bfloat16()[None]

        def attend(
            cache: torch.Tensor, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
        ) -> torch.Tensor:
            keys, values = cache
            keys.index_copy_(2, self.position, key[:, :, None])
            values.index_copy_(2, self.position, value[:, :, None])
            # A group's heads stand where tokens would, so that the cache is not repeated.
            grouped = query.reshape(len(query), self.sizes.key_heads, -1, self.sizes.head_width)
            return scaled_dot_product_attention(grouped, keys, values, mask)

        self.last_logits = self.logits_of(self.hidden(self.tokens, self.position, attend))
        self.tokens.copy_(self.last_logits.argmax(-1))
        self.position += 1

    def place(self, token: int, position: int) -> None:
        self.tokens.fill_(token)
        self.position.fill_(position)

    def step(self) -> list[int]:
        self.advance()
        return self.tokens.tolist()

    def logits(self) -> list[float]:
        return self.last_logits[0].float().tolist()


if __name__ == "__main__":
    path, device = sys.argv[1:]
    with torch.inference_mode():
        serve(f"PyTorch {torch.__version__}", partial(Conversations, load(path, device)))
