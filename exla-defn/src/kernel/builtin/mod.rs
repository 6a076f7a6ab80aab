//! The kernels that come with exla. Their arithmetic is in `exla-kernels` and `exla-cuda`.
//!
//! Dumps refer to these by name, so what each takes and gives must never change. A program's text
//! may give them anything, which is why the bodies check their tensors.

mod attention;
mod blocks;
mod cached_attention;
mod decoder;
mod dequantize;
mod layers;
mod narrow;
mod paged_attention;
mod products;
mod rowwise;
mod sample;

use exla_core::internal::BuiltIn;
use exla_core::{BoxError, TensorView};

pub(crate) use self::attention::ATTEND_ALL;
pub(crate) use self::blocks::{READ_BLOCKS, WRITE_BLOCKS, block_attributes, merge_blocks};
pub(crate) use self::cached_attention::ATTEND;
use self::cached_attention::ATTEND_ROWS;
pub(crate) use self::decoder::{GEGLU, RMS_NORM, ROTATE, SWIGLU, rotated};
pub(crate) use self::dequantize::{DEQUANTIZE, block_format};
pub(crate) use self::layers::{LINEARS, LayerOperands};
pub(crate) use self::narrow::stays_in_bf16;
pub(crate) use self::paged_attention::{ATTEND_PACKED, ATTEND_PAGES, BLANK};
pub(crate) use self::products::{DENSE, LINEAR, MATMUL, in_f32};
pub(crate) use self::rowwise::{ARGMAX, COS_SIN, GELU, LAYER_NORM};
pub(crate) use self::sample::SAMPLE;

const MISFIT: &str = "its tensors do not fit each other";

macro_rules! register {
    ($($kernel:ident)*) => {
        pub(super) static ALL: &[&super::Kernel] = &[$(&$kernel),*];
        $(inventory::submit!(BuiltIn(&$kernel.bodies));)*
    };
}

register! {
    LINEAR MATMUL DENSE ATTEND ATTEND_ROWS ATTEND_ALL READ_BLOCKS WRITE_BLOCKS
    ARGMAX COS_SIN GELU LAYER_NORM RMS_NORM ROTATE SWIGLU GEGLU
    LINEARS DEQUANTIZE ATTEND_PAGES ATTEND_PACKED BLANK SAMPLE
}

/// An attribute that holds the bits of a float.
fn float_attribute(bits: i64) -> f64 {
    f64::from_bits(bits as u64)
}

/// The numbers of a vector that is as long as the last of `dims`.
fn along_last_axis<'a>(vector: TensorView<'a>, dims: &[usize]) -> Result<&'a [f32], BoxError> {
    match (vector.spec().dims(), dims) {
        ([length], [.., last]) if length == last => Ok(vector.as_slice()?),
        _ => Err(MISFIT.into()),
    }
}
