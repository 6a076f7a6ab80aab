//! A GGUF file's settings, under the names of config.json and generation_config.json.

use serde_json::{Map, Value, json};

use super::Gguf;
use crate::Result;

/// A key after the architecture's name, with its names for GPT-2 and for the others. An empty name
/// means that the key changes nothing.
const SETTINGS: &[[&str; 3]] = &[
    ["context_length", "n_positions", "max_position_embeddings"],
    ["embedding_length", "n_embd", "hidden_size"],
    ["feed_forward_length", "n_inner", "intermediate_size"],
    ["block_count", "n_layer", "num_hidden_layers"],
    ["attention.head_count", "n_head", "num_attention_heads"],
    ["attention.head_count_kv", "", "num_key_value_heads"],
    ["attention.key_length", "", "head_dim"],
    ["attention.layer_norm_epsilon", "layer_norm_epsilon", ""],
    ["attention.layer_norm_rms_epsilon", "", "rms_norm_eps"],
    ["attention.sliding_window", "", "sliding_window"],
    ["attention.sliding_window_pattern", "", "sliding_window_pattern"],
    ["final_logit_softcapping", "", "final_logit_softcapping"],
    ["rope.freq_base", "", "rope_theta"],
    ["rope.freq_base_swa", "", "rope_local_base_freq"],
    ["rope.scaling.type", "", "rope_scaling.rope_type"],
    ["rope.scaling.factor", "", "rope_scaling.factor"],
    ["rope.scaling.original_context_length", "", "rope_scaling.original_max_position_embeddings"],
    ["rope.scaling.yarn_beta_fast", "", "rope_scaling.beta_fast"],
    ["rope.scaling.yarn_beta_slow", "", "rope_scaling.beta_slow"],
    ["rope.scaling.finetuned", "", ""],
    ["vocab_size", "", ""],
];

impl Gguf {
    pub fn config(&self) -> Result<Value> {
        let architecture: String = self.required("general.architecture")?;
        let model_type = match architecture.as_str() {
            "llama" | "qwen2" | "qwen3" | "gpt2" => &architecture,
            "gemma3" => "gemma3_text",
            other => {
                let known = "llama, qwen2, qwen3, gemma3 and gpt2";
                return Err(self.unusable(format!(
                    "the architecture {other:.80?} is not supported, only {known}"
                )));
            }
        };
        let embedding = self.tensors.get("token_embd.weight");
        let embedding = embedding.ok_or_else(|| self.unusable("it has no token_embd.weight"))?;
        let mut config = json!({
            "model_type": model_type,
            "vocab_size": embedding.spec().dims()[0],
            "tie_word_embeddings": true,
        });
        let mut others = Map::new();
        for (key, value) in &self.metadata {
            let Some(key) = key.strip_prefix(&architecture).and_then(|key| key.strip_prefix('.'))
            else {
                continue;
            };
            let Some(names) = SETTINGS.iter().find(|[known, ..]| *known == key) else {
                others.insert(key.into(), value.clone());
                continue;
            };
            let name = names[if model_type == "gpt2" { 1 } else { 2 }];
            if !name.is_empty() {
                *name.split('.').fold(&mut config, |object, step| &mut object[step]) =
                    value.clone();
            }
        }

        let size = |key: &str| config[key].as_u64();
        let shared_out = size("hidden_size")
            .zip(size("num_attention_heads"))
            .and_then(|(all, heads)| all.checked_div(heads));
        let head_width = size("head_dim").or(shared_out);
        for (key, value) in others {
            let is_as_usual = match key.as_str() {
                "rope.dimension_count" | "attention.value_length" => value.as_u64() == head_width,
                "expert_count" | "expert_used_count" => value == 0,
                "attention.causal" => value == true,
                _ => false,
            };
            if !is_as_usual {
                return Err(self.unusable(format!(
                    "{architecture}.{key:.80} = {:.80} is not supported",
                    value.to_string()
                )));
            }
        }
        if model_type == "gemma3_text" {
            // GGUF does not keep this. Only the largest model, which has 62 layers, differs.
            let is_largest = size("num_hidden_layers") == Some(62);
            config["query_pre_attn_scalar"] =
                if is_largest { shared_out } else { head_width }.into();
        }
        if !config["head_dim"].is_u64() && model_type != "gpt2" {
            config["head_dim"] = head_width.into();
        }
        if config["rope_scaling"]["rope_type"] == "none" {
            config["rope_scaling"] = Value::Null;
        }
        if let Some(factors) = self.tensors.get(super::names::ROPE_FACTORS) {
            config["rope_factors"] = factors.read(None)?.to_vec::<f32>()?.into();
        }
        Ok(config)
    }

    pub fn generation_config(&self) -> Result<Value> {
        let mut config =
            json!({ "eos_token_id": self.optional::<u32>("tokenizer.ggml.eos_token_id")? });
        for (key, name) in
            [("temp", "temperature"), ("top_k", "top_k"), ("top_p", "top_p"), ("min_p", "min_p")]
        {
            if let Some(value) = self.metadata.get(&format!("general.sampling.{key}")) {
                config[name] = value.clone();
                config["do_sample"] = true.into();
            }
        }
        Ok(config)
    }
}
