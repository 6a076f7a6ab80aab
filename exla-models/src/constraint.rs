//! Limits which tokens an answer may go on with.

use std::fmt;
use std::sync::Arc;

use crate::Result;

/// Says, token by token, what an answer may be. It runs on the engine's thread, so it must be quick.
pub trait Constraint: Send + Sync + 'static {
    /// Sets the bias of each token that may not come next to minus infinity. One must be left.
    fn forbid(&self, biases: &mut [f32]);

    /// Takes the token that was drawn, unless that ends the answer. An error ends this request alone.
    fn advance(&mut self, token: u32) -> Result<()>;

    /// A copy in the same state, for one request.
    fn fork(&self) -> Box<dyn Constraint>;
}

/// The constraint that each request with some settings starts from.
#[derive(Clone)]
pub(crate) struct SharedConstraint(pub Arc<dyn Constraint>);

impl PartialEq for SharedConstraint {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for SharedConstraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Constraint")
    }
}
