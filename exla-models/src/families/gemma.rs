//! The text models of Gemma 3: a Llama with a norm after each part too, and mostly sliding windows.

#![allow(missing_docs, reason = "the fields are named as in the paper")]

use exla::nn::{Linear, RmsNorm};
use exla::prelude::*;

use super::config::Config;
use super::llama::{Mlp, SelfAttention};
use crate::{Cache, Checkpoint, Decoder, Result, Sizes};

#[derive(Clone, Debug, Container)]
pub struct Gemma<T> {
    #[container(keep)]
    pub epsilon: f64,
    /// What the logits approach and never pass.
    #[container(keep)]
    pub logit_cap: Option<f64>,
    pub embedding: Linear<T>,
    pub layers: Vec<Layer<T>>,
    pub norm: RmsNorm<T>,
    /// Without one, the embedding serves.
    pub head: Option<Linear<T>>,
}

#[derive(Clone, Debug, Container)]
pub struct Layer<T> {
    pub before_attention: RmsNorm<T>,
    pub attention: SelfAttention<T>,
    pub after_attention: RmsNorm<T>,
    pub before_mlp: RmsNorm<T>,
    pub mlp: Mlp<T>,
    pub after_mlp: RmsNorm<T>,
}

impl Decoder for Gemma<Expr> {
    fn hidden(&self, tokens: Expr, positions: Expr, cache: &mut Cache) -> Expr {
        let epsilon = self.epsilon;
        let mut x = cache.embed(&self.embedding, tokens);
        x *= (x.dim(1) as f64).sqrt();
        // Layers with a window have a rotation of their own.
        let mut rotations = [None; 2];
        for layer in &self.layers {
            let Layer { attention, mlp, .. } = layer;
            let rotation = &mut rotations[usize::from(attention.settings.causal.window.is_some())];
            let rotation = *rotation.get_or_insert_with(|| attention.settings.rotary.at(positions));
            let mixed =
                attention.mix(layer.before_attention.apply(x, epsilon), rotation, epsilon, cache);
            x += layer.after_attention.apply(mixed.linear(&attention.output), epsilon);

            let [gate, up] = layer.before_mlp.apply(x, epsilon).linear_each([&mlp.gate, &mlp.up]);
            x += layer.after_mlp.apply(gate.geglu(up).linear(&mlp.down), epsilon);
        }
        x
    }

    fn logits(&self, hidden: Expr) -> Expr {
        let head = self.head.as_ref().unwrap_or(&self.embedding);
        let logits = self.norm.apply(hidden, self.epsilon).linear_to_f32(head);
        self.logit_cap.map_or(logits, |cap| (logits / cap).tanh() * cap)
    }

    fn load(file: &mut Checkpoint) -> Result<(Gemma<Tensor>, Sizes)> {
        let config = Config::read(file)?;
        let sizes = config.sizes()?;
        let width = config.hidden_size;
        // The models that also see images keep their text model under one of the first two.
        let model = file.prefix(&["language_model.model.", "model.language_model.", "model."]);
        let head = file.prefix(&["language_model.lm_head", "lm_head"]);
        let names = [&format!("{model}embed_tokens"), head];
        let (embedding, head) =
            file.embedding_and_head(names, [sizes.vocabulary, width], config.tie_word_embeddings)?;
        let layers =
            file.layers(&format!("{model}layers"), sizes.layers, |file, name, number| {
                Ok(Layer {
                    before_attention: norm(file, &format!("{name}.input_layernorm"), width)?,
                    attention: SelfAttention::load(file, name, &config, number, Some(norm))?,
                    after_attention: norm(
                        file,
                        &format!("{name}.post_attention_layernorm"),
                        width,
                    )?,
                    before_mlp: norm(file, &format!("{name}.pre_feedforward_layernorm"), width)?,
                    mlp: Mlp::load(file, name, &config)?,
                    after_mlp: norm(file, &format!("{name}.post_feedforward_layernorm"), width)?,
                })
            })?;
        let norm = norm(file, &format!("{model}norm"), width)?;
        let Config { rms_norm_eps: epsilon, final_logit_softcapping: logit_cap, .. } = config;
        Ok((Gemma { epsilon, logit_cap, embedding, layers, norm, head }, sizes))
    }
}

/// Gemma stores each factor less one.
fn norm(file: &mut Checkpoint, name: &str, width: usize) -> Result<RmsNorm<Tensor>> {
    let stored = file.rms_norm(name, width)?.weight;
    Ok(RmsNorm::new(
        Vec::from_iter(stored.as_slice::<f32>()?.iter().map(|weight| weight + 1.0)).into(),
    ))
}
