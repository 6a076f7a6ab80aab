//! Products of many rows. A strip of the weights is widened into a panel that stays in the nearest
//! cache, and every row is then multiplied with it.

use std::cell::RefCell;
use std::ops::Range;

use super::tile::Strip;
use super::{Block, Layout};
use crate::stored::{Matrix, Stored};
use crate::vectors::{CACHE_LINE, MOST_LANES, Vector, prefetch_far};

const PANEL_VALUES: usize = 12 << 10;
/// The rows of a full tile.
pub(super) const TILE_ROWS: usize = 6;

#[repr(align(64))]
struct Panel([f32; PANEL_VALUES]);

thread_local! {
    static SPARE_PANEL: RefCell<Option<Box<Panel>>> = const { RefCell::new(None) };
}

#[inline(always)]
pub(super) fn by_strips<V: Vector, T: Stored, const ACROSS: usize>(
    simd: V::Simd,
    mut block: Block<'_, T>,
    multiply_add: impl Fn(V, V, V) -> V + Copy,
) {
    let mut panel = SPARE_PANEL.take().unwrap_or_else(|| Box::new(Panel([0.0; PANEL_VALUES])));
    let width = ACROSS * V::LEN;
    let depth = PANEL_VALUES / width;
    let rows = block.y.rows();
    for inputs in pieces(0..block.x.width, depth) {
        for columns in pieces(block.columns.clone(), width) {
            let panel = &mut panel.0[..inputs.len() * width];
            let source = PanelWeights { weights: block.weights, inputs: inputs.clone(), columns };
            match block.layout {
                Layout::OutIn => source.transpose_into::<V, ACROSS>(simd, panel),
                Layout::InOut => source.copy_into::<V, ACROSS>(simd, panel),
            }
            let left = source.columns.start - block.columns.start;
            let columns = left..left + source.columns.len();
            let strip = Strip { inputs: inputs.clone(), weights: panel, stride: width, columns };
            // The next panel's rows lie too far apart for the processor to see them coming.
            let (next_input, next_column) = match inputs.end < block.x.width {
                _ if source.columns.end < block.columns.end => (inputs.start, source.columns.end),
                true => (inputs.end, block.columns.start),
                false => (0, block.columns.end),
            };
            let count = if block.layout == Layout::InOut {
                depth.min(block.x.width - next_input)
            } else {
                0
            };
            let mut ahead = next_input..next_input + count;
            let mut top = 0;
            while top + TILE_ROWS <= rows {
                for input in ahead.by_ref().take(count.div_ceil(rows / TILE_ROWS)) {
                    let start = block
                        .weights
                        .values
                        .as_ptr()
                        .wrapping_add(input * block.weights.width + next_column);
                    (0..width * size_of::<T>())
                        .step_by(CACHE_LINE)
                        .for_each(|byte| prefetch_far(start.cast::<u8>().wrapping_add(byte)));
                }
                strip.apply::<V, TILE_ROWS, ACROSS>(simd, block.x, &mut block.y, top, multiply_add);
                top += TILE_ROWS;
            }
            while top + 2 <= rows {
                strip.apply::<V, 2, ACROSS>(simd, block.x, &mut block.y, top, multiply_add);
                top += 2;
            }
            if top < rows {
                strip.apply::<V, 1, ACROSS>(simd, block.x, &mut block.y, top, multiply_add);
            }
        }
    }
    SPARE_PANEL.set(Some(panel));
}

/// Cuts a range into pieces of this length, of which the last may be shorter.
#[inline(always)]
pub(crate) fn pieces(whole: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    whole.clone().step_by(length).map(move |start| start..whole.end.min(start + length))
}

/// The weights of one panel. The panel's columns past these get values that nobody uses.
struct PanelWeights<'a, T> {
    weights: Matrix<'a, T>,
    inputs: Range<usize>,
    columns: Range<usize>,
}

impl<T: Stored> PanelWeights<'_, T> {
    #[inline(always)]
    fn copy_into<V: Vector, const ACROSS: usize>(&self, simd: V::Simd, panel: &mut [f32]) {
        let width = ACROSS * V::LEN;
        for (input, target) in self.inputs.clone().zip(panel.chunks_exact_mut(width)) {
            let row = self.weights.row(input);
            if self.columns.len() == width {
                for (part, target) in target.chunks_exact_mut(V::LEN).enumerate() {
                    row.vector::<V>(simd, self.columns.start + part * V::LEN).store_slice(target);
                }
            } else {
                for (column, target) in self.columns.clone().zip(target) {
                    *target = row.get(column);
                }
            }
        }
    }

    #[inline(always)]
    fn transpose_into<V: Vector, const ACROSS: usize>(&self, simd: V::Simd, panel: &mut [f32]) {
        let width = ACROSS * V::LEN;
        let in_squares = self.inputs.len() - self.inputs.len() % V::LEN;
        for (part, columns) in pieces(self.columns.clone(), V::LEN).enumerate() {
            let mut rows = [self.weights.row(columns.start); MOST_LANES];
            for (row, column) in rows.iter_mut().zip(columns) {
                *row = self.weights.row(column);
            }
            for first in (0..in_squares).step_by(V::LEN) {
                let mut square = [V::splat(simd, 0.0); MOST_LANES];
                for lane in 0..V::LEN {
                    square[lane] = rows[lane].vector(simd, self.inputs.start + first);
                }
                V::transpose(&mut square);
                let target = &mut panel[first * width..][..V::LEN * width];
                for lane in 0..V::LEN {
                    square[lane].store_slice(&mut target[lane * width + part * V::LEN..][..V::LEN]);
                }
            }
            for input in in_squares..self.inputs.len() {
                let target = &mut panel[input * width + part * V::LEN..][..V::LEN];
                for (target, row) in target.iter_mut().zip(rows) {
                    *target = row.get(self.inputs.start + input);
                }
            }
        }
    }
}
