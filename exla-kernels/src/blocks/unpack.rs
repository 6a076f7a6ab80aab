//! Turns stored blocks into one form that serves all formats, with a row of weights in each lane.
//!
//! Once the bytes of a block are transposed, a format is only shifts and masks on whole vectors.

#![allow(
    clippy::needless_range_loop,
    reason = "an iterator over vectors may keep them out of registers"
)]

use fearless_simd::prelude::*;

use super::BlockFormat;
use super::read_ahead::ReadAhead;
use super::rows::CHUNK_PARTS;
use crate::isa::{Floats, Isa, Words};

const LOW_NIBBLES: u32 = 0x0f0f_0f0f;
/// How many bytes may be read past a row that ends within a chunk. They are not used.
pub(super) const OVERREACH: usize = 64;

/// 32 weights of each lane's row. A weight is its byte times the scale, plus the offset.
#[derive(Clone, Copy)]
pub(super) struct Part<I: Isa> {
    pub words: [Words<I>; 8],
    /// Only Q6_K uses the second of these, for the second half of the weights.
    pub scales: [Floats<I>; 2],
    pub offsets: [Floats<I>; 2],
}

/// The same chunk of as many rows as there are lanes.
#[derive(Clone, Copy)]
pub(super) struct StoredChunk<'a, I> {
    isa: I,
    bytes: &'a [u8],
    stride: usize,
    /// The bytes that each row has from its start.
    readable: usize,
}

/// A chunk's words in order, for blocks that do not begin where a load does.
struct WordReader<'a, I: Isa> {
    chunk: StoredChunk<'a, I>,
    loaded: [Words<I>; 4],
    position: usize,
}

impl<I: Isa> Part<I> {
    #[inline(always)]
    pub fn zeros(isa: I) -> Self {
        let zero = Floats::<I>::splat(isa.simd(), 0.0);
        Self { words: [Words::<I>::splat(isa.simd(), 0); 8], scales: [zero; 2], offsets: [zero; 2] }
    }
}

impl<'a, I: Isa> StoredChunk<'a, I> {
    /// `bytes` begin with the first row's chunk.
    #[inline(always)]
    pub fn new(isa: I, bytes: &'a [u8], stride: usize) -> Self {
        Self { isa, bytes, stride, readable: bytes[(Words::<I>::LEN - 1) * stride..].len() }
    }

    /// Fills at least `count` parts. Each arm names its format, so that it is compiled for that one alone.
    #[inline(always)]
    pub fn unpack(
        self,
        format: BlockFormat,
        count: usize,
        parts: &mut [Part<I>; CHUNK_PARTS],
        ahead: &mut ReadAhead,
    ) {
        use BlockFormat::*;
        match format {
            Q4_0 => self.unpack_small(Q4_0, count, parts, ahead),
            Q4_1 => self.unpack_small(Q4_1, count, parts, ahead),
            Q5_0 => self.unpack_small(Q5_0, count, parts, ahead),
            Q5_1 => self.unpack_small(Q5_1, count, parts, ahead),
            Q8_0 => self.unpack_small(Q8_0, count, parts, ahead),
            Q4_K => self.unpack_with_minimums(Q4_K, parts, ahead),
            Q5_K => self.unpack_with_minimums(Q5_K, parts, ahead),
            Q6_K => self.unpack_six_bits(parts, ahead),
        }
    }

    /// For the formats with 32 weights in a block. The pairs are written out, so that the place of
    /// each word is known to the compiler.
    #[inline(always)]
    fn unpack_small(
        self,
        format: BlockFormat,
        count: usize,
        parts: &mut [Part<I>; CHUNK_PARTS],
        ahead: &mut ReadAhead,
    ) {
        let zero = Words::<I>::splat(self.isa.simd(), 0);
        let mut words = WordReader { chunk: self, loaded: [zero; 4], position: 0 };
        let [first, second, third, fourth] = parts.as_chunks_mut::<2>().0 else { unreachable!() };
        words.unpack_pair(format, first, ahead);
        if count > 2 {
            words.unpack_pair(format, second, ahead);
            if count > 4 {
                words.unpack_pair(format, third, ahead);
                if count > 6 {
                    words.unpack_pair(format, fourth, ahead);
                }
            }
        }
    }

    /// For Q4_K and Q5_K.
    #[inline(always)]
    fn unpack_with_minimums(
        self,
        format: BlockFormat,
        parts: &mut [Part<I>; CHUNK_PARTS],
        ahead: &mut ReadAhead,
    ) {
        let isa = self.isa;
        let [factors, first_scales, first_minimums, last_nibbles] = self.four_words(0);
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
        let mut fifth_bits = self.eight_words(16);
        for (pair, parts) in parts.as_chunks_mut::<2>().0.iter_mut().enumerate() {
            ahead.beside_pair::<I>(format);
            let both = self.eight_words(format.bytes() - 128 + 32 * pair);
            for half in 0..2 {
                let part = &mut parts[half];
                let shift = 8 * ((2 * pair + half) as u32 % 4);
                part.scales[0] = scale * isa.signed_to_floats((scales[pair / 2] >> shift) & 0xff);
                part.offsets[0] =
                    minimum * isa.signed_to_floats((minimums[pair / 2] >> shift) & 0xff);
                for at in 0..8 {
                    part.words[at] = (both[at] >> (4 * half as u32)) & LOW_NIBBLES;
                    if format == BlockFormat::Q5_K {
                        part.words[at] |= (fifth_bits[at] << 4) & 0x1010_1010;
                        fifth_bits[at] >>= 1;
                    }
                }
            }
        }
    }

    /// For Q6_K.
    #[inline(always)]
    fn unpack_six_bits(self, parts: &mut [Part<I>; CHUNK_PARTS], ahead: &mut ReadAhead) {
        let isa = self.isa;
        // In the top byte of a word, a part's own scale has its sign, and is 2^24 times too large.
        let scale = isa.low_halves(self.four_words(194)[3] >> 16) * 0.5f32.powi(24);
        let scales = self.four_words(192);
        for (group, parts) in parts.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            let mut high_bits = self.eight_words(128 + 32 * group);
            let mut scales = [scales[2 * group], scales[2 * group + 1]];
            for side in 0..2 {
                ahead.beside_pair::<I>(BlockFormat::Q6_K);
                let both = self.eight_words(64 * group + 32 * side);
                for at in 0..8 {
                    parts[side].words[at] =
                        (both[at] & LOW_NIBBLES) | ((high_bits[at] << 4) & 0x3030_3030);
                    parts[side + 2].words[at] =
                        ((both[at] >> 4) & LOW_NIBBLES) | (high_bits[at] & 0x3030_3030);
                    high_bits[at] >>= 2;
                }
                for nibble in 0..2 {
                    let part = &mut parts[side + 2 * nibble];
                    for half in 0..2 {
                        part.scales[half] = isa.signed_to_floats(scales[nibble] << 24) * scale;
                        part.offsets[half] = part.scales[half] * -32.0;
                        scales[nibble] >>= 8;
                    }
                }
            }
        }
    }

    /// Of each row, from this byte on.
    #[inline(always)]
    fn four_words(self, start: usize) -> [Words<I>; 4] {
        assert!(start + 16 <= self.readable);
        // SAFETY: even the last row has these bytes.
        unsafe { self.isa.columns(self.bytes.as_ptr().add(start), self.stride) }
    }

    #[inline(always)]
    fn eight_words(self, start: usize) -> [Words<I>; 8] {
        let [a, b, c, d] = self.four_words(start);
        let [e, f, g, h] = self.four_words(start + 16);
        [a, b, c, d, e, f, g, h]
    }
}

impl<I: Isa> WordReader<'_, I> {
    #[inline(always)]
    fn next(&mut self) -> Words<I> {
        if self.position.is_multiple_of(4) {
            self.loaded = self.chunk.four_words(4 * self.position);
        }
        let [first, second, third, fourth] = self.loaded;
        self.loaded = [second, third, fourth, first];
        self.position += 1;
        first
    }

    /// With `carry`, the words begin in the middle of that one, and it becomes the one that they end in.
    #[inline(always)]
    fn next_after(&mut self, carry: &mut Option<Words<I>>) -> Words<I> {
        let word = self.next();
        match carry {
            Some(carry) => (std::mem::replace(carry, word) >> 16) | (word << 16),
            None => word,
        }
    }

    #[inline(always)]
    fn unpack_pair(
        &mut self,
        format: BlockFormat,
        [first, second]: &mut [Part<I>; 2],
        ahead: &mut ReadAhead,
    ) {
        ahead.beside_pair::<I>(format);
        let head = self.next();
        // Without a minimum, the head is half a word, and the second block's ends the first's last.
        let mut carry = (format.bytes() % 4 == 2).then_some(head);
        self.unpack_block(format, head, &mut carry, first);
        let head = match carry {
            Some(last) => last >> 16,
            None => self.next(),
        };
        self.unpack_block(format, head, &mut None, second);
    }

    /// `head` has the block's scale, and then any minimum.
    #[inline(always)]
    fn unpack_block(
        &mut self,
        format: BlockFormat,
        head: Words<I>,
        carry: &mut Option<Words<I>>,
        part: &mut Part<I>,
    ) {
        use BlockFormat::*;
        let isa = self.chunk.isa;
        let scale = isa.low_halves(head);
        part.scales[0] = scale;
        part.offsets[0] = match format {
            Q4_0 => scale * -8.0,
            Q5_0 => scale * -16.0,
            Q8_0 if I::NEEDS_UNSIGNED => scale * -128.0,
            Q8_0 => Floats::<I>::splat(isa.simd(), 0.0),
            _ => isa.low_halves(head >> 16),
        };
        let has_fifth_bits = matches!(format, Q5_0 | Q5_1);
        let fifth_bits = if has_fifth_bits { self.next_after(carry) } else { head };
        let [a, b, c, d] = self.next_four(carry);
        if format == Q8_0 {
            let [e, f, g, h] = self.next_four(carry);
            let sign = if I::NEEDS_UNSIGNED { 0x8080_8080 } else { 0 };
            part.words =
                [a ^ sign, b ^ sign, c ^ sign, d ^ sign, e ^ sign, f ^ sign, g ^ sign, h ^ sign];
            return;
        }
        let mut words = [a, b, c, d, a >> 4, b >> 4, c >> 4, d >> 4];
        for at in 0..8 {
            words[at] &= LOW_NIBBLES;
        }
        if has_fifth_bits {
            isa.add_fifth_bits(&mut words, fifth_bits);
        }
        part.words = words;
    }

    #[inline(always)]
    fn next_four(&mut self, carry: &mut Option<Words<I>>) -> [Words<I>; 4] {
        [
            self.next_after(carry),
            self.next_after(carry),
            self.next_after(carry),
            self.next_after(carry),
        ]
    }
}
