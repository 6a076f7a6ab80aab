"""Prompts' tokens and greedy answers from transformers."""

import json

import ggufs
import torch
from samples import AWKWARD, PROSE, random_model
from tokenizers import ByteLevelBPETokenizer, Tokenizer, decoders, models, normalizers
from tokenizers import pre_tokenizers as pre
from tokenizers.processors import TemplateProcessing
from tokenizers.trainers import BpeTrainer
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

NEW_TOKENS = 12
SPECIAL = ["<unk>", "<s>", "</s>", "<pad>"]
SMALL = {
    "vocab_size": 768,
    "hidden_size": 72,
    "intermediate_size": 100,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
FIRST_CONTEXT = {"original_max_position_embeddings": 128, "factor": 4.0, "rope_theta": 5e4}
LLAMA_3 = FIRST_CONTEXT | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = FIRST_CONTEXT | {"rope_type": "yarn"}
LINEAR = {"rope_type": "linear", "rope_theta": 1e4, "factor": 2.0}
WINDOW = {"use_sliding_window": True, "sliding_window": 21, "max_window_layers": 1}
GEMMA = SMALL | {
    "num_hidden_layers": 6,
    "head_dim": 16,
    "query_pre_attn_scalar": 16,
    "sliding_window": 33,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}
WIDE = {"hidden_size": 256, "num_attention_heads": 4, "intermediate_size": 256}
GPT_2 = {"vocab_size": 768, "n_embd": 72, "n_layer": 2, "n_head": 6}
# The type, the settings, the tokenizer, and whether it is also tried as GGUF.
RANDOM_MODELS = {
    "Llama 2": ("llama", SMALL | {"attention_bias": True, "mlp_bias": True}, "pieces", True),
    "Llama 3": ("llama", SMALL | {"head_dim": 20, "rope_parameters": LLAMA_3}, "bytes", True),
    "Llama in blocks": ("llama", SMALL | WIDE | {"rope_parameters": LINEAR}, "bytes", True),
    "Mistral": ("mistral", SMALL | {"sliding_window": 40}, "pieces", False),
    "Qwen 2": ("qwen2", SMALL | WINDOW | {"tie_word_embeddings": True}, "bytes", False),
    "Qwen 3": ("qwen3", SMALL | {"head_dim": 32, "rope_parameters": YARN}, "bytes", True),
    "Gemma 3": ("gemma3_text", GEMMA | {"final_logit_softcapping": 5.0}, "bytes", True),
    "GPT-2": ("gpt2", GPT_2, "bytes", True),
}
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FROM_THE_HUB = {
    "pack": [],
    "usual": [SMOL],
    "all": [SMOL, "HuggingFaceTB/SmolLM2-360M-Instruct", "distilbert/distilgpt2"],
}
TEMPLATE = """{{ bos_token }}
{% if tools is iterable and tools | length > 0 %}{{ tools | tojson }}{% endif %}
{% for message in messages %}
  {% if message.role == "assistant" %}
    {%- generation %}{{ message.content.strip() + eos_token }}{% endgeneration -%}
  {% else %}
{{ message | tojson }} {{ [message.content, {}, 1.5, true, none] | tojson(indent=2, ensure_ascii=true) }}
  {% endif %}
{% endfor %}
{% if tools is none and add_generation_prompt %}{{ pad_token }}A:{% endif %}
"""
CHAT = [
    {"role": "system", "content": "Be <brief> & 'kind'."},
    {"role": "user", "content": "What is {{ 2 + 2 }}? 🐈"},
    {"role": "assistant", "content": " Four. "},
    {"role": "user", "content": "Why?"},
]


def on_bytes():
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([PROSE], 768, special_tokens=SPECIAL, show_progress=False)
    return json.loads(tokenizer.to_str())


def in_pieces():
    """As the first conversions of Llama 2 have it, which transformers changes as it loads them."""
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre.Metaspace()
    first = SPECIAL + [f"<0x{byte:02X}>" for byte in range(256)]
    trainer = BpeTrainer(vocab_size=768, special_tokens=first, show_progress=False)
    trained.train_from_iterator([PROSE], trainer)
    learnt = json.loads(trained.to_str())["model"]
    merges = [tuple(pair) for pair in learnt["merges"]]
    tokenizer = Tokenizer(models.BPE(learnt["vocab"], merges, byte_fallback=True))
    tokenizer.add_special_tokens(SPECIAL)
    spaces = normalizers.Replace(" ", "▁")
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), spaces])
    stages = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(stages)
    tokenizer.post_processor = TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return json.loads(tokenizer.to_str())


def save_tokenizer(folder, kind, described):
    name = "LlamaTokenizer" if kind == "pieces" else "PreTrainedTokenizerFast"
    named = dict(zip(["unk_token", "bos_token", "eos_token", "pad_token"], SPECIAL, strict=True))
    config = {"tokenizer_class": name, "legacy": False, "chat_template": TEMPLATE}
    (folder / "tokenizer.json").write_text(json.dumps(described))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "special_tokens_map.json").write_text(json.dumps(named))


def answered(model, tokenizer, tokens, count):
    settings = GenerationConfig(max_new_tokens=count, output_logits=True, do_sample=False)
    made = model.generate(torch.tensor([tokens]), settings, return_dict_in_generate=True)
    answer = made.sequences[0, len(tokens) :].tolist()
    logprobs = [logits.log_softmax(-1).max().item() for logits in made.logits]
    before, whole = tokenizer.decode([tokens, tokens + answer], skip_special_tokens=True)
    text = whole.removeprefix(before) if whole.startswith(before) else "\ufffd"
    return {"tokens": tokens, "answer": answer, "logprobs": logprobs, "answer_text": text}


def case(name, model, tokenizer, texts=AWKWARD, has_chat=True):
    prompts = []
    for text in [*texts, PROSE[:900]]:
        prompts.append(
            {"text": text} | answered(model, tokenizer, tokenizer.encode(text), NEW_TOKENS)
        )
    if has_chat and tokenizer.chat_template:
        tokens = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True)["input_ids"]
        prompts.append({"messages": CHAT} | answered(model, tokenizer, tokens, NEW_TOKENS))
    return {"model": str(name), "prompts": prompts}


def cases(scratch, extent):
    tokenizers = {"bytes": on_bytes(), "pieces": in_pieces()}
    for name, (kind, settings, tokenizer_kind, is_gguf_too) in RANDOM_MODELS.items():
        folder = scratch / name
        model = random_model(AutoModelForCausalLM, kind, settings)
        folder.mkdir()
        save_tokenizer(folder, tokenizer_kind, tokenizers[tokenizer_kind])
        tokenizer = AutoTokenizer.from_pretrained(folder)
        if name != "Llama in blocks":
            model.save_pretrained(folder, max_shard_size="200KB")
            yield case(folder.name, model, tokenizer)
        if is_gguf_too:
            file = scratch / f"{name}.gguf"
            ggufs.write(
                file, model, tokenizers[tokenizer_kind], TEMPLATE, name == "Llama in blocks"
            )
            # SentencePiece, which a GGUF file stands for, puts a space after each control token.
            is_alike = tokenizer_kind == "bytes"
            texts = AWKWARD if is_alike else AWKWARD[::2]
            yield case(file.name, model, tokenizer, texts, is_alike)

    for name in FROM_THE_HUB[extent]:
        model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        yield case(name, model, AutoTokenizer.from_pretrained(name))
