//! The product of rounded rows with weights in blocks.
//!
//! A *tile* is two vectors' worth of outputs. Chunk by chunk, its weights are unpacked into a panel
//! that stays in the nearest cache, and every row is multiplied with that. One row and many take the
//! same steps, so a row's result has the same bits whatever stands beside it.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::BlockFormat;
use super::read_ahead::ReadAhead;
use super::rows::{CHUNK_PARTS, RoundedChunk, RoundedRows};
use super::unpack::{OVERREACH, Part, StoredChunk};
use crate::BLOCK;
use crate::isa::{Floats, Isa, IsaWork, Words};
use crate::product::{Output, pieces};
use crate::vectors::MOST_LANES;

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
    pub columns: usize,
    /// From its first column on.
    pub weights: &'a [u8],
    pub y: Output<'a>,
}

impl IsaWork for BlockProduct<'_> {
    #[inline(always)]
    fn run<I: Isa>(mut self, isa: I) {
        let width = ACROSS * Words::<I>::LEN;
        let parts = self.inputs / BLOCK;
        let row_bytes = self.inputs / self.format.weights() * self.format.bytes();
        let chunk_bytes = CHUNK_PARTS * BLOCK / self.format.weights() * self.format.bytes();
        let tile_bytes = width * row_bytes;
        let overreach = if parts.is_multiple_of(CHUNK_PARTS) { 0 } else { OVERREACH };
        let groups = self.rows.len() / ROWS_AT_ONCE;
        let zeros = [Floats::<I>::splat(isa.simd(), 0.0); ACROSS];
        let mut sums = vec![zeros; self.rows.len()];
        let mut panel: Panel<I> = [[Part::zeros(isa); CHUNK_PARTS]; ACROSS];
        let mut padded = Vec::new();

        for columns in pieces(0..self.columns, width) {
            let mut tile = &self.weights[columns.start * row_bytes..];
            let next = tile.as_ptr().wrapping_add(tile_bytes);
            let mut ahead =
                ReadAhead::new(next, tile_bytes, (groups > 1).then_some(groups * parts));
            if tile.len() < tile_bytes + overreach {
                padded.clear();
                padded.extend_from_slice(tile);
                padded.resize(tile_bytes + overreach, 0);
                tile = &padded;
            }
            sums.fill(zeros);
            for (chunk, parts) in pieces(0..parts, CHUNK_PARTS).enumerate() {
                let start = chunk * chunk_bytes;
                for (vector, unpacked) in panel.iter_mut().enumerate() {
                    let bytes = &tile[vector * Words::<I>::LEN * row_bytes + start..];
                    StoredChunk::new(isa, bytes, row_bytes).unpack(
                        self.format,
                        parts.len(),
                        unpacked,
                        &mut ahead,
                    );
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
                ahead.beside_product();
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
