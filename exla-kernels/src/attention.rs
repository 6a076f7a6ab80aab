//! Causal attention over a cache, with grouped queries.
//!
//! The queries that share a key head are taken together, so the cache is read once, and only as far
//! as it is in use. Scores exist for one span of keys at a time: each span gives a [`PartialSum`]
//! softmax, and those are merged.

use std::ops::Range;

use half::bf16;

use crate::product::{Block, Output, pieces};
use crate::softmax::{Exponentiate, PartialSum};
use crate::stored::{Matrix, Stored};
use crate::{Instructions, Layout, Threads};

/// The keys whose scores exist at once.
const SPAN: usize = 256;
/// About how many queries a task takes, where there are many.
const TASK_QUERIES: usize = 96;
/// With fewer tasks than this, as for one token, the keys are shared out too.
const ENOUGH_TASKS: usize = 64;
/// Below this many multiplications, calling a helper takes longer than the work.
const WORTH_SHARING: usize = 1 << 14;

/// The keys and the values of the tokens so far, each `[key_heads, capacity, width]`.
// A type parameter would have the kernel compiled in the caller's crate, perhaps unoptimized.
#[derive(Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants are named for their types")]
pub enum Cache<'a> {
    F32([&'a mut [f32]; 2]),
    Bf16([&'a mut [bf16]; 2]),
}

pub(crate) trait CacheElement: Stored {
    /// The nearest value.
    fn narrow(value: f32) -> Self;
}

impl CacheElement for f32 {
    fn narrow(value: f32) -> Self {
        value
    }
}

impl CacheElement for bf16 {
    fn narrow(value: f32) -> Self {
        Self::from_f32(value)
    }
}

/// The sizes of one call of [`attend`].
#[derive(Clone, Copy, Debug)]
pub struct AttentionShape {
    /// The new tokens.
    pub tokens: usize,
    /// The heads of the queries, a multiple of `key_heads`.
    pub query_heads: usize,
    /// The heads of the keys and of the values.
    pub key_heads: usize,
    /// The numbers in one head.
    pub width: usize,
    /// The tokens that the cache has room for.
    pub capacity: usize,
}

/// Where the new tokens of one row of [`attend_rows`] go.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// Which of the caches is this row's.
    pub slot: usize,
    /// The position of its first new token.
    pub position: usize,
}

/// Writes new tokens into a cache from `position` on, and lets each attend to itself and all before.
///
/// The queries, keys, values and `y` are `[tokens, heads, width]`. Scores are divided by the square
/// root of `width`. A token past the cache's end is not written, and its part of `y` is NaN.
pub fn attend(
    new: [&[f32]; 3],
    cache: Cache<'_>,
    position: usize,
    y: &mut [f32],
    shape: AttentionShape,
    instructions: Instructions,
    threads: Threads,
) {
    let place = Some(Place { slot: 0, position });
    attend_rows(new, cache, &[place], y, shape, instructions, threads);
}

/// Like [`attend`], for several conversations at once. The queries, keys, values and `y` have one
/// row for each place, and the cache has a first axis of slots. A row without a place gives zeros.
pub fn attend_rows(
    new: [&[f32]; 3],
    cache: Cache<'_>,
    places: &[Option<Place>],
    y: &mut [f32],
    shape: AttentionShape,
    instructions: Instructions,
    threads: Threads,
) {
    match cache {
        Cache::F32(cache) => attend_in(new, cache, places, y, shape, instructions, threads),
        Cache::Bf16(cache) => attend_in(new, cache, places, y, shape, instructions, threads),
    }
}

fn attend_in<T: CacheElement>(
    [queries, keys, values]: [&[f32]; 3],
    [cached_keys, cached_values]: [&mut [T]; 2],
    places: &[Option<Place>],
    y: &mut [f32],
    shape: AttentionShape,
    instructions: Instructions,
    threads: Threads,
) {
    let AttentionShape { tokens, query_heads, key_heads, width, capacity } = shape;
    let query_length = tokens * query_heads * width;
    let key_length = tokens * key_heads * width;
    let slot_length = key_heads * capacity * width;
    assert!(key_heads > 0 && query_heads % key_heads == 0, "the heads of {shape:?}");
    assert!([queries.len(), y.len()] == [places.len() * query_length; 2], "the queries' length");
    assert!([keys.len(), values.len()] == [places.len() * key_length; 2], "the keys' length");
    assert!(cached_keys.len() == cached_values.len(), "the cache");

    let in_slot = |place: Place| place.slot * slot_length..(place.slot + 1) * slot_length;
    let fitted = |place: Place| AttentionShape {
        tokens: tokens.min(capacity.saturating_sub(place.position)),
        ..shape
    };
    let mut running = Vec::with_capacity(places.len());
    for (row, place) in places.iter().enumerate() {
        let y = &mut y[row * query_length..][..query_length];
        let Some(place) = *place else {
            y.fill(0.0);
            continue;
        };
        let shape = fitted(place);
        let new = row * key_length..(row + 1) * key_length;
        remember(&keys[new.clone()], &mut cached_keys[in_slot(place)], place.position, shape);
        remember(&values[new], &mut cached_values[in_slot(place)], place.position, shape);
        let inside = shape.tokens * query_heads * width;
        y[inside..].fill(f32::NAN);
        if inside > 0 {
            running.push((row, place));
        }
    }

    let mut tasks = Vec::new();
    let mut multiplications = 0usize;
    let call_for = |&(row, place): &(usize, Place)| Attention {
        row,
        queries: &queries[row * query_length..][..query_length],
        keys: &cached_keys[in_slot(place)],
        values: &cached_values[in_slot(place)],
        position: place.position,
        shape: fitted(place),
        instructions,
    };
    let calls: Vec<_> = running.iter().map(call_for).collect();
    for call in &calls {
        tasks.extend(call.tasks().into_iter().map(|task| (call, task)));
        let visible = call.position + call.shape.tokens;
        multiplications = multiplications.saturating_add(query_length.saturating_mul(visible));
    }
    let threads = if multiplications < WORTH_SHARING { Threads::at_most(1) } else { threads };
    threads.for_each_chunk(&mut tasks, 1, |_, one| {
        let (call, task) = &mut one[0];
        call.compute(task);
    });

    // The tasks of the same queries follow each other, and the first has the first key.
    for same_queries in tasks.chunk_by_mut(|_, (_, next)| next.keys.start > 0) {
        let ((call, whole), others) = same_queries.split_first_mut().expect("a chunk is not empty");
        others.iter().for_each(|(_, other)| whole.partial.merge(&other.partial));
        call.finish(whole, &mut y[call.row * query_length..]);
    }
}

fn remember<T: CacheElement>(new: &[f32], cache: &mut [T], position: usize, shape: AttentionShape) {
    let AttentionShape { tokens, key_heads, width, capacity, .. } = shape;
    for token in 0..tokens {
        for head in 0..key_heads {
            let from = &new[(token * key_heads + head) * width..][..width];
            let to = &mut cache[(head * capacity + position + token) * width..][..width];
            to.iter_mut().zip(from).for_each(|(to, from)| *to = T::narrow(*from));
        }
    }
}

/// The work for one conversation.
struct Attention<'a, T> {
    row: usize,
    queries: &'a [f32],
    keys: &'a [T],
    values: &'a [T],
    position: usize,
    shape: AttentionShape,
    instructions: Instructions,
}

/// The queries of some tokens that share one key head, against some of its keys.
struct KeyRange {
    head: usize,
    tokens: Range<usize>,
    keys: Range<usize>,
    partial: PartialSum,
}

impl<T: Stored> Attention<'_, T> {
    /// The queries for each key head.
    fn group(&self) -> usize {
        self.shape.query_heads / self.shape.key_heads
    }

    /// Where the queries of one token and key head are, and their results.
    fn place(&self, token: usize, head: usize) -> Range<usize> {
        let length = self.group() * self.shape.width;
        let start = (token * self.shape.key_heads + head) * length;
        start..start + length
    }

    fn tasks(&self) -> Vec<KeyRange> {
        let task_tokens = TASK_QUERIES.div_ceil(self.group());
        let query_tasks = self.shape.key_heads * self.shape.tokens.div_ceil(task_tokens);
        let key_parts = ENOUGH_TASKS.div_ceil(query_tasks);
        let task_keys = (self.position + self.shape.tokens).div_ceil(key_parts);
        let mut tasks = Vec::new();
        for head in 0..self.shape.key_heads {
            for tokens in pieces(0..self.shape.tokens, task_tokens) {
                let visible = 0..self.position + tokens.end;
                for keys in pieces(visible, task_keys.next_multiple_of(SPAN)) {
                    tasks.push(KeyRange {
                        head,
                        tokens: tokens.clone(),
                        keys,
                        partial: PartialSum::default(),
                    });
                }
            }
        }
        tasks
    }

    fn compute(&self, task: &mut KeyRange) {
        let width = self.shape.width;
        let scale = (width as f32).sqrt().recip();
        let mut queries = Vec::with_capacity(task.tokens.len() * self.group() * width);
        for token in task.tokens.clone() {
            let unscaled = &self.queries[self.place(token, task.head)];
            queries.extend(unscaled.iter().map(|query| query * scale));
        }
        let mut scores = vec![0.0; queries.len() / width * task.keys.len().min(SPAN)];
        for span in pieces(task.keys.clone(), SPAN) {
            let partial = self.over_span(task, &queries, span.clone(), &mut scores);
            match span.start == task.keys.start {
                true => task.partial = partial,
                false => task.partial.merge(&partial),
            }
        }
    }

    fn over_span(
        &self,
        task: &KeyRange,
        queries: &[f32],
        span: Range<usize>,
        scores: &mut [f32],
    ) -> PartialSum {
        let AttentionShape { width, capacity, .. } = self.shape;
        let rows = queries.len() / width;
        let scores = &mut scores[..rows * span.len()];
        let head_start = task.head * capacity;
        let in_cache = (head_start + span.start) * width..(head_start + span.end) * width;
        Block {
            x: Matrix::new(queries, width),
            weights: Matrix::new(&self.keys[in_cache.clone()], width),
            layout: Layout::OutIn,
            columns: 0..span.len(),
            y: Output::new(scores, rows, span.len()),
        }
        .compute(self.instructions);

        let mut shares = Vec::with_capacity(rows);
        for (row, scores) in scores.chunks_exact_mut(span.len()).enumerate() {
            let token = task.tokens.start + row / self.group();
            let visible = (self.position + token + 1).clamp(span.start, span.end) - span.start;
            let (scores, future) = scores.split_at_mut(visible);
            future.fill(0.0);
            self.instructions.run(Exponentiate { scores, shares: &mut shares });
        }

        let mut mixed = vec![0.0; rows * width];
        Block {
            x: Matrix::new(scores, span.len()),
            weights: Matrix::new(&self.values[in_cache], width),
            layout: Layout::InOut,
            columns: 0..width,
            y: Output::new(&mut mixed, rows, width),
        }
        .compute(self.instructions);
        PartialSum { shares, mixed }
    }

    fn finish(&self, task: &KeyRange, y: &mut [f32]) {
        let mut rows = task.partial.rows();
        for token in task.tokens.clone() {
            rows.write(&mut y[self.place(token, task.head)]);
        }
    }
}
