//! The shapes of Llama 3.2 1B and Llama 3 8B with random `bf16` weights, beside PyTorch with CUDA graphs.
//!
//! The prompts of a round have 2,048 tokens in all, so that few programs have to be compiled.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use exla::nn::{PAGE_TOKENS, WeightFormat};
use exla::prelude::*;
use exla_models::engine::Weights;
use exla_models::families::Llama;
use exla_models::{Checkpoint, Decoder, Engine, LoadOptions, Sampling};
use serde::Serialize;
use serde_json::json;

use crate::harness::{Bench, take_turns};
use crate::language::{first_token, ids};
use crate::language_shape::has_package;
use crate::peer::Peer;

const ROUNDS: usize = 5;
const PROMPT_TOKENS: usize = 2048;
const NEW_TOKENS: usize = 32;
const CONVERSATIONS: [usize; 3] = [1, 16, 128];
/// In bytes per microsecond, as NVIDIA rates them.
const BANDWIDTHS: [(&str, f64); 2] = [("H100 80GB HBM3", 3.35e6), ("H200", 4.8e6)];

/// PyTorch's script takes this as JSON.
#[derive(Clone, Copy, Serialize)]
struct Shape {
    layers: usize,
    heads: usize,
    key_heads: usize,
    head_width: usize,
    inner: usize,
    vocabulary: usize,
    context: usize,
}

const SMALL: Shape = Shape {
    layers: 16,
    heads: 32,
    key_heads: 8,
    head_width: 64,
    inner: 8192,
    vocabulary: 128_256,
    context: 1 << 17,
};
const LARGE: Shape = Shape { layers: 32, head_width: 128, inner: 14_336, context: 8192, ..SMALL };
/// What a CPU takes in their place, to try this row.
const MINIATURE: Shape = Shape {
    layers: 2,
    heads: 4,
    key_heads: 2,
    head_width: 16,
    inner: 128,
    vocabulary: 512,
    context: 8192,
};

pub fn small(bench: &mut Bench) -> Result<()> {
    race(bench, "1b", SMALL)
}

pub fn large(bench: &mut Bench) -> Result<()> {
    race(bench, "8b", LARGE)
}

fn race(bench: &mut Bench, name: &str, shape: Shape) -> Result<()> {
    let (name, shape) = if bench.is_cpu() { ("miniature", MINIATURE) } else { (name, shape) };
    let mut torch = start_torch(bench, shape)?;
    let (engine, weight_bytes) = start_engine(&bench.client, shape)?;
    let mut subject =
        Subject { engine, vocabulary: shape.vocabulary, prompts: 0, agreements: Vec::new() };
    let contenders = 1 + usize::from(torch.is_some());
    let mut ask_torch = |request: String| -> Result<Vec<(&'static str, f64)>> {
        Ok(vec![("torch", torch.as_mut().context("it was started")?.ask(&request)?.parse()?)])
    };

    for count in CONVERSATIONS {
        let length = PROMPT_TOKENS / count;
        let samples = take_turns(bench.rounds(ROUNDS), contenders, |turn| match turn {
            0 => Ok(vec![("exla", subject.time_step(count)?)]),
            _ => ask_torch(format!("decode {count} {length} {NEW_TOKENS}")),
        })?;
        let samples = bench.record_samples(&format!("step_{name}_{count}"), samples);
        let step = samples.faster(1.0, "torch").get("exla");
        let cached_tokens = PROMPT_TOKENS + count * NEW_TOKENS / 2;
        let cache_bytes = cached_tokens * shape.layers * shape.key_heads * shape.head_width * 4;
        record_speeds(
            bench,
            &format!("speed_{name}_{count}"),
            count,
            weight_bytes + cache_bytes,
            step,
        );
    }
    let samples = take_turns(bench.rounds(ROUNDS), contenders, |turn| match turn {
        0 => {
            let prompt = subject.new_prompt(PROMPT_TOKENS);
            Ok(vec![("exla", first_token(&subject.engine, &prompt, 0)?.1)])
        }
        _ => ask_torch(format!("prompt {PROMPT_TOKENS}")),
    })?;
    let time =
        bench.record_samples(&format!("prompt_{name}"), samples).faster(1.0, "torch").get("exla");
    record_speeds(bench, &format!("speed_{name}_prompt"), PROMPT_TOKENS, weight_bytes, time);

    // Random weights have many near ties, which rounding tips.
    let agreed = subject.agreements.iter().filter(|&&agrees| agrees).count();
    let checked = subject.agreements.len();
    ensure!(
        3 * agreed >= 2 * checked,
        "only {agreed} of {checked} tokens are those that a prompt gives"
    );
    Ok(())
}

fn record_speeds(bench: &mut Bench, row: &str, tokens: usize, bytes: usize, microseconds: f64) {
    let bandwidth = bytes as f64 / microseconds;
    let mut figures =
        vec![("tokens/s", tokens as f64 * 1e6 / microseconds), ("GB/s", bandwidth / 1e3)];
    let rated = BANDWIDTHS.iter().find(|(model, _)| bench.client.device().kind().contains(model));
    figures.extend(rated.map(|(_, most)| ("share of the bandwidth", bandwidth / most)));
    bench.record(row, figures);
}

fn start_torch(bench: &Bench, shape: Shape) -> Result<Option<Peer>> {
    let Some(python) = bench.options.torch_python.as_ref().filter(|it| has_package(it, "torch"))
    else {
        println!("skipped torch: no Python with it was given");
        return Ok(None);
    };
    let mut script = Command::new(python);
    script.arg(bench.options.script.with_file_name("gpu_shapes_torch.py"));
    Peer::start(script.arg(serde_json::to_string(&shape)?).arg(bench.client.platform().to_string()))
        .map(Some)
}

/// With the bytes of the weights that a step reads.
fn start_engine(client: &Client, shape: Shape) -> Result<(Engine, usize)> {
    let config = json!({
        "model_type": "llama",
        "vocab_size": shape.vocabulary,
        "hidden_size": shape.heads * shape.head_width,
        "intermediate_size": shape.inner,
        "num_hidden_layers": 1,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.key_heads,
        "max_position_embeddings": shape.context,
        "tie_word_embeddings": true,
    });
    let options = LoadOptions::new().weights(WeightFormat::Bf16).slots(128);
    let options = options.step_tokens(PROMPT_TOKENS).cache_tokens(shape.context.max(1 << 15));
    let (mut model, mut sizes) = Llama::<Expr>::load(&mut Checkpoint::random(config, &options))?;
    // Drawing billions of numbers would take a minute. On the device, each copy has memory of its own.
    model.layers = vec![model.layers[0].clone(); shape.layers];
    sizes.layers = shape.layers;
    let weights = Weights::new::<Llama<Expr>>(model, sizes);
    let bytes = weights.bytes();
    Ok((Engine::new(client, weights, &options)?, bytes))
}

struct Subject {
    engine: Engine,
    vocabulary: usize,
    /// How many have been made.
    prompts: usize,
    /// For some decoded tokens, whether a prompt of all before them gives the same.
    agreements: Vec<bool>,
}

impl Subject {
    /// No two begin alike, so none is found in the cache.
    fn new_prompt(&mut self, length: usize) -> Vec<u32> {
        self.prompts += 1;
        let start = [self.prompts, self.prompts / self.vocabulary];
        let tokens = start.into_iter().chain((2..length).map(|place| place * 7919 + self.prompts));
        tokens.map(|token| (token % self.vocabulary) as u32).collect()
    }

    /// The microseconds of a step in which this many conversations each get a token. The engine runs
    /// ahead of its readers, so the prompts' share is found by a run that ends with them.
    fn time_step(&mut self, count: usize) -> Result<f64> {
        Ok((self.time_answers(count, 1 + NEW_TOKENS)? - self.time_answers(count, 1)?)
            / NEW_TOKENS as f64)
    }

    fn time_answers(&mut self, count: usize, tokens: usize) -> Result<f64> {
        let prompts = Vec::from_iter((0..count).map(|_| self.new_prompt(PROMPT_TOKENS / count)));
        let sampling = Sampling::new().max_tokens(tokens);
        let start = Instant::now();
        let mut answers =
            self.engine.submit_all(prompts.iter().map(|it| (it.clone(), sampling.clone())))?;
        let made = answers.iter_mut().map(ids).collect::<Result<Vec<_>>>()?;
        let time = start.elapsed().as_secs_f64() * 1e6;

        let checked = if tokens > PAGE_TOKENS { 4 } else { 0 };
        for (prompt, tokens) in prompts.iter().zip(made).take(checked) {
            let longer = [prompt, &tokens[..PAGE_TOKENS]].concat();
            let (next, _) = first_token(&self.engine, &longer, prompt.len())?;
            self.agreements.push(next == tokens[PAGE_TOKENS]);
        }
        Ok(time)
    }
}
