//! What an architecture must bring for the engine to run it.

use exla::Platform;
use exla::nn::{Causal, Linear, PageTables, PagedCache, attention};
use exla::prelude::*;

use crate::{Checkpoint, Result};

/// A language model, written once over a flat list of tokens, which may belong to many sequences.
///
/// Derive [`Container`](macro@Container) for a struct of its weights, and implement this for the one
/// that holds [`Expr`]s. [`families`](crate::families) has examples.
pub trait Decoder: Container<Expr> + 'static {
    /// Reads the weights.
    fn load(checkpoint: &mut Checkpoint) -> Result<(Self::With<Tensor>, Sizes)>;

    /// From `s32[tokens]` and their positions to `[tokens, width]`. Tokens must meet nowhere but in
    /// [`Cache::attend`].
    fn hidden(&self, tokens: Expr, positions: Expr, cache: &mut Cache) -> Expr;

    /// From some rows of that to the logits of the tokens that follow them, as `[rows, vocabulary]`.
    fn logits(&self, hidden: Expr) -> Expr;
}

/// What the engine must know of a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    /// How often the model calls [`Cache::attend`].
    pub layers: usize,
    /// The heads of the keys and of the values.
    pub key_heads: usize,
    /// The numbers in one head.
    pub head_width: usize,
    /// The most tokens in a sequence.
    pub context: usize,
    /// How many tokens there are.
    pub vocabulary: usize,
}

/// Where a model's attention finds the tokens before each one.
#[derive(Debug)]
pub struct Cache {
    positions: Expr,
    pages: Option<(PagedCache<Expr>, PageTables<Expr>)>,
    /// Without pages: how many equal parts the tokens have, none of which sees another.
    rows: usize,
    next_layer: usize,
}

impl Cache {
    /// Among the tokens themselves, as in training. Sequences lie end to end, each from position 0.
    pub fn none(positions: Expr) -> Self {
        Self::in_rows(positions, 1)
    }

    /// The same, where the tokens are this many rows of one length, and no sequence goes on into the next
    /// row. Attention then costs that much less.
    pub fn in_rows(positions: Expr, rows: usize) -> Self {
        Self { positions, pages: None, rows, next_layer: 0 }
    }

    /// In pages, to which the new tokens are added.
    pub fn paged(pages: PagedCache<Expr>, tables: PageTables<Expr>) -> Self {
        Self { positions: tables.positions, pages: Some((pages, tables)), rows: 1, next_layer: 0 }
    }

    /// The pages, with the new tokens in them.
    pub fn into_pages(self) -> Option<PagedCache<Expr>> {
        self.pages.map(|(pages, _)| pages)
    }

    /// The rows of an embedding, in the type that the model should compute in: `bf16` beside pages
    /// of that type, as on a GPU, and otherwise `f32`.
    #[track_caller]
    pub fn embed(&self, embedding: &Linear<Expr>, tokens: Expr) -> Expr {
        match &self.pages {
            Some((cache, _)) if cache.pages.element() == ElementType::Bf16 => {
                embedding.rows(tokens).convert_to(ElementType::Bf16)
            }
            _ => embedding.rows(tokens),
        }
    }

    /// The attention of the next layer, from three of `[tokens, heads, width]` to `[tokens, heads * width]`.
    #[track_caller]
    pub fn attend(&mut self, queries_keys_values: [Expr; 3], causal: Causal) -> Expr {
        let layer = self.next_layer;
        self.next_layer += 1;
        let mixed = match &mut self.pages {
            Some((pages, tables)) => pages.attend(layer, queries_keys_values, tables, causal),
            None => among_themselves(
                queries_keys_values,
                self.positions.reshape([self.rows, INFER]),
                causal,
            ),
        };
        mixed.reshape([self.positions.dim(0), INFER])
    }
}

/// What a model of these weights computes in. Only a GPU's tensor cores gain by `bf16`.
pub(crate) fn row_type(client: &Client, weights: &[Tensor]) -> ElementType {
    let is_exact = weights.iter().all(|tensor| tensor.spec().element() == ElementType::F32);
    if client.platform() == Platform::Cuda && !is_exact {
        ElementType::Bf16
    } else {
        ElementType::F32
    }
}

/// `positions` are `[rows, length]`.
fn among_themselves(
    [mut queries, keys, values]: [Expr; 3],
    positions: Expr,
    causal: Causal,
) -> Expr {
    let [rows, length] = positions.dims();
    let places = arange(length);
    let distances = places.expand_dims(1) - places;
    let mut is_visible =
        distances.greater_equal(0) & distances.less_equal(positions.reshape([rows, 1, length, 1]));
    if let Some(window) = causal.window {
        is_visible &= distances.less(window.min(length));
    }
    if let Some(scale) = causal.scale {
        queries *= scale * (queries.dim(2) as f64).sqrt();
    }
    let [queries, keys, values] = [queries, keys, values]
        .map(|heads| heads.reshape([rows, length, heads.dim(1), heads.dim(2)]));
    attention(queries, keys, values, Some(is_visible))
}
