//! Attention within each of some sequences that lie end to end, as an encoder takes them.

use super::span::write_token;
use super::{NewTokens, PAGE_TOKENS};
use crate::product::Output;
use crate::{Instructions, Threads};

/// One call. A sequence begins at each position 0, and each of its tokens sees all of it.
#[derive(Clone, Copy, Debug)]
pub struct PackedAttention<'a> {
    /// The tokens.
    pub new: NewTokens<'a>,
    /// Unless it is empty, `[query heads, 2 * reach + 1]`: what is added to a score, by how many
    /// tokens the key stands after the query, from `-reach` on. Further keys get the nearer end.
    pub bias: &'a [f32],
}

impl PackedAttention<'_> {
    /// Sets `y`, which is like the queries.
    pub fn write(&self, y: &mut [f32], instructions: Instructions, threads: Threads) {
        let new = self.new;
        if !new.check(y) {
            return;
        }
        let row_length = y.len() / new.positions.len();
        let mut starts = Vec::new();
        let mut outputs = Vec::new();
        let mut rest = y;
        for sequence in new.positions.chunk_by(|_, &next| next != 0) {
            starts.push(new.positions.len() - rest.len() / row_length);
            let own = rest.split_off_mut(..sequence.len() * row_length).expect("y has every token");
            outputs.push(Output::new(own, sequence.len(), row_length));
        }
        let head_length = new.group() * new.width;
        let task_size = [new.positions.len(), head_length];
        Output::for_each_block_of(
            &mut outputs,
            threads,
            task_size,
            |sequence, rows, columns, y| {
                self.write_head(
                    starts[sequence],
                    rows.len(),
                    columns.start / head_length,
                    y,
                    instructions,
                );
            },
        );
    }

    fn write_head(
        &self,
        start: usize,
        length: usize,
        head: usize,
        mut y: Output<'_>,
        instructions: Instructions,
    ) {
        let new = self.new;
        let page_length = 2 * PAGE_TOKENS * new.width;
        let mut pages = vec![0.0; length.div_ceil(PAGE_TOKENS) * page_length];
        let key_heads = new.key_heads();
        for position in 0..length {
            let first = ((start + position) * key_heads + head) * new.width;
            let page = &mut pages[position / PAGE_TOKENS * page_length..][..page_length];
            write_token(
                page,
                position,
                &new.keys[first..][..new.width],
                &new.values[first..][..new.width],
            );
        }

        let query_heads = head * new.group()..(head + 1) * new.group();
        let biases =
            Vec::from_iter(query_heads.filter_map(|head| self.bias_by_distance(head, length)));
        let mut queries = new.queries_of(start..start + length, head, |_| 0..length);
        for position in 0..length {
            queries.biases.extend(biases.iter().map(|bias| &bias[length - 1 - position..]));
        }
        let page = |number: usize| &pages[number * page_length..][..page_length];
        let attended = queries.attend(0..length, page, instructions);
        let mut rows = attended.rows();
        (0..length).for_each(|position| rows.write(y.row(position)));
    }

    /// For each distance within a sequence, from `1 - length` on.
    fn bias_by_distance(&self, query_head: usize, length: usize) -> Option<Vec<f32>> {
        let count = self.bias.len() / (self.new.group() * self.new.key_heads());
        let last = count.checked_sub(1)?;
        let of_head = &self.bias[query_head * count..][..count];
        let at = |place: usize| of_head[(place + count / 2).saturating_sub(length - 1).min(last)];
        Some((0..2 * length - 1).map(at).collect())
    }
}
