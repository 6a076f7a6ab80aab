use std::ops::Range;

use half::{bf16, f16};
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;

use super::{every_set, numbers, seeded};
use crate::{
    Instructions, NewTokens, PAGE_TOKENS, PackedAttention, PagedAttention, Pages, Threads,
};

const KEY_HEADS: usize = 2;
const SCALE: f32 = 0.3;

/// The heads of some tokens. Keys and values are such that every type of page holds them exactly.
struct Heads {
    queries: Vec<f32>,
    keys: Vec<f32>,
    values: Vec<f32>,
    group: usize,
    width: usize,
}

impl Heads {
    fn new(random: &mut SmallRng, tokens: usize, group: usize, width: usize) -> Self {
        let length = tokens * KEY_HEADS * width;
        let mut coarse =
            || Vec::from_iter(numbers(random, length).iter().map(|x| (x * 64.0).round() / 32.0));
        let (keys, values) = (coarse(), coarse());
        Self { queries: numbers(random, length * group), keys, values, group, width }
    }

    fn some<'a>(&'a self, tokens: Range<usize>, positions: &'a [i32]) -> NewTokens<'a> {
        let length = KEY_HEADS * self.width;
        let keys = tokens.start * length..tokens.end * length;
        NewTokens {
            queries: &self.queries[keys.start * self.group..keys.end * self.group],
            keys: &self.keys[keys.clone()],
            values: &self.values[keys],
            positions,
            width: self.width,
            scale: SCALE,
        }
    }

    /// Compares one token's row of `y` with the formula. `bias` takes a query head and a key.
    fn check(
        &self,
        y: &[f32],
        token: usize,
        keys: Range<usize>,
        bias: impl Fn(usize, usize) -> f32,
    ) {
        let heads = KEY_HEADS * self.group;
        for head in 0..heads {
            let first = (token * heads + head) * self.width;
            let start = |key: usize| (key * KEY_HEADS + head / self.group) * self.width;
            let share = |key: usize| {
                let pairs =
                    self.queries[first..][..self.width].iter().zip(&self.keys[start(key)..]);
                let product: f64 = pairs.map(|(query, key)| f64::from(query * SCALE * key)).sum();
                (product + f64::from(bias(head, key))).exp()
            };
            let shares = Vec::from_iter(keys.clone().map(share));
            for at in 0..self.width {
                let terms = keys
                    .clone()
                    .zip(&shares)
                    .map(|(key, share)| share * f64::from(self.values[start(key) + at]));
                let expected = terms.sum::<f64>() / shares.iter().sum::<f64>();
                assert!((f64::from(y[first + at]) - expected).abs() < 1e-5, "token {token}");
            }
        }
    }
}

/// Reads one sequence in pieces of these lengths, into shuffled pages that begin as NaN.
fn in_pieces(
    heads: &Heads,
    pieces: &[usize],
    window: usize,
    kind: usize,
    set: Instructions,
) -> Vec<f32> {
    let mut table = Vec::from_iter(0..40);
    table.shuffle(&mut seeded());
    let length = table.len() * 2 * KEY_HEADS * 2 * PAGE_TOKENS * heads.width;
    let mut stores = (vec![f32::NAN; length], vec![bf16::NAN; length], vec![f16::NAN; length]);
    let mut all = Vec::new();
    let mut start = 0;
    for &count in pieces {
        let positions = Vec::from_iter(start as i32..(start + count) as i32);
        let new = heads.some(start..start + count, &positions);
        let mut y = vec![f32::NAN; new.queries.len()];
        let pages = match kind {
            0 => Pages::F32(&mut stores.0),
            1 => Pages::Bf16(&mut stores.1),
            _ => Pages::F16(&mut stores.2),
        };
        let sequences = &vec![0; count];
        PagedAttention {
            new,
            sequences,
            tables: &table,
            table_width: 40,
            layer: 1,
            layers: 2,
            window,
        }
        .write(pages, &mut y, set, Threads::all());
        all.extend(y);
        start += count;
    }
    all
}

#[test]
fn paged_attention_is_the_formula_and_has_the_same_bits_however_a_sequence_is_cut() {
    let mut random = seeded();
    for (group, width, window) in [(3, 64, usize::MAX), (1, 6, 40), (4, 40, 300), (5, 32, 1)] {
        let heads = Heads::new(&mut random, 530, group, width);
        for set in every_set() {
            let whole = in_pieces(&heads, &[530], window, 0, set);
            for token in (0..530usize).step_by(7).chain([255, 256, 529]) {
                heads.check(
                    &whole,
                    token,
                    (token + 1).saturating_sub(window)..token + 1,
                    |_, _| 0.0,
                );
            }
            for kind in 0..3 {
                let cut = in_pieces(&heads, &[1, 16, 1, 237, 1, 1, 270, 2, 1], window, kind, set);
                assert!(cut == whole, "{group} {width} {window} {kind} {}", set.name());
            }
        }
    }
}

#[test]
fn padding_gives_zeros_and_a_token_without_its_pages_nan() {
    let heads = Heads::new(&mut seeded(), 7, 1, 4);
    let mut store = vec![f32::NAN; 2 * KEY_HEADS * 2 * PAGE_TOKENS * 4];
    let mut y = vec![9.0; heads.queries.len()];
    let new = heads.some(0..7, &[0, 0, 0, 0, 16, -1, 0]);
    let sequences = &[0, 1, -1, 2, 0, 0, 3];
    PagedAttention {
        new,
        sequences,
        tables: &[1, 0, 2],
        table_width: 1,
        layer: 0,
        layers: 1,
        window: 99,
    }
    .write(Pages::F32(&mut store), &mut y, Instructions::best(), Threads::all());
    (0..2).for_each(|token| heads.check(&y, token, token..token + 1, |_, _| 0.0));
    assert!([2, 6].iter().all(|token| y[8 * token..][..8] == [0.0; 8]));
    assert!(y[3 * 8..6 * 8].iter().all(|y| y.is_nan()));
    assert_eq!(store.iter().filter(|number| !number.is_nan()).count(), 2 * 2 * 8);
}

#[test]
fn packed_sequences_attend_within_themselves() {
    let mut random = seeded();
    let lengths = [1, 17, 300, 5];
    let positions = Vec::from_iter(lengths.iter().flat_map(|&length| 0..length as i32));
    for (group, width, reach) in [(1, 32, None), (2, 10, Some(20usize))] {
        let heads = Heads::new(&mut random, positions.len(), group, width);
        let count = reach.map_or(0, |reach| 2 * reach + 1);
        let bias = numbers(&mut random, KEY_HEADS * group * count);
        for set in every_set() {
            let mut y = vec![f32::NAN; heads.queries.len()];
            let new = heads.some(0..positions.len(), &positions);
            PackedAttention { new, bias: &bias }.write(&mut y, set, Threads::all());
            let mut start = 0;
            for length in lengths {
                for token in start..start + length {
                    heads.check(&y, token, start..start + length, |head, key| {
                        reach.map_or(0.0, |reach| {
                            bias[head * count + (key + reach).saturating_sub(token).min(count - 1)]
                        })
                    });
                }
                start += length;
            }
        }
    }
}
