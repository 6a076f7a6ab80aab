//! Serving: calls from many tasks, gathered into batches, and with the feature `http`, a server for them.
//!
//! Most programs want the `exla` crate.

mod batching;
#[cfg(feature = "http")]
pub mod http;

pub use batching::{BucketStats, Serving, ServingOptions, ServingStats};
