"""A Llama with random weights in PyTorch, as CUDA graphs: python gpu_shapes_torch.py SHAPE DEVICE

It answers `decode CONVERSATIONS CONTEXT STEPS` and `prompt TOKENS` with the microseconds of a step.
Its decode step is the one whose logits the row `smol_shape` compares with exla's.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import cache, partial

import torch
from shape_torch import Conversations, Sizes, Weights, as_graph
from torch.nn.functional import scaled_dot_product_attention


def random_weights(shape: dict[str, int], device: str) -> Weights:
    def matrix(outputs: int, inputs: int) -> torch.Tensor:
        return torch.randn(outputs, inputs, dtype=torch.bfloat16, device=device).div(inputs**0.5)

    width, inner = shape["heads"] * shape["head_width"], shape["inner"]
    projected = width + 2 * shape["key_heads"] * shape["head_width"]
    ones = torch.ones(width, dtype=torch.bfloat16, device=device)
    weights = {"embedding.weight": matrix(shape["vocabulary"], width), "norm": ones}
    for index in range(shape["layers"]):
        layer = {
            "attention_norm": ones,
            "query_key_value.weight": matrix(projected, width),
            "output.weight": matrix(width, width),
            "mlp_norm": ones,
            "gate_up.weight": matrix(2 * inner, width),
            "down.weight": matrix(width, inner),
        }
        weights |= {f"layers.{index}.{name}": value for name, value in layer.items()}
    return weights


class Prompt:
    """Reads a whole prompt into the cache of one conversation."""

    def __init__(self, conversation: Conversations) -> None:
        self.conversation = conversation
        vocabulary = len(conversation.weights["embedding.weight"])
        self.tokens = conversation.places * 7919 % vocabulary
        self.advance = as_graph(self.read) if self.tokens.is_cuda else self.read
        self.advance()

        # Decoding the last token again must give the same.
        conversation.place(int(self.tokens[-1]), len(self.tokens) - 1)
        conversation.step()
        error = (conversation.last_logits - self.logits).norm() / self.logits.norm()
        assert error < 0.2, f"a prompt and a decode step differ by {error}"

    def read(self) -> None:
        def attend(
            cache: torch.Tensor, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
        ) -> torch.Tensor:
            query, key, value = (heads.transpose(0, 1)[None] for heads in (query, key, value))
            cache[0].copy_(key)
            cache[1].copy_(value)
            mixed = scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
            return mixed[0].transpose(0, 1)

        hidden = self.conversation.hidden(self.tokens, self.conversation.places, attend)
        self.logits = self.conversation.logits_of(hidden[-1:])

    def step(self) -> int:
        self.advance()
        return int(self.logits.argmax())


def microseconds(step: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        step()
    return (time.perf_counter() - start) * 1e6 / count


def main(shape: dict[str, int], device: str) -> None:
    weights = random_weights(shape, device)
    sizes = partial(Sizes, shape["layers"], shape["heads"], shape["key_heads"], shape["head_width"])

    @cache
    def conversations(count: int, capacity: int) -> Conversations:
        return Conversations(weights, count, sizes(capacity))

    @cache
    def prompt(length: int) -> Prompt:
        return Prompt(conversations(1, length))

    for line in sys.stdin:
        match line.split():
            case ["decode", count, context, steps]:
                running = conversations(int(count), int(context) + int(steps))
                running.place(1, int(context))
                print(microseconds(running.step, int(steps)), flush=True)
            case [_, length]:
                print(microseconds(prompt(int(length)).step, 1), flush=True)


if __name__ == "__main__":
    with torch.inference_mode():
        main(json.loads(sys.argv[1]), sys.argv[2])
