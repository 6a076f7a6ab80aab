//! Turns stored blocks into one form that serves all formats, with a row of weights in each lane.
//!
//! Once the bytes of a block are transposed, a format is only shifts and masks on whole vectors.

use fearless_simd::prelude::*;

use super::BlockFormat;
use super::rows::CHUNK_PARTS;
use crate::isa::{Floats, Isa, Words};

const LOW_NIBBLES: u32 = 0x0f0f_0f0f;

/// 32 weights of each lane's row. A weight is its byte times the scale, plus the offset.
pub(super) struct Part<I: Isa> {
    pub words: [Words<I>; 8],
    /// Only Q6_K uses the second of these, for the second half of the weights.
    pub scales: [Floats<I>; 2],
    pub offsets: [Floats<I>; 2],
}

/// The same block of as many rows as there are lanes.
#[derive(Clone, Copy)]
pub(super) struct Blocks<'a, I> {
    isa: I,
    bytes: &'a [u8],
    stride: usize,
    block_bytes: usize,
}

impl<I: Isa> Part<I> {
    #[inline(always)]
    pub fn zeros(isa: I) -> Self {
        let zero = Floats::<I>::splat(isa.simd(), 0.0);
        Self { words: [Words::<I>::splat(isa.simd(), 0); 8], scales: [zero; 2], offsets: [zero; 2] }
    }
}

impl<'a, I: Isa> Blocks<'a, I> {
    /// `bytes` begin with the first row's block.
    #[inline(always)]
    pub fn new(isa: I, format: BlockFormat, bytes: &'a [u8], stride: usize) -> Self {
        let block_bytes = format.bytes();
        assert!((Words::<I>::LEN - 1) * stride + block_bytes <= bytes.len());
        Self { isa, bytes, stride, block_bytes }
    }

    /// For the formats with 32 weights in a block.
    #[inline(always)]
    pub fn unpack_32(self, format: BlockFormat, part: &mut Part<I>) {
        use BlockFormat::*;
        let isa = self.isa;
        let head = self.words::<4>(0);
        let scale = isa.low_halves(head[0]);
        part.scales[0] = scale;
        part.offsets[0] = match format {
            Q4_0 => scale * -8.0,
            Q5_0 => scale * -16.0,
            Q8_0 if I::NEEDS_UNSIGNED => scale * -128.0,
            Q8_0 => Floats::<I>::splat(isa.simd(), 0.0),
            _ => isa.low_halves(head[0] >> 16),
        };
        if format == Q8_0 {
            for (word, stored) in part.words.iter_mut().zip(self.words::<8>(2)) {
                *word = if I::NEEDS_UNSIGNED { stored ^ 0x8080_8080 } else { stored };
            }
            return;
        }
        let mut words = [head[0]; 8];
        for (number, both) in self.words::<4>(format.bytes() - 16).into_iter().enumerate() {
            words[number] = both & LOW_NIBBLES;
            words[number + 4] = (both >> 4) & LOW_NIBBLES;
        }
        match format {
            Q5_0 => isa.add_fifth_bits(&mut words, (head[0] >> 16) | (head[1] << 16)),
            Q5_1 => isa.add_fifth_bits(&mut words, head[1]),
            _ => {}
        }
        part.words = words;
    }

    /// For Q4_K and Q5_K. `between` is called once for each part.
    #[inline(always)]
    pub fn unpack_with_minimums(
        self,
        format: BlockFormat,
        parts: &mut [Part<I>; CHUNK_PARTS],
        mut between: impl FnMut(),
    ) {
        let isa = self.isa;
        let [factors, first_scales, first_minimums, last_nibbles] = self.words::<4>(0);
        let scale = isa.low_halves(factors);
        let minimum = -isa.low_halves(factors >> 16);
        // A byte for each part: the first four, and the last four.
        let scales = [
            first_scales & 0x3f3f_3f3f,
            (last_nibbles & LOW_NIBBLES) | ((first_scales >> 2) & 0x3030_3030),
        ];
        let minimums = [
            first_minimums & 0x3f3f_3f3f,
            ((last_nibbles >> 4) & LOW_NIBBLES) | ((first_minimums >> 2) & 0x3030_3030),
        ];
        let fifth_bits = self.words::<8>(16);
        for (pair, parts) in parts.as_chunks_mut::<2>().0.iter_mut().enumerate() {
            let both = self.words::<8>(format.bytes() - 128 + 32 * pair);
            for (half, part) in parts.iter_mut().enumerate() {
                between();
                let number = 2 * pair + half;
                let shift = 8 * (number as u32 % 4);
                part.scales[0] = scale * isa.signed_to_floats((scales[pair / 2] >> shift) & 0xff);
                part.offsets[0] =
                    minimum * isa.signed_to_floats((minimums[pair / 2] >> shift) & 0xff);
                for (at, word) in part.words.iter_mut().enumerate() {
                    *word = (both[at] >> (4 * half as u32)) & LOW_NIBBLES;
                    if format == BlockFormat::Q5_K {
                        *word |= ((fifth_bits[at] >> number as u32) << 4) & 0x1010_1010;
                    }
                }
            }
        }
    }

    /// For Q6_K. `between` is called once for each part.
    #[inline(always)]
    pub fn unpack_six_bits(self, parts: &mut [Part<I>; CHUNK_PARTS], mut between: impl FnMut()) {
        let isa = self.isa;
        let scale = isa.low_halves(self.words::<4>(194)[3] >> 16);
        let scales = self.words::<4>(192);
        for (group, parts) in parts.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            let high_bits = self.words::<8>(128 + 32 * group);
            for side in 0..2 {
                let both = self.words::<8>(64 * group + 32 * side);
                for nibble in 0..2 {
                    between();
                    let number = 2 * nibble + side;
                    let part = &mut parts[number];
                    for (at, word) in part.words.iter_mut().enumerate() {
                        let high = ((high_bits[at] >> (2 * number as u32)) << 4) & 0x3030_3030;
                        *word = high | ((both[at] >> (4 * nibble as u32)) & LOW_NIBBLES);
                    }
                    for half in 0..2 {
                        // In the top byte it has its sign, and is 2^24 times too large.
                        let byte = (2 * side + half) as u32;
                        let signed = (scales[2 * group + nibble] >> (8 * byte)) << 24;
                        part.scales[half] =
                            isa.signed_to_floats(signed) * (scale * 0.5f32.powi(24));
                        part.offsets[half] = part.scales[half] * -32.0;
                    }
                }
            }
        }
    }

    /// Four or eight words of each row's block, from this byte on.
    #[inline(always)]
    fn words<const N: usize>(self, start: usize) -> [Words<I>; N] {
        assert!(start + 4 * N <= self.block_bytes);
        let mut words = [Words::<I>::splat(self.isa.simd(), 0); N];
        for (number, four) in words.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            let first = self.bytes.as_ptr().wrapping_add(start + 16 * number);
            // SAFETY: these bytes lie in the block, and `new` has checked that every row has one.
            *four = unsafe { self.isa.columns(first, self.stride) };
        }
        words
    }
}
