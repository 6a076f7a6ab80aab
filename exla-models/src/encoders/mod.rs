//! Encoders: texts in, and vectors or scores out.

mod embedder;
pub(crate) mod encoder;
mod pooling;
pub(crate) mod reranker;

pub use self::embedder::Embedder;
pub use self::reranker::{Ranked, Reranker};
