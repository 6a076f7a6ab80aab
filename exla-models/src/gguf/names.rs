//! A GGUF file's tensors, under transformers' names and as it would have saved them.

use std::collections::{BTreeMap, BTreeSet};

use exla::Tensor;
use exla::files::StoredTensor;
use serde_json::Value;

use super::Gguf;
use crate::Result;
use crate::error::fail;

/// Llama 3's scaling of the rotary embedding, which belongs to the config.
pub(super) const ROPE_FACTORS: &str = "rope_freqs.weight";

/// GGUF's name, and transformers'. A layer's number stands as `N`.
type Names = &'static [(&'static str, &'static str)];

const LLAMA: Names = &[
    ("token_embd", "model.embed_tokens"),
    ("output_norm", "model.norm"),
    ("output", "lm_head"),
    ("blk.N.attn_norm", "model.layers.N.input_layernorm"),
    ("blk.N.attn_q", "model.layers.N.self_attn.q_proj"),
    ("blk.N.attn_k", "model.layers.N.self_attn.k_proj"),
    ("blk.N.attn_v", "model.layers.N.self_attn.v_proj"),
    ("blk.N.attn_output", "model.layers.N.self_attn.o_proj"),
    ("blk.N.attn_q_norm", "model.layers.N.self_attn.q_norm"),
    ("blk.N.attn_k_norm", "model.layers.N.self_attn.k_norm"),
    ("blk.N.ffn_norm", "model.layers.N.post_attention_layernorm"),
    ("blk.N.ffn_gate", "model.layers.N.mlp.gate_proj"),
    ("blk.N.ffn_up", "model.layers.N.mlp.up_proj"),
    ("blk.N.ffn_down", "model.layers.N.mlp.down_proj"),
];
/// These come before Llama's.
const GEMMA: Names = &[
    ("blk.N.post_attention_norm", "model.layers.N.post_attention_layernorm"),
    ("blk.N.ffn_norm", "model.layers.N.pre_feedforward_layernorm"),
    ("blk.N.post_ffw_norm", "model.layers.N.post_feedforward_layernorm"),
];
const GPT2: Names = &[
    ("token_embd", "wte"),
    ("position_embd", "wpe"),
    ("output_norm", "ln_f"),
    ("output", "lm_head"),
    ("blk.N.attn_norm", "h.N.ln_1"),
    ("blk.N.attn_qkv", "h.N.attn.c_attn"),
    ("blk.N.attn_output", "h.N.attn.c_proj"),
    ("blk.N.ffn_norm", "h.N.ln_2"),
    ("blk.N.ffn_up", "h.N.mlp.c_fc"),
    ("blk.N.ffn_down", "h.N.mlp.c_proj"),
];

pub(crate) struct GgufWeights {
    /// By transformers' names.
    pub tensors: BTreeMap<String, StoredTensor>,
    /// Those that no model has asked for yet.
    pub unread: BTreeSet<String>,
    model_type: String,
    head_width: usize,
}

impl Gguf {
    pub fn weights(&self, config: &Value) -> Result<GgufWeights> {
        let model_type = config["model_type"].as_str().unwrap_or_default().to_owned();
        let names = match model_type.as_str() {
            "gpt2" => GPT2.to_vec(),
            "gemma3_text" => [GEMMA, LLAMA].concat(),
            _ => LLAMA.to_vec(),
        };
        let mut tensors = BTreeMap::new();
        for (name, stored) in self.tensors.iter().filter(|(name, _)| *name != ROPE_FACTORS) {
            let Some(renamed) = rename(name, &names) else {
                return Err(self.unusable(format!("the tensor {name:.80?} is not supported")));
            };
            tensors.insert(renamed, stored.clone());
        }
        let head_width = config["head_dim"].as_u64().unwrap_or_default() as usize;
        Ok(GgufWeights {
            unread: tensors.keys().cloned().collect(),
            tensors,
            model_type,
            head_width,
        })
    }
}

fn rename(name: &str, names: &[(&str, &str)]) -> Option<String> {
    let (layer, kind) = name.rsplit_once('.')?;
    let number = layer.strip_prefix("blk.").and_then(|rest| rest.split('.').next()).unwrap_or("N");
    let pattern = layer.replacen(&format!("blk.{number}."), "blk.N.", 1);
    let (_, theirs) = names.iter().find(|(ours, _)| *ours == pattern)?;
    Some(format!("{}.{kind}", theirs.replace('N', number)))
}

impl GgufWeights {
    /// Whether [`restore`](Self::restore) has anything to do.
    pub fn was_changed(&self, key: &str) -> bool {
        match self.model_type.as_str() {
            "llama" => key.contains(".q_proj.") || key.contains(".k_proj."),
            "gemma3_text" => key.ends_with("norm.weight"),
            _ => false,
        }
    }

    /// Undoes what llama.cpp's converter did to a tensor.
    pub fn restore(&self, key: &str, tensor: Tensor) -> Result<Tensor> {
        if !self.was_changed(key) {
            return Ok(tensor);
        }
        if self.model_type == "gemma3_text" {
            let less_one =
                Vec::from_iter(tensor.as_slice::<f32>()?.iter().map(|weight| weight - 1.0));
            return Ok(Tensor::new(tensor.spec().dims(), &less_one)?);
        }
        // It puts the two rows that turn together side by side, where they were half a head apart.
        let rows = tensor.spec().dims()[0];
        if tensor.bytes().is_empty()
            || !rows.is_multiple_of(self.head_width)
            || self.head_width % 2 == 1
        {
            fail!(
                Model,
                "{key} is {}, which is no heads of {} rows",
                tensor.spec(),
                self.head_width
            );
        }
        let row_bytes = tensor.bytes().len() / rows;
        let pairs = self.head_width / 2;
        Ok(Tensor::filled(tensor.spec().clone(), |bytes| {
            for (row, target) in bytes.chunks_exact_mut(row_bytes).enumerate() {
                let in_head = row % self.head_width;
                let stored = row - in_head + in_head % pairs * 2 + in_head / pairs;
                target.copy_from_slice(&tensor.bytes()[stored * row_bytes..][..row_bytes]);
            }
            Ok(())
        })?)
    }
}
