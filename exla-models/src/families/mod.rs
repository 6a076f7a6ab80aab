//! The architectures that come with the crate. Their weights are public, so that they can be trained.

pub(crate) mod bert;
mod config;
pub mod gemma;
pub mod gpt2;
pub mod llama;
mod mpnet;
mod rope;

use serde_json::Value;

pub use self::config::Attention;
pub use self::gemma::Gemma;
pub use self::gpt2::Gpt2;
pub use self::llama::Llama;
use crate::engine::Weights;
use crate::error::fail;
use crate::{Checkpoint, Result};

/// The function that loads the decoder which a config names.
pub(crate) fn decoder_for(config: &Value) -> Result<fn(&mut Checkpoint) -> Result<Weights>> {
    use exla::Expr;
    // The first configs of GPT-2 have no type.
    let is_gpt2 = config.get("n_head").is_some();
    match config["model_type"].as_str().or(is_gpt2.then_some("gpt2")) {
        Some("llama" | "mistral" | "qwen2" | "qwen3") => Ok(Weights::load::<Llama<Expr>>),
        Some("gemma3" | "gemma3_text") => Ok(Weights::load::<Gemma<Expr>>),
        Some("gpt2") => Ok(Weights::load::<Gpt2<Expr>>),
        Some(encoder) if bert::TYPES.contains(&encoder) => {
            fail!(
                Model,
                "the architecture {encoder:?} is an encoder: it embeds or ranks texts, and writes none"
            )
        }
        Some(other) => fail!(
            Model,
            "the architecture {other:?} is not supported, only llama, mistral, qwen2, qwen3, gemma3 and gpt2"
        ),
        None => fail!(Model, "config.json has no model_type, so the architecture is unknown"),
    }
}

/// Refuses a setting that is given, and is none of those in a JSON array.
fn require_among(config: &Value, key: &str, supported: Value) -> Result<()> {
    let value = &config[key];
    if value.is_null() || supported.as_array().is_some_and(|all| all.contains(value)) {
        return Ok(());
    }
    fail!(Model, "{key} {value} is not supported")
}
