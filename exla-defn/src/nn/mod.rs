//! The parts of a language model. On the CPU, the large ones are kernels.

mod attention;
mod kv_cache;
mod linear;
mod norm;
mod rotary;
mod sampling;
mod weights;

pub use attention::attention;
pub use kv_cache::KvCache;
pub use linear::Linear;
pub use norm::LayerNorm;
pub use rotary::{Rotary, Rotation};
pub use weights::WeightFormat;
