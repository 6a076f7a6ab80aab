//! The kernels that come with exla. Each type here describes one call, writes its sizes in front of
//! the source, and chooses the launches. Where it gives none, the kernel cannot take that shape.

mod attention;
mod linear;

use std::fmt;

pub use attention::PagedAttention;
pub use linear::{Dequantize, Layer, Linear, MOST_ROWS, Weights};

const COMMON: &str = include_str!("common.cuh");
const WARP: usize = 32;

/// A type of float. It prints as the source names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants are named for their types")]
pub enum Float {
    F32,
    Bf16,
    F16,
}

impl fmt::Display for Float {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::F32 => "float",
            Self::Bf16 => "bf16",
            Self::F16 => "f16",
        })
    }
}

/// Their declarations, unless one is zero or too large for an `int`.
fn constants(sizes: &[(&str, usize)]) -> Option<String> {
    let declare = |&(name, size): &(&str, usize)| {
        let size = i32::try_from(size).ok().filter(|&size| size > 0)?;
        Some(format!("constexpr int {name} = {size};\n"))
    };
    sizes.iter().map(declare).collect()
}

/// Nothing, if no GPU has a grid that large.
fn grid([x, y, z]: [usize; 3]) -> Option<[u32; 3]> {
    let x = i32::try_from(x).ok()?;
    Some([x as u32, u16::try_from(y).ok()?.into(), u16::try_from(z).ok()?.into()])
}
