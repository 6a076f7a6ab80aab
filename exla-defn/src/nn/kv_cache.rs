//! Causal attention over a cache of keys and values.

use exla_core::internal::invalid;
use exla_core::{Element, ElementType, Result, Tensor, Typespec};
use exla_derive::Container;

use crate::kernel::builtin::ATTEND;
use crate::ops::{Takes, check};
use crate::trace::try_op;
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
            let results = ATTEND.push(&operands, &[])?;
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
