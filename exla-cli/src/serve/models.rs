//! Loads the models of `--model`, for OpenAI's routes.

use std::num::NonZeroUsize;

use anyhow::{Context, Result, ensure};
use exla::Client;
use exla::http::{Endpoint, EndpointOptions};
use exla_models::openai::OpenAi;
use exla_models::{AnyModel, LoadOptions};

use crate::args::Serve;
use crate::models::load;

const QUEUE: usize = 256;

pub fn allow(endpoint: EndpointOptions, options: &Serve) -> EndpointOptions {
    let with_hosts = options.models.allow_host.iter().fold(endpoint, EndpointOptions::allow_host);
    options.models.allow_origin.iter().fold(with_hosts, EndpointOptions::allow_origin)
}

/// The routes, if there is any model to come. They must be there before the server starts.
pub fn routes(endpoint: &Endpoint, options: &Serve) -> Result<Option<OpenAi>> {
    let ids = &options.models.ids;
    for (number, id) in ids.iter().enumerate() {
        ensure!(!ids[..number].contains(id), "--model {id} is given twice");
    }
    if ids.is_empty() {
        return Ok(None);
    }
    let usual_queue = QUEUE.saturating_mul(options.device_count());
    let routes = OpenAi::new(options.limits.max_queue.map_or(usual_queue, NonZeroUsize::get));
    endpoint.extend(routes.clone());
    Ok(Some(routes))
}

/// None is added before all are ready, since the first makes the server ready.
pub fn add(routes: &OpenAi, client: &Client, options: &Serve) -> Result<()> {
    let devices = options.device_count();
    let options = &options.models;
    let load_options = load::options(options.weights).truncate(options.truncate);
    let load_options = load_options.slots(options.slots.get()).devices(devices);
    let load_options =
        options.cache_tokens.into_iter().fold(load_options, LoadOptions::cache_tokens);
    let load_options = options.adapter.iter().fold(load_options, LoadOptions::adapter);
    let ids = Vec::from_iter(options.ids.iter().map(String::as_str));
    let models = AnyModel::load_all(client, &ids, &load_options)
        .map_err(|(id, error)| anyhow::Error::from(error).context(format!("--model {id}")))?;
    for (id, model) in options.ids.iter().zip(&models) {
        if let AnyModel::Text(text) = model {
            text.warm_up().with_context(|| format!("--model {id}"))?;
        }
    }
    options.ids.iter().zip(models).try_for_each(|(id, model)| Ok(routes.add(id, model)?))
}
