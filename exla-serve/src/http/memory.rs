//! Counts the memory that all requests hold, so that a crowd of large ones cannot exhaust it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use axum::http::StatusCode;
use sysinfo::System;

use super::failure::Failure;

/// The bytes that this process may use: the limit of its container, or else all of the machine's.
pub fn memory_limit() -> usize {
    let mut system = System::new();
    system.refresh_memory();
    system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) as usize
}

pub(super) struct Budget {
    limit: usize,
    used: AtomicUsize,
}

/// One request's share, until it is dropped.
pub(super) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0) })
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }
}

impl Charge {
    pub fn on(budget: &Arc<Budget>) -> Self {
        Self { budget: budget.clone(), bytes: 0 }
    }

    pub fn add(&mut self, bytes: usize) -> Result<(), Failure> {
        let Budget { limit, used } = &*self.budget;
        let ours = self.bytes.saturating_add(bytes);
        if ours > *limit {
            let message = format!(
                "the request and its answer would take {ours} bytes, and the limit is {limit}; send less at once"
            );
            return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        let with_ours = |used: usize| used.checked_add(bytes).filter(|sum| sum <= limit);
        if used.fetch_update(Relaxed, Relaxed, with_ours).is_err() {
            return Err(Failure::busy(
                "other requests hold all of the server's memory for requests",
            ));
        }
        self.bytes = ours;
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}
