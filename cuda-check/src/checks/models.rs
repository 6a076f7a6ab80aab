//! The engine's steps. The models have the widths of SmolLM2-135M and of GPT-2, and two layers, since
//! further ones compile to the same.

use anyhow::Result;
use exla::nn::{PAGE_TOKENS, PageTables, PagedCache, Sampler, WeightFormat};
use exla::optim::Adam;
use exla::prelude::*;
use exla_models::engine::{StepInput, step};
use exla_models::families::{Gemma, Gpt2, Llama};
use exla_models::{Cache, Checkpoint, Decoder, LoadOptions, Sizes};
use serde_json::{Value, json};

use super::{Check, compiled, f32s};

/// Nothing that is checked depends on it, and random weights take time.
const VOCABULARY: usize = 2048;

pub fn all() -> Vec<Check> {
    use WeightFormat::{Bf16, F32, Int4};
    let gpt2 = json!({"vocab_size": VOCABULARY, "n_layer": 2, "n_positions": 256});
    vec![
        Check::new("a Llama trains on two devices", train),
        of_step::<Llama<Expr>>(config("llama"), Bf16, 1),
        of_step::<Llama<Expr>>(config("llama"), Bf16, 64),
        of_step::<Llama<Expr>>(config("qwen3"), Int4, 16),
        of_step::<Gemma<Expr>>(config("gemma3_text"), Bf16, 16),
        of_step::<Gpt2<Expr>>(gpt2, F32, 1),
    ]
}

fn config(model_type: &str) -> Value {
    json!({
        "model_type": model_type,
        "vocab_size": VOCABULARY,
        "hidden_size": 576,
        "intermediate_size": 1536,
        "num_hidden_layers": 2,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "head_dim": 64,
    })
}

fn of_step<D: Decoder>(config: Value, format: WeightFormat, tokens: usize) -> Check
where
    D::With<Tensor>: Arguments<With<Expr> = D>,
{
    let family = config["model_type"].as_str().unwrap_or("gpt2").to_owned();
    Check::new(format!("a step of {family} in {format}, on {tokens} tokens"), move |client| {
        let options = LoadOptions::new().weights(format);
        let (weights, sizes) = D::load(&mut Checkpoint::random(config.clone(), &options))?;
        let Sizes { layers, key_heads, head_width, .. } = sizes;
        let pages =
            Typespec::of::<exla::f16>([1000, layers, key_heads, 2, PAGE_TOKENS * head_width]);
        let arguments = (input(tokens), Donate(PagedCache::new(pages.clone())), &weights);
        let traced = |(input, pages, model): (_, _, D)| step(&model, input, pages);
        let the_step = compiled(client, |client| client.jit(traced).lower(arguments)?.compile())?;
        let specs = Vec::from_iter(
            Container::<Tensor>::leaves(&weights).iter().map(|leaf| leaf.spec().clone()),
        );
        the_step.check_no_widened(&specs)?;
        the_step.check_no_copy(&[pages], &specs, 1.0)
    })
}

/// A step of several tokens has penalties and log-probabilities too.
fn input(tokens: usize) -> StepInput<Typespec> {
    let rows = tokens.min(16);
    let for_tokens = Typespec::of::<i32>([tokens]);
    let integers = Typespec::of::<i32>([rows]);
    let [temperature, top_p, min_p, uniform] = [(); 4].map(|()| f32s([rows]));
    StepInput {
        tokens: for_tokens.clone(),
        tables: PageTables {
            positions: for_tokens.clone(),
            sequences: for_tokens,
            pages: Typespec::of::<i32>([rows, 16]),
        },
        rows: integers.clone(),
        sampler: Sampler { temperature, top_k: integers.clone(), top_p, min_p, uniform },
        adjustments: (tokens > 16).then(|| [(); 2].map(|()| f32s([rows, VOCABULARY]))),
        scored: (tokens > 16).then_some(integers),
    }
}

fn train(client: &Client) -> Result<()> {
    let (model, _) =
        Llama::<Expr>::load(&mut Checkpoint::random(config("llama"), &LoadOptions::new()))?;
    let state = (Adam::init(&model)?, model);
    let step = |(text, (optimizer, model), ()): (Expr, (_, Llama<Expr>), ())| {
        let positions = arange(text.dim(0) - 1);
        let (loss, gradients) = value_and_grad(&model, |model| {
            let hidden =
                model.hidden(text.take(0, positions), positions, &mut Cache::none(positions));
            model.logits(hidden).cross_entropy(text.slice(0, 1..)).mean(..)
        });
        let gradients = gradients.map_leaves(Expr::all_reduce_mean);
        let (model, optimizer) = Adam::default().update(1e-3, &model, &gradients, &optimizer);
        (loss.hook("loss"), (optimizer, model))
    };
    let hooks = Hooks::new().with_hook("loss", |_: TensorView| ());
    let text = Typespec::of::<i32>([65]);
    compiled(client, |client| {
        client.jit(step).replicas(2).step_each(text, &state, ())?.executable(hooks)
    })
    .map(drop)
}
