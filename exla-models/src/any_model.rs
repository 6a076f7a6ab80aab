//! A model whose files say what it is for.

use exla::Client;

use crate::engine::Neighbours;
use crate::families::bert;
use crate::files::{ModelFiles, read_json};
use crate::{Embedder, Error, HostModel, LoadOptions, Reranker, Result, TextModel};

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
        let mut loaded = Self::load_all(client, &[model], options).map_err(|(_, error)| error)?;
        Ok(loaded.remove(0))
    }

    /// Loads several, so that the KV caches share what all the weights leave of a GPU's memory. With an
    /// adapter, exactly one must be a language model.
    ///
    /// # Errors
    /// The error comes with the name of the model that failed.
    pub fn load_all<'a>(
        client: &Client,
        models: &[&'a str],
        options: &LoadOptions,
    ) -> Result<Vec<Self>, (&'a str, Error)> {
        let mut loaded = Vec::new();
        let mut on_host = Vec::new();
        let for_encoders = &LoadOptions { adapter: None, ..options.clone() };
        let needs_one = || Error::Model("an adapter needs exactly one language model".into());
        for (place, &model) in models.iter().enumerate() {
            match Self::encoder(client, model, for_encoders).map_err(|error| (model, error))? {
                Some(encoder) => loaded.push(encoder),
                None if options.adapter.is_some() && !on_host.is_empty() => {
                    return Err((model, needs_one()));
                }
                None => {
                    let read = HostModel::read(model, options).map_err(|error| (model, error))?;
                    on_host.push((place, read));
                }
            }
        }
        if let Some(model) =
            models.first().filter(|_| options.adapter.is_some() && on_host.is_empty())
        {
            return Err((model, needs_one()));
        }
        let weight_bytes = on_host.iter().map(|(_, model)| model.bytes()).sum();
        let mut later = Neighbours { count: on_host.len(), weight_bytes };
        for (place, model) in on_host {
            later.count -= 1;
            later.weight_bytes -= model.bytes();
            let started =
                model.start_beside(later, client).map_err(|error| (models[place], error))?;
            loaded.insert(place, Self::Text(started));
        }
        Ok(loaded)
    }

    /// Nothing, if the model is no encoder.
    fn encoder(client: &Client, model: &str, options: &LoadOptions) -> Result<Option<Self>> {
        let config = match ModelFiles::find(model, options)? {
            ModelFiles::Folder(folder) => read_json(&folder.get("config.json")?)?,
            ModelFiles::Gguf(_) => serde_json::Value::Null,
        };
        if !config["model_type"].as_str().is_some_and(|kind| bert::TYPES.contains(&kind)) {
            return Ok(None);
        }
        let config: bert::Config = serde_path_to_error::deserialize(config)
            .map_err(|error| Error::unusable(format_args!("config.json of {model}"), error))?;
        Ok(Some(match config.is_reranker() {
            true => Self::Reranker(Reranker::load(client, model, options)?),
            false => Self::Embedder(Embedder::load(client, model, options)?),
        }))
    }
}
