//! Causal attention over a KV cache in pages, for the tokens of many sequences at once.

mod packed;
mod span;

use std::ops::Range;

use half::{bf16, f16};

pub use self::packed::PackedAttention;
use self::span::{PageElement, Queries, spans, write_token};
use crate::product::pieces;
use crate::softmax::PartialSum;
use crate::{Instructions, Threads};

/// The tokens that a page holds.
pub const PAGE_TOKENS: usize = 16;
/// About how many queries a task takes, where there are many.
const TASK_QUERIES: usize = 96;
/// Below this many multiplications, calling a helper takes longer than the work.
const WORTH_SHARING: usize = 1 << 14;

/// `[pages, layers, key heads, 2, PAGE_TOKENS * width]`
#[derive(Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants are named for their types")]
pub enum Pages<'a> {
    F32(&'a mut [f32]),
    Bf16(&'a mut [bf16]),
    F16(&'a mut [f16]),
}

/// The heads of some new tokens. Neighbouring query heads share a key head.
#[derive(Clone, Copy, Debug)]
pub struct NewTokens<'a> {
    /// `[tokens, query heads, width]`
    pub queries: &'a [f32],
    /// `[tokens, key heads, width]`
    pub keys: &'a [f32],
    /// Like the keys.
    pub values: &'a [f32],
    /// Where each token stands in its sequence.
    pub positions: &'a [i32],
    /// The numbers in one head.
    pub width: usize,
    /// What a query's product with a key is multiplied by, to give a score.
    pub scale: f32,
}

/// One layer's call.
#[derive(Clone, Copy, Debug)]
pub struct PagedAttention<'a> {
    /// What is written, and what attends.
    pub new: NewTokens<'a>,
    /// Each token's row of `tables`. A token without one is padding, and gives zeros.
    pub sequences: &'a [i32],
    /// `[sequences, table_width]`: each sequence's pages, in order.
    pub tables: &'a [i32],
    /// The most pages that a sequence has.
    pub table_width: usize,
    /// This layer's number.
    pub layer: usize,
    /// How many layers a page holds.
    pub layers: usize,
    /// How many tokens a query sees at most, its own included.
    pub window: usize,
}

/// Tokens that follow each other in the call and in one sequence.
#[derive(Clone)]
struct Run<'a> {
    tokens: Range<usize>,
    first_position: usize,
    table: &'a [i32],
}

/// The queries of some tokens that share one key head, against some of its keys.
struct Task<'a> {
    run: Run<'a>,
    head: usize,
    keys: Range<usize>,
    /// Whether the task before it has the same queries.
    continues: bool,
    partial: PartialSum,
}

impl PagedAttention<'_> {
    /// Writes the new keys and values into their pages, and sets `y`, which is like the queries.
    ///
    /// A token gives NaN, and is not written, if its position or a page that it needs is out of range.
    pub fn write(
        &self,
        pages: Pages<'_>,
        y: &mut [f32],
        instructions: Instructions,
        threads: Threads,
    ) {
        match pages {
            Pages::F32(pages) => self.write_with(pages, y, instructions, threads),
            Pages::Bf16(pages) => self.write_with(pages, y, instructions, threads),
            Pages::F16(pages) => self.write_with(pages, y, instructions, threads),
        }
    }

    fn write_with<T: PageElement>(
        &self,
        pages: &mut [T],
        y: &mut [f32],
        instructions: Instructions,
        threads: Threads,
    ) {
        let new = self.new;
        if !new.check(y) {
            return;
        }
        assert!(self.sequences.len() == new.positions.len(), "the sequences");
        assert!(self.layer < self.layers && self.window > 0, "the layer and the window");
        let head_length = 2 * PAGE_TOKENS * new.width;
        let page_length = self.layers * new.key_heads() * head_length;
        let place = |page: i32, head: usize| {
            let start =
                page as usize * page_length + (self.layer * new.key_heads() + head) * head_length;
            start..start + head_length
        };

        let runs = self.runs(pages.len() / page_length, y);
        let mut narrowed = vec![T::default(); 2 * new.key_heads() * new.width];
        let (keys, values) = narrowed.split_at_mut(new.key_heads() * new.width);
        for run in &runs {
            for (position, token) in (run.first_position..).zip(run.tokens.clone()) {
                T::narrow(&new.keys[token * keys.len()..][..keys.len()], keys);
                T::narrow(&new.values[token * keys.len()..][..keys.len()], values);
                let heads = keys.chunks_exact(new.width).zip(values.chunks_exact(new.width));
                for (head, (key, value)) in heads.enumerate() {
                    let page = &mut pages[place(run.table[position / PAGE_TOKENS], head)];
                    write_token(page, position, key, value);
                }
            }
        }

        let pages = &*pages;
        let mut tasks = self.tasks(&runs);
        let scores: usize = tasks.iter().map(|task| task.run.tokens.len() * task.keys.len()).sum();
        let is_small = scores * new.group() * new.width < WORTH_SHARING;
        let threads = if is_small { Threads::at_most(1) } else { threads };
        threads.for_each_chunk(&mut tasks, 1, |_, one| {
            let Task { run, head, keys, partial, .. } = &mut one[0];
            let visible = |token| self.visible(run.first_position + token - run.tokens.start);
            let queries = new.queries_of(run.tokens.clone(), *head, visible);
            let page = |number: usize| &pages[place(run.table[number], *head)];
            *partial = queries.attend(keys.clone(), page, instructions);
        });
        for same_queries in tasks.chunk_by_mut(|_, next| next.continues) {
            let (first, later) = same_queries.split_first_mut().expect("a chunk is not empty");
            later.iter().for_each(|task| first.partial.merge(&task.partial));
            let mut rows = first.partial.rows();
            for token in first.run.tokens.clone() {
                rows.write(&mut y[new.place(token, first.head)]);
            }
        }
    }

    fn visible(&self, position: usize) -> Range<usize> {
        (position + 1).saturating_sub(self.window)..position + 1
    }

    /// Also sets `y` for the tokens that are in none.
    fn runs(&self, page_count: usize, y: &mut [f32]) -> Vec<Run<'_>> {
        let mut runs: Vec<Run<'_>> = Vec::new();
        let rows = y.chunks_exact_mut(y.len() / self.sequences.len());
        for (token, (y, &sequence)) in rows.zip(self.sequences).enumerate() {
            let table = usize::try_from(sequence).ok().and_then(|row| {
                self.tables.get(row * self.table_width..(row + 1) * self.table_width)
            });
            let Some(table) = table else {
                y.fill(0.0);
                continue;
            };
            let position = usize::try_from(self.new.positions[token]).unwrap_or(usize::MAX / 2);
            let continued = runs.last_mut().filter(|run| {
                let is_next = run.first_position + run.tokens.len() == position;
                run.tokens.end == token && is_next && self.sequences[token - 1] == sequence
            });
            let first_new =
                if continued.is_some() { position } else { self.visible(position).start };
            let needed = table.get(first_new / PAGE_TOKENS..=position / PAGE_TOKENS);
            let exists = |&page: &i32| usize::try_from(page).is_ok_and(|page| page < page_count);
            match continued {
                _ if !needed.is_some_and(|pages| pages.iter().all(exists)) => y.fill(f32::NAN),
                Some(run) => run.tokens.end += 1,
                None => {
                    runs.push(Run { tokens: token..token + 1, first_position: position, table })
                }
            }
        }
        runs
    }

    fn tasks<'r>(&self, runs: &[Run<'r>]) -> Vec<Task<'r>> {
        let mut tasks = Vec::new();
        for run in runs {
            for head in 0..self.new.key_heads() {
                for tokens in pieces(run.tokens.clone(), TASK_QUERIES.div_ceil(self.new.group())) {
                    let first_position = run.first_position + tokens.start - run.tokens.start;
                    let keys = self.visible(first_position).start..first_position + tokens.len();
                    let run = Run { tokens, first_position, table: run.table };
                    let task = |keys: Range<usize>, continues| Task {
                        run: run.clone(),
                        head,
                        keys,
                        continues,
                        partial: PartialSum::default(),
                    };
                    // One token has too few heads to keep the threads busy, so its keys are shared out.
                    match run.tokens.len() {
                        1 => tasks.extend(
                            spans(keys).enumerate().map(|(number, keys)| task(keys, number > 0)),
                        ),
                        _ => tasks.push(task(keys, false)),
                    }
                }
            }
        }
        tasks
    }
}

impl<'a> NewTokens<'a> {
    /// Says whether there is anything to do.
    fn check(&self, y: &[f32]) -> bool {
        assert!(
            y.len() == self.queries.len() && self.keys.len() == self.values.len(),
            "the lengths"
        );
        if y.is_empty() {
            return false;
        }
        let has_whole_heads = self.keys.len().is_multiple_of(self.positions.len() * self.width);
        assert!(has_whole_heads && y.len().is_multiple_of(self.keys.len()), "the heads");
        true
    }

    fn key_heads(&self) -> usize {
        self.keys.len() / (self.positions.len() * self.width)
    }

    /// The query heads for each key head.
    fn group(&self) -> usize {
        self.queries.len() / self.keys.len()
    }

    /// Where the queries of one token and key head are, and their results.
    fn place(&self, token: usize, head: usize) -> Range<usize> {
        let length = self.group() * self.width;
        let start = (token * self.key_heads() + head) * length;
        start..start + length
    }

    fn queries_of(
        &self,
        tokens: Range<usize>,
        head: usize,
        visible: impl Fn(usize) -> Range<usize>,
    ) -> Queries<'a> {
        let group = self.group();
        let mut queries = Queries::default();
        queries.values.reserve(tokens.len() * group * self.width);
        queries.visible.reserve(tokens.len() * group);
        for token in tokens {
            let unscaled = &self.queries[self.place(token, head)];
            queries.values.extend(unscaled.iter().map(|query| query * self.scale));
            queries.visible.extend(std::iter::repeat_n(visible(token), group));
        }
        queries
    }
}
