//! The future of a call that does not block.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::data::Result;

/// The future of one call's results. It borrows nothing, so it can be spawned on any executor.
///
/// If it is dropped before its run has started, that run is left out.
#[must_use = "the results come only if it is awaited"]
pub struct Pending<T>(Pin<Box<dyn Future<Output = Result<T>> + Send>>);

/// Gives a future the name that users see.
pub fn pending<T>(future: impl Future<Output = Result<T>> + Send + 'static) -> Pending<T> {
    Pending(Box::pin(future))
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(context)
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}
