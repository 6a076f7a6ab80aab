//! Attention over pages. Whatever a token must not read is NaN, or a page that does not exist.

use std::collections::HashSet;

use exla::nn::{Causal, PAGE_TOKENS, PageTables, PagedCache};
use exla::prelude::*;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use super::{Both, EXACT, REORDERED, ROUNDED, Tolerance, on_gpus};
use crate::common::Outcome;
use crate::common::programs::seed;
use crate::reference::*;

const LAYER: usize = 1;
/// The tensor cores take the shares in `bf16`.
const WITH_ROUNDED_SHARES: Tolerance = Tolerance { of_largest: 1.0 / 256.0, ..ROUNDED };

#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// That of the rows, and that of the cache.
    pub types: [ElementType; 2],
    pub group: usize,
    pub key_heads: usize,
    pub width: usize,
    pub window: Option<usize>,
    /// The most pages in a sequence. With one, they are not split among warps.
    pub table_width: usize,
}

pub const USUAL: Case =
    Case { types: [Bf16; 2], group: 3, key_heads: 2, width: 32, window: Some(21), table_width: 5 };

/// A step with single tokens, pieces of prompts, padding, and tokens that have no place.
pub fn check(both: &Both, case: Case) -> Outcome {
    let Case { types: [rows, cache], group, key_heads, width, window, table_width } = case;
    let mut random = StdRng::seed_from_u64(seed() + width as u64);
    let reach = table_width * PAGE_TOKENS;
    let counts = [1, random.random_range(9..14), 1, 2];
    let page_count = counts.len() * table_width + 1;
    let mut free_pages = Vec::from_iter(0..page_count);
    free_pages.shuffle(&mut random);

    let mut tables = vec![page_count as i32; (counts.len() + 1) * table_width];
    let mut tokens = vec![(-1, 0)];
    let mut written = HashSet::new();
    for (sequence, count) in counts.into_iter().enumerate() {
        // The first fills its table.
        let start = if sequence == 0 { reach - 1 } else { random.random_range(0..=reach - count) };
        let first_seen = (start + 1).saturating_sub(window.unwrap_or(reach));
        let table = &mut tables[sequence * table_width..][..table_width];
        for entry in &mut table[first_seen / PAGE_TOKENS..=(start + count - 1) / PAGE_TOKENS] {
            *entry = free_pages.pop().unwrap() as i32;
        }
        let slot_of = |at: usize| (table[at / PAGE_TOKENS] as usize, at % PAGE_TOKENS);
        written.extend((first_seen..start).map(slot_of));
        tokens.extend((start..start + count).map(|position| (sequence as i32, position as i32)));
    }
    // The last two are out of order.
    let last = tokens.len() - 1;
    tokens.swap(last - 1, last);
    let sound_tokens = 1..tokens.len();
    tokens.extend([(counts.len() as i32, 3), (0, reach as i32), (0, -1), (99, 0)]);

    let dims = [page_count, LAYER + 2, key_heads, 2, PAGE_TOKENS * width];
    let pages = table(cache, &dims, |at| {
        let slot = if at[3] == 0 { at[4] % PAGE_TOKENS } else { at[4] / width };
        let is_written = at[1] == LAYER && written.contains(&(at[0], slot));
        if is_written { random.random_range(-1.0..1.0) } else { f64::NAN }
    });
    let heads = [group * key_heads, key_heads, key_heads].map(|heads| {
        table(rows, &[tokens.len(), heads, width], |at| match sound_tokens.contains(&at[0]) {
            true => random.random_range(-1.0..1.0),
            false => f64::NAN,
        })
    });
    let (sequences, positions): (Vec<i32>, Vec<i32>) = tokens.into_iter().unzip();
    let tables = PageTables {
        positions: Tensor::from(positions),
        sequences: Tensor::from(sequences),
        pages: Tensor::new([counts.len() + 1, table_width], &tables)?,
    };

    let causal = Causal { window, scale: Some(4.0 / (width as f64).sqrt()) };
    let attend = |(mut cache, heads, tables): (PagedCache<Expr>, _, _)| {
        vec![cache.attend(LAYER, heads, &tables, causal), cache.pages]
    };
    let tolerance = if rows == F32 { REORDERED } else { WITH_ROUNDED_SHARES };
    let arguments = (PagedCache::new(pages), heads, tables);
    let outcome = both.compare("exla.attend_pages", arguments, &[tolerance, EXACT], attend);
    outcome.map_err(|error| format!("{case:?}: {error}").into())
}

/// Up to 32 tokens of one sequence, each of them two heads.
pub fn among_themselves(x: Expr) -> Expr {
    let tokens = x.dim(0);
    let tables = PageTables {
        positions: arange(tokens),
        sequences: zeros::<i32>([tokens]),
        pages: arange(2).reshape([1, 2]),
    };
    let heads = x.reshape([tokens, 2, INFER]);
    let mut cache = PagedCache::empty(x.element(), [2, 1, 2, heads.dim(2)]);
    cache.attend(0, [heads; 3], &tables, Causal::default()).reshape(x.shape())
}

#[test]
fn the_tensor_cores_take_any_group_and_any_window() {
    on_gpus(|both| {
        let cases = [
            USUAL,
            Case { group: 1, width: 16, window: None, table_width: 1, ..USUAL },
            // Two tiles of heads, and two parts of unequal width.
            Case { group: 19, key_heads: 1, width: 144, window: None, table_width: 2, ..USUAL },
            // A warp takes several pages.
            Case { group: 4, key_heads: 1, width: 16, window: None, table_width: 70, ..USUAL },
        ];
        cases.into_iter().try_for_each(|case| check(both, case))
    });
}

#[test]
fn other_types_and_widths_are_exact() {
    on_gpus(|both| {
        let cases = [
            Case { types: [F32; 2], width: 37, group: 2, ..USUAL },
            Case { types: [F32, F16], width: 5, window: Some(1), table_width: 1, ..USUAL },
            Case { width: 2, group: 1, key_heads: 1, window: None, table_width: 70, ..USUAL },
        ];
        cases.into_iter().try_for_each(|case| check(both, case))
    });
}
