//! The parts of a model. The large ones are kernels.

mod attention;
mod channel_norm;
mod dropout;
pub mod init;
mod kv_cache;
mod linear;
mod norm;
mod paged_cache;
mod rotary;
mod sampling;
mod weights;

pub use attention::{attention, packed_attention};
pub use channel_norm::{BatchNorm, GroupNorm, RunningStats};
pub use exla_kernels::BlockFormat;
pub use kv_cache::KvCache;
pub use linear::{Linear, LowRank};
pub use norm::{LayerNorm, RmsNorm};
pub use paged_cache::{Causal, PAGE_TOKENS, PageTables, PagedCache};
pub use rotary::{Rotary, Rotation};
pub use sampling::Sampler;
pub(crate) use sampling::kth_largest;
pub use weights::WeightFormat;
