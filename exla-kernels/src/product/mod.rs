//! The product of `f32` rows with a matrix of weights.
//!
//! A few rows are bound by reading the weights, which [`few`] does once and in order. Many rows are
//! bound by arithmetic, and [`many`] first copies a strip of the weights into the form that suits it.
//! Between them, [`lanes`] does the arithmetic while it reads.

mod few;
mod lanes;
mod layers;
mod many;
mod output;
#[cfg(target_arch = "x86_64")]
mod pairs;
mod tile;

use std::ops::Range;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

pub use self::layers::{Layer, apply_layers};
pub(crate) use self::many::pieces;
pub(crate) use self::output::Output;
pub(crate) use self::tile::Strip;
use crate::stored::{Matrix, Stored};
use crate::vectors::{Vector, VectorWork};
use crate::{BlockFormat, Instructions, Threads};

/// The most rows for which copying the weights does not pay.
const FEW_ROWS: usize = 12;
/// A multiple of every tile's width, so that only the last task has a ragged edge.
const TASK_COLUMNS: usize = 64;
/// Each task copies its weights once, so it takes many rows.
const TASK_ROWS: usize = 516;
/// Below this many multiplications, calling a helper takes longer than the work.
const WORTH_SHARING: usize = 1 << 15;

/// A matrix of weights, in row-major order.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants are named for their types")]
pub enum Weights<'a> {
    F32(&'a [f32]),
    Bf16(&'a [bf16]),
    F16(&'a [f16]),
    Int8(&'a [i8]),
    /// As [`quantize_row`](crate::quantize_row) writes them, in the layout [`Layout::OutIn`].
    Int8Blocks {
        values: &'a [i8],
        scales: &'a [bf16],
    },
    /// In that layout too. For these, each 32 numbers of a row of `x` are rounded to 8 bits.
    Blocks(BlockFormat, &'a [u8]),
}

/// The order of the weights' two axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// `[outputs, inputs]`, as PyTorch stores a linear layer.
    OutIn,
    /// `[inputs, outputs]`, as the right side of a matrix product.
    InOut,
}

/// The sizes of a product from `[batch, rows, inputs]` to `[batch, rows, outputs]`. Each entry of
/// the batch has its own weights.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the summary names the fields")]
pub struct ProductShape {
    pub batch: usize,
    pub rows: usize,
    pub inputs: usize,
    pub outputs: usize,
    pub layout: Layout,
}

/// Sets `y` to the product of `x` with the weights.
pub fn multiply(
    x: &[f32],
    weights: Weights<'_>,
    y: &mut [f32],
    shape: ProductShape,
    instructions: Instructions,
    threads: Threads,
) {
    multiply_and_add(x, weights, &[], y, shape, instructions, threads);
}

/// Like [`multiply`], and adds `bias` to each row while that is in the cache. An empty one is none.
pub fn multiply_and_add(
    x: &[f32],
    weights: Weights<'_>,
    bias: &[f32],
    y: &mut [f32],
    shape: ProductShape,
    instructions: Instructions,
    threads: Threads,
) {
    let ProductShape { batch, rows, inputs, outputs, layout } = shape;
    assert!(bias.is_empty() || bias.len() == outputs, "the length of the bias");
    assert_eq!(Some(x.len()), count([batch, rows, inputs]), "the length of x");
    assert_eq!(Some(y.len()), count([batch, rows, outputs]), "the length of y");
    let [stored_rows, width] = match layout {
        Layout::OutIn => [outputs, inputs],
        Layout::InOut => [inputs, outputs],
    };
    let all_rows = batch.checked_mul(stored_rows);
    assert!(all_rows.is_some_and(|rows| weights.have_shape(rows, width)), "the weights");
    if y.is_empty() {
        return;
    }
    // With enough entries for every thread, none is split.
    let (outer, threads) = match batch >= 2 * threads.count() {
        true => (threads, Threads::at_most(1)),
        false => (Threads::at_most(1), threads),
    };
    outer.for_each_chunk(y, rows * outputs, |entry, y| {
        let x = &x[entry * rows * inputs..][..rows * inputs];
        let weights = weights.entry(entry, batch);
        if layout == Layout::OutIn {
            let layer = Layer { weights, bias, residual: &[], y };
            return apply_layers(x, rows, [layer], instructions, threads);
        }
        let job = MatrixProduct { x, bias, y, shape, instructions, threads };
        match weights {
            Weights::F32(values) => job.run(Matrix::new(values, width)),
            Weights::Bf16(values) => job.run(Matrix::new(values, width)),
            Weights::F16(values) => job.run(Matrix::new(values, width)),
            Weights::Int8(values) => job.run(Matrix::new(values, width)),
            Weights::Int8Blocks { .. } | Weights::Blocks(..) => {
                panic!("the layout of scaled weights")
            }
        }
    });
}

/// Like [`multiply`], for `x` in `bf16`. With many rows and weights in `bf16` too, that is up to twice
/// as fast on a processor with AVX-512 BF16.
pub fn multiply_bf16(
    x: &[bf16],
    weights: Weights<'_>,
    y: &mut [f32],
    shape: ProductShape,
    instructions: Instructions,
    threads: Threads,
) {
    #[cfg(target_arch = "x86_64")]
    if let Some(product) = pairs::PairProduct::new(x, weights, shape, instructions) {
        return product.write(y, threads);
    }
    multiply(&x.to_f32_vec(), weights, y, shape, instructions, threads);
}

/// With few tasks, an odd one would leave the other threads idle for long. So each takes its share of many rows.
fn task_rows(rows: usize, outputs: usize, threads: Threads) -> usize {
    const LEAST_SHARE: usize = 96;
    let tasks = outputs.div_ceil(TASK_COLUMNS);
    let is_even = tasks.is_multiple_of(threads.count()) || tasks > 16 * threads.count();
    let share = rows.div_ceil(threads.count()).next_multiple_of(many::TILE_ROWS);
    if is_even || share < LEAST_SHARE { TASK_ROWS } else { share.min(TASK_ROWS) }
}

fn count(sizes: [usize; 3]) -> Option<usize> {
    sizes.into_iter().try_fold(1, usize::checked_mul)
}

/// One entry of a batch, with weights in the layout [`Layout::InOut`].
struct MatrixProduct<'a> {
    x: &'a [f32],
    bias: &'a [f32],
    y: &'a mut [f32],
    shape: ProductShape,
    instructions: Instructions,
    threads: Threads,
}

impl MatrixProduct<'_> {
    fn run<T: Stored>(self, weights: Matrix<'_, T>) {
        let ProductShape { rows, inputs, outputs, layout, .. } = self.shape;
        let is_small = rows.saturating_mul(weights.values.len()) < WORTH_SHARING;
        let threads = if is_small { Threads::at_most(1) } else { self.threads };
        let task_columns = match rows <= FEW_ROWS {
            // Each task reads a part of every stored row, and long parts are read faster.
            true => outputs.div_ceil(threads.count()).next_multiple_of(TASK_COLUMNS),
            false => TASK_COLUMNS,
        };
        let output = Output::new(self.y, rows, outputs);
        output.for_each_block(
            threads,
            [task_rows(rows, outputs, threads), task_columns],
            |rows, columns, mut y| {
                let x = Matrix::new(&self.x[rows.start * inputs..rows.end * inputs], inputs);
                let bias = self.bias.get(columns.clone());
                Block { x, weights, layout, columns, y: y.borrow() }.compute(self.instructions);
                y.add(bias, 0);
            },
        );
    }
}

/// The work of one thread: these columns of the product, for every row of `x`.
pub(crate) struct Block<'a, T> {
    pub x: Matrix<'a, f32>,
    pub weights: Matrix<'a, T>,
    pub layout: Layout,
    pub columns: Range<usize>,
    /// Its first column is the first of `columns`.
    pub y: Output<'a>,
}

impl<T: Stored> Block<'_, T> {
    pub fn compute(mut self, instructions: Instructions) {
        if self.x.width == 0 {
            return self.y.fill(0.0);
        }
        instructions.run(self);
    }
}

impl<T: Stored> VectorWork for Block<'_, T> {
    #[inline(always)]
    fn run<V: Vector, const ACROSS: usize>(self, simd: V::Simd) {
        match (self.y.rows() <= FEW_ROWS, self.layout) {
            (true, Layout::OutIn) => few::along_rows::<V, T, ACROSS>(simd, self),
            (true, Layout::InOut) if !T::IS_SCALED => few::across_rows::<V, T, ACROSS>(simd, self),
            _ => many::by_strips::<V, T, ACROSS>(simd, self, V::fused),
        }
    }
}
