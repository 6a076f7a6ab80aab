//! Attention of some queries over the pages of one key head.
//!
//! Keys are taken in *spans* at fixed positions, whose softmaxes are merged in order. So a query's
//! result has the same bits whichever queries stand beside it, and whoever computes each span.

use std::ops::Range;

use fearless_simd::prelude::*;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::PAGE_TOKENS;
use crate::Instructions;
use crate::isa::{Floats, Isa, IsaWork};
use crate::softmax::{Exponentiate, PartialSum};
use crate::stored::{Stored, load};
use crate::vectors::{CACHE_LINE, MOST_LANES, VectorWork, prefetch};

pub(super) const SPAN: usize = 256;
/// The vectors of a tile.
const ACROSS: usize = 2;

/// A type that pages hold.
pub(super) trait PageElement: Stored + Default {
    fn load<I: Isa>(isa: I, values: &[Self]) -> Floats<I>;

    /// The nearest values.
    fn narrow(values: &[f32], narrowed: &mut [Self]);
}

impl PageElement for f32 {
    #[inline(always)]
    fn load<I: Isa>(isa: I, values: &[Self]) -> Floats<I> {
        load(isa.simd(), values)
    }

    fn narrow(values: &[f32], narrowed: &mut [Self]) {
        narrowed.copy_from_slice(values);
    }
}

impl PageElement for bf16 {
    #[inline(always)]
    fn load<I: Isa>(isa: I, values: &[Self]) -> Floats<I> {
        load(isa.simd(), values)
    }

    fn narrow(values: &[f32], narrowed: &mut [Self]) {
        narrowed.convert_from_f32_slice(values);
    }
}

impl PageElement for f16 {
    #[inline(always)]
    fn load<I: Isa>(isa: I, values: &[Self]) -> Floats<I> {
        isa.load_f16(values)
    }

    fn narrow(values: &[f32], narrowed: &mut [Self]) {
        narrowed.convert_from_f32_slice(values);
    }
}

/// Writes one token into one head's part of a page: keys as `[width, tokens]`, and then values as
/// `[tokens, width]`. Either is then multiplied with whole vectors, and nothing is summed across lanes.
pub(super) fn write_token<T: Copy>(page: &mut [T], token: usize, key: &[T], value: &[T]) {
    let (keys, values) = page.split_at_mut(PAGE_TOKENS * key.len());
    for (column, &number) in keys.as_chunks_mut::<PAGE_TOKENS>().0.iter_mut().zip(key) {
        column[token % PAGE_TOKENS] = number;
    }
    values[token % PAGE_TOKENS * value.len()..][..value.len()].copy_from_slice(value);
}

/// Queries that share a key head.
#[derive(Default)]
pub(super) struct Queries<'a> {
    /// `[queries, width]`, already scaled.
    pub values: Vec<f32>,
    /// The keys that each sees. Neither end ever falls from one query to the next.
    pub visible: Vec<Range<usize>>,
    /// Unless it is empty: for each, what is added to its scores, from key 0 on.
    pub biases: Vec<&'a [f32]>,
}

impl Queries<'_> {
    /// `page` gives this head's part of a page, by the page's number in the sequence.
    pub fn attend<'p, T: PageElement + 'p>(
        &self,
        keys: Range<usize>,
        page: impl Fn(usize) -> &'p [T],
        instructions: Instructions,
    ) -> PartialSum {
        let mut whole: Option<PartialSum> = None;
        for span in spans(keys) {
            let mut pages = [&[][..]; SPAN / PAGE_TOKENS];
            let numbers = span.start / PAGE_TOKENS..span.end.div_ceil(PAGE_TOKENS);
            pages.iter_mut().zip(numbers.clone()).for_each(|(it, number)| *it = page(number));
            let mut partial = PartialSum::default();
            let pages = &pages[..numbers.len()];
            instructions.run_with_isa(Span {
                queries: self,
                keys: span,
                pages,
                partial: &mut partial,
            });
            match &mut whole {
                Some(whole) => whole.merge(&partial),
                None => whole = Some(partial),
            }
        }
        whole.expect("every query sees itself")
    }
}

/// Cuts keys at the multiples of [`SPAN`].
pub(super) fn spans(keys: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let numbers = keys.start / SPAN..keys.end.div_ceil(SPAN);
    numbers.map(move |number| keys.start.max(number * SPAN)..keys.end.min((number + 1) * SPAN))
}

struct Span<'a, T> {
    queries: &'a Queries<'a>,
    /// All of these have been written. The rest of their pages may hold anything.
    keys: Range<usize>,
    /// From the one with the first key on.
    pages: &'a [&'a [T]],
    partial: &'a mut PartialSum,
}

impl<T: PageElement> IsaWork for Span<'_, T> {
    #[inline(always)]
    fn run<I: Isa>(mut self, isa: I) {
        let count = self.queries.visible.len();
        self.partial.mixed = vec![0.0; self.queries.values.len()];
        self.partial.shares.reserve(count);
        // Pages lie far apart, so the processor cannot guess the next one.
        for page in self.pages.iter().take(2) {
            prefetch_all(&page[..page.len() / 2]);
        }
        let mut scores = [[0.0; SPAN + MOST_LANES]; 6];
        let mut top = 0;
        while top < count {
            top += match count - top {
                6.. => self.tile::<I, 6>(isa, top, &mut scores),
                4.. => self.tile::<I, 4>(isa, top, &mut scores),
                3 => self.tile::<I, 3>(isa, top, &mut scores),
                _ => self.tile::<I, 1>(isa, top, &mut scores),
            };
        }
    }
}

/// For each query of a tile, a number for each key from the start of the span's first page.
type Scores = [[f32; SPAN + MOST_LANES]; 6];

impl<T: PageElement> Span<'_, T> {
    fn width(&self) -> usize {
        self.queries.values.len() / self.queries.visible.len()
    }

    /// Does `ROWS` queries from `top` on, and says how many that was.
    #[inline(always)]
    fn tile<I: Isa, const ROWS: usize>(
        &mut self,
        isa: I,
        top: usize,
        scores: &mut Scores,
    ) -> usize {
        let origin = self.keys.start / PAGE_TOKENS * PAGE_TOKENS;
        let place = |key: usize| key.clamp(self.keys.start, self.keys.end) - origin;
        let visible = &self.queries.visible[top..top + ROWS];
        let seen = place(visible[0].start)..place(visible[ROWS - 1].end);
        let in_pages =
            seen.start / PAGE_TOKENS * PAGE_TOKENS..seen.end.next_multiple_of(PAGE_TOKENS);

        self.score::<I, ROWS>(isa, top, in_pages.clone(), scores);
        for (row, (scores, visible)) in scores.iter_mut().zip(visible).enumerate() {
            let own = place(visible.start)..place(visible.end);
            if let Some(bias) = self.queries.biases.get(top + row) {
                let pairs = scores[own.clone()].iter_mut().zip(&bias[origin + own.start..]);
                pairs.for_each(|(score, bias)| *score += bias);
            }
            scores[in_pages.start..own.start].fill(f32::NEG_INFINITY);
            scores[own.end..in_pages.end].fill(f32::NEG_INFINITY);
            let scores = &mut scores[in_pages.clone()];
            Exponentiate { scores, shares: &mut self.partial.shares }
                .run::<Floats<I>, ACROSS>(isa.simd());
        }
        self.mix::<I, ROWS>(isa, top, seen, scores);
        ROWS
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "each index is into several arrays")]
    fn score<I: Isa, const ROWS: usize>(
        &self,
        isa: I,
        top: usize,
        keys: Range<usize>,
        scores: &mut Scores,
    ) {
        let lanes = Floats::<I>::LEN;
        let width = self.width();
        let queries: [_; ROWS] =
            std::array::from_fn(|row| &self.queries.values[(top + row) * width..][..width]);
        for first in keys.clone().step_by(ACROSS * lanes) {
            if top == 0 && first.is_multiple_of(PAGE_TOKENS) {
                self.read_ahead(first / PAGE_TOKENS, (ACROSS * lanes).div_ceil(PAGE_TOKENS));
            }
            // Past the last page, the first vector's keys stand in, and give scores that nobody reads.
            let columns: [_; ACROSS] = std::array::from_fn(|vector| {
                let key =
                    Some(first + vector * lanes).filter(|key| keys.contains(key)).unwrap_or(first);
                let page = &self.pages[key / PAGE_TOKENS].as_chunks::<PAGE_TOKENS>().0[..width];
                (page, key % PAGE_TOKENS / lanes * lanes)
            });
            let mut sums = [[Floats::<I>::splat(isa.simd(), 0.0); ACROSS]; ROWS];
            for at in 0..width {
                for vector in 0..ACROSS {
                    let (page, start) = columns[vector];
                    let keys = T::load(isa, &page[at][start..]);
                    for row in 0..ROWS {
                        sums[row][vector] = keys.mul_add(queries[row][at], sums[row][vector]);
                    }
                }
            }
            for row in 0..ROWS {
                for vector in 0..ACROSS {
                    sums[row][vector]
                        .store_slice(&mut scores[row][first + vector * lanes..][..lanes]);
                }
            }
        }
    }

    /// While some pages' keys are used: asks for their values, and for the keys that come later.
    #[inline(always)]
    fn read_ahead(&self, first_page: usize, count: usize) {
        for page in self.pages.iter().skip(first_page + 2).take(count) {
            prefetch_all(&page[..page.len() / 2]);
        }
        for page in self.pages.iter().skip(first_page).take(count) {
            prefetch_all(&page[page.len() / 2..]);
        }
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "each index is into several arrays")]
    fn mix<I: Isa, const ROWS: usize>(
        &mut self,
        isa: I,
        top: usize,
        keys: Range<usize>,
        shares: &Scores,
    ) {
        let lanes = Floats::<I>::LEN;
        let width = self.width();
        let keys = keys.start..keys.end.min(SPAN);
        let pages = self.pages;
        let value_of = |key: usize| {
            &pages[key / PAGE_TOKENS][(PAGE_TOKENS + key % PAGE_TOKENS) * width..][..width]
        };
        let mixed = &mut self.partial.mixed[top * width..][..ROWS * width];
        let in_tiles = width - width % (ACROSS * lanes);
        for first in (0..in_tiles).step_by(ACROSS * lanes) {
            let mut sums = [[Floats::<I>::splat(isa.simd(), 0.0); ACROSS]; ROWS];
            for number in keys.start / PAGE_TOKENS..keys.end.div_ceil(PAGE_TOKENS) {
                let on_page =
                    keys.start.max(number * PAGE_TOKENS)..keys.end.min((number + 1) * PAGE_TOKENS);
                let values = &pages[number][PAGE_TOKENS * width..][..PAGE_TOKENS * width];
                for key in on_page {
                    let start = key % PAGE_TOKENS * width + first;
                    // SAFETY: the tile ends within the width, and the page has a row for each token.
                    let value = unsafe { values.get_unchecked(start..start + ACROSS * lanes) };
                    for vector in 0..ACROSS {
                        let value = T::load(isa, &value[vector * lanes..]);
                        for row in 0..ROWS {
                            sums[row][vector] = value.mul_add(shares[row][key], sums[row][vector]);
                        }
                    }
                }
            }
            for row in 0..ROWS {
                for vector in 0..ACROSS {
                    sums[row][vector]
                        .store_slice(&mut mixed[row * width + first + vector * lanes..][..lanes]);
                }
            }
        }
        if in_tiles == width {
            return;
        }
        for (mixed, shares) in mixed.chunks_exact_mut(width).zip(shares) {
            for key in keys.clone() {
                for (sum, value) in mixed.iter_mut().zip(value_of(key)).skip(in_tiles) {
                    *sum += shares[key] * value.widen();
                }
            }
        }
    }
}

#[inline(always)]
fn prefetch_all<T>(values: &[T]) {
    for offset in (0..size_of_val(values)).step_by(CACHE_LINE) {
        prefetch(values.as_ptr().cast::<u8>().wrapping_add(offset));
    }
}
