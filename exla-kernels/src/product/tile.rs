//! The innermost loop for weights in the layout `[inputs, outputs]`: a tile of the result stays in
//! registers, while each input in turn is multiplied with a row of weights and added to it.

use std::ops::Range;

use super::Output;
use crate::stored::{Matrix, Stored, load};
use crate::vectors::Vector;

/// The inputs of one round of a full tile's loop. With one, a short loop is a tenth slower on AVX2.
const UNROLL: usize = 4;

/// Some inputs' part in some columns of the result. The first inputs set them, and the others add.
pub(crate) struct Strip<'a, T> {
    pub inputs: Range<usize>,
    /// One row for each input, `stride` apart. Each has the tile's full width.
    pub weights: &'a [T],
    pub stride: usize,
    /// These may be fewer than the tile's width.
    pub columns: Range<usize>,
}

impl<T: Stored> Strip<'_, T> {
    /// Applies the strip to `ROWS` rows, from `top` on.
    #[inline(always)]
    pub fn apply<V: Vector, const ROWS: usize, const ACROSS: usize>(
        &self,
        simd: V::Simd,
        x: Matrix<'_, f32>,
        y: &mut Output<'_>,
        top: usize,
        multiply_add: impl Fn(V, V, V) -> V,
    ) {
        let depth = self.inputs.len();
        let width = ACROSS * V::LEN;
        let mut x_rows = [&[][..]; ROWS];
        for (row, x_row) in x_rows.iter_mut().enumerate() {
            *x_row = &x.row(top + row).values[self.inputs.start..][..depth];
        }
        assert!(depth > 0 && (depth - 1) * self.stride + width <= self.weights.len());

        let mut sums = [[V::splat(simd, 0.0); ACROSS]; ROWS];
        let unrolled = if ROWS > 2 { depth - depth % UNROLL } else { 0 };
        for first in (0..unrolled).step_by(UNROLL) {
            for input in first..first + UNROLL {
                // SAFETY: it is below `depth`, for which the rows were cut and the weights checked.
                unsafe { self.add_input(simd, input, &x_rows, &mut sums, &multiply_add) };
            }
        }
        for input in unrolled..depth {
            // SAFETY: likewise.
            unsafe { self.add_input(simd, input, &x_rows, &mut sums, &multiply_add) };
        }
        for (row, sums) in sums.into_iter().enumerate() {
            self.store(simd, sums, &mut y.row(top + row)[self.columns.clone()]);
        }
    }

    /// # Safety
    /// Each row of `x` must have this input, and the weights a whole row for it.
    #[inline(always)]
    unsafe fn add_input<V: Vector, const ROWS: usize, const ACROSS: usize>(
        &self,
        simd: V::Simd,
        input: usize,
        x_rows: &[&[f32]; ROWS],
        sums: &mut [[V; ACROSS]; ROWS],
        multiply_add: &impl Fn(V, V, V) -> V,
    ) {
        let start = input * self.stride;
        // SAFETY: the caller promises it.
        let weight_row = unsafe { self.weights.get_unchecked(start..start + ACROSS * V::LEN) };
        let mut weights = [V::splat(simd, 0.0); ACROSS];
        for (part, weight) in weights.iter_mut().enumerate() {
            *weight = load(simd, &weight_row[part * V::LEN..]);
        }
        for row in 0..ROWS {
            // SAFETY: likewise.
            let factor = V::splat(simd, unsafe { *x_rows[row].get_unchecked(input) });
            for part in 0..ACROSS {
                sums[row][part] = multiply_add(weights[part], factor, sums[row][part]);
            }
        }
    }

    #[inline(always)]
    fn store<V: Vector, const ACROSS: usize>(
        &self,
        simd: V::Simd,
        sums: [V; ACROSS],
        y: &mut [f32],
    ) {
        let is_first = self.inputs.start == 0;
        if y.len() == ACROSS * V::LEN {
            for (sum, y) in sums.into_iter().zip(y.chunks_exact_mut(V::LEN)) {
                let total = if is_first { sum } else { sum + V::from_slice(simd, y) };
                total.store_slice(y);
            }
            return;
        }
        for (sum, y) in sums.into_iter().zip(y.chunks_mut(V::LEN)) {
            for (sum, y) in sum.to_array().into_iter().zip(y) {
                *y = if is_first { sum } else { sum + *y };
            }
        }
    }
}
