//! OpenAI's routes for chat, completions and embeddings, and Cohere's for reranking, as an extension
//! of an [`Endpoint`].
//!
//! A request is checked, tokenized and queued before its status is sent. A setting that would change
//! the answer is obeyed or refused.

mod answer;
mod calls;
mod chat;
mod choice;
mod completions;
mod encoder_queue;
mod encoders;
mod fields;
mod language_model;
mod metrics;
mod refusal;
mod routes;
mod settings;
mod tools;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, RwLock};

use axum::Router;
use axum::http::StatusCode;
use exla::http::{Endpoint, Extension};

use self::encoder_queue::EncoderQueue;
use self::language_model::LanguageModel;
use self::metrics::Metrics;
use self::refusal::Refusal;
use crate::error::require;
use crate::{AnyModel, Embedder, Reranker, Result};

/// Models under their ids. Clones share them.
///
/// It is ready from its first model on, so it can answer probes while that loads.
#[derive(Clone)]
pub struct OpenAi(Arc<Shared>);

struct Shared {
    models: RwLock<BTreeMap<String, Served>>,
    queue: usize,
    metrics: Metrics,
    started: i64,
}

#[derive(Clone)]
enum Served {
    Text(Arc<LanguageModel>),
    Embedder(Arc<Embedder>, EncoderQueue<Vec<f32>>),
    Reranker(Arc<Reranker>, EncoderQueue<f32>),
}

impl OpenAi {
    /// No models yet. Each will take `queue` answers at once, running or waiting, or as many requests
    /// for vectors or ranks. One more is a 429.
    pub fn new(queue: usize) -> Self {
        Self(Arc::new(Shared {
            models: RwLock::default(),
            queue: queue.min(tokio::sync::Semaphore::MAX_PERMITS),
            metrics: Metrics::new(),
            started: jiff::Timestamp::now().as_second(),
        }))
    }

    /// Serves a model. A language model's first requests wait for compiles, unless it has had its
    /// [`warm_up`](crate::TextModel::warm_up).
    ///
    /// # Errors
    /// If the id is taken, or if the model's generation_config.json asks for what is not supported.
    pub fn add(&self, id: &str, model: AnyModel) -> Result<()> {
        let Shared { queue, metrics, .. } = &*self.0;
        let served = match model {
            AnyModel::Text(model) => {
                model.own_sampling()?;
                Served::Text(Arc::new(LanguageModel::new(id, model, *queue, metrics)))
            }
            AnyModel::Embedder(model) => {
                let model = Arc::new(model);
                Served::Embedder(
                    model.clone(),
                    EncoderQueue::start(*queue, move |it| model.run(it))?,
                )
            }
            AnyModel::Reranker(model) => {
                let model = Arc::new(model);
                Served::Reranker(
                    model.clone(),
                    EncoderQueue::start(*queue, move |it| model.run(it))?,
                )
            }
        };
        let mut models = self.0.models.write().expect("no holder of the lock panics");
        require!(!models.contains_key(id), Request, "there is a model {id:?} already");
        models.insert(id.into(), served);
        Ok(())
    }

    fn models(&self) -> BTreeMap<String, Served> {
        self.0.models.read().expect("no holder of the lock panics").clone()
    }

    fn find(&self, id: &str) -> Result<Served, Refusal> {
        let mut models = self.models();
        if models.is_empty() {
            return Err(Refusal::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the server is still loading",
            ));
        }
        models.remove(id).ok_or_else(|| {
            let ids = Vec::from_iter(models.keys());
            let id = &id[..id.floor_char_boundary(200)];
            let message = format!("there is no model {id:?}; the models are {ids:?}");
            Refusal::new(StatusCode::NOT_FOUND, message).about("model").with_code("model_not_found")
        })
    }
}

impl Extension for OpenAi {
    fn router(&self, endpoint: Endpoint) -> Router {
        routes::router(self.clone(), endpoint)
    }

    fn is_ready(&self) -> bool {
        let has_stopped =
            |model: &Served| matches!(model, Served::Text(it) if it.model.engine().has_stopped());
        let models = self.models();
        !models.is_empty() && !models.values().any(has_stopped)
    }

    fn metrics(&self) -> String {
        self.0.metrics.text(&self.models())
    }
}

impl Served {
    /// For a request to a route that it does not serve.
    fn misused(&self) -> Refusal {
        let route = match self {
            Self::Text(_) => "writes text, at /v1/chat/completions and /v1/completions",
            Self::Embedder(..) => "gives vectors, at /v1/embeddings",
            Self::Reranker(..) => "ranks documents, at /v1/rerank",
        };
        Refusal::invalid("model", format_args!("this one only {route}"))
    }
}

impl fmt::Debug for OpenAi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OpenAi").field(&self.models().keys()).finish()
    }
}
