//! What exla's other crates need, and its users must not have. The `exla` crate exports none of it.

pub use crate::hooks::HooksInternals;
pub use crate::router::{OnFailure, Router};
pub use crate::run::{RunHandler, Runnable, run_lists, run_without_callbacks};
pub use crate::whole::run_whole;
