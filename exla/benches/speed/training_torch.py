"""PyTorch's side of the rows on vision and on LoRA. It answers each line with a line."""

import copy
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import peft
import torch
import transformers

from exla_export.from_torch import export

FORMATS = {"channels_first": torch.contiguous_format, "channels_last": torch.channels_last}
CONFIGS = {"mobilenet": "mobilenet_v2", "convnext": "convnext", "resnet": "resnet"}

Work = Callable[[], object]
prepared: dict[tuple[str, str], Work] = {}


def prepare_depthwise(folder: Path) -> str:
    x, g = torch.randn(2, 16, 64, 32, 32)
    kernel = torch.randn(64, 1, 3, 3)
    convolve = partial(torch.nn.functional.conv2d, padding=1, groups=64)
    for name, form in FORMATS.items():
        both = [it.clone(memory_format=form).requires_grad_() for it in (x, kernel)]
        y = convolve(*both)
        backward = partial(torch.autograd.grad, y, both, g.clone(memory_format=form), True)
        prepared["depthwise", name] = partial(convolve, *(it.detach() for it in both))
        prepared["depthwise_gradient", name] = backward
    for_x, for_kernel = backward()
    images = {"x": x, "g": g, "y": y.detach(), "for_x": for_x}
    kernels = {"kernel": kernel, "for_kernel": for_kernel}
    tensors = {key: it.permute(0, 2, 3, 1) for key, it in images.items()}
    tensors |= {key: it.permute(2, 3, 1, 0) for key, it in kernels.items()}
    np.savez(
        folder / "tensors.npz",
        allow_pickle=False,
        **{key: it.contiguous().numpy() for key, it in tensors.items()},
    )
    return ""


def prepare_model(name: str, folder: Path) -> str:
    """With random weights, and statistics that keep the numbers in their usual range."""
    config = transformers.AutoConfig.for_model(CONFIGS[name], num_labels=1000)
    model = transformers.AutoModelForImageClassification.from_config(config)
    image = torch.randn(1, 3, 224, 224)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.randn(4, 3, 224, 224))
        y = model.eval()(image).logits
    np.savez(folder / "tensors.npz", pixel_values=image.numpy(), y=y.numpy())
    for way, form in FORMATS.items():
        run = torch.inference_mode()(copy.deepcopy(model).to(memory_format=form))
        prepared[name, way] = partial(run, image.clone(memory_format=form))
    return str(export(model, {"pixel_values": torch.float32}, [tuple(image.shape)], folder)[0])


def prepare_lora(folder: Path) -> str:
    """Gives the first loss."""
    base = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model = peft.get_peft_model(base, peft.LoraConfig(r=8, lora_alpha=16))
    optimizer = torch.optim.AdamW([it for it in model.parameters() if it.requires_grad], 1e-3)
    tokens = (torch.arange(4 * 64) * 7919 % 40_000).reshape(4, 64)

    def step() -> float:
        loss = model(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.item())

    prepared["lora", "channels_first"] = step
    return str(step())


def microseconds(work: Work, runs: int) -> float:
    if runs > 1:
        work()
    start = time.perf_counter()
    for _ in range(runs):
        work()
    taken = time.perf_counter() - start
    # Its threads spin for a while, and would take a core from the next contender.
    time.sleep(0.25)
    return taken * 1e6 / runs


def answer(request: str) -> str:
    match request.split(" ", 2):
        case ["prepare", "depthwise", folder]:
            return prepare_depthwise(Path(folder))
        case ["prepare", "lora", folder]:
            return prepare_lora(Path(folder))
        case ["prepare", name, folder]:
            return prepare_model(name, Path(folder))
        case ["time", name, rest]:
            way, runs = rest.split()
            return str(microseconds(prepared[name, way], int(runs)))
    raise ValueError(f"no such request: {request}")


torch.manual_seed(0)
transformers.logging.disable_progress_bar()
for line in sys.stdin:
    print(answer(line.strip()), flush=True)
