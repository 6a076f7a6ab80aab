//! Attention without a cache, as encoders and training use it.

use exla_core::internal::invalid;
use exla_core::{ElementType, Result, Typespec};

use crate::kernel::builtin::{ATTEND_ALL, ATTEND_PACKED};
use crate::ops::{Takes, constant, zeros};
use crate::trace::op;
use crate::{Expr, INFER};

/// Scaled dot-product attention, in `f32`. The result has the type of the queries.
///
/// The queries, keys and values are `[batch, tokens, heads, width]`. With more query heads than key
/// heads, neighbours share one. Scores are divided by the square root of the width.
///
/// A mask must broadcast to `[batch, heads, queries, keys]`. A `pred` one says which keys each query
/// sees, and one of floats is added to the scores. A query that sees no key gives zeros.
#[doc = example!(
    "let alike = ones::<f32>([1, 2, 1, 1]);",
    "let values = constant([10.0f32, 20.0]).reshape([1, 2, 1, 1]);",
    "let causal = ones::<bool>([2, 2]).tril(0);",
    "attention(alike, alike, values, Some(causal)).reshape([2])"
    => "[10.0, 15.0]"
)]
#[track_caller]
pub fn attention(queries: Expr, keys: Expr, values: Expr, mask: Option<Expr>) -> Expr {
    op("attention", || {
        let scores = shape_of_scores([queries.checked()?, keys.checked()?, values.checked()?])?;
        let bias = match mask {
            Some(mask) => as_bias(mask, scores)?,
            None => zeros::<f32>([1, 1, 1, scores[3]]),
        };
        let [q, k, v] = [queries, keys, values].map(|x| x.convert::<f32>().reshape(x.shape()));
        let scale = constant((queries.dim(3) as f32).sqrt().recip());
        Ok(ATTEND_ALL.push(&[q, k, v, bias, scale], &[])?[0].convert_to(queries.element()))
    })
}

/// Attention within each of some sequences that lie end to end, so that an encoder needs no padding.
///
/// The queries, keys and values are `[tokens, heads, width]`, and the `s32` positions `[tokens]`. A
/// sequence begins at each position 0, and each of its tokens sees all of it. A bias is
/// `[heads, 2 * reach + 1]`: what is added to a score, by how many tokens the key stands after the
/// query, from `-reach` on. Keys that are further away get the nearer end.
#[doc = example!(
    "let alike = ones::<f32>([3, 1, 1]);",
    "let values = constant([10.0f32, 20.0, 7.0]).reshape([3, 1, 1]);",
    "packed_attention([alike, alike, values], constant([0, 1, 0]), None).reshape([3])"
    => "[15.0, 15.0, 7.0]"
)]
#[track_caller]
pub fn packed_attention(
    queries_keys_values: [Expr; 3],
    positions: Expr,
    bias: Option<Expr>,
) -> Expr {
    op("packed_attention", || {
        let mut operands = flat_heads(queries_keys_values, positions, ElementType::F32)?.to_vec();
        let queries = queries_keys_values[0].checked()?;
        operands.push(positions);
        if let Some(bias) = bias {
            let spec = bias.checked()?;
            let heads = queries.dims()[1];
            if !matches!(*spec.dims(), [first, count] if first == heads && count % 2 == 1) {
                invalid!(
                    "the bias must be [{heads} heads, an odd number of distances], not {spec}"
                );
            }
            operands.push(bias.convert::<f32>());
        }
        let y = ATTEND_PACKED.push(&operands, &[queries.dims()[2] as i64])?[0];
        y.convert_to(queries.element()).reshape_like(queries)
    })
}

/// Checks queries, keys and values of `[tokens, heads, width]`, and gives each as `[tokens, rest]`.
/// They come from a linear layer in that shape, and XLA would copy them into any other.
pub(super) fn flat_heads(
    all: [Expr; 3],
    positions: Expr,
    element: ElementType,
) -> Result<[Expr; 3]> {
    let [queries, keys, values] = [all[0].checked()?, all[1].checked()?, all[2].checked()?];
    for spec in [&queries, &keys, &values] {
        Takes::Floats.check(spec)?;
    }
    if let (&[tokens @ (1..), heads @ (1..), width @ (1..)], &[_, key_heads, _]) =
        (queries.dims(), keys.dims())
        && keys.dims() == [tokens, key_heads, width]
        && values.dims() == keys.dims()
        && heads.is_multiple_of(key_heads)
    {
        Typespec::of::<i32>([tokens]).expect(&positions.checked()?, || "the positions".into())?;
        return Ok(all.map(|x| x.convert_to(element).reshape([tokens, INFER])));
    }
    invalid!(
        "the queries {queries}, the keys {keys} and the values {values} must be [tokens, heads, width] and not empty, with a multiple of the keys' heads among the queries"
    )
}

fn shape_of_scores(all: [Typespec; 3]) -> Result<[usize; 4]> {
    for spec in &all {
        Takes::Floats.check(spec)?;
        if spec.element() == ElementType::F64 {
            invalid!("attention computes in f32, so `convert` {spec} first");
        }
    }
    let [queries, keys, values] = all;
    if let (&[batch, tokens, heads, width @ (1..)], &[_, key_tokens @ (1..), key_heads @ (1..), _]) =
        (queries.dims(), keys.dims())
        && keys.dims() == [batch, key_tokens, key_heads, width]
        && values.rank() == 4
        && values.dims().starts_with(&keys.dims()[..3])
        && heads % key_heads == 0
    {
        return Ok([batch, heads, tokens, key_tokens]);
    }
    invalid!(
        "the queries {queries}, the keys {keys} and the values {values} must be [batch, tokens, heads, width] of one batch, with a value for each of at least one key, keys as wide as the queries, and a multiple of their heads among the queries"
    )
}

/// The mask as numbers of rank 4, with one for every key.
fn as_bias(mask: Expr, scores: [usize; 4]) -> Result<Expr> {
    let spec = mask.checked()?;
    let mut shape = [vec![1; 4usize.saturating_sub(spec.rank())], spec.dims().to_vec()].concat();
    if spec.rank() > 4 || !shape.iter().zip(scores).all(|(&size, full)| size == 1 || size == full) {
        invalid!("the mask {spec} must broadcast to the scores, which are {scores:?}");
    }
    let bias = if spec.element() == ElementType::Pred {
        mask.select(constant(0f32), f64::NEG_INFINITY)
    } else {
        Takes::Floats.check(&spec)?;
        mask.convert::<f32>()
    };
    let bias = bias.reshape(&shape[..]);
    shape[3] = scores[3];
    Ok(bias.broadcast_to(shape))
}
