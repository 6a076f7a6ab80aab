"""SmolLM2's decode step in PyTorch. On a GPU it is captured once, as a CUDA graph, and replayed."""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from shape_common import ANGLES, CAPACITY, EPSILON, HEAD_WIDTH, HEADS, KEY_HEADS, LAYERS, serve
from torch.nn.functional import linear, rms_norm, scaled_dot_product_attention, silu

Weights = dict[str, torch.Tensor]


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

    def __init__(self, weights: Weights, rows: int) -> None:
        like = weights["norm"]
        self.weights = weights
        self.caches = like.new_zeros((LAYERS, 2, rows, KEY_HEADS, CAPACITY, HEAD_WIDTH))
        self.tokens = like.new_zeros(rows, dtype=torch.int64)
        self.position = like.new_zeros(1, dtype=torch.int64)
        self.places = torch.arange(CAPACITY, device=like.device)
        self.cos = like.new_tensor(np.tile(np.cos(ANGLES), 2))
        self.sin = like.new_tensor(np.hstack([-np.sin(ANGLES), np.sin(ANGLES)]))
        self.advance = as_graph(self.decode) if like.is_cuda else self.decode

    def decode(self) -> None:
        w = self.weights
        rows = len(self.tokens)
        cos, sin = self.cos[self.position], self.sin[self.position]
        mask = torch.where(self.places <= self.position, 0.0, -torch.inf).bfloat16()[None]
        x = w["embedding.weight"][self.tokens]
        for index, (keys, values) in enumerate(self.caches):
            layer = f"layers.{index}"
            normed = norm(x, w[f"{layer}.attention_norm"])
            projected = linear(normed, w[f"{layer}.query_key_value.weight"])
            turning, value = projected.view(rows, -1, HEAD_WIDTH).split(HEADS + KEY_HEADS, 1)
            turned = torch.addcmul(turning * cos, turning.roll(HEAD_WIDTH // 2, -1), sin)
            query, key = turned.split(HEADS, 1)
            keys.index_copy_(2, self.position, key[:, :, None])
            values.index_copy_(2, self.position, value[:, :, None])

            # A group's heads stand where tokens would, so that the cache is not repeated.
            grouped = query.reshape(rows, KEY_HEADS, -1, HEAD_WIDTH)
            mixed = scaled_dot_product_attention(grouped, keys, values, mask)
            x = torch.addmm(x, mixed.reshape(rows, -1), w[f"{layer}.output.weight"].T)

            inner = linear(norm(x, w[f"{layer}.mlp_norm"]), w[f"{layer}.gate_up.weight"])
            gate, up = inner.chunk(2, -1)
            x = torch.addmm(x, silu(gate) * up, w[f"{layer}.down.weight"].T)
        self.last_logits = linear(norm(x, w["norm"]), w["embedding.weight"])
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
