//! BERT, RoBERTa and XLM-R, and with [`mpnet`]'s changes, MPNet.

use exla::nn::{LayerNorm, Linear, packed_attention};
use exla::prelude::*;
use serde_json::{Value, json};

use super::{mpnet, require_among};
use crate::error::{fail, require};
use crate::{Checkpoint, Result};

pub(crate) const TYPES: [&str; 4] = ["bert", "roberta", "xlm-roberta", "mpnet"];

/// The queries, the keys, the values, the output and the norm, within a layer.
const ATTENTION_NAMES: [&str; 5] =
    ["self.query", "self.key", "self.value", "output.dense", "output.LayerNorm"];

#[derive(Container)]
pub(crate) struct Bert<T> {
    #[container(keep)]
    heads: usize,
    #[container(keep)]
    epsilon: f64,
    words: Linear<T>,
    places: Linear<T>,
    /// Which text of a pair a token is from.
    types: Option<Linear<T>>,
    norm: LayerNorm<T>,
    /// For [`packed_attention`].
    relative_bias: Option<T>,
    layers: Vec<Layer<T>>,
    /// A reranker's two layers, from a hidden state to one logit.
    classifier: Option<[Linear<T>; 2]>,
}

#[derive(Container)]
struct Layer<T> {
    query: Linear<T>,
    key: Linear<T>,
    value: Linear<T>,
    output: Linear<T>,
    attention_norm: LayerNorm<T>,
    up: Linear<T>,
    down: Linear<T>,
    mlp_norm: LayerNorm<T>,
}

/// Texts that lie end to end. Each field is `s32[tokens]`.
#[derive(Container, Default)]
pub(crate) struct Packed<T> {
    pub tokens: T,
    pub types: T,
    /// From 0 in each text.
    pub positions: T,
    /// The row of the embedding of positions.
    pub places: T,
}

#[derive(Clone, serde::Deserialize)]
pub(crate) struct Config {
    model_type: String,
    pub vocab_size: usize,
    pub hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    max_position_embeddings: usize,
    pub type_vocab_size: Option<usize>,
    layer_norm_eps: Option<f64>,
    pad_token_id: Option<u32>,
    #[serde(default)]
    architectures: Vec<String>,
}

impl Bert<Expr> {
    /// A row for each token: its hidden state or, in a reranker, the logit. It is `f32`, whatever
    /// the type of the `rows` on the way.
    pub fn encode(&self, texts: Packed<Expr>, rows: ElementType) -> Expr {
        let count = texts.tokens.dim(0);
        let mut x = self.words.rows(texts.tokens);
        if let Some(types) = &self.types {
            x += types.rows(texts.types);
        }
        x = self.norm.apply(x + self.places.rows(texts.places), self.epsilon).convert_to(rows);
        for layer in &self.layers {
            let projected = x.linear_each([&layer.query, &layer.key, &layer.value]);
            let heads = projected.map(|all| all.reshape([count, self.heads, INFER]));
            let mixed = packed_attention(heads, texts.positions, self.relative_bias)
                .reshape([count, INFER]);
            x = layer.attention_norm.apply(mixed.linear_plus(&layer.output, x), self.epsilon);
            let inner = x.linear(&layer.up).gelu_exact();
            x = layer.mlp_norm.apply(inner.linear_plus(&layer.down, x), self.epsilon);
        }
        match &self.classifier {
            Some([first, second]) => x.linear(first).tanh().linear_to_f32(second),
            None => x.convert::<f32>(),
        }
    }
}

impl Config {
    pub fn check(config: &Value) -> Result<()> {
        match config["model_type"].as_str() {
            Some(known) if TYPES.contains(&known) => {}
            Some(other) => fail!(
                Model,
                "the architecture {other:?} is not supported as an encoder, only {TYPES:?}"
            ),
            None => fail!(Model, "config.json has no model_type, so the architecture is unknown"),
        }
        require_among(config, "hidden_act", json!(["gelu"]))?;
        require_among(config, "position_embedding_type", json!(["absolute"]))?;
        require_among(config, "relative_attention_num_buckets", json!([mpnet::BUCKETS]))?;
        require_among(config, "is_decoder", json!([false]))
    }

    pub fn is_reranker(&self) -> bool {
        self.architectures.iter().any(|name| name.ends_with("ForSequenceClassification"))
    }

    /// All but BERT number the places from after their padding token, which itself does not count.
    pub fn padding(&self) -> Option<u32> {
        match self.model_type.as_str() {
            "bert" => None,
            "mpnet" => Some(1),
            _ => Some(self.pad_token_id.unwrap_or(1)),
        }
    }

    pub fn longest(&self) -> usize {
        self.max_position_embeddings
            .saturating_sub(self.padding().map_or(0, |token| token as usize + 1))
    }

    pub fn load(&self, file: &mut Checkpoint) -> Result<Bert<Tensor>> {
        let Self { hidden_size: width, num_attention_heads: heads, .. } = *self;
        require!(
            heads > 0 && width.is_multiple_of(heads),
            Model,
            "hidden_size is {width}, which {heads} heads cannot share"
        );
        let is_mpnet = self.model_type == "mpnet";
        let model = file.prefix(&["bert.", "roberta.", "mpnet.", ""]);
        let mut table = |name: &str, rows| {
            file.embedding(&format!("{model}embeddings.{name}_embeddings"), [rows, width])
        };
        let names = if is_mpnet { mpnet::ATTENTION_NAMES } else { ATTENTION_NAMES };
        Ok(Bert {
            heads,
            epsilon: self.layer_norm_eps.unwrap_or(1e-12),
            words: table("word", self.vocab_size)?,
            places: table("position", self.max_position_embeddings)?,
            types: (!is_mpnet)
                .then(|| table("token_type", self.type_vocab_size.unwrap_or(2)))
                .transpose()?,
            norm: file.layer_norm(&format!("{model}embeddings.LayerNorm"), width)?,
            relative_bias: is_mpnet
                .then(|| mpnet::relative_bias(file, model, heads))
                .transpose()?,
            layers: file.layers(
                &format!("{model}encoder.layer"),
                self.num_hidden_layers,
                |file, name, _| self.layer(file, name, names),
            )?,
            classifier: self.is_reranker().then(|| self.classifier(file, model)).transpose()?,
        })
    }

    fn layer(
        &self,
        file: &mut Checkpoint,
        name: &str,
        attention_names: [&str; 5],
    ) -> Result<Layer<Tensor>> {
        let Self { hidden_size: width, intermediate_size: inner, .. } = *self;
        let [query, key, value, output, norm] =
            attention_names.map(|part| format!("{name}.attention.{part}"));
        Ok(Layer {
            query: file.linear(&query, [width, width])?,
            key: file.linear(&key, [width, width])?,
            value: file.linear(&value, [width, width])?,
            output: file.linear(&output, [width, width])?,
            attention_norm: file.layer_norm(&norm, width)?,
            up: file.linear(&format!("{name}.intermediate.dense"), [inner, width])?,
            down: file.linear(&format!("{name}.output.dense"), [width, inner])?,
            mlp_norm: file.layer_norm(&format!("{name}.output.LayerNorm"), width)?,
        })
    }

    fn classifier(&self, file: &mut Checkpoint, model: &str) -> Result<[Linear<Tensor>; 2]> {
        let width = self.hidden_size;
        let [first, second] = match self.model_type.as_str() {
            "bert" => [&format!("{model}pooler.dense"), "classifier"],
            _ => ["classifier.dense", "classifier.out_proj"],
        };
        Ok([file.embedding(first, [width, width])?, file.embedding(second, [1, width])?])
    }
}
