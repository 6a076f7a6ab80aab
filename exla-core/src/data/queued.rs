//! The inputs that a failed stream hands back.

use std::fmt;
use std::sync::Arc;

use crate::data::container::Flat;
use crate::data::{Buffer, Error, Result, Tensor};

/// The inputs of a failed stream whose steps never began. See [`Error::queued_inputs`].
#[derive(Clone)]
pub struct QueuedInputs(pub(crate) Arc<dyn Fn() -> Result<Vec<Flat<Tensor>>> + Send + Sync>);

impl fmt::Debug for QueuedInputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueuedInputs").finish_non_exhaustive()
    }
}

/// An [`Error::StreamFailed`]. `inputs` gives those that were queued.
pub fn stream_failed(
    cause: Error,
    accumulator: Option<Flat<Buffer>>,
    inputs: impl Fn() -> Result<Vec<Flat<Tensor>>> + Send + Sync + 'static,
) -> Error {
    Error::StreamFailed {
        cause: Box::new(cause),
        accumulator: accumulator.map(Box::new),
        inputs: QueuedInputs(Arc::new(inputs)),
    }
}
