//! Products of a batch of rows, such as one token of each of some conversations.
//!
//! The rows of `x` lie side by side in the lanes of a vector, which is multiplied with one weight
//! at a time. So the weights are read once and in order, as for a few rows, and no sum has to be
//! gathered from the lanes, as for many. Only `x`, which is small, is transposed.

use std::ops::Range;

use super::{Output, pieces};
use crate::stored::{Matrix, Stored, load};
use crate::vectors::{CACHE_LINE, MOST_LANES, Vector, VectorWork, prefetch};
use crate::{BLOCK, Instructions, Threads};

/// The rows that lie side by side, in one vector or several.
const GROUP: usize = MOST_LANES;
/// The columns of the result that are worked on together. As many vectors of sums fill the
/// registers of AVX2.
pub(super) const TILE_COLUMNS: usize = 12;
/// The inputs of each that are widened at once.
const DEPTH: usize = 192;
/// The inputs between two prefetches. The inputs are padded to a multiple of it.
const STRIDE: usize = 16;

/// One number for each row of a group.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Lanes([f32; GROUP]);

#[repr(align(64))]
struct Panel([[f32; DEPTH]; TILE_COLUMNS]);

/// `x`, transposed: for each group of rows, its inputs in order.
pub(super) struct SideBySide {
    groups: Vec<Vec<Lanes>>,
}

/// The work of one thread.
pub(super) struct LaneBlock<'a, T> {
    pub x: &'a SideBySide,
    /// Those of its columns only.
    pub weights: Matrix<'a, T>,
    pub y: Output<'a>,
}

/// Fills one group of a [`SideBySide`] with these rows.
struct Transposition<'a> {
    x: Matrix<'a, f32>,
    group: &'a mut [Lanes],
}

impl SideBySide {
    pub fn new(x: Matrix<'_, f32>, instructions: Instructions, threads: Threads) -> Self {
        let rows = x.values.len() / x.width;
        let mut groups = vec![Vec::new(); rows.div_ceil(GROUP)];
        threads.for_each_chunk(&mut groups, 1, |number, one| {
            let x = x.rows(number * GROUP, GROUP.min(rows - number * GROUP));
            one[0].resize(x.width.next_multiple_of(STRIDE), Lanes::default());
            instructions.run(Transposition { x, group: &mut one[0] });
        });
        Self { groups }
    }
}

impl VectorWork for Transposition<'_> {
    #[inline(always)]
    fn run<V: Vector, const ACROSS: usize>(self, simd: V::Simd) {
        let Matrix { values, width, .. } = self.x;
        let group = self.group;
        let in_squares = width - width % V::LEN;
        for (number, rows) in values.chunks(V::LEN * width).enumerate() {
            let first_lane = number * V::LEN;
            for first in (0..in_squares).step_by(V::LEN) {
                let mut square = [V::splat(simd, 0.0); MOST_LANES];
                for (vector, row) in square.iter_mut().zip(rows.chunks_exact(width)) {
                    *vector = load(simd, &row[first..]);
                }
                V::transpose(&mut square);
                for (vector, lanes) in square.iter().zip(&mut group[first..][..V::LEN]) {
                    vector.store_slice(&mut lanes.0[first_lane..][..V::LEN]);
                }
            }
            for (lane, row) in (first_lane..).zip(rows.chunks_exact(width)) {
                (in_squares..width).for_each(|input| group[input].0[lane] = row[input]);
            }
        }
    }
}

impl<T: Stored> VectorWork for LaneBlock<'_, T> {
    #[inline(always)]
    fn run<V: Vector, const ACROSS: usize>(mut self, simd: V::Simd) {
        let width = self.weights.width;
        let mut panel = Panel([[0.0; DEPTH]; TILE_COLUMNS]);
        let mut sums = vec![[Lanes::default(); TILE_COLUMNS]; self.x.groups.len()];
        for columns in pieces(0..self.weights.values.len() / width, TILE_COLUMNS) {
            let tile = self.weights.rows(columns.start, columns.len());
            let next_tile = tile.values.as_ptr_range().end.cast::<u8>();
            let mut ahead = next_tile..next_tile.wrapping_add(size_of_val(tile.values));
            sums.fill([Lanes::default(); TILE_COLUMNS]);
            for inputs in pieces(0..width.next_multiple_of(STRIDE), DEPTH) {
                for (column, target) in panel.0[..columns.len()].iter_mut().enumerate() {
                    widen::<V, T>(
                        simd,
                        tile.rows(column, 1),
                        inputs.start,
                        &mut target[..inputs.len()],
                    );
                }
                let x_of = |group: usize| &self.x.groups[group][inputs.clone()];
                // AVX-512 has the registers for two groups, which then share each weight's load.
                let in_pairs = if V::LEN == GROUP { sums.len() / 2 * 2 } else { 0 };
                let (pairs, singles) = sums.split_at_mut(in_pairs);
                for (number, [first, second]) in pairs.as_chunks_mut().0.iter_mut().enumerate() {
                    let x = [x_of(2 * number), x_of(2 * number + 1)];
                    add_products::<V, T, 2>(simd, [first, second], x, &panel.0, &mut ahead);
                }
                for (group, sums) in (in_pairs..).zip(singles) {
                    // A narrower vector takes more of them for a group, and so fewer columns at once.
                    let at_once = TILE_COLUMNS * V::LEN / GROUP;
                    for (sums, weights) in
                        sums.chunks_exact_mut(at_once).zip(panel.0.chunks_exact(at_once))
                    {
                        add_products::<V, T, 1>(simd, [sums], [x_of(group)], weights, &mut ahead);
                    }
                }
            }

            for row in 0..self.y.rows() {
                for (y, sum) in self.y.row(row)[columns.clone()].iter_mut().zip(&sums[row / GROUP])
                {
                    *y = sum.0[row % GROUP];
                }
            }
        }
    }
}

/// Fills `target` with one stored row from an input on, and with zeros past its end.
#[inline(always)]
fn widen<V: Vector, T: Stored>(
    simd: V::Simd,
    stored: Matrix<'_, T>,
    first: usize,
    target: &mut [f32],
) {
    let row = stored.row(0);
    let (whole, _) = row.values[first..].as_chunks::<BLOCK>();
    let (blocks, _) = target.as_chunks_mut::<BLOCK>();
    let in_blocks = BLOCK * whole.len().min(blocks.len());
    for (number, (from, to)) in whole.iter().zip(blocks).enumerate() {
        for part in (0..BLOCK).step_by(V::LEN) {
            let mut values = load::<V, T>(simd, &from[part..]);
            if T::IS_SCALED {
                values *= row.scales[first / BLOCK + number].widen();
            }
            values.store_slice(&mut to[part..][..V::LEN]);
        }
    }
    for (input, to) in (first + in_blocks..).zip(&mut target[in_blocks..]) {
        *to = if input < stored.width { row.get(input) } else { 0.0 };
    }
}

/// Adds to the totals of some columns, which make [`TILE_COLUMNS`] vectors for each group. Meanwhile
/// it asks for the memory that lies `ahead`, at the pace at which a tile is used up.
#[inline(always)]
fn add_products<V: Vector, T: Stored, const GROUPS: usize>(
    simd: V::Simd,
    totals: [&mut [Lanes]; GROUPS],
    x: [&[Lanes]; GROUPS],
    weights: &[[f32; DEPTH]],
    ahead: &mut Range<*const u8>,
) {
    let vectors = GROUP / V::LEN;
    let columns = TILE_COLUMNS / vectors;
    let weights = &weights[..columns];
    let strides = (x[0].len() / STRIDE).min(DEPTH / STRIDE);
    let x = x.map(|x| &x.as_chunks::<STRIDE>().0[..strides]);
    let mut sums = [[V::splat(simd, 0.0); TILE_COLUMNS]; GROUPS];
    for stride in 0..strides {
        if ahead.start < ahead.end {
            for _ in 0..(STRIDE * columns * size_of::<T>()).div_ceil(CACHE_LINE) {
                prefetch(ahead.start);
                ahead.start = ahead.start.wrapping_add(CACHE_LINE);
            }
        }
        for step in 0..STRIDE {
            for column in 0..columns {
                let weight = V::splat(simd, weights[column][stride * STRIDE + step]);
                for group in 0..GROUPS {
                    for part in 0..vectors {
                        let x = load(simd, &x[group][stride][step].0[part * V::LEN..]);
                        let sum = &mut sums[group][column * vectors + part];
                        *sum = weight.fused(x, *sum);
                    }
                }
            }
        }
    }
    for (sums, totals) in sums.into_iter().zip(totals) {
        let totals = &mut totals[..columns];
        for (number, sum) in sums.into_iter().enumerate() {
            let total = &mut totals[number / vectors].0[number % vectors * V::LEN..][..V::LEN];
            (sum + V::from_slice(simd, total)).store_slice(total);
        }
    }
}
