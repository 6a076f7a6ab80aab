//! A model whose files say what it is for.

use exla::Client;

use crate::families::bert;
use crate::files::{ModelFiles, read_json};
use crate::{Embedder, Error, LoadOptions, Reranker, Result, TextModel};

/// A model of any kind.
#[derive(Debug)]
#[non_exhaustive]
#[allow(
    missing_docs,
    clippy::large_enum_variant,
    reason = "each holds what its name says, and there are few"
)]
pub enum AnyModel {
    Text(TextModel),
    Embedder(Embedder),
    Reranker(Reranker),
}

impl AnyModel {
    /// Finds a model as [`TextModel::load`] does. An encoder with a classifier ranks, and any other embeds.
    pub fn load(client: &Client, model: &str, options: &LoadOptions) -> Result<Self> {
        let config = match ModelFiles::find(model, options)? {
            ModelFiles::Folder(folder) => read_json(&folder.get("config.json")?)?,
            ModelFiles::Gguf(_) => serde_json::Value::Null,
        };
        if !config["model_type"].as_str().is_some_and(|kind| bert::TYPES.contains(&kind)) {
            return TextModel::load(client, model, options).map(Self::Text);
        }
        let config: bert::Config = serde_path_to_error::deserialize(config)
            .map_err(|error| Error::unusable(format_args!("config.json of {model}"), error))?;
        match config.is_reranker() {
            true => Reranker::load(client, model, options).map(Self::Reranker),
            false => Embedder::load(client, model, options).map(Self::Embedder),
        }
    }
}
