//! The rows of a product, rounded to 8 bits so that they can be multiplied as integers.

use bytemuck::Zeroable;

use super::largest_magnitude;
use crate::quantize::round_small;
use crate::vectors::{Vector, VectorWork};
use crate::{BLOCK, Instructions, Threads};

/// A *chunk* is the inputs that are worked on at once. It is made of *parts* of 32.
pub(super) const CHUNK_PARTS: usize = 8;
/// The rows that one thread rounds at a time.
const TASK_ROWS: usize = 32;

/// One part of a row.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub(super) struct Rounded {
    /// Signed bytes, four to a word.
    pub words: [u32; 8],
    pub scale: f32,
    /// Of the numbers that the bytes stand for: all, the first half, and the second.
    pub sums: [f32; 3],
}

pub(super) type RoundedChunk = [Rounded; CHUNK_PARTS];

/// `[chunks, rows]`, so that a product reads them in order.
pub(crate) struct RoundedRows {
    chunks: Vec<RoundedChunk>,
    rows: usize,
}

impl RoundedRows {
    /// `inputs` is a multiple of 32, and not 0.
    pub fn new(x: &[f32], inputs: usize, instructions: Instructions, threads: Threads) -> Self {
        let rows = x.len() / inputs;
        let mut chunks = bytemuck::zeroed_vec(inputs.div_ceil(CHUNK_PARTS * BLOCK) * rows);
        let task_length = if rows < TASK_ROWS / 2 { chunks.len().max(1) } else { TASK_ROWS };
        threads.for_each_chunk(&mut chunks, task_length, |task, chunks| {
            instructions.run(Rounding { x, inputs, first: task * task_length, chunks });
        });
        Self { chunks, rows }
    }

    /// One chunk of every row.
    #[inline(always)]
    pub(super) fn chunk(&self, number: usize) -> &[RoundedChunk] {
        &self.chunks[number * self.rows..][..self.rows]
    }
}

struct Rounding<'a> {
    x: &'a [f32],
    inputs: usize,
    /// Where `chunks` begin among all.
    first: usize,
    chunks: &'a mut [RoundedChunk],
}

impl VectorWork for Rounding<'_> {
    #[inline(always)]
    fn run<V: Vector, const ACROSS: usize>(self, _: V::Simd) {
        let rows = self.x.len() / self.inputs;
        for (place, chunk) in (self.first..).zip(self.chunks) {
            let row = &self.x[place % rows * self.inputs..][..self.inputs];
            let parts = &row.as_chunks::<BLOCK>().0[place / rows * CHUNK_PARTS..];
            for (rounded, values) in chunk.iter_mut().zip(parts) {
                *rounded = round(values);
            }
        }
    }
}

/// A number that is not finite makes the scale so, and with it the whole row of the product.
#[inline(always)]
fn round(values: &[f32; BLOCK]) -> Rounded {
    let scale = largest_magnitude(values) / 127.0;
    let inverse = if scale < f32::MIN_POSITIVE { 0.0 } else { scale.recip() };
    let mut bytes = [0i8; BLOCK];
    for (byte, value) in bytes.iter_mut().zip(values) {
        *byte = round_small(value * inverse);
    }
    let mut halves = [0; 2];
    for (sum, half) in halves.iter_mut().zip(bytes.as_chunks::<16>().0) {
        *sum = half.iter().map(|&byte| i32::from(byte)).sum();
    }
    let [first, second] = halves;
    let sums = [(first + second) as f32 * scale, first as f32 * scale, second as f32 * scale];
    Rounded { words: bytemuck::cast(bytes), scale, sums }
}
