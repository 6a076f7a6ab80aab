//! Linear layers, convolutions and attention on the CPU, as plain functions on slices.
//!
//! Nothing here knows of XLA. Weights are read as they are stored, and all sums are in `f32`. The
//! vector instructions are chosen at run time, and a result never depends on the number of threads.
//! Sizes that do not fit each other are a panic. Most programs want the `exla` crate.

mod argmax;
mod attend_all;
mod attention;
mod blocks;
mod conv;
mod float_mode;
mod isa;
mod paged;
mod product;
mod quantize;
mod rowwise;
mod sample;
mod softmax;
mod stored;
#[cfg(test)]
mod tests;
mod threads;
mod vectors;

pub use argmax::argmax;
pub use attend_all::{AttendAll, Heads};
pub use attention::{AttentionShape, Cache, Place, attend, attend_rows};
pub use blocks::{BlockFormat, dequantize, quantize};
pub use conv::{ConvAxis, Convolution};
pub use paged::{NewTokens, PAGE_TOKENS, PackedAttention, PagedAttention, Pages};
pub use product::{
    Layer, Layout, ProductShape, Weights, apply_layers, multiply, multiply_and_add, multiply_bf16,
};
pub use quantize::{BLOCK, NotFinite, quantize_row};
pub use rowwise::{Activation, add_bias, gate, gelu, layer_norm, rms_norm, rotate};
pub use sample::Draw;
pub use threads::Threads;
pub use vectors::Instructions;
