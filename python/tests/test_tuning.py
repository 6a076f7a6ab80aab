"""The examples that train, and adapters between exla and PEFT."""

import json
import re
import subprocess
from pathlib import Path
from shutil import copytree, which

import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file
from servers import running

from exla_export.from_torch import export

TEXTS = ["the above notice", "shall be included", "in all copies", "of the Software", "as is"]
TOKENS = [5, 17, 300, 42, 9, 250, 77, 3]


def losses_of(example, *arguments):
    command = [Path(which("exla")).parent / "examples" / example, *arguments]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [float(loss) for loss in re.findall(r"loss (\S+)", printed)]


def exla(*arguments):
    return subprocess.run(
        ["exla", *map(str, arguments)], capture_output=True, text=True, check=False
    )


def assert_exla_agrees(model, adapter):
    """On the likeliest tokens at each place, and so on the logits, but for a constant."""
    base = transformers.AutoModelForCausalLM.from_pretrained(model)
    tokens = torch.tensor([TOKENS])
    with torch.no_grad():
        before = base(tokens).logits[0].log_softmax(-1)
        expected = (
            peft.PeftModel.from_pretrained(base, adapter, torch_device="cpu")(tokens)
            .logits[0]
            .log_softmax(-1)
        )
    assert (before - expected).abs().max() > 0.1
    with running(f"exla serve --model {model} --adapter {adapter}") as server:
        answer = server.client().completions.create(
            model=str(model), prompt=TOKENS, echo=True, max_tokens=0, logprobs=1
        )
    found = answer.choices[0].logprobs
    assert found.token_logprobs[1:] == pytest.approx(
        expected[range(7), TOKENS[1:]].tolist(), abs=1e-4
    )
    best = [max(choices.values()) for choices in found.top_logprobs[1:]]
    assert best == pytest.approx(expected[:-1].max(-1).values.tolist(), abs=1e-4)


def random_adapter(model, folder, **settings):
    torch.manual_seed(0)
    config = peft.LoraConfig(r=4, lora_alpha=6, init_lora_weights=False, **settings)
    base = transformers.AutoModelForCausalLM.from_pretrained(model)
    peft.get_peft_model(base, config).save_pretrained(folder, save_embedding_layers=False)
    return folder


def test_peft_loads_the_adapter_that_the_example_trains(tiny):
    Path("texts.jsonl").write_text(
        "\ufeff" + "".join(json.dumps({"text": text}) + "\r\n" for text in TEXTS)
    )
    losses = losses_of("lora", tiny / "plain", "texts.jsonl", "tuned", "30")
    assert sum(losses[-6:]) < 0.8 * sum(losses[:6])
    assert_exla_agrees(tiny / "plain", "tuned")

    # What PEFT makes of the files is what was trained: the last steps have no rate to speak of.
    base = transformers.AutoModelForCausalLM.from_pretrained(tiny / "plain")
    model = peft.PeftModel.from_pretrained(base, "tuned", torch_device="cpu")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny / "plain")
    each = [tokenizer(text + "<|im_end|>", return_tensors="pt").input_ids for text in TEXTS]
    alone = [model(tokens, labels=tokens).loss.item() for tokens in each]
    assert min(abs(loss - losses[-1]) for loss in alone) < 2e-4


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
def test_adapters_of_peft_load(tiny):
    assert_exla_agrees(tiny / "plain", random_adapter(tiny / "plain", "scaled", use_rslora=True))
    config = transformers.GPT2Config(
        vocab_size=400, n_embd=32, n_layer=1, n_head=2, initializer_range=0.3, eos_token_id=1
    )
    transformers.GPT2LMHeadModel(config).save_pretrained(copytree(tiny / "plain", "gpt2"))
    assert_exla_agrees("gpt2", random_adapter("gpt2", "all", target_modules="all-linear"))


def test_generate_takes_an_adapter_and_a_profile(tiny):
    generate = ["generate", "--model", tiny / "plain", "--prompt", "the above"]
    tuned = exla(
        *generate, "--adapter", random_adapter(tiny / "plain", "adapter"), "--profile", "p.json"
    )
    assert tuned.returncode == 0
    assert tuned.stdout != exla(*generate).stdout
    assert "families/llama.rs" in tuned.stderr
    assert any(
        event["name"] == "exla.linears"
        for event in json.loads(Path("p.json").read_text())["traceEvents"]
    )


def test_an_adapter_that_would_not_be_whole_is_refused(tiny):
    model = tiny / "plain"
    for settings, cause in [
        ({"use_dora": True}, "use_dora"),
        ({"target_modules": ["q_proj", "lm_head"]}, "lm_head.lora_A"),
    ]:
        ended = exla(
            "chat", "--model", model, "--adapter", random_adapter(model, cause, **settings)
        )
        assert (ended.returncode, cause in ended.stderr) == (1, True), ended.stderr
    ended = exla(
        "serve", "--model", tiny / "embedder", "--adapter", "use_dora", "--listen", "127.0.0.1:0"
    )
    assert "exactly one language model" in ended.stderr


def test_an_exported_resnet_learns_as_in_pytorch():
    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[16], depths=[1], num_labels=3
    )
    model = transformers.ResNetForImageClassification(config).eval()
    [program] = export(model, {"pixel_values": torch.float32}, [(8, 3, 16, 16)], "resnet")
    labels = torch.arange(6) % 3
    images = torch.randn(6, 3, 16, 16) + labels.reshape(6, 1, 1, 1)
    np.savez("data.npz", images=images, labels=labels)
    losses = losses_of(
        "finetune", program, "resnet/weights.safetensors", "data.npz", "tuned.safetensors", "20"
    )

    groups = [
        {
            "params": [it for it in model.parameters() if (it.ndim > 1) == decays],
            "weight_decay": 0.01 * decays,
        }
        for decays in (False, True)
    ]
    optimizer = torch.optim.AdamW(groups, 1e-3)
    schedule = transformers.get_cosine_schedule_with_warmup(optimizer, 2, 20)
    for found in losses:
        loss = model(images, labels=labels).loss
        assert found == pytest.approx(loss.item(), abs=1e-3)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for step in (optimizer.step, schedule.step, optimizer.zero_grad):
            step()
    assert len(losses) == 20
    assert losses[-1] < losses[0] - 0.05
    for key, tuned in load_file("tuned.safetensors").items():
        torch.testing.assert_close(tuned, model.state_dict()[key], atol=2e-3, rtol=0)
