//! Llama 2 and 3, SmolLM2, Mistral, and Qwen 2 and 3.

#![allow(missing_docs, reason = "the fields are named as in the papers")]

use exla::nn::{Linear, RmsNorm, Rotation};
use exla::prelude::*;

use super::config::{Attention, Config};
use crate::{Cache, Checkpoint, Decoder, Result, Sizes};

#[derive(Clone, Debug, Container)]
pub struct Llama<T> {
    #[container(keep)]
    pub epsilon: f64,
    pub embedding: Linear<T>,
    pub layers: Vec<Layer<T>>,
    pub norm: RmsNorm<T>,
    /// Without one, the embedding serves.
    pub head: Option<Linear<T>>,
}

#[derive(Clone, Debug, Container)]
pub struct Layer<T> {
    pub attention_norm: RmsNorm<T>,
    pub attention: SelfAttention<T>,
    pub mlp_norm: RmsNorm<T>,
    pub mlp: Mlp<T>,
}

#[derive(Clone, Debug, Container)]
pub struct SelfAttention<T> {
    #[container(keep)]
    pub settings: Attention,
    pub query: Linear<T>,
    pub key: Linear<T>,
    pub value: Linear<T>,
    pub output: Linear<T>,
    /// For each head of the queries and of the keys, in Qwen 3 and Gemma 3.
    pub head_norms: Option<[RmsNorm<T>; 2]>,
}

#[derive(Clone, Debug, Container)]
pub struct Mlp<T> {
    pub gate: Linear<T>,
    pub up: Linear<T>,
    pub down: Linear<T>,
}

impl Decoder for Llama<Expr> {
    fn hidden(&self, tokens: Expr, positions: Expr, cache: &mut Cache) -> Expr {
        let mut x = cache.embed(&self.embedding, tokens);
        let mut rotation = None;
        for Layer { attention_norm, attention, mlp_norm, mlp } in &self.layers {
            let rotation = *rotation.get_or_insert_with(|| attention.settings.rotary.at(positions));
            let mixed =
                attention.mix(attention_norm.apply(x, self.epsilon), rotation, self.epsilon, cache);
            x = mixed.linear_plus(&attention.output, x);

            let [gate, up] = mlp_norm.apply(x, self.epsilon).linear_each([&mlp.gate, &mlp.up]);
            x = gate.swiglu(up).linear_plus(&mlp.down, x);
        }
        x
    }

    fn logits(&self, hidden: Expr) -> Expr {
        let head = self.head.as_ref().unwrap_or(&self.embedding);
        self.norm.apply(hidden, self.epsilon).linear_to_f32(head)
    }

    fn load(file: &mut Checkpoint) -> Result<(Llama<Tensor>, Sizes)> {
        let config = Config::read(file)?;
        let sizes = config.sizes()?;
        let width = config.hidden_size;
        // The largest come first, so that their unconverted forms are gone before memory fills.
        let names = ["model.embed_tokens", "lm_head"];
        let (embedding, head) =
            file.embedding_and_head(names, [sizes.vocabulary, width], config.tie_word_embeddings)?;
        let layers = file.layers("model.layers", sizes.layers, |file, name, number| {
            let head_norm =
                (config.model_type == "qwen3").then_some(Checkpoint::rms_norm as ReadNorm);
            Ok(Layer {
                attention_norm: file.rms_norm(&format!("{name}.input_layernorm"), width)?,
                attention: SelfAttention::load(file, name, &config, number, head_norm)?,
                mlp_norm: file.rms_norm(&format!("{name}.post_attention_layernorm"), width)?,
                mlp: Mlp::load(file, name, &config)?,
            })
        })?;
        let norm = file.rms_norm("model.norm", width)?;
        Ok((Llama { epsilon: config.rms_norm_eps, embedding, layers, norm, head }, sizes))
    }
}

impl SelfAttention<Expr> {
    /// All but the output layer.
    pub fn mix(&self, x: Expr, rotation: Rotation, epsilon: f64, cache: &mut Cache) -> Expr {
        let in_heads = |all: Expr| all.reshape([x.dim(0), INFER, self.settings.head_width]);
        let [mut queries, mut keys, values] =
            x.linear_each([&self.query, &self.key, &self.value]).map(in_heads);
        if let Some([query_norm, key_norm]) = &self.head_norms {
            queries = query_norm.apply(queries, epsilon);
            keys = key_norm.apply(keys, epsilon);
        }
        cache
            .attend([queries.rotate(rotation), keys.rotate(rotation), values], self.settings.causal)
    }
}

pub(super) type ReadNorm = fn(&mut Checkpoint, &str, usize) -> Result<RmsNorm<Tensor>>;

impl SelfAttention<Tensor> {
    pub(super) fn load(
        file: &mut Checkpoint,
        layer: &str,
        config: &Config,
        number: usize,
        head_norm: Option<ReadNorm>,
    ) -> Result<Self> {
        let Sizes { key_heads, head_width, .. } = config.sizes()?;
        let width = config.hidden_size;
        let [queries, keys] =
            [config.num_attention_heads, key_heads].map(|heads| heads * head_width);
        let name = |part: &str| format!("{layer}.self_attn.{part}");
        Ok(Self {
            settings: config.attention(number)?,
            query: file.linear(&name("q_proj"), [queries, width])?,
            key: file.linear(&name("k_proj"), [keys, width])?,
            value: file.linear(&name("v_proj"), [keys, width])?,
            output: file.linear(&name("o_proj"), [width, queries])?,
            head_norms: match head_norm {
                Some(read) => Some([
                    read(file, &name("q_norm"), head_width)?,
                    read(file, &name("k_norm"), head_width)?,
                ]),
                None => None,
            },
        })
    }
}

impl Mlp<Tensor> {
    pub(super) fn load(file: &mut Checkpoint, layer: &str, config: &Config) -> Result<Self> {
        let Config { hidden_size: width, intermediate_size: inner, .. } = *config;
        Ok(Self {
            gate: file.linear(&format!("{layer}.mlp.gate_proj"), [inner, width])?,
            up: file.linear(&format!("{layer}.mlp.up_proj"), [inner, width])?,
            down: file.linear(&format!("{layer}.mlp.down_proj"), [width, inner])?,
        })
    }
}
