//! The config.json that Llama, Mistral, Qwen and Gemma share. What would give wrong tokens is refused.

use exla::nn::{Causal, Rotary};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::rope::Rope;
use crate::error::{fail, require};
use crate::{Checkpoint, Result, Sizes};

/// How one layer attends.
#[derive(Clone, Debug, PartialEq)]
pub struct Attention {
    /// The numbers in one head.
    pub head_width: usize,
    /// What turns the queries and the keys.
    pub rotary: Rotary,
    /// The window and the scale.
    pub causal: Causal,
}

#[derive(Deserialize)]
pub(super) struct Config {
    pub model_type: String,
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    pub rms_norm_eps: f64,
    pub tie_word_embeddings: bool,
    pub final_logit_softcapping: Option<f64>,
    max_position_embeddings: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    query_pre_attn_scalar: Option<f64>,
    layer_types: Option<Vec<String>>,
    sliding_window: Option<usize>,
    sliding_window_pattern: Option<usize>,
    use_sliding_window: Option<bool>,
    max_window_layers: Option<usize>,
    /// Version 5 of transformers saves the other four inside this, for each type of layer if they differ.
    rope_parameters: Option<Map<String, Value>>,
    rope_scaling: Option<Map<String, Value>>,
    rope_theta: Option<f64>,
    rope_local_base_freq: Option<f64>,
    /// From GGUF: how many times as long each wave is.
    rope_factors: Option<Vec<f64>>,
}

impl Config {
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        let mut given: Map<String, Value> = checkpoint.config()?;
        if let Some(Value::Object(text)) = given.remove("text_config") {
            given.extend(text);
        }
        let model_type = given.get("model_type").and_then(Value::as_str).unwrap_or_default();
        let is_gemma = model_type.starts_with("gemma");
        let mut config = defaults(model_type);
        for (key, value) in given {
            config[key] = value;
        }
        let activations = if is_gemma {
            json!(["gelu_pytorch_tanh", "gelu_new"])
        } else {
            json!(["silu", "swish"])
        };
        let activation = if is_gemma { "hidden_activation" } else { "hidden_act" };
        super::require_among(&config, activation, activations)?;
        super::require_among(&config, "partial_rotary_factor", json!([1, 1.0]))?;
        for key in ["rope_interleaved", "use_bidirectional_attention", "attn_logit_softcapping"] {
            super::require_among(&config, key, json!([false]))?;
        }
        super::require_among(&config, "is_causal", json!([true]))?;
        checkpoint.parse(&config)
    }

    pub fn sizes(&self) -> Result<Sizes> {
        let heads = self.num_attention_heads;
        let key_heads = self.num_key_value_heads.unwrap_or(heads);
        require!(
            heads > 0 && heads.is_multiple_of(key_heads),
            Model,
            "num_attention_heads is {heads}, which {key_heads} key heads cannot share"
        );
        let head_width = self.head_dim.unwrap_or(self.hidden_size / heads);
        require!(
            heads.max(head_width) <= 1 << 12 && head_width > 0 && head_width.is_multiple_of(2),
            Model,
            "there are {heads} heads of width {head_width}"
        );
        Ok(Sizes {
            layers: self.num_hidden_layers,
            key_heads,
            head_width,
            context: self.rope(false)?.context(self.max_position_embeddings),
            vocabulary: self.vocab_size,
        })
    }

    pub fn attention(&self, layer: usize) -> Result<Attention> {
        let head_width = self.sizes()?.head_width;
        let window = self.window(layer)?;
        let rope = self.rope(window.is_some())?;
        let mut rotary = rope.rotary(head_width, self.max_position_embeddings)?;
        if let Some(factors) = &self.rope_factors {
            let are_sound =
                factors.len() == head_width / 2 && factors.iter().all(|&factor| factor > 0.0);
            require!(are_sound, Model, "rope_freqs must be {} numbers above 0", head_width / 2);
            rotary = rotary.stretched_each(|pair| factors[pair]);
        }
        let scale = rope.amplitude().powi(2)
            / self.query_pre_attn_scalar.unwrap_or(head_width as f64).sqrt();
        Ok(Attention { head_width, rotary, causal: Causal { window, scale: Some(scale) } })
    }

    fn window(&self, layer: usize) -> Result<Option<usize>> {
        let slides = match (self.model_type.as_str(), &self.layer_types) {
            ("llama", _) => false,
            (_, Some(types)) => match types.get(layer).map(String::as_str) {
                Some("full_attention") => false,
                Some("sliding_attention") => true,
                Some(other) => fail!(Model, "the layer type {other:?} is not supported"),
                None => fail!(Model, "layer_types has no entry for layer {layer}"),
            },
            ("mistral", _) => true,
            ("qwen2" | "qwen3", _) => {
                self.use_sliding_window == Some(true) && Some(layer) >= self.max_window_layers
            }
            _ => !(layer + 1).is_multiple_of(self.sliding_window_pattern.unwrap_or(6)),
        };
        let window = self.sliding_window.filter(|_| slides);
        require!(window != Some(0), Model, "sliding_window must be above 0");
        Ok(window)
    }

    fn rope(&self, slides: bool) -> Result<Rope> {
        let local_base = self.rope_local_base_freq.filter(|_| slides);
        let saved = self.rope_parameters.clone().unwrap_or_default();
        let of_type = saved.get(if slides { "sliding_attention" } else { "full_attention" });
        let mut settings = of_type.and_then(Value::as_object).unwrap_or(&saved).clone();
        if local_base.is_none() {
            settings.extend(self.rope_scaling.clone().unwrap_or_default());
        }
        settings.entry("rope_theta").or_insert(local_base.or(self.rope_theta).into());
        serde_json::from_value(settings.into())
            .map_err(|error| crate::Error::unusable("the rope's settings", error))
    }
}

/// What transformers takes for a setting that the file leaves out.
fn defaults(model_type: &str) -> Value {
    let mut all = json!({"rms_norm_eps": 1e-6, "rope_theta": 1e4, "tie_word_embeddings": false, "max_position_embeddings": 2048});
    let own = match model_type {
        "mistral" => {
            json!({"sliding_window": 4096, "num_key_value_heads": 8, "max_position_embeddings": 131_072})
        }
        "qwen2" => {
            json!({"sliding_window": 4096, "max_window_layers": 28, "max_position_embeddings": 32_768})
        }
        "qwen3" => {
            json!({"sliding_window": 4096, "max_window_layers": 28, "max_position_embeddings": 32_768, "head_dim": 128})
        }
        "gemma3" | "gemma3_text" => json!({
            "vocab_size": 262_208,
            "hidden_size": 2304,
            "intermediate_size": 9216,
            "num_hidden_layers": 26,
            "num_attention_heads": 8,
            "num_key_value_heads": 4,
            "head_dim": 256,
            "query_pre_attn_scalar": 256,
            "max_position_embeddings": 131_072,
            "sliding_window": 4096,
            "rope_theta": 1e6,
            "rope_local_base_freq": 1e4,
            "tie_word_embeddings": true,
        }),
        _ => json!({}),
    };
    for (key, value) in own.as_object().into_iter().flatten() {
        all[key] = value.clone();
    }
    all
}
