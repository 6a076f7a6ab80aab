//! Causal attention over a KV cache in pages, which many sequences share.

use exla_core::internal::invalid;
use exla_core::{ElementType, Result, Typespec};
use exla_derive::Container;
pub use exla_kernels::PAGE_TOKENS;

use super::attention::flat_heads;
use crate::Expr;
use crate::kernel::builtin::{ATTEND_PAGES, BLANK, stays_in_bf16};
use crate::ops::constant;
use crate::trace::{op, try_op};

/// The keys and values of all layers, in pages of [`PAGE_TOKENS`] tokens. Donate it, or keep it in a
/// stream's accumulator, and it is updated in place.
#[derive(Clone, Debug, PartialEq, Container)]
#[non_exhaustive]
pub struct PagedCache<T> {
    /// `[pages, layers, key heads, 2, PAGE_TOKENS * width]`, in `f32`, `bf16` or `f16`. Each head has
    /// its keys as `[width, tokens]`, and then its values as `[tokens, width]`.
    pub pages: T,
}

/// Where the tokens of one step belong. All three are `s32`.
#[derive(Clone, Debug, PartialEq, Container)]
pub struct PageTables<T> {
    /// `[tokens]`: where each token stands in its sequence.
    pub positions: T,
    /// `[tokens]`: its row of `pages`, or -1 for padding.
    pub sequences: T,
    /// `[sequences, most pages]`: each sequence's pages, in order. Those past its last token are not read.
    pub pages: T,
}

/// How a query weighs the keys up to its own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Causal {
    /// How many tokens it sees at most, its own included. Without a window, it sees all.
    pub window: Option<usize>,
    /// What the scores are multiplied by. Without it, they are divided by the square root of the width.
    pub scale: Option<f64>,
}

impl<T> PagedCache<T> {
    /// A cache of these pages.
    pub fn new(pages: T) -> Self {
        Self { pages }
    }
}

impl PagedCache<Expr> {
    /// A cache of `[pages, layers, key heads, width]`. A page holds anything until it is written, and
    /// on the CPU it takes no memory until then.
    #[doc = example!(
        "let cache = PagedCache::empty(ElementType::F16, [100, 2, 4, 8]);",
        "constant(cache.pages.dim(-1) as i32)" => "128"
    )]
    #[track_caller]
    pub fn empty(element: ElementType, [pages, layers, key_heads, width]: [usize; 4]) -> Self {
        Self::new(op("empty", || {
            let dims = [pages, layers, key_heads, 2, width.saturating_mul(PAGE_TOKENS)];
            Typespec::new(element, dims).validate()?;
            Ok(BLANK.push(&[constant(0).convert_to(element)], &dims.map(|size| size as i64))?[0])
        }))
    }

    /// Writes one layer's new keys and values into their pages, and lets each token's queries attend
    /// to it and to those before it in its sequence. The cost follows the tokens in use.
    ///
    /// The queries, keys and values are `[tokens, heads, width]`, and the result is like the queries.
    /// With more query heads than key heads, neighbours share one. Padding gives zeros. A token
    /// whose position or pages are out of range gives NaN, and is not written.
    #[doc = example!(
        "let mut cache = PagedCache::empty(ElementType::F32, [2, 1, 1, 1]);",
        "let tables = PageTables {",
        "    positions: constant([0, 1, 0]),",
        "    sequences: constant([0, 0, 1]),",
        "    pages: constant([1, 0]).reshape([2, 1]),",
        "};",
        "let alike = ones::<f32>([3, 1, 1]);",
        "let values = constant([10.0f32, 20.0, 7.0]).reshape([3, 1, 1]);",
        "cache.attend(0, [alike, alike, values], &tables, Causal::default()).reshape([3])"
        => "[10.0, 15.0, 7.0]"
    )]
    #[track_caller]
    pub fn attend(
        &mut self,
        layer: usize,
        queries_keys_values: [Expr; 3],
        tables: &PageTables<Expr>,
        causal: Causal,
    ) -> Expr {
        let [queries, keys, _] = queries_keys_values;
        let results = try_op("attend", || {
            let are_alike = queries_keys_values.iter().all(|it| it.element() == queries.element());
            let is_narrow = are_alike && stays_in_bf16(queries)?;
            let element = if is_narrow { ElementType::Bf16 } else { ElementType::F32 };
            let new = flat_heads(queries_keys_values, tables.positions, element)?;
            self.check(layer, &keys.checked()?)?;
            tables.check()?;
            if causal.window == Some(0) {
                invalid!("a window must hold at least the token itself");
            }
            let window = causal.window.unwrap_or(usize::MAX).min(i32::MAX as usize);
            let scale = causal.scale.unwrap_or((queries.dim(2) as f64).sqrt().recip());
            let places = [tables.positions, tables.sequences, tables.pages, constant(layer as i32)];
            let operands = [&[self.pages][..], &new, &places].concat();
            let results = ATTEND_PAGES.push(&operands, &[scale.to_bits() as i64, window as i64])?;
            Ok([
                results[0],
                results[1].convert_to(queries.element()).reshape_like(queries.checked()?)?,
            ])
        });
        let y;
        [self.pages, y] = results.unwrap_or([Expr::PLACEHOLDER; 2]);
        y
    }

    fn check(&self, layer: usize, keys: &Typespec) -> Result<()> {
        use ElementType::{Bf16, F16, F32};
        let pages = self.pages.checked()?;
        let heads = [keys.dims()[1], 2, PAGE_TOKENS * keys.dims()[2]];
        match (pages.element(), pages.dims()) {
            (F32 | Bf16 | F16, [(1..), layers, rest @ ..]) if layer < *layers && rest == heads => {
                Ok(())
            }
            _ => invalid!(
                "for the keys {keys} of layer {layer}, the cache must be floats with some pages, more than {layer} layers and then {heads:?}, not {pages}"
            ),
        }
    }
}

impl PageTables<Expr> {
    fn check(&self) -> Result<()> {
        self.positions.checked()?.expect(&self.sequences.checked()?, || "the sequences".into())?;
        let pages = self.pages.checked()?;
        if pages.element() != ElementType::S32 || !matches!(pages.dims(), [(1..), (1..)]) {
            invalid!(
                "the tables must be s32[sequences, most pages], and not empty, but are {pages}"
            );
        }
        Ok(())
    }
}
