//! The limits and the guards of an endpoint.

use std::fmt;
use std::time::Duration;

use super::memory_limit;

/// Options for an [`Endpoint`](super::Endpoint).
#[derive(Clone, Debug)]
#[must_use]
pub struct EndpointOptions {
    pub(super) body_bytes: usize,
    pub(super) memory_bytes: usize,
    pub(super) timeout: Duration,
    pub(super) sequence_idle: Duration,
    pub(super) grace: Duration,
    pub(super) api_key: Option<Secret>,
    pub(super) hosts: Vec<String>,
    pub(super) origins: Vec<String>,
}

#[derive(Clone)]
pub(super) struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl Default for EndpointOptions {
    fn default() -> Self {
        Self {
            body_bytes: 64 << 20,
            memory_bytes: (memory_limit() / 4).min(2 << 30),
            timeout: Duration::from_secs(30),
            sequence_idle: Duration::from_secs(60),
            grace: Duration::ZERO,
            api_key: None,
            hosts: Vec::new(),
            origins: Vec::new(),
        }
    }
}

/// Clocks overflow on a time that stands for "never".
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

impl EndpointOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The longest body of a request. The default is 64 MiB.
    pub fn body_bytes(self, bytes: usize) -> Self {
        Self { body_bytes: bytes, ..self }
    }

    /// The memory for the bodies, tensors and answers of all requests at once. The default is 2 GiB,
    /// or a quarter of the [`memory_limit`] if that is less.
    pub fn memory_bytes(self, bytes: usize) -> Self {
        Self { memory_bytes: bytes, ..self }
    }

    /// How long a client may take for each of these: to send a request's head, to send its body, and
    /// to read the answer. An idle connection is closed after as long. The default is 30 s.
    pub fn timeout(self, time: Duration) -> Self {
        Self { timeout: time.min(LONGEST), ..self }
    }

    /// How long a sequence lasts without a request. The default is 60 s.
    pub fn sequence_idle(self, time: Duration) -> Self {
        Self { sequence_idle: time.min(LONGEST), ..self }
    }

    /// How long [`drain`](super::Endpoint::drain) still takes requests after readiness has failed, so
    /// that a load balancer can notice. The default is no time.
    pub fn grace(self, time: Duration) -> Self {
        Self { grace: time.min(LONGEST), ..self }
    }

    /// Makes every route but the probes need `Authorization: Bearer KEY`. An empty key lets nobody in.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { api_key: Some(Secret(key.into())), ..self }
    }

    /// Lets requests to an [`Extension`](super::Extension) name this host, or any for `*`. Otherwise
    /// it must be `localhost` or an IP address, unless [`serve`](super::Endpoint::serve) sees that
    /// they did not come to a loopback address.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.hosts.push(name.into());
        self
    }

    /// Lets the pages of this origin, such as `https://example.com`, or of any for `*`, use an
    /// [`Extension`](super::Extension).
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }
}
