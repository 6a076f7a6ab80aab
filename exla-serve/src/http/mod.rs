//! The Open Inference Protocol (KServe v2) over HTTP, with Triton's extensions for binary tensors and
//! for sequences, on axum and tokio. An [`Extension`] adds the routes of another protocol.

mod access;
mod body;
mod config;
mod connections;
mod extension;
mod failure;
mod interface;
mod memory;
mod metrics;
mod model;
mod options;
mod request;
mod response;
mod routes;
mod sequences;
mod short_list;
mod socket;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use axum::Router;
use axum::http::StatusCode;
use exla_core::internal::invalid;
use exla_core::{Arguments, Buffer, Container, Result, Tensor};
use exla_stream::Pool;
use parking_lot::RwLock;
use tokio::net::TcpListener;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

pub use self::extension::{Admission, Extension};
pub use self::failure::Failure;
use self::memory::Budget;
pub use self::memory::memory_limit;
use self::metrics::Metrics;
use self::model::Model;
pub use self::options::EndpointOptions;
use self::sequences::Sequences;
use crate::Serving;

/// Models under their names, with the routes that serve them. Clones share it.
///
/// It is ready from its first model on, so it can answer probes while that compiles.
#[derive(Clone)]
pub struct Endpoint(Arc<Shared>);

struct Shared {
    options: EndpointOptions,
    models: RwLock<BTreeMap<String, Arc<Model>>>,
    extensions: RwLock<Vec<Arc<dyn Extension>>>,
    is_draining: AtomicBool,
    /// Those that were accepted. Once it is closed, no more are.
    requests: TaskTracker,
    memory: Arc<Budget>,
    metrics: Metrics,
}

impl Endpoint {
    /// An endpoint with no models.
    pub fn new(options: EndpointOptions) -> Self {
        Self(Arc::new(Shared {
            models: RwLock::default(),
            extensions: RwLock::default(),
            is_draining: AtomicBool::new(false),
            requests: TaskTracker::new(),
            memory: Budget::new(options.memory_bytes),
            metrics: Metrics::new(),
            options,
        }))
    }

    /// Adds a model whose requests are batched, along with any other calls of `serving`.
    ///
    /// # Errors
    /// If the name is taken or cannot stand in a URL, or the protocol lacks a tensor's type.
    pub fn add_model<O>(&self, name: &str, serving: &Serving<O>) -> Result<()> {
        self.add(Model::batched(name, serving.batcher.clone())?)
    }

    /// Adds a model with state. Each sequence is a stream of the pool that starts from `first_state`,
    /// and each request one step. It blocks while it tries that state.
    ///
    /// # Errors
    /// As [`add_model`](Self::add_model), or if the state does not fit the step.
    pub fn add_sequences<O: Container<Tensor> + 'static, A: Container<Buffer> + 'static>(
        &self,
        name: &str,
        pool: &Pool<O, A>,
        first_state: impl Arguments,
    ) -> Result<()> {
        let sequences = Sequences::new(pool, first_state, self.0.options.sequence_idle)?;
        self.add(Model::of_sequences(name, sequences)?)
    }

    /// The routes under `/v2`, `/metrics` and those of its extensions, to merge or nest in an app. They limit a body's length
    /// and time. Clients that send no head, or read no answer, are left to that app's server.
    pub fn router<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        let mut router = routes::router(self.0.clone());
        for extension in self.0.extensions() {
            let routes = extension.router(self.clone()).layer(access::cors(&self.0.options));
            router = router.merge(routes.with_state(()));
        }
        router
    }

    /// What the readiness probes say.
    pub async fn is_ready(&self) -> bool {
        self.0.is_ready().await
    }

    /// Fails readiness, refuses new requests once the [grace](EndpointOptions::grace) is over, and
    /// completes when those that were accepted have their answers.
    pub async fn drain(&self) {
        self.0.is_draining.store(true, SeqCst);
        if !self.0.options.grace.is_zero() {
            tokio::time::sleep(self.0.options.grace).await;
        }
        self.0.requests.close();
        self.0.requests.wait().await;
    }

    /// Serves the routes over HTTP/1.1, with every time limit. When `stop` completes, it
    /// [drains](Self::drain), and ends once the answers are sent.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let router = self.router().fallback(routes::no_such_route);
        let drained = async {
            stop.await;
            self.drain().await;
        };
        connections::serve(listener, router, self.0.options.timeout, drained).await;
    }

    fn add(&self, model: Model) -> Result<()> {
        let name = model.name.as_str();
        if matches!(name, "" | "." | "..") || name.contains('/') {
            invalid!("{name:?} cannot be a model's name, which must be one part of a URL's path");
        }
        let mut models = self.0.models.write();
        if models.contains_key(&model.name) {
            invalid!("there is a model {:?} already", model.name);
        }
        models.insert(model.name.clone(), Arc::new(model));
        Ok(())
    }
}

impl Shared {
    fn models(&self) -> Vec<Arc<Model>> {
        self.models.read().values().cloned().collect()
    }

    fn extensions(&self) -> Vec<Arc<dyn Extension>> {
        self.extensions.read().clone()
    }

    /// A drain waits until the token is dropped.
    fn accept(&self) -> Result<TaskTrackerToken, Failure> {
        // Taken before the check, so that a drain either waits for this request or has refused it.
        let accepted = self.requests.token();
        if self.requests.is_closed() {
            let message = "the server is shutting down";
            return Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, message));
        }
        Ok(accepted)
    }

    async fn is_ready(&self) -> bool {
        let models = self.models();
        for model in &models {
            if !self.can_serve(model).await {
                return false;
            }
        }
        let extensions = self.extensions();
        let has_something = !models.is_empty() || !extensions.is_empty();
        has_something && !self.is_draining.load(SeqCst) && extensions.iter().all(|it| it.is_ready())
    }

    async fn can_serve(&self, model: &Model) -> bool {
        !self.is_draining.load(SeqCst) && model.is_ready().await
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Endpoint").field(&self.0.models.read().keys()).finish()
    }
}
