//! The product of rounded rows with weights in blocks.
//!
//! A *tile* is two vectors' worth of outputs. Chunk by chunk, its weights are unpacked into a panel
//! that stays in the nearest cache, and every row is multiplied with that. One row and many take the
//! same steps, so a row's result has the same bits whatever stands beside it.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::BlockFormat;
use super::rows::{CHUNK_PARTS, RoundedChunk, RoundedRows};
use super::unpack::{Blocks, Part};
use crate::BLOCK;
use crate::isa::{Floats, Isa, IsaWork, Words};
use crate::product::{Output, pieces};
use crate::vectors::{CACHE_LINE, MOST_LANES, prefetch_far};

/// The vectors of a tile.
const ACROSS: usize = 2;
/// A multiple of every tile's width.
pub(crate) const TILE_COLUMNS: usize = ACROSS * MOST_LANES;
/// With more rows, a tile's sums would push its panel out of the nearest cache.
pub(crate) const TASK_ROWS: usize = 128;
/// The rows that share each load from the panel.
const ROWS_AT_ONCE: usize = 4;

type Panel<I> = [[Part<I>; CHUNK_PARTS]; ACROSS];

/// The work of one thread.
pub(crate) struct BlockProduct<'a> {
    pub x: &'a RoundedRows,
    pub rows: Range<usize>,
    pub inputs: usize,
    pub format: BlockFormat,
    /// Those of its columns only.
    pub weights: &'a [u8],
    pub y: Output<'a>,
}

/// Asks for the next tile's weights a few at a time, so that memory is read in order and all the while.
struct ReadAhead {
    addresses: Range<*const u8>,
    lines_per_step: usize,
}

impl ReadAhead {
    #[inline(always)]
    fn step(&mut self) {
        if self.addresses.start < self.addresses.end {
            for _ in 0..self.lines_per_step {
                prefetch_far(self.addresses.start);
                self.addresses.start = self.addresses.start.wrapping_add(CACHE_LINE);
            }
        }
    }
}

impl IsaWork for BlockProduct<'_> {
    #[inline(always)]
    fn run<I: Isa>(mut self, isa: I) {
        let width = ACROSS * Words::<I>::LEN;
        let parts = self.inputs / BLOCK;
        let row_bytes = self.inputs / self.format.weights() * self.format.bytes();
        let steps = parts * (ACROSS + self.rows.len() / ROWS_AT_ONCE);
        let lines_per_step = (width * row_bytes).div_ceil(CACHE_LINE * steps);
        let zeros = [Floats::<I>::splat(isa.simd(), 0.0); ACROSS];
        let mut sums = vec![zeros; self.rows.len()];
        let mut panel: Panel<I> =
            std::array::from_fn(|_| std::array::from_fn(|_| Part::zeros(isa)));
        let mut padded = Vec::new();

        for (number, mut tile) in self.weights.chunks(width * row_bytes).enumerate() {
            let columns = number * width..number * width + tile.len() / row_bytes;
            let next = tile.as_ptr_range().end;
            let mut ahead =
                ReadAhead { addresses: next..next.wrapping_add(tile.len()), lines_per_step };
            if columns.len() < width {
                padded.extend_from_slice(tile);
                padded.resize(width * row_bytes, 0);
                tile = &padded;
            }
            sums.fill(zeros);
            for (chunk, parts) in pieces(0..parts, CHUNK_PARTS).enumerate() {
                let start = parts.start * BLOCK / self.format.weights() * self.format.bytes();
                for (vector, unpacked) in panel.iter_mut().enumerate() {
                    let bytes = &tile[vector * Words::<I>::LEN * row_bytes + start..];
                    let stored = StoredChunk { bytes, row_bytes, parts: parts.len() };
                    stored.unpack(isa, self.format, unpacked, &mut ahead);
                }
                let x = &self.x.chunk(chunk)[self.rows.clone()];
                let unpacked = UnpackedChunk { isa, panel: &panel, parts: parts.len() };
                match self.format {
                    BlockFormat::Q4_0 | BlockFormat::Q4_1 | BlockFormat::Q4_K => {
                        unpacked.apply::<4>(x, &mut sums, &mut ahead);
                    }
                    BlockFormat::Q5_0 | BlockFormat::Q5_1 | BlockFormat::Q5_K => {
                        unpacked.apply::<5>(x, &mut sums, &mut ahead);
                    }
                    BlockFormat::Q6_K => unpacked.apply::<6>(x, &mut sums, &mut ahead),
                    BlockFormat::Q8_0 => unpacked.apply::<8>(x, &mut sums, &mut ahead),
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                let y = &mut self.y.row(row)[columns.clone()];
                for (y, sum) in y.chunks_mut(Words::<I>::LEN).zip(sums) {
                    match y.len() == Words::<I>::LEN {
                        true => sum.store_slice(y),
                        false => y.copy_from_slice(&sum.as_slice()[..y.len()]),
                    }
                }
            }
        }
    }
}

/// A chunk of as many rows as there are lanes.
struct StoredChunk<'a> {
    bytes: &'a [u8],
    row_bytes: usize,
    parts: usize,
}

impl StoredChunk<'_> {
    /// Each arm names its format, so that it is compiled for that one alone.
    #[inline(always)]
    fn unpack<I: Isa>(
        &self,
        isa: I,
        format: BlockFormat,
        parts: &mut [Part<I>; CHUNK_PARTS],
        ahead: &mut ReadAhead,
    ) {
        use BlockFormat::*;
        let whole = |format| Blocks::new(isa, format, self.bytes, self.row_bytes);
        match format {
            Q4_0 => self.unpack_each(isa, Q4_0, parts, ahead),
            Q4_1 => self.unpack_each(isa, Q4_1, parts, ahead),
            Q5_0 => self.unpack_each(isa, Q5_0, parts, ahead),
            Q5_1 => self.unpack_each(isa, Q5_1, parts, ahead),
            Q8_0 => self.unpack_each(isa, Q8_0, parts, ahead),
            Q4_K => whole(Q4_K).unpack_with_minimums(Q4_K, parts, || ahead.step()),
            Q5_K => whole(Q5_K).unpack_with_minimums(Q5_K, parts, || ahead.step()),
            Q6_K => whole(Q6_K).unpack_six_bits(parts, || ahead.step()),
        }
    }

    #[inline(always)]
    fn unpack_each<I: Isa>(
        &self,
        isa: I,
        format: BlockFormat,
        parts: &mut [Part<I>],
        ahead: &mut ReadAhead,
    ) {
        for (number, part) in parts[..self.parts].iter_mut().enumerate() {
            ahead.step();
            let bytes = &self.bytes[number * format.bytes()..];
            Blocks::new(isa, format, bytes, self.row_bytes).unpack_32(format, part);
        }
    }
}

struct UnpackedChunk<'a, I: Isa> {
    isa: I,
    panel: &'a Panel<I>,
    parts: usize,
}

impl<I: Isa> UnpackedChunk<'_, I> {
    #[inline(always)]
    fn apply<const BITS: u32>(
        &self,
        x: &[RoundedChunk],
        sums: &mut [[Floats<I>; ACROSS]],
        ahead: &mut ReadAhead,
    ) {
        let (x_groups, x_rest) = x.as_chunks::<ROWS_AT_ONCE>();
        let (sum_groups, sum_rest) = sums.as_chunks_mut::<ROWS_AT_ONCE>();
        for (x, sums) in x_groups.iter().zip(sum_groups) {
            self.add_to::<BITS, ROWS_AT_ONCE>(x, sums, ahead);
        }
        for (x, sums) in x_rest.as_chunks().0.iter().zip(sum_rest.as_chunks_mut().0) {
            self.add_to::<BITS, 1>(x, sums, ahead);
        }
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "each index is into several arrays")]
    fn add_to<const BITS: u32, const ROWS: usize>(
        &self,
        x: &[RoundedChunk; ROWS],
        sums: &mut [[Floats<I>; ACROSS]; ROWS],
        ahead: &mut ReadAhead,
    ) {
        let isa = self.isa;
        let scales_in_part = if BITS == 6 { 2 } else { 1 };
        let words_for_scale = 8 / scales_in_part;
        let mut totals = *sums;
        for part in 0..self.parts.min(CHUNK_PARTS) {
            if ROWS > 1 {
                ahead.step();
            }
            for half in 0..scales_in_part {
                let mut products = [[Words::<I>::splat(isa.simd(), 0); ACROSS]; ROWS];
                for word in half * words_for_scale..(half + 1) * words_for_scale {
                    for row in 0..ROWS {
                        let x = Words::<I>::splat(isa.simd(), x[row][part].words[word]);
                        for vector in 0..ACROSS {
                            let weights = self.panel[vector][part].words[word];
                            let sum = &mut products[row][vector];
                            *sum = isa.add_products::<BITS>(*sum, weights, x);
                        }
                    }
                }
                for row in 0..ROWS {
                    let x = &x[row][part];
                    let sum_of_x = x.sums[if BITS == 6 { 1 + half } else { 0 }];
                    for vector in 0..ACROSS {
                        let weights = &self.panel[vector][part];
                        let product = isa.totals::<BITS>(products[row][vector]) * x.scale;
                        let total = product.mul_add(weights.scales[half], totals[row][vector]);
                        totals[row][vector] = weights.offsets[half].mul_add(sum_of_x, total);
                    }
                }
            }
        }
        *sums = totals;
    }
}
