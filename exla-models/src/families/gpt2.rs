//! GPT-2 of any size.

#![allow(missing_docs, reason = "the fields are named as in its weight files")]

use exla::nn::{Causal, LayerNorm, Linear};
use exla::prelude::*;
use serde_json::json;

use super::require_among;
use crate::error::require;
use crate::{Cache, Checkpoint, Decoder, Result, Sizes};

#[derive(Clone, Debug, Container)]
pub struct Gpt2<T> {
    #[container(keep)]
    pub heads: usize,
    #[container(keep)]
    pub epsilon: f64,
    pub wte: Linear<T>,
    pub wpe: Linear<T>,
    pub h: Vec<Block<T>>,
    pub ln_f: LayerNorm<T>,
    /// Without one, `wte` serves.
    pub lm_head: Option<Linear<T>>,
}

#[derive(Clone, Debug, Container)]
pub struct Block<T> {
    pub ln_1: LayerNorm<T>,
    pub c_attn: Linear<T>,
    pub attn_proj: Linear<T>,
    pub ln_2: LayerNorm<T>,
    pub c_fc: Linear<T>,
    pub mlp_proj: Linear<T>,
}

#[derive(serde::Deserialize)]
struct Config {
    vocab_size: usize,
    n_positions: usize,
    n_embd: usize,
    n_layer: usize,
    n_head: usize,
    n_inner: Option<usize>,
    layer_norm_epsilon: f64,
    tie_word_embeddings: bool,
}

impl Decoder for Gpt2<Expr> {
    fn hidden(&self, tokens: Expr, positions: Expr, cache: &mut Cache) -> Expr {
        let mut x = cache.embed(&self.wte, tokens) + cache.embed(&self.wpe, positions);
        for block in &self.h {
            let projected = block.ln_1.apply(x, self.epsilon).linear(&block.c_attn);
            let heads = projected.reshape([tokens.dim(0), 3 * self.heads, INFER]).split(1);
            x = cache.attend(heads, Causal::default()).linear_plus(&block.attn_proj, x);
            let inner = block.ln_2.apply(x, self.epsilon).linear(&block.c_fc).gelu();
            x = inner.linear_plus(&block.mlp_proj, x);
        }
        x
    }

    fn logits(&self, hidden: Expr) -> Expr {
        let head = self.lm_head.as_ref().unwrap_or(&self.wte);
        self.ln_f.apply(hidden, self.epsilon).linear_to_f32(head)
    }

    fn load(file: &mut Checkpoint) -> Result<(Gpt2<Tensor>, Sizes)> {
        let config = read_config(file)?;
        let Config { n_embd: width, n_head: heads, .. } = config;
        require!(
            heads > 0 && width.is_multiple_of(heads),
            Model,
            "n_embd is {width}, which {heads} heads cannot share"
        );
        let model = file.prefix(&["transformer.", ""]);
        let names = [&format!("{model}wte"), "lm_head"];
        let (wte, lm_head) =
            file.embedding_and_head(names, [config.vocab_size, width], config.tie_word_embeddings)?;
        let inner = config.n_inner.unwrap_or(4 * width);
        let h = file.layers(&format!("{model}h"), config.n_layer, |file, name, _| {
            Ok(Block {
                ln_1: file.layer_norm(&format!("{name}.ln_1"), width)?,
                c_attn: file
                    .transposed_linear(&format!("{name}.attn.c_attn"), [3 * width, width])?,
                attn_proj: file
                    .transposed_linear(&format!("{name}.attn.c_proj"), [width, width])?,
                ln_2: file.layer_norm(&format!("{name}.ln_2"), width)?,
                c_fc: file.transposed_linear(&format!("{name}.mlp.c_fc"), [inner, width])?,
                mlp_proj: file.transposed_linear(&format!("{name}.mlp.c_proj"), [width, inner])?,
            })
        })?;
        let wpe = file.embedding(&format!("{model}wpe"), [config.n_positions, width])?;
        let ln_f = file.layer_norm(&format!("{model}ln_f"), width)?;
        let sizes = Sizes {
            layers: config.n_layer,
            key_heads: heads,
            head_width: width / heads,
            context: config.n_positions,
            vocabulary: config.vocab_size,
        };
        Ok((Gpt2 { heads, epsilon: config.layer_norm_epsilon, wte, wpe, h, ln_f, lm_head }, sizes))
    }
}

fn read_config(file: &Checkpoint) -> Result<Config> {
    let mut config = json!({
        "vocab_size": 50_257,
        "n_positions": 1024,
        "n_embd": 768,
        "n_layer": 12,
        "n_head": 12,
        "layer_norm_epsilon": 1e-5,
        "tie_word_embeddings": true,
    });
    for (key, value) in file.config::<serde_json::Map<_, _>>()? {
        config[key] = value;
    }
    require_among(
        &config,
        "activation_function",
        json!(["gelu_new", "gelu_fast", "gelu_pytorch_tanh"]),
    )?;
    require_among(&config, "scale_attn_weights", json!([true]))?;
    require_among(&config, "scale_attn_by_inverse_layer_idx", json!([false]))?;
    file.parse(&config)
}
