"""Writes a Llama in llama.cpp's format, in bf16: `python to_gguf.py MODEL_FOLDER OUTPUT [--1b]`.

With `--1b`, it has random weights in the shape of Llama 3.2 1B, and the folder's tokenizer.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from gguf import MODEL_ARCH, GGMLQuantizationType, GGUFWriter, TokenType, get_tensor_name_map
from numpy.typing import NDArray
from safetensors import safe_open

Weights = Iterator[tuple[str, NDArray[np.float32]]]

LLAMA_3_2_1B = {
    "vocab_size": 128_256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
}


def describe_model(writer: GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_bos_token_id(config["bos_token_id"])


def describe_tokenizer(writer: GGUFWriter, tokenizer: dict[str, Any], size: int) -> None:
    by_number = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    types = [TokenType.NORMAL] * size
    for added in tokenizer["added_tokens"]:
        types[added["id"]] = TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_add_bos_token(False)
    writer.add_token_list([by_number.get(number, f"<unused{number}>") for number in range(size)])
    writer.add_token_types(types)
    writer.add_token_merges(tokenizer["model"]["merges"])


def pair_neighbours(weight: NDArray[np.float32], width: int) -> NDArray[np.float32]:
    """Reorders each head's rows, since llama.cpp turns neighbours together and the hub halves."""
    order = [row + half for row in range(width // 2) for half in (0, width // 2)]
    heads = range(0, len(weight), width)
    return weight[[head + row for head in heads for row in order]]


def stored_weights(folder: Path) -> Weights:
    with safe_open(folder / "model.safetensors", framework="numpy") as checkpoint:
        for key in checkpoint.keys():  # noqa: SIM118  # It is no dict.
            yield key.removesuffix(".weight"), checkpoint.get_tensor(key).astype(np.float32)


def random_weights(config: dict[str, Any]) -> Weights:
    width, inner = config["hidden_size"], config["intermediate_size"]
    keys = width // config["num_attention_heads"] * config["num_key_value_heads"]
    shapes = {"model.embed_tokens": [config["vocab_size"], width], "model.norm": [width]}
    of_layer = {
        "input_layernorm": [width],
        "self_attn.q_proj": [width, width],
        "self_attn.k_proj": [keys, width],
        "self_attn.v_proj": [keys, width],
        "self_attn.o_proj": [width, width],
        "post_attention_layernorm": [width],
        "mlp.gate_proj": [inner, width],
        "mlp.up_proj": [inner, width],
        "mlp.down_proj": [width, inner],
    }
    for layer in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in of_layer.items()}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = random.random(shape, np.float32)
        yield name, values + 0.5 if len(shape) == 1 else (values - 0.5) / 16


def main(folder: Path, output: Path, is_random: bool) -> None:
    config = json.loads((folder / "config.json").read_bytes()) | (LLAMA_3_2_1B if is_random else {})
    writer = GGUFWriter(output, "llama")
    describe_model(writer, config)
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    describe_tokenizer(writer, tokenizer, config["vocab_size"])
    writer.add_chat_template(
        json.loads((folder / "tokenizer_config.json").read_bytes())["chat_template"]
    )

    names = get_tensor_name_map(MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_width = config["hidden_size"] // config["num_attention_heads"]
    for key, weight in random_weights(config) if is_random else stored_weights(folder):
        name = f"{names.get_name(key)}.weight"
        if key.endswith(("q_proj", "k_proj")):
            weight = pair_neighbours(weight, head_width)
        if weight.ndim == 1:
            writer.add_tensor(name, weight)
        else:
            bits = weight.astype(ml_dtypes.bfloat16).view(np.uint8)
            writer.add_tensor(name, bits, raw_dtype=GGMLQuantizationType.BF16)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), "--1b" in sys.argv)
