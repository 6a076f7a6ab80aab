"""Writes models and random blocks with Python's `gguf`, under the names that it gives things."""

import gguf
import numpy as np
import torch
from gguf import GGMLQuantizationType as Type
from safetensors.numpy import save_file

# Where a block has its `f16` factors, and how large its integers get.
BLOCKS = {
    Type.Q4_0: ([0], 8),
    Type.Q4_1: ([0, 2], 16),
    Type.Q5_0: ([0], 16),
    Type.Q5_1: ([0, 2], 32),
    Type.Q8_0: ([0], 128),
    Type.Q4_K: ([0, 2], 500),
    Type.Q5_K: ([0, 2], 1000),
    Type.Q6_K: ([208], 2000),
}
RANDOM = np.random.default_rng(0)


def random_blocks(kind, rows, width):
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = RANDOM.integers(0, 256, (rows, width // weights, size), np.uint8)
    places, reach = BLOCKS[kind]
    for place in places:
        factors = RANDOM.uniform(-0.2, 0.2, (*blocks.shape[:2], 1)) / reach
        blocks[..., place : place + 2] = factors.astype(np.float16).view(np.uint8)
    return blocks


def write_blocks(path):
    tensors = {}
    for kind in BLOCKS:
        blocks = random_blocks(kind, 9, 512)
        tensors[f"{kind.name}.0"] = blocks
        tensors[f"{kind.name}.1"] = gguf.dequantize(blocks.reshape(9, -1), kind)
    save_file(tensors, path)


def write(path, model, tokenizer, template, in_blocks):
    """With `in_blocks`, the matrices get each type in turn, and the model the values of those."""
    config = model.config
    name = config.model_type.removesuffix("_text")
    writer = gguf.GGUFWriter(path, name)
    describe_model(writer, model)
    describe_tokenizer(writer, tokenizer, template)
    architecture = next(key for key, value in gguf.MODEL_ARCH_NAMES.items() if value == name)
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    kinds = [*BLOCKS, Type.F16, Type.BF16] * 2
    for key, parameter in model.named_parameters():
        values = parameter.numpy()
        order = np.arange(len(values))
        if name == "llama" and ("q_proj" in key or "k_proj" in key):
            order = order.reshape(-1, 2, config.head_dim // 2).swapaxes(1, 2).ravel()
        stored, kind = values[order], Type.F32
        if name == "gemma3" and key.endswith("norm.weight"):
            stored = stored + 1
        if name == "gpt2" and ".h." in key:
            stored = np.ascontiguousarray(stored.T)
        if in_blocks and values.ndim == 2:
            kind = kinds.pop()
            if kind in BLOCKS:
                stored = random_blocks(kind, *values.shape).reshape(len(values), -1)
            else:
                stored = gguf.quantize(stored, kind)
            parameter[order] = torch.from_numpy(gguf.dequantize(stored, kind))
        writer.add_tensor(names.get_name(key, [".weight", ".bias"]), stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def describe_model(writer, model):
    config = model.config
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    if config.model_type == "gpt2":
        writer.add_feed_forward_length(4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
        return
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    if config.model_type == "gemma3_text":
        writer.add_sliding_window(config.sliding_window)
        writer.add_final_logit_softcapping(config.final_logit_softcapping)
    rope = config.rope_parameters.get("full_attention", config.rope_parameters)
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] == "llama3":
        plain = rope["rope_theta"] ** -(np.arange(0, config.head_dim, 2) / config.head_dim)
        factors = plain / model.model.rotary_emb.inv_freq.numpy()
        writer.add_tensor("rope_freqs.weight", factors.astype(np.float32))
    elif rope["rope_type"] != "default":
        writer.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        writer.add_rope_scaling_factor(rope["factor"])
    if rope["rope_type"] == "yarn":
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])


def describe_tokenizer(writer, tokenizer, template):
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    types = [gguf.TokenType.NORMAL] * len(tokens)
    types[:4] = [gguf.TokenType.UNKNOWN] + [gguf.TokenType.CONTROL] * 3
    if tokenizer["model"]["byte_fallback"]:
        types[4:260] = [gguf.TokenType.BYTE] * 256
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(number) for number in range(len(tokens))])
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("gpt-2")
        writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_pad_token_id(3)
    writer.add_chat_template(template)
