//! GGUF files that are whole, cut off or lying. `cargo xtask models` tries those of Python's `gguf`.

use exla::Tensor;

use super::tiny::{self, PROMPT, Tiny, answer};
use crate::harness::Invocation;

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

fn entry(key: &str, kind: u32, value: &[u8]) -> Vec<u8> {
    [&string(key), &kind.to_le_bytes()[..], value].concat()
}

fn array(key: &str, kind: u32, items: &[Vec<u8>]) -> Vec<u8> {
    entry(
        key,
        9,
        &[&kind.to_le_bytes()[..], &(items.len() as u64).to_le_bytes(), &items.concat()].concat(),
    )
}

/// The tiny model as Qwen 2, whose rows llama.cpp leaves in their order. Its tokens are letters.
fn file(more: &[Vec<u8>]) -> Vec<u8> {
    let number = |key: &str, value: u32| entry(&format!("qwen2.{key}"), 4, &value.to_le_bytes());
    let letters = Vec::from_iter((0..tiny::VOCABULARY).map(|token| string(&letter(token))));
    let mut entries = vec![
        entry("general.architecture", 8, &string("qwen2")),
        number("context_length", 100),
        number("embedding_length", 32),
        number("feed_forward_length", 40),
        number("block_count", 1),
        number("attention.head_count", 4),
        number("attention.head_count_kv", 2),
        entry("tokenizer.ggml.model", 8, &string("gpt2")),
        entry("tokenizer.ggml.pre", 8, &string("qwen2")),
        array("tokenizer.ggml.tokens", 8, &letters),
        array("tokenizer.ggml.merges", 8, &[]),
    ];
    entries.extend_from_slice(more);
    let names = "output token_embd blk.0.attn_norm blk.0.ffn_down blk.0.ffn_gate blk.0.ffn_up blk.0.ffn_norm \
        blk.0.attn_k blk.0.attn_output blk.0.attn_q blk.0.attn_v output_norm";
    let tensors: Vec<(&str, Tensor)> =
        names.split(' ').zip(tiny::weights().into_values()).collect();
    let counts = [tensors.len() as u64, entries.len() as u64].map(u64::to_le_bytes);
    let mut bytes = [&b"GGUF\x03\0\0\0"[..], &counts.concat(), &entries.concat()].concat();
    let mut data = Vec::new();
    for (name, tensor) in tensors {
        bytes.extend(entry(&format!("{name}.weight"), tensor.spec().rank() as u32, &[]));
        bytes.extend(
            tensor.spec().dims().iter().rev().flat_map(|&size| (size as u64).to_le_bytes()),
        );
        bytes.extend([&[0; 4][..], &(data.len() as u64).to_le_bytes()].concat());
        data.extend(tensor.bytes());
    }
    bytes.resize(bytes.len().next_multiple_of(32), 0);
    [bytes, data].concat()
}

fn letter(token: usize) -> String {
    char::from(b'A' + token as u8).into()
}

fn as_letters(numbers: &str) -> String {
    numbers.split_whitespace().map(|number| letter(number.parse().unwrap())).collect()
}

fn generate(tiny: &Tiny, bytes: &[u8]) -> Invocation {
    tiny.0.exla("generate --model m.gguf --prompt").arg(as_letters(PROMPT)).file("m.gguf", bytes)
}

#[test]
fn a_gguf_file_gives_what_its_folder_does() {
    let tiny = Tiny::new();
    assert_eq!(answer(generate(&tiny, &file(&[]))).0, as_letters(&tiny.text("")));
}

#[test]
fn a_file_that_is_cut_off_or_lies_is_refused() {
    let tiny = Tiny::new();
    let whole = file(&[]);
    for length in [6, 30, 700, 1400, whole.len() - 1] {
        generate(&tiny, &whole[..length]).fails(&["m.gguf", "cut off"]);
    }
    let after = |text: &str| {
        whole.windows(text.len()).position(|it| it == text.as_bytes()).unwrap() + text.len()
    };
    let huge = &(1u64 << 60).to_le_bytes()[..];
    let tensor = after("token_embd.weight");
    for (at, bytes, cause) in [
        (0, &b"PK"[..], "no GGUF file"),
        (4, &[1], "version 1"),
        (8, huge, "the limit is 65536"),
        (24, huge, "cut off"),
        (after("general.architecture"), &[77], "unknown type 77"),
        (after("general.architecture") + 12, b"mamba", "\"mamba\" is not supported"),
        (after("ggml.pre") + 12, b"other", "\"other\" is not supported"),
        (after("ggml.tokens") + 8, huge, "cut off"),
        (after("block_count") + 4, &[2], "model.layers.1"),
        (after("blk.0.attn_q") - 1, b"z", "\"blk.0.attn_z.weight\" is not supported"),
        (tensor, &[9], "9 axes"),
        (tensor + 4, huge, "token_embd"),
        (tensor + 20, &[10], "the type Q2_K is not supported"),
        (tensor + 20, &[12], "no whole number of Q4_K blocks"),
        (tensor + 24, &[0; 8], "overlaps"),
    ] {
        let mut lying = whole.clone();
        lying[at..][..bytes.len()].copy_from_slice(bytes);
        generate(&tiny, &lying).fails(&["m.gguf", cause]);
    }
    generate(&tiny, &file(&[entry("qwen2.expert_count", 0, &[8])]))
        .fails(&["qwen2.expert_count = 8"]);
    generate(&tiny, &file(&[entry("split.count", 0, &[2])])).fails(&["split model"]);
}
