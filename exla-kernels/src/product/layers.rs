//! Linear layers that take the same rows. The rows are prepared once, and the threads meet once.

use std::ops::Range;

use bytemuck::TransparentWrapper;

use super::lanes::{self, LaneBlock, SideBySide};
use super::{Block, FEW_ROWS, Layout, Output, TASK_COLUMNS, WORTH_SHARING, Weights, task_rows};
use crate::blocks::{self, BlockProduct, RoundedRows};
use crate::stored::{Matrix, Scaled, Stored};
use crate::{BLOCK, Instructions, Threads};

/// The rows that are put side by side in vectors.
const BATCH_ROWS: Range<usize> = FEW_ROWS + 1..65;

/// One layer of [`apply_layers`].
#[derive(Debug)]
pub struct Layer<'a> {
    /// In the layout [`Layout::OutIn`].
    pub weights: Weights<'a>,
    /// What is added to each row. An empty one is none.
    pub bias: &'a [f32],
    /// What is added to the whole result. An empty one is none.
    pub residual: &'a [f32],
    /// `[rows, outputs]`
    pub y: &'a mut [f32],
}

/// The rows, in each form that some layer needs.
struct Rows<'a> {
    plain: Matrix<'a, f32>,
    side_by_side: Option<SideBySide>,
    rounded: Option<RoundedRows>,
    instructions: Instructions,
}

/// Sets each layer's `y` from `x`, which has this many rows.
pub fn apply_layers<'a>(
    x: &[f32],
    rows: usize,
    layers: impl IntoIterator<Item = Layer<'a>>,
    instructions: Instructions,
    threads: Threads,
) {
    let Some(inputs) = x.len().checked_div(rows) else { return };
    assert_eq!(x.len(), rows * inputs, "the length of x");
    let mut outputs = Vec::new();
    let mut parts = Vec::new();
    for Layer { weights, bias, residual, y } in layers {
        let columns = y.len() / rows;
        assert!(y.len() == rows * columns && weights.have_shape(columns, inputs), "the weights");
        assert!(bias.is_empty() || bias.len() == columns, "the length of the bias");
        assert!(residual.is_empty() || residual.len() == y.len(), "the length of the residual");
        outputs.push(Output::new(y, rows, columns));
        parts.push((weights, bias, residual, columns));
    }
    let all_columns: usize = parts.iter().map(|(.., columns)| columns).sum();
    let is_small = x.len().saturating_mul(all_columns) < WORTH_SHARING;
    let threads = if is_small { Threads::at_most(1) } else { threads };

    let in_blocks = parts.iter().filter(|(weights, ..)| weights.are_in_blocks()).count();
    let plain = Matrix::new(x, inputs);
    let is_batch = inputs > 0 && in_blocks < parts.len() && BATCH_ROWS.contains(&rows);
    let x = Rows {
        plain,
        side_by_side: is_batch.then(|| SideBySide::new(plain, instructions, threads)),
        rounded: (inputs > 0 && in_blocks > 0)
            .then(|| RoundedRows::new(x, inputs, instructions, threads)),
        instructions,
    };
    let size = task_size(rows, all_columns, in_blocks == parts.len(), threads);
    Output::for_each_block_of(&mut outputs, threads, size, |layer, rows, columns, mut y| {
        let (weights, bias, residual, width) = parts[layer];
        x.multiply(weights, rows.clone(), columns.clone(), y.borrow());
        y.add(bias.get(columns.clone()), 0);
        y.add(
            residual.get(rows.start * width + columns.start..).filter(|it| !it.is_empty()),
            width,
        );
    });
}

/// The rows and the columns of one task.
fn task_size(rows: usize, columns: usize, are_in_blocks: bool, threads: Threads) -> [usize; 2] {
    let share = |tasks_each: usize| columns.div_ceil(tasks_each * threads.count()).clamp(1, 1024);
    if are_in_blocks {
        [
            blocks::TASK_ROWS,
            share(if rows <= FEW_ROWS { 3 } else { 8 }).next_multiple_of(blocks::TILE_COLUMNS),
        ]
    } else if rows <= FEW_ROWS {
        // Long runs of stored rows are read faster, and a few tasks each even the threads out.
        [rows, share(3).next_multiple_of(16)]
    } else if BATCH_ROWS.contains(&rows) {
        [rows, share(6).min(512).next_multiple_of(lanes::TILE_COLUMNS)]
    } else {
        [task_rows(rows, columns, threads), TASK_COLUMNS]
    }
}

impl Rows<'_> {
    fn multiply(
        &self,
        weights: Weights<'_>,
        rows: Range<usize>,
        columns: Range<usize>,
        mut y: Output<'_>,
    ) {
        let inputs = self.plain.width;
        match weights {
            Weights::F32(values) => self.by_floats(Matrix::new(values, inputs), rows, columns, y),
            Weights::Bf16(values) => self.by_floats(Matrix::new(values, inputs), rows, columns, y),
            Weights::F16(values) => self.by_floats(Matrix::new(values, inputs), rows, columns, y),
            Weights::Int8(values) => self.by_floats(Matrix::new(values, inputs), rows, columns, y),
            Weights::Int8Blocks { values, scales } => {
                let scaled = Matrix { values: Scaled::wrap_slice(values), scales, width: inputs };
                self.by_floats(scaled, rows, columns, y);
            }
            Weights::Blocks(format, bytes) => {
                let Some(x) = &self.rounded else { return y.fill(0.0) };
                let row_bytes = inputs / format.weights() * format.bytes();
                let weights = &bytes[columns.start * row_bytes..];
                self.instructions.run_with_isa(BlockProduct {
                    columns: columns.len(),
                    x,
                    rows,
                    inputs,
                    format,
                    weights,
                    y,
                });
            }
        }
    }

    fn by_floats<T: Stored>(
        &self,
        weights: Matrix<'_, T>,
        rows: Range<usize>,
        columns: Range<usize>,
        y: Output<'_>,
    ) {
        if let Some(x) = &self.side_by_side {
            let weights = weights.rows(columns.start, columns.len());
            return self.instructions.run(LaneBlock { x, weights, y });
        }
        let x = self.plain.rows(rows.start, rows.len());
        Block { x, weights, layout: Layout::OutIn, columns, y }.compute(self.instructions);
    }
}

impl<'a> Weights<'a> {
    fn are_in_blocks(self) -> bool {
        matches!(self, Self::Blocks(..))
    }

    pub(super) fn have_shape(self, rows: usize, width: usize) -> bool {
        let has = |length: usize, per_row: usize| rows.checked_mul(per_row) == Some(length);
        match self {
            Self::F32(values) => has(values.len(), width),
            Self::Bf16(values) => has(values.len(), width),
            Self::F16(values) => has(values.len(), width),
            Self::Int8(values) => has(values.len(), width),
            Self::Int8Blocks { values, scales } => {
                has(values.len(), width) && has(scales.len(), width.div_ceil(BLOCK))
            }
            Self::Blocks(format, bytes) => {
                width.is_multiple_of(format.weights())
                    && has(bytes.len(), width / format.weights() * format.bytes())
            }
        }
    }

    /// One of `count` equal runs of rows.
    pub(super) fn entry(self, number: usize, count: usize) -> Self {
        fn cut<T>(all: &[T], number: usize, count: usize) -> &[T] {
            let length = all.len() / count;
            &all[number * length..][..length]
        }
        match self {
            Self::F32(values) => Self::F32(cut(values, number, count)),
            Self::Bf16(values) => Self::Bf16(cut(values, number, count)),
            Self::F16(values) => Self::F16(cut(values, number, count)),
            Self::Int8(values) => Self::Int8(cut(values, number, count)),
            Self::Int8Blocks { values, scales } => Self::Int8Blocks {
                values: cut(values, number, count),
                scales: cut(scales, number, count),
            },
            Self::Blocks(format, bytes) => Self::Blocks(format, cut(bytes, number, count)),
        }
    }
}
