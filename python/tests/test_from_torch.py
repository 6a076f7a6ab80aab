"""Exported modules against PyTorch, with exla's kernels and with their definitions."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from test_protocol import tensor
from torch.nn import functional
from tritonclient.utils import InferenceServerException

from exla_export.from_torch import export


class Function(torch.nn.Module):
    def __init__(self, forward, **parts):
        super().__init__()
        self.function = forward
        self.parts = torch.nn.ModuleDict(parts)
        self.eval()

    def forward(self, **inputs):
        return self.function(**inputs, **self.parts)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(7)


def check(module, inputs, kernels, weights=None, **tolerance):
    types = {name: x.dtype for name, x in inputs.items()}
    shapes = [{name: x.shape for name, x in inputs.items()}]
    (program,) = export(module, types, shapes, ".", weights)
    text = program.read_text()
    assert set(re.findall(r'exla\.kernel = "exla\.(\w+)"', text)) == set(kernels.split())
    Path("definitions.mlir").write_text(text.replace('exla.kernel = "exla.', 'exla.kernel = "no.'))
    save_file({name: x.contiguous() for name, x in inputs.items()}, "inputs.safetensors")

    with torch.no_grad():
        expected = torch.utils._pytree.tree_leaves(module(**inputs))
    files = ["inputs.safetensors", weights or "weights.safetensors"]
    for path in (program, "definitions.mlir"):
        run = ["exla", "run", path, "--input", *files, "--output", "found.safetensors"]
        subprocess.run(run, check=True)
        found = load_file("found.safetensors")
        found = [found[f"arr_{number}"] for number in range(len(found))]
        torch.testing.assert_close(found, expected, **tolerance)


@pytest.mark.parametrize(
    ("dtype", "kernels", "tolerance"),
    [
        (torch.float32, "dense gelu layer_norm", 1e-5),
        (torch.bfloat16, "dense layer_norm", 4e-2),
        (torch.float16, "layer_norm", 5e-3),
        (torch.float64, "", 1e-12),
    ],
)
def test_layers_in_each_type(dtype, kernels, tolerance):
    layers = torch.nn.Sequential(
        torch.nn.Linear(7, 33),
        torch.nn.GELU(),
        torch.nn.LayerNorm(33, eps=0.1),
        torch.nn.Linear(33, 5, bias=False),
        torch.nn.GELU("tanh"),
        torch.nn.LayerNorm([3, 5], elementwise_affine=False),
    )
    torch.nn.init.normal_(layers[2].weight)
    torch.nn.init.normal_(layers[2].bias)
    inputs = {"input": torch.randn(2, 3, 7, dtype=dtype)}
    check(layers.to(dtype).eval(), inputs, kernels, atol=tolerance, rtol=tolerance)


def test_a_max_pool_stays_in_its_type():
    module = Function(lambda x, pool: pool(x), pool=torch.nn.MaxPool2d(3, 2, 1, ceil_mode=True))
    check(module, {"x": torch.randn(2, 3, 8, 8)}, "")
    assert "f64" not in Path("2x3x8x8.mlir").read_text()


def test_attention_with_each_kind_of_mask():
    def forward(q, k, v, seen, bias):
        attend = functional.scaled_dot_product_attention
        shared = k[:, :2], v[:, :2]
        return [
            attend(q, k, v),
            attend(q, k, v, seen),
            attend(q, k, v, bias, scale=0.5),
            attend(q, k, v, bias[0, :, :1]),
            attend(q, k, v, is_causal=True),
            attend(q, *shared, enable_gqa=True),
            attend(q, k[:1], v[:1]),
            attend(q[0, 0], k[0, 0], v[0, 0]),
            attend(torch.stack([q, -q]), k, v, seen),
        ]

    seen = torch.rand(2, 1, 5, 19) < 0.5
    seen[1, 0, 2] = False
    inputs = {
        "q": torch.randn(2, 4, 5, 8),
        "k": torch.randn(2, 4, 19, 8),
        "v": torch.randn(2, 4, 19, 3),
        "seen": seen,
        "bias": torch.randn(4, 5, 19),
    }
    check(Function(forward), inputs, "attend_all")


def test_a_file_is_used_whatever_its_keys_and_types():
    norm = torch.nn.BatchNorm1d(4)
    norm.running_mean.normal_()
    table, head = torch.nn.Embedding(9, 4), torch.nn.Linear(4, 9)
    head.weight = table.weight
    module = Function(
        lambda ids, table, norm, head: head(norm(table(ids))), table=table, norm=norm, head=head
    )
    module.bfloat16().float()
    stored = {
        "old.table.weight": table.weight,
        "old.norm.gamma": norm.weight,
        "old.norm.beta": norm.bias,
        "old.norm.running_mean": norm.running_mean,
        "old.head.bias": head.bias,
        "old.decoy.bias": torch.zeros(4),
    }
    save_file({key: x.bfloat16() for key, x in stored.items()}, "hub.safetensors")
    check(module, {"ids": torch.tensor([8, 0, 3])}, "dense", "hub.safetensors")
    used = set(re.findall(r"checkpoint\['([\w.]+)'\]", Path("3.mlir").read_text()))
    assert used == stored.keys() - {"old.decoy.bias"}

    with torch.no_grad():
        head.bias += 1
    with pytest.raises(ValueError, match="lacks the values of 1 .*head.bias"):
        export(module, {"ids": torch.int64}, [(3,)], "other", "hub.safetensors")


def test_a_decoder_with_a_padded_batch():
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "vocab_size": 50}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=4, num_key_value_heads=2)
    model = transformers.LlamaForCausalLM(config).eval()
    mask = torch.tensor([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])
    inputs = {"input_ids": torch.randint(50, (2, 5)), "attention_mask": mask}
    with pytest.raises(TypeError, match="returns a DynamicCache"):
        check(model, inputs, "")
    model.config.use_cache = False
    check(model, inputs, "dense attend_all")


def test_a_module_in_training_mode_is_refused():
    with pytest.raises(ValueError, match=r"eval\(\)"):
        export(torch.nn.Dropout(), {"input": torch.float32}, [(1,)], ".")


def write_through_a_view(x):
    y = x.clone()
    y.transpose(0, 1).add_(1)
    return y


def test_what_torchax_gets_wrong_is_refused():
    with pytest.raises(ValueError, match="output 0 .* differs from PyTorch's"):
        export(Function(write_through_a_view), {"x": torch.float32}, [(2, 3)], "exported")
    assert not Path("exported").exists()


def test_a_module_that_needs_certain_inputs_takes_an_example():
    module = Function(lambda ids, table: table(ids - 5), table=torch.nn.Embedding(2, 3))
    with pytest.raises(IndexError, match="pass `example`"):
        export(module, {"ids": torch.int64}, [(2,)], ".")
    assert export(module, {"ids": torch.int64}, [(2,)], ".", example={"ids": torch.tensor([6])})


def test_the_habits_of_handwritten_modules():
    def forward(weights, first, again):
        x = again(first(weights)) * first.gain + torch.arange(4)
        return x, x.topk(2).indices, (x > 0).to(torch.uint8).sum(1)

    layer = torch.nn.Linear(4, 4)
    layer.gain = torch.randn(4)
    weight = layer.weight
    check(Function(forward, first=layer, again=layer), {"weights": torch.randn(3, 4)}, "dense")
    assert layer.weight is weight


def test_a_parameter_that_only_training_uses_may_be_missing_from_the_file():
    module = Function(
        lambda x, used, spare: used(x), used=torch.nn.Linear(2, 2), spare=torch.nn.Linear(3, 3)
    )
    save_file(module.parts["used"].state_dict(), "hub.safetensors")
    check(module, {"x": torch.randn(3, 2)}, "dense", "hub.safetensors")


@pytest.mark.parametrize(
    ("lookup", "cause"),
    [
        (lambda ids, table: table(ids), "must be from 0 to 8"),
        (lambda ids, table: table(2 * ids), "an index is outside an embedding"),
    ],
)
def test_a_token_outside_an_embedding_is_refused_for_its_request_alone(serve, lookup, cause):
    module = Function(lookup, table=torch.nn.Embedding(9, 4))
    export(module, {"ids": torch.int64}, [(1, 2), (4, 2)], ".")
    client = serve("*.mlir --const weights.safetensors")

    def embed(*ids):
        return client.infer("model", [tensor("ids", "INT64", np.array([ids]))])

    for outside in (9, -1):
        with pytest.raises(InferenceServerException, match=cause) as refusal:
            embed(0, outside)
        assert refusal.value.status() == "400"
    expected = module(ids=torch.tensor([[0, 4]])).tolist()
    assert embed(0, 4).as_numpy("output_0").tolist() == expected
    assert len(client.get_model_config("model")["output"]) == 1
