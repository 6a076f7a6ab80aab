"""Texts, and random models whose weights are so large that every part of them matters."""

from pathlib import Path

import torch
from transformers import AutoConfig

PROSE = " ".join((Path(__file__).parents[3] / "LICENSE-APACHE").read_text().split())
AWKWARD = ["Hello", " two  spaces\n\nand lines\t", "In 2026, I'LL pay 12345.6 €: 鳥猫 🐈 é"]


def random_model(auto_class, kind, settings):
    model = auto_class.from_config(AutoConfig.for_model(kind, **settings)).eval()
    for parameter in model.parameters():
        parameter += torch.randn_like(parameter) * (0.6 / parameter.shape[-1] ** 0.5 + 0.03)
    return model
