"""Exports the model in ./minilm as a function from tokens to one vector for each sentence."""

import torch
from transformers import AutoModel

from exla_export.from_torch import export


class Embedder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained("minilm")

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        tokens = self.encoder(input_ids, attention_mask).last_hidden_state
        total = (tokens * attention_mask.unsqueeze(-1)).sum(1)
        return torch.nn.functional.normalize(total)


export(
    Embedder().eval(),
    inputs={"input_ids": torch.int64, "attention_mask": torch.int64},
    shapes=[(rows, tokens) for rows in (1, 8, 32) for tokens in (32, 128, 256)],
    folder="minilm",
    weights="minilm/model.safetensors",
)
