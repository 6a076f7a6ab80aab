//! The inputs that a failed stream hands back.

use std::fmt;
use std::sync::Arc;

use crate::data::container::Flat;
use crate::data::{Result, Tensor};

/// The inputs of a failed stream whose steps never began. See [`Error::queued_inputs`](crate::Error::queued_inputs).
#[derive(Clone)]
pub struct QueuedInputs(pub(crate) Arc<dyn Fn() -> Result<Vec<Flat<Tensor>>> + Send + Sync>);

impl fmt::Debug for QueuedInputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueuedInputs").finish_non_exhaustive()
    }
}
