//! Causal attention over a cache of keys and values.

use exla_core::internal::builtin::ATTEND;
use exla_core::internal::invalid;
use exla_core::{Element, ElementType, Platform, Result, Tensor, Typespec};
use exla_derive::Container;

use crate::kernel::push_kernel;
use crate::ops::{Takes, arange, check, einsum, stack};
use crate::trace::{platform, try_op};
use crate::{Expr, Operand};

/// What one layer of attention remembers. Keep it in a stream's accumulator, or donate it, and it
/// is updated in place.
#[derive(Clone, Debug, PartialEq, Container)]
#[non_exhaustive]
pub struct KvCache<T> {
    /// `[key heads, capacity, width]`, in `f32` or `bf16`.
    pub keys: T,
    /// Of the same type and shape.
    pub values: T,
}

impl<T> KvCache<T> {
    /// A cache of these keys and values.
    pub fn new(keys: T, values: T) -> Self {
        Self { keys, values }
    }
}

impl KvCache<Tensor> {
    /// A cache of `f32` or `bf16`, with room for `capacity` tokens.
    pub fn empty<T: Element>(key_heads: usize, capacity: usize, width: usize) -> Result<Self> {
        let zeros = Tensor::zeros(Typespec::of::<T>([key_heads, capacity, width]))?;
        Ok(Self::new(zeros.clone(), zeros))
    }
}

impl KvCache<Expr> {
    /// Writes the keys and values of new tokens from the `s32` `position` on, and lets each token's
    /// queries attend to it and to all before it. On the CPU, the cost follows the tokens in use.
    ///
    /// The queries, keys and values are `[tokens, heads, width]`, and the result is like the queries.
    /// With more query heads than key heads, neighbours share one. Scores are divided by the square
    /// root of the width. Tokens that do not fit into the cache fail a [`check`], and are not written.
    #[doc = example!(
        "let cache = KvCache::new(zeros::<f32>([1, 3, 1]), zeros::<f32>([1, 3, 1]));",
        "let alike = ones::<f32>([2, 1, 1]);",
        "let values = constant([10.0f32, 20.0]).reshape([2, 1, 1]);",
        "let (mixed, cache) = cache.attend(alike, alike, values, 0);",
        "(mixed.reshape([2]), cache.values.reshape([3]))"
        => "[10.0, 15.0] and [10.0, 20.0, 0.0]"
    )]
    #[track_caller]
    pub fn attend(
        &self,
        queries: Expr,
        keys: Expr,
        values: Expr,
        position: impl Into<Operand>,
    ) -> (Expr, Self) {
        let results = try_op("attend", || {
            let position = position.into().or_of(ElementType::S32)?;
            Typespec::scalar::<i32>().expect(&position.checked()?, || "the position".into())?;
            self.check([queries.checked()?, keys.checked()?, values.checked()?])?;
            let capacity = self.keys.dim(1);
            let last_start = capacity as i64 - queries.dim(0) as i64;
            check(position.greater_equal(0), "the position in the attention cache is negative");
            let full = format!("the attention cache is full: it has room for {capacity} tokens");
            check(position.convert::<i64>().less_equal(last_start), &full);
            let new = [queries, keys, values].map(|x| x.convert::<f32>().reshape(x.shape()));
            let operands = [self.keys, self.values, new[0], new[1], new[2], position];
            let results = push_kernel(&ATTEND, &operands, define)?;
            let y = results[2].convert_to(queries.element()).reshape_like(queries.checked()?)?;
            Ok((y, Self::new(results[0], results[1])))
        });
        results.unwrap_or((Expr::PLACEHOLDER, Self::new(Expr::PLACEHOLDER, Expr::PLACEHOLDER)))
    }

    fn check(&self, [queries, keys, values]: [Typespec; 3]) -> Result<()> {
        let cache = self.keys.checked()?;
        cache.expect(&self.values.checked()?, || "the cache's values".into())?;
        let (ElementType::F32 | ElementType::Bf16, &[key_heads @ (1..), (1..), width @ (1..)]) =
            (cache.element(), cache.dims())
        else {
            invalid!(
                "a cache must be [key heads, capacity, width] in f32 or bf16, and not empty, but is {cache}"
            );
        };
        for spec in [&queries, &keys, &values] {
            Takes::Floats.check(spec)?;
        }
        let tokens = match *queries.dims() {
            [tokens, heads, last] if heads % key_heads == 0 && last == width => tokens,
            _ => invalid!(
                "for the cache {cache}, the queries must be [tokens, a multiple of {key_heads} heads, {width}], not {queries}"
            ),
        };
        let wanted = [tokens, key_heads, width];
        if keys.dims() != wanted || values.dims() != wanted {
            invalid!(
                "for the cache {cache} and the queries {queries}, the keys and values must be {wanted:?}, not {keys} and {values}"
            );
        }
        Ok(())
    }
}

fn define(operands: &[Expr]) -> Result<Vec<Expr>> {
    let &[cached_keys, cached_values, queries, keys, values, position] = operands else {
        unreachable!("`attend` gives six operands")
    };
    let [tokens, heads, width] = queries.dims();
    let [key_heads, capacity, _] = cached_keys.dims();
    let first = position.less(0).select(capacity, position.minimum(capacity));
    let places = arange(tokens) + first;
    let remember = |cache: Expr, new: Expr| {
        cache.index_set(1, places, new.swap_axes(0, 1).convert_to(cache.element()))
    };
    let cached_keys = remember(cached_keys, keys);
    let cached_values = remember(cached_values, values);

    let grouped = queries.reshape([tokens, key_heads, heads / key_heads, width]);
    let scaled = grouped / (width as f64).sqrt();
    // A GPU reads a pool's slots from inside the kernel of a sum, but copies them out for a product.
    let as_sums = tokens == 1 && heads > 0 && platform()? != Platform::Cpu;
    let scores = match as_sums {
        true => scores_of_one_token(scaled, cached_keys.convert::<f32>()),
        false => einsum("thgw,hcw->hgtc", [scaled, cached_keys.convert::<f32>()]),
    };
    let is_visible = arange(capacity).less_equal(places.expand_dims(1));
    let shares = is_visible.select(scores, f64::NEG_INFINITY).softmax(-1);
    let mixed = match as_sums {
        true => mix_for_one_token(shares, cached_values.convert::<f32>()),
        false => einsum("hgtc,hcw->thgw", [shares, cached_values.convert::<f32>()]),
    };
    let is_inside = places.less(capacity).reshape([tokens, 1, 1]);
    let y = is_inside.select(mixed.reshape([tokens, heads, width]), f64::NAN);
    Ok(vec![cached_keys, cached_values, y])
}

/// `thgw,hcw->hgtc`, where `t` is 1.
fn scores_of_one_token(queries: Expr, keys: Expr) -> Expr {
    let products = queries.squeeze(0).expand_dims(2) * keys.expand_dims(1);
    products.sum(-1).expand_dims(2)
}

/// `hgtc,hcw->hgw`, where `t` is 1. With one sum for a whole group, XLA copies the slots after all.
fn mix_for_one_token(shares: Expr, values: Expr) -> Expr {
    let [key_heads, group, _, capacity] = shares.dims();
    let of_member = |member| {
        let own = shares.slice(1, member..=member).reshape([key_heads, capacity, 1]);
        (own * values).sum(1)
    };
    stack(Vec::from_iter((0..group).map(of_member)), 1)
}
