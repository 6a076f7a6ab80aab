//! Weights in GGUF's blocks of small integers: what they stand for, and products that read them as
//! they are stored.

mod product;
mod read_ahead;
mod rows;
mod unpack;

use half::f16;

pub(crate) use self::product::{BlockProduct, TASK_ROWS, TILE_COLUMNS};
pub(crate) use self::rows::RoundedRows;
use crate::stored::Stored;
use crate::{BLOCK, NotFinite};

/// One of GGUF's ways to store neighbouring weights of a row, with the name that it has there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(non_camel_case_types, reason = "people know them by these names")]
pub enum BlockFormat {
    /// 32 weights of 4 bits, with a scale.
    Q4_0,
    /// The same, with a minimum too.
    Q4_1,
    /// 32 weights of 5 bits, with a scale.
    Q5_0,
    /// The same, with a minimum too.
    Q5_1,
    /// 32 weights of 8 bits, with a scale.
    Q8_0,
    /// 256 weights of 4 bits, with a scale and a minimum for each 32.
    Q4_K,
    /// The same with 5 bits.
    Q5_K,
    /// 256 weights of 6 bits, with a scale for each 16.
    Q6_K,
}

impl BlockFormat {
    /// Every format.
    pub const ALL: &[Self] = {
        use BlockFormat::*;
        &[Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K, Q6_K]
    };

    /// The format whose blocks have this size. No two have the same.
    pub fn with_bytes(bytes: usize) -> Option<Self> {
        Self::ALL.iter().copied().find(|format| format.bytes() == bytes)
    }

    /// The size of a block.
    pub const fn bytes(self) -> usize {
        match self {
            Self::Q4_0 => 18,
            Self::Q4_1 => 20,
            Self::Q5_0 => 22,
            Self::Q5_1 => 24,
            Self::Q8_0 => 34,
            Self::Q4_K => 144,
            Self::Q5_K => 176,
            Self::Q6_K => 210,
        }
    }

    /// How many weights a block holds.
    pub const fn weights(self) -> usize {
        match self {
            Self::Q4_K | Self::Q5_K | Self::Q6_K => 256,
            _ => BLOCK,
        }
    }
}

/// Writes the numbers that whole blocks stand for.
pub fn dequantize(format: BlockFormat, blocks: &[u8], values: &mut [f32]) {
    use BlockFormat::*;
    assert_eq!(blocks.len() * format.weights(), values.len() * format.bytes(), "the lengths");
    let blocks = blocks.chunks_exact(format.bytes());
    for (block, values) in blocks.zip(values.chunks_exact_mut(format.weights())) {
        let half = |at: usize| f16::from_le_bytes([block[at], block[at + 1]]).widen();
        let bits = |at: usize, shift: usize, count: u32| (block[at] >> shift) & ((1 << count) - 1);
        // The first 16 weights have the low halves of 16 bytes.
        let nibble = |start: usize, at: usize| bits(start + at % 16, at / 16 * 4, 4);
        let five_bits =
            |start: usize, at: usize| nibble(start + 4, at) | bits(start + at / 8, at % 8, 1) << 4;
        let nibble_of_256 =
            |start: usize, at: usize| bits(start + at / 64 * 32 + at % 32, at / 32 % 2 * 4, 4);
        let scaled_by_32 = |integer: u8, at: usize| {
            let [scale, minimum] = six_bit_factors(&block[4..16], at / 32).map(f32::from);
            half(0) * scale * f32::from(integer) - half(2) * minimum
        };
        for (at, value) in values.iter_mut().enumerate() {
            *value = match format {
                Q4_0 => half(0) * (f32::from(nibble(2, at)) - 8.0),
                Q4_1 => half(0) * f32::from(nibble(4, at)) + half(2),
                Q5_0 => half(0) * (f32::from(five_bits(2, at)) - 16.0),
                Q5_1 => half(0) * f32::from(five_bits(4, at)) + half(2),
                Q8_0 => half(0) * f32::from(block[2 + at] as i8),
                Q4_K => scaled_by_32(nibble_of_256(16, at), at),
                Q5_K => {
                    scaled_by_32(nibble_of_256(48, at) | bits(16 + at % 32, at / 32, 1) << 4, at)
                }
                Q6_K => {
                    let low = bits(at / 128 * 64 + at % 64, at / 64 % 2 * 4, 4);
                    let high = bits(128 + at / 128 * 32 + at % 32, at / 32 % 4 * 2, 2);
                    let scale = half(208) * f32::from(block[192 + at / 16] as i8);
                    scale * (f32::from(low | high << 4) - 32.0)
                }
            };
        }
    }
}

/// The scale and the minimum of one of eight parts. The last four parts keep their top two bits in
/// the bytes of the first four.
fn six_bit_factors(packed: &[u8], part: usize) -> [u8; 2] {
    if part < 4 {
        return [packed[part] & 63, packed[part + 4] & 63];
    }
    let low_bits = packed[part + 4];
    [(low_bits & 15) | (packed[part - 4] >> 6 << 4), (low_bits >> 4) | (packed[part] >> 6 << 4)]
}

/// Rounds whole blocks of weights to [`Q4_0`](BlockFormat::Q4_0) or [`Q8_0`](BlockFormat::Q8_0).
///
/// # Panics
/// For any other format.
pub fn quantize(format: BlockFormat, values: &[f32], blocks: &mut [u8]) -> Result<(), NotFinite> {
    assert_eq!(blocks.len() * format.weights(), values.len() * format.bytes(), "the lengths");
    let blocks = blocks.chunks_exact_mut(format.bytes());
    for (values, block) in values.as_chunks::<BLOCK>().0.iter().zip(blocks) {
        let largest = largest_magnitude(values);
        let (scale, reach) = match format {
            BlockFormat::Q8_0 => (largest / 127.0, -127.0..=127.0),
            // The integers reach one further down than up, and the largest weight gets that one.
            BlockFormat::Q4_0 if values.contains(&largest) => (largest / -8.0, -8.0..=7.0),
            BlockFormat::Q4_0 => (largest / 8.0, -8.0..=7.0),
            other => panic!("nothing is quantized to {other:?}"),
        };
        let stored_scale = f16::from_f32(scale);
        if !stored_scale.is_finite() {
            return Err(NotFinite);
        }
        let inverse = if stored_scale == f16::ZERO { 0.0 } else { stored_scale.widen().recip() };
        let integers = values.map(|value| {
            crate::quantize::round_small((value * inverse).clamp(*reach.start(), *reach.end()))
        });
        let (head, body) = block.split_at_mut(2);
        head.copy_from_slice(&stored_scale.to_le_bytes());
        if format == BlockFormat::Q8_0 {
            body.copy_from_slice(bytemuck::cast_slice(&integers));
        } else {
            for (at, byte) in body.iter_mut().enumerate() {
                *byte = (integers[at] + 8) as u8 | ((integers[at + 16] + 8) as u8) << 4;
            }
        }
    }
    Ok(())
}

/// Compared as integers, which is quick and puts NaN on top.
#[inline(always)]
fn largest_magnitude(values: &[f32; BLOCK]) -> f32 {
    f32::from_bits(values.iter().fold(0, |largest, value| largest.max(value.abs().to_bits())))
}
