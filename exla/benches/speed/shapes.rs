//! The shapes of SmolLM2-135M and of GPT-2, for work that needs no trained weights.

use exla::nn::{Linear, Rotary, WeightFormat};
use exla::prelude::*;

use crate::models::conversation::Sizes;
use crate::models::gpt2::{Block, Gpt2, Norm};
use crate::models::llama::{Layer, Llama};
use crate::models::llama_files::Config;

pub const SMOLLM2: Sizes =
    Sizes { layers: 30, key_heads: 3, head_width: 64, context: 8192, vocabulary: 49_152 };
pub const DISTILGPT2: Sizes =
    Sizes { layers: 6, key_heads: 12, head_width: 64, context: 1024, vocabulary: 50_257 };

pub fn llama(format: WeightFormat, layers: usize) -> Llama<Typespec> {
    const WIDTH: usize = 576;
    const INNER: usize = 1536;
    let layer = |_| Layer {
        attention_norm: f32s([WIDTH]),
        query_key_value: linear(format, WIDTH + 2 * 3 * 64, WIDTH),
        output: linear(format, WIDTH, WIDTH),
        mlp_norm: f32s([WIDTH]),
        gate_up: linear(format, 2 * INNER, WIDTH),
        down: linear(format, WIDTH, INNER),
    };
    Llama {
        config: Config { heads: 9, head_width: 64, epsilon: 1e-5, rotary: Rotary::new(64, 1e5) },
        embedding: linear(format, SMOLLM2.vocabulary, WIDTH),
        layers: (0..layers).map(layer).collect(),
        norm: f32s([WIDTH]),
        head: None,
    }
}

pub fn gpt2(format: WeightFormat, layers: usize) -> Gpt2<Typespec> {
    const WIDTH: usize = 768;
    let norm = || Norm { weight: f32s([WIDTH]), bias: f32s([WIDTH]) };
    let biased = |outputs, inputs| linear(format, outputs, inputs).with_bias(f32s([outputs]));
    let block = |_| Block {
        ln_1: norm(),
        c_attn: biased(3 * WIDTH, WIDTH),
        attn_proj: biased(WIDTH, WIDTH),
        ln_2: norm(),
        c_fc: biased(4 * WIDTH, WIDTH),
        mlp_proj: biased(WIDTH, 4 * WIDTH),
    };
    Gpt2 {
        heads: 12,
        epsilon: 1e-5,
        wte: linear(format, DISTILGPT2.vocabulary, WIDTH),
        wpe: linear(format, DISTILGPT2.context, WIDTH),
        h: (0..layers).map(block).collect(),
        ln_f: norm(),
    }
}

fn linear(format: WeightFormat, outputs: usize, inputs: usize) -> Linear<Typespec> {
    let stored = Linear::new(Tensor::zeros(f32s([1, inputs])).expect("a row fits the memory"));
    let row = stored.stored_as(format).expect("zeros fit any format");
    row.map_leaves(|part: Tensor| {
        Typespec::new(part.spec().element(), [outputs, part.spec().dims()[1]])
    })
}

fn f32s<const RANK: usize>(dims: [usize; RANK]) -> Typespec {
    Typespec::of::<f32>(dims)
}
