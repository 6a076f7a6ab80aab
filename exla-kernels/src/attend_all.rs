//! Attention without a cache, in which a bias says what each query sees. Encoders use it.

use std::ops::Range;

use crate::product::{Block, Output};
use crate::softmax::Exponentiate;
use crate::stored::Matrix;
use crate::{Instructions, Layout, Threads};

/// The most queries whose scores exist at once on a thread.
const TASK_QUERIES: usize = 132;

/// Queries, keys or values.
#[derive(Clone, Copy, Debug)]
pub struct Heads<'a> {
    /// In row-major order.
    pub values: &'a [f32],
    /// `[batch, tokens, heads, width]`
    pub dims: [usize; 4],
}

/// One call of attention. Several heads of the queries may share one of the keys and values.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the first three are named for what they are")]
pub struct AttendAll<'a> {
    pub queries: Heads<'a>,
    pub keys: Heads<'a>,
    pub values: Heads<'a>,
    /// What a query's product with a key is multiplied by, to give a score.
    pub scale: f32,
    /// What is then added to it.
    pub bias: &'a [f32],
    /// `[batch, heads, queries, keys]`, of which each of the first three may be 1.
    pub bias_dims: [usize; 4],
}

impl Heads<'_> {
    /// One head of some tokens, as dense rows.
    fn gather(&self, entry: usize, tokens: Range<usize>, head: usize) -> Vec<f32> {
        let [_, all_tokens, heads, width] = self.dims;
        let mut rows = Vec::with_capacity(tokens.len() * width);
        for token in tokens {
            let start = ((entry * all_tokens + token) * heads + head) * width;
            rows.extend_from_slice(&self.values[start..][..width]);
        }
        rows
    }
}

impl AttendAll<'_> {
    /// Sets `y`, which is `[batch, queries, heads, the values' width]`. A query whose scores are
    /// all minus infinity gives zeros.
    pub fn write(&self, y: &mut [f32], instructions: Instructions, threads: Threads) {
        self.check(y);
        let [batch, queries, heads, _] = self.queries.dims;
        let [_, keys, _, width] = self.values.dims;
        if y.is_empty() || keys == 0 {
            return y.fill(0.0);
        }
        let height = queries.div_ceil(queries.div_ceil(TASK_QUERIES));
        let whole = Output::new(y, batch * queries, heads * width);
        whole.for_each_block(threads, [height, width], |rows, columns, mut y| {
            // A block may reach from one entry of the batch into the next.
            let mut row = rows.start;
            while row < rows.end {
                let (entry, first) = (row / queries, row % queries);
                let tokens = first..queries.min(first + rows.end - row);
                let mixed = self.mix(entry, tokens, columns.start / width, instructions);
                for mixed in mixed.chunks_exact(width) {
                    y.row(row - rows.start).copy_from_slice(mixed);
                    row += 1;
                }
            }
        });
    }

    fn check(&self, y: &[f32]) {
        let [batch, queries, heads, width] = self.queries.dims;
        let [_, keys, key_heads, _] = self.keys.dims;
        let [.., value_width] = self.values.dims;
        assert_eq!(self.keys.dims, [batch, keys, key_heads, width], "the keys");
        assert_eq!(self.values.dims, [batch, keys, key_heads, value_width], "the values");
        assert!(heads.is_multiple_of(key_heads), "the heads");
        let mut sizes = self.bias_dims.into_iter().zip([batch, heads, queries]);
        let bias_fits = sizes.all(|(size, whole)| size == whole || size == 1);
        assert!(bias_fits && self.bias_dims[3] == keys, "the bias");

        let holds = |values: &[f32], dims: [usize; 4]| {
            dims.into_iter().try_fold(1, usize::checked_mul) == Some(values.len())
        };
        let operands = [self.queries, self.keys, self.values];
        assert!(operands.iter().all(|one| holds(one.values, one.dims)), "the operands' lengths");
        assert!(holds(self.bias, self.bias_dims), "the bias's length");
        assert!(holds(y, [batch, queries, heads, value_width]), "the length of y");
    }

    /// The results of one head for some queries, as dense rows.
    fn mix(
        &self,
        entry: usize,
        tokens: Range<usize>,
        head: usize,
        instructions: Instructions,
    ) -> Vec<f32> {
        let [_, _, heads, width] = self.queries.dims;
        let [_, keys, key_heads, value_width] = self.values.dims;
        let key_head = head / (heads / key_heads);

        let mut queries = self.queries.gather(entry, tokens.clone(), head);
        queries.iter_mut().for_each(|query| *query *= self.scale);
        let mut scores = vec![0.0; tokens.len() * keys];
        Block {
            x: Matrix::new(&queries, width),
            weights: Matrix::new(&self.keys.gather(entry, 0..keys, key_head), width),
            layout: Layout::OutIn,
            columns: 0..keys,
            y: Output::new(&mut scores, tokens.len(), keys),
        }
        .compute(instructions);

        let mut shares = Vec::with_capacity(tokens.len());
        for (token, scores) in tokens.clone().zip(scores.chunks_exact_mut(keys)) {
            let bias = self.bias_of(entry, head, token);
            scores.iter_mut().zip(bias).for_each(|(score, bias)| *score += bias);
            instructions.run(Exponentiate { scores, shares: &mut shares });
        }

        let mut mixed = vec![0.0; tokens.len() * value_width];
        Block {
            x: Matrix::new(&scores, keys),
            weights: Matrix::new(&self.values.gather(entry, 0..keys, key_head), value_width),
            layout: Layout::InOut,
            columns: 0..value_width,
            y: Output::new(&mut mixed, tokens.len(), value_width),
        }
        .compute(instructions);
        for (mixed, shares) in mixed.chunks_exact_mut(value_width).zip(shares) {
            let inverse = if shares.total == 0.0 { 1.0 } else { shares.total.recip() };
            mixed.iter_mut().for_each(|mixed| *mixed *= inverse);
        }
        mixed
    }

    fn bias_of(&self, entry: usize, head: usize, token: usize) -> &[f32] {
        let [entries, heads, tokens, keys] = self.bias_dims;
        let row = (entry % entries * heads + head % heads) * tokens + token % tokens;
        &self.bias[row * keys..][..keys]
    }
}
