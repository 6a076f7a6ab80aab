//! Routes of another protocol, which share an endpoint's limits, guards, metrics and shutdown.

use std::fmt;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::failure::Failure;
use super::memory::Charge;
use super::metrics::Count;
use super::{Endpoint, access, body};

/// More routes for an [`Endpoint`]. Each of them but a probe begins with [`Endpoint::admit`].
pub trait Extension: Send + Sync + 'static {
    /// The routes. They may hold the endpoint; the extension itself must not, or neither is ever freed.
    fn router(&self, endpoint: Endpoint) -> Router;

    /// The endpoint is ready only if all its extensions are.
    fn is_ready(&self) -> bool;

    /// What it adds to `/metrics`, in Prometheus's text format.
    fn metrics(&self) -> String;
}

/// A request's hold on an endpoint. Until it is dropped, its memory counts, and a drain waits.
/// Then it is counted in the metrics.
pub struct Admission {
    _accepted: TaskTrackerToken,
    charge: Charge,
    count: Count,
}

impl Endpoint {
    /// Adds routes. Those of a [`router`](Self::router) that was made before stay as they are.
    pub fn extend(&self, extension: impl Extension) {
        self.0.extensions.write().push(Arc::new(extension));
    }

    /// Checks a request's host, origin, content type and key, and reads its body within the limits.
    pub async fn admit(&self, request: Request) -> Result<(Vec<u8>, Admission), Failure> {
        let mut count = self.0.metrics.count("");
        match self.check_and_read(request).await {
            Ok((body, _accepted, charge)) => Ok((body, Admission { _accepted, charge, count })),
            Err(failure) => {
                count.status = Some(failure.status);
                Err(failure)
            }
        }
    }

    async fn check_and_read(
        &self,
        request: Request,
    ) -> Result<(Vec<u8>, TaskTrackerToken, Charge), Failure> {
        let options = &self.0.options;
        access::check_not_from_a_page(&request, options)?;
        access::check_key(request.headers(), options)?;
        let accepted = self.0.accept()?;
        let (head, body) = request.into_parts();
        let mut charge = Charge::on(&self.0.memory);
        let body = body::read(&head.headers, body, options, &mut charge).await?;
        Ok((body, accepted, charge))
    }
}

impl Admission {
    /// Takes more of the memory for requests. Without enough, that is a 429, or a 413 if there never could be.
    pub fn charge(&mut self, bytes: usize) -> Result<(), Failure> {
        self.charge.add(bytes)
    }

    /// Counts it under this model, which must exist: a client's own text would make the metrics grow.
    pub fn set_model(&mut self, name: &str) {
        self.count.model = name.into();
    }

    /// Says how it has ended. Without this, its client counts as having hung up.
    pub fn set_status(&mut self, status: StatusCode) {
        self.count.status = Some(status);
    }
}

impl fmt::Debug for Admission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Admission").field(&self.count.model).finish()
    }
}
