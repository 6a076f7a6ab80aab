//! An architecture of your own: IBM's Granite 3, which is a Llama with four multipliers. The engine
//! gives it pages, batches and sampling.
//!
//! `cargo run --release --example architecture -- ibm-granite/granite-3.3-2b-instruct "Once upon a time"`

use exla::nn::{Causal, Linear, RmsNorm, Rotary};
use exla::prelude::*;
use exla_models::{Cache, Checkpoint, Decoder, HostModel, LoadOptions, Sampling, Sizes};

#[derive(Clone, PartialEq, serde::Deserialize)]
struct Config {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: usize,
    max_position_embeddings: usize,
    tie_word_embeddings: bool,
    rms_norm_eps: f64,
    #[serde(flatten)]
    rope: Rope,
    embedding_multiplier: f64,
    attention_multiplier: f64,
    residual_multiplier: f64,
    logits_scaling: f64,
}

/// transformers 5 moved the base of the rotation into an object.
#[derive(Clone, PartialEq, serde::Deserialize)]
#[serde(untagged)]
enum Rope {
    Base { rope_theta: f64 },
    Nested { rope_parameters: Box<Rope> },
}

impl Rope {
    fn base(&self) -> f64 {
        match self {
            Self::Base { rope_theta } => *rope_theta,
            Self::Nested { rope_parameters } => rope_parameters.base(),
        }
    }
}

#[derive(Container)]
struct Granite<T> {
    #[container(keep)]
    config: Config,
    embedding: Linear<T>,
    layers: Vec<Layer<T>>,
    norm: RmsNorm<T>,
    head: Option<Linear<T>>,
}

#[derive(Container)]
struct Layer<T> {
    attention_norm: RmsNorm<T>,
    query: Linear<T>,
    key: Linear<T>,
    value: Linear<T>,
    output: Linear<T>,
    mlp_norm: RmsNorm<T>,
    gate: Linear<T>,
    up: Linear<T>,
    down: Linear<T>,
}

impl Decoder for Granite<Expr> {
    fn hidden(&self, tokens: Expr, positions: Expr, cache: &mut Cache) -> Expr {
        let config = &self.config;
        let head_width = config.hidden_size / config.num_attention_heads;
        let rotation = Rotary::new(head_width, config.rope.base()).at(positions);
        let causal = Causal { window: None, scale: Some(config.attention_multiplier) };
        let mut x = cache.embed(&self.embedding, tokens) * config.embedding_multiplier;
        for layer in &self.layers {
            let normed = layer.attention_norm.apply(x, config.rms_norm_eps);
            let projected = normed.linear_each([&layer.query, &layer.key, &layer.value]);
            let [queries, keys, values] =
                projected.map(|all| all.reshape([x.dim(0), INFER, head_width]));
            let mixed =
                cache.attend([queries.rotate(rotation), keys.rotate(rotation), values], causal);
            x += mixed.linear(&layer.output) * config.residual_multiplier;

            let normed = layer.mlp_norm.apply(x, config.rms_norm_eps);
            let [gate, up] = normed.linear_each([&layer.gate, &layer.up]);
            x += gate.swiglu(up).linear(&layer.down) * config.residual_multiplier;
        }
        x
    }

    fn logits(&self, hidden: Expr) -> Expr {
        let normed = self.norm.apply(hidden, self.config.rms_norm_eps);
        let head = self.head.as_ref().unwrap_or(&self.embedding);
        normed.linear_to_f32(head) / self.config.logits_scaling
    }

    fn load(file: &mut Checkpoint) -> exla_models::Result<(Granite<Tensor>, Sizes)> {
        let config: Config = file.config()?;
        let Config { hidden_size: width, intermediate_size: inner, .. } = config;
        let sizes = Sizes {
            layers: config.num_hidden_layers,
            key_heads: config.num_key_value_heads,
            head_width: width / config.num_attention_heads,
            context: config.max_position_embeddings,
            vocabulary: config.vocab_size,
        };
        let keys = sizes.key_heads * sizes.head_width;
        let names = ["model.embed_tokens", "lm_head"];
        let (embedding, head) =
            file.embedding_and_head(names, [sizes.vocabulary, width], config.tie_word_embeddings)?;
        let layers = file.layers("model.layers", sizes.layers, |file, name, _| {
            Ok(Layer {
                attention_norm: file.rms_norm(&format!("{name}.input_layernorm"), width)?,
                query: file.linear(&format!("{name}.self_attn.q_proj"), [width, width])?,
                key: file.linear(&format!("{name}.self_attn.k_proj"), [keys, width])?,
                value: file.linear(&format!("{name}.self_attn.v_proj"), [keys, width])?,
                output: file.linear(&format!("{name}.self_attn.o_proj"), [width, width])?,
                mlp_norm: file.rms_norm(&format!("{name}.post_attention_layernorm"), width)?,
                gate: file.linear(&format!("{name}.mlp.gate_proj"), [inner, width])?,
                up: file.linear(&format!("{name}.mlp.up_proj"), [inner, width])?,
                down: file.linear(&format!("{name}.mlp.down_proj"), [width, inner])?,
            })
        })?;
        let norm = file.rms_norm("model.norm", width)?;
        Ok((Granite { config, embedding, layers, norm, head }, sizes))
    }
}

fn main() -> Result<(), BoxError> {
    let [model, text] = Vec::from_iter(std::env::args().skip(1))
        .try_into()
        .map_err(|_| "give a MODEL and a TEXT")?;
    let model = HostModel::read_as::<Granite<Expr>>(&model, &LoadOptions::new())?
        .start(&Client::from_env()?)?;
    println!("{}", model.generate(model.prompt(&text)?, Sampling::new().max_tokens(16))?.text()?);
    Ok(())
}
