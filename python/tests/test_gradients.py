"""Gradients of exported programs inside a trace, against JAX's and PyTorch's own."""

import re
import subprocess
from pathlib import Path
from shutil import which

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import transformers
from jax import lax
from safetensors.torch import load_file
from test_protocol import tensor

from exla_export import from_jax, from_torch

RANDOM = np.random.default_rng(0)


def noise(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def recurrent(x, w):
    def cell(h, row):
        h = jnp.tanh(h @ w + row)
        return h, h

    forward = lax.scan(cell, x[0], x)[1]
    return forward * lax.scan(cell, x[1], x, reverse=True)[1]


def branching(x, w):
    x = lax.fori_loop(1, 3, lambda i, x: x * w[i + 1] + w[3 - i], x)
    x = lax.fori_loop(0, 3, lambda i, x: jnp.sin(x) * w[i], x)
    return lax.cond(x.sum() > 0, jnp.arcsinh, jnp.cosh, x) + lax.switch(1, [jnp.exp, jnp.sinh], x)


def indexing(x, w):
    rows = jnp.array([2, 0, 2])
    gathered = jnp.take_along_axis(x, jnp.argsort(x), 1)[rows] * w[rows]
    return x.at[rows].add(gathered).at[1].max(w[0]).cumsum(0) + lax.top_k(w, 1)[0].sum()


def kinks(x, w):
    zeros = x * (x > 0)
    return jax.nn.relu(x - lax.stop_gradient(x - zeros)) + jax.nn.softmax(
        x @ w
    ) * lax.stop_gradient(x)


def ties(x, w):
    zeros = x - lax.stop_gradient(x)
    return jax.nn.softplus(zeros) + jax.nn.log_sigmoid(zeros @ w) + jnp.logaddexp(zeros, 0 * x)


def convolutions(x, w):
    image = jnp.tile(x, (8, 4)).reshape(2, 8, 8, 5) * jnp.linspace(0, 1, 640).reshape(2, 8, 8, 5)
    y = lax.conv_general_dilated(
        image, w.reshape(8, 1, 2, 1), (1, 2), "SAME", feature_group_count=8
    )
    y = lax.conv_general_dilated(y, w.reshape(1, 8, 1, 2), (1, 1), "SAME")
    return lax.reduce_window(y, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 1), "VALID")


@jax.custom_vjp
def rounded(x):
    return jnp.round(x)


rounded.defvjp(lambda x: (rounded(x), None), lambda _, gradient: (gradient,))


@jax.custom_vjp
def clipped_product(x, w, steps):
    return x @ w, steps + 1, jnp.sqrt(x * x)


def clipped_gradients(residuals, gradients):
    x, w = residuals
    for_x = gradients[0] @ w.T + gradients[2] * np.arange(20, dtype=np.float32).reshape(5, 4)
    return for_x.clip(-1, 1), x.T @ gradients[0] / 2, None


clipped_product.defvjp(lambda x, w, n: (clipped_product(x, w, n), (x, w)), clipped_gradients)


step = jax.custom_jvp(jnp.sign)
step.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(x))


def own_rules(x, w):
    # As it is written, the root has no finite slope at these zeros.
    product, steps, size = clipped_product(x * (x > 0), w, 1)
    spikes = lax.scan(lambda h, row: (h + step(row - h), h), x[0], x)[1]
    reverse = jax.custom_gradient(lambda x: (x, jnp.negative))
    return jax.jit(rounded)(reverse(product)) * steps + size + spikes + jax.vmap(rounded)(x)


def save_case(program, inputs, outputs, cotangents, gradients):
    folder = program.parent
    program.rename(folder / "program.mlir")
    np.savez(folder / "inputs.npz", **inputs)
    for name, arrays in {
        "expected": outputs,
        "cotangents": cotangents,
        "gradients": gradients,
    }.items():
        np.savez(folder / f"{name}.npz", *arrays)


def run_conformance():
    command = ["conformance", "--exla", which("exla"), "--plugin", "cpu", "cases"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def conform(count):
    ended = run_conformance()
    assert ended.returncode == 0, ended.stdout[:3000]
    assert f"inside a trace: {count} passed" in ended.stdout


def test_jax_gives_the_same_gradients():
    functions = [recurrent, branching, indexing, kinks, ties, convolutions, own_rules]
    for function in functions:
        inputs = {"x": noise(5, 4), "w": noise(4, 4)}
        shapes = {name: value.shape for name, value in inputs.items()}
        [program] = from_jax.export(
            function, dict.fromkeys(inputs, np.float32), [shapes], Path("cases", function.__name__)
        )
        y, pull_back = jax.vjp(function, *inputs.values())
        cotangent = noise(*y.shape)
        save_case(program, inputs, [y], [cotangent], pull_back(cotangent))
    conform(len(functions))


@jax.custom_jvp
def stairs(x):
    return jnp.round(jnp.exp(x))


stairs.defjvps(lambda tangent, _, x: tangent * (stairs(x) + lax.stop_gradient(x)))


def test_jax_gives_the_same_second_derivatives():
    def function(x):
        return stairs(x) * jax.nn.relu(x) + jax.nn.softplus(x)

    x, cotangent = noise(2, 8)
    [program] = from_jax.export(function, {"x": np.float32}, [x.shape], "cases/stairs")
    slope = jax.grad(lambda x: function(x) @ cotangent)
    save_case(program, {"x": x}, [function(x)], [cotangent], [slope(x)])
    np.savez(program.with_name("second_gradients.npz"), jax.grad(lambda x: slope(x).sum())(x))
    conform(1)


def test_a_rule_inside_a_reducer_does_not_stop_a_trace():
    def function(x):
        return lax.reduce(x, -jnp.inf, jnp.logaddexp, [1])

    x = noise(2, 8)
    [program] = from_jax.export(function, {"x": np.float32}, [x.shape], "cases/reducer")
    save_case(program, {"x": x}, [function(x)], [], [])
    program.with_name("gradients.npz").unlink()
    conform(1)


class Detached(torch.nn.Linear):
    def forward(self, pixel_values):
        y = super().forward(pixel_values)
        return torch.relu(y - y.detach()) + y * y.detach()


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return -ctx.factor * gradient, None


class Quantized(torch.autograd.Function):
    @staticmethod
    def forward(x, shift, levels=4):
        return (x * levels).round() / levels + shift, x.abs()

    @staticmethod
    def setup_context(ctx, inputs, outputs):
        ctx.save_for_backward(inputs[0])
        ctx.mark_non_differentiable(outputs[1])

    @staticmethod
    def backward(ctx, gradient, _):
        [x] = ctx.saved_tensors
        return gradient * (x.abs() < 1), gradient, None


class DoubledInPlace(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 5


class OwnRules(torch.nn.Linear):
    def forward(self, pixel_values):
        y = super().forward(Reversed.apply(pixel_values, 0.5))
        quantized, size = Quantized.apply(y, self.bias)
        product = product_of(quantized, y) * size
        DoubledInPlace.apply(product)
        return product


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return (a * b).round()

    @staticmethod
    def backward(ctx, gradient):
        a, b = ctx.saved_tensors
        return product_of(gradient, b), product_of(gradient, a)


product_of = Product.apply


def test_pytorch_gives_the_same_gradients():
    torch.manual_seed(0)
    sizes = {"hidden_sizes": [8, 16], "depths": [1, 1], "initializer_range": 0.2}
    vit = transformers.ViTConfig(
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        image_size=16,
        patch_size=8,
        initializer_range=0.2,
    )
    models = {
        "resnet": transformers.ResNetForImageClassification(
            transformers.ResNetConfig(embedding_size=8, **sizes)
        ),
        "convnext": transformers.ConvNextForImageClassification(
            transformers.ConvNextConfig(num_stages=2, layer_scale_init_value=0.5, **sizes)
        ),
        "vit": transformers.ViTForImageClassification(vit),
        "detached": Detached(16, 3),
        "own_rules": OwnRules(16, 3),
    }
    for name, model in models.items():
        x = torch.randn(2, 3, 16, 16, requires_grad=True)
        [program] = from_torch.export(
            model.eval(), {"pixel_values": torch.float32}, [x.shape], Path("cases", name)
        )
        weights = load_file(program.with_name("weights.safetensors"))
        state = {
            key: weights[key].requires_grad_()
            for key in sorted(weights)
            if weights[key].is_floating_point()
        }
        # PyTorch has no gradient for a batch norm's statistics, so they get a plain formula.
        for norm in model.modules():
            if isinstance(norm, torch.nn.BatchNorm2d):
                norm.forward = lambda x, norm=norm: plain_batch_norm(norm, x)
        y = torch.func.functional_call(model, state, x)
        y = getattr(y, "logits", y)
        cotangent = torch.randn_like(y)
        gradients = torch.autograd.grad(y, [x, *state.values()], cotangent)
        inputs = {key: value.detach() for key, value in ({"pixel_values": x} | weights).items()}
        save_case(program, inputs, [y.detach()], [cotangent], gradients)
    conform(len(models))


def plain_batch_norm(norm, x):
    normalized = (x.movedim(1, -1) - norm.running_mean) / (norm.running_var + norm.eps).sqrt()
    return (normalized * norm.weight + norm.bias).movedim(-1, 1)


def test_a_rule_that_sums_over_rows_does_not_stop_serving(serve):
    model = OwnRules(4, 3).eval()
    from_torch.export(model, {"pixel_values": torch.float32}, [(4, 4)], "model")
    client = serve("model/4x4.mlir --name model --inputs 1 --const model/weights.safetensors")
    x = noise(2, 4)
    found = client.infer("model", [tensor("pixel_values", "FP32", x)])
    [output] = found.get_response()["outputs"]
    expected = model(torch.from_numpy(x)).detach()
    np.testing.assert_allclose(found.as_numpy(output["name"]), expected, atol=1e-5)


class ForwardOnly(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.round()


class Rounded(torch.nn.Linear):
    def forward(self, x):
        return ForwardOnly.apply(super().forward(x))


def assert_no_rule():
    report = run_conformance().stdout
    assert re.search(r"a rule of its own for this derivative.*test_gradients.py:\d+", report)


def test_a_function_without_its_rule_is_traced_and_has_no_gradient():
    model, x = Rounded(4, 3).eval(), torch.randn(2, 4)
    with pytest.warns(UserWarning, match="no gradient through ForwardOnly"):
        [program] = from_torch.export(model, {"x": torch.float32}, [x.shape], "cases/rounded")
    inputs = {"x": x} | load_file(program.with_name("weights.safetensors"))
    save_case(program, inputs, [model(x).detach()], [noise(2, 3)], [])
    assert_no_rule()
    program.with_name("gradients.npz").unlink()
    conform(1)


def test_a_rule_that_tracing_lacks_stops_only_a_gradient():
    function = jax.custom_gradient(lambda x: (x + 1, lambda g: g * x.at[jnp.arange(2)].mul(2)))
    x = noise(4)
    [program] = from_jax.export(lambda x: function(x), {"x": np.float32}, [x.shape], "cases/mul")
    save_case(program, {"x": x}, [x + 1], [x], [])
    assert_no_rule()
    program.with_name("gradients.npz").unlink()
    conform(1)


class Squared(torch.nn.Module):
    def forward(self, x):
        return product_of(x, x)


def test_an_autograd_function_has_no_second_derivative():
    x = torch.randn(4)
    [program] = from_torch.export(Squared().eval(), {"x": torch.float32}, [x.shape], "cases/square")
    save_case(program, {"x": x}, [(x * x).round()], [torch.ones(4)], [2 * x.round()])
    conform(1)
    np.savez(program.with_name("second_gradients.npz"))
    assert_no_rule()
