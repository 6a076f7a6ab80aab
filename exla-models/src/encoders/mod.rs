//! Encoders: texts in, and vectors or scores out.

mod embedder;
mod encoder;
mod pooling;
mod reranker;

pub use self::embedder::Embedder;
pub use self::reranker::{Ranked, Reranker};
