//! Rounds weights to 8 bits, with one scale for each block.

use std::fmt;

use half::bf16;

/// How many neighbouring weights of a row share a scale. A row's last block may be shorter.
pub const BLOCK: usize = 32;

/// A weight is NaN, or so large that no integer and scale stand for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NotFinite;

impl fmt::Display for NotFinite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a weight is NaN, infinite or too large")
    }
}

impl std::error::Error for NotFinite {}

/// Writes integers and scales whose products are within half a scale of the weights of one row.
pub fn quantize_row(row: &[f32], values: &mut [i8], scales: &mut [bf16]) -> Result<(), NotFinite> {
    assert!(values.len() == row.len() && scales.len() == row.len().div_ceil(BLOCK));
    for ((block, values), scale) in row.chunks(BLOCK).zip(values.chunks_mut(BLOCK)).zip(scales) {
        // Compared as integers, which is quick and puts NaN on top.
        let largest = block.iter().fold(0, |largest, weight| largest.max(weight.abs().to_bits()));
        let largest = f32::from_bits(largest);
        if !largest.is_finite() {
            return Err(NotFinite);
        }
        *scale = round_up((largest / 127.0).max(f32::MIN_POSITIVE));
        let inverse = scale.to_f32().recip();
        for (value, weight) in values.iter_mut().zip(block) {
            *value = round_small(weight * inverse);
        }
    }
    Ok(())
}

/// A scale that was rounded down would push the largest weight past 127.
fn round_up(positive: f32) -> bf16 {
    bf16::from_bits(positive.to_bits().div_ceil(1 << 16) as u16)
}

/// Adding 1.5 * 2^23 leaves the nearest integer in the lowest bits, with no call to libm.
#[inline(always)]
pub(crate) fn round_small(value: f32) -> i8 {
    (value + 1.5 * (1 << 23) as f32).to_bits() as i8
}
