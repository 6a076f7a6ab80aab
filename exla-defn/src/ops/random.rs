//! Seeded random numbers. The same key always gives the same numbers, so use each key once, and
//! make more with [`split`] or [`fold_in`].
//!
//! A key is a `u64[2]`. The generator is XLA's Threefry, so its numbers are not JAX's.

use exla_core::internal::invalid;
use exla_core::{ElementType, Result, Tensor, Typespec};

use super::elementwise::Takes;
use super::stack;
use crate::graph::Op;
use crate::trace::{op, push_node, try_op};
use crate::{Expr, Operand};

// These keep derived keys apart from each other, and from the numbers that the key itself gives.
const FOLDED: u64 = 0x9e37_79b9_7f4a_7c15;
const SPLIT: u64 = 0xbf58_476d_1ce4_e5b9;
const HIGH_BIT: u64 = 0x94d0_49bb_1331_11eb;

/// The key for a seed, to pass as an argument or keep in an accumulator.
pub fn key(seed: u64) -> Tensor {
    Tensor::from([seed, 0])
}

/// `N` independent keys: `let [key, dropout] = random::split(key);`.
#[doc = example!(
    "let [first, second] = random::split(constant(random::key(7)));",
    "first.equal(second).all(..)"
    => "false"
)]
#[track_caller]
pub fn split<const N: usize>(key: Expr) -> [Expr; N] {
    try_op("split", || {
        Ok(std::array::from_fn(|index| op("split", || derive(key, SPLIT, index.into()))))
    })
    .unwrap_or([Expr::PLACEHOLDER; N])
}

/// An independent key for each integer, such as a step's number.
#[doc = example!(
    "let key = constant(random::key(7));",
    "let [a, again, b] = [1, 1, 2].map(|step| random::fold_in(key, step));",
    "(a.equal(again).all(..), a.equal(b).all(..))"
    => "true and false"
)]
#[track_caller]
pub fn fold_in(key: Expr, number: impl Into<Operand>) -> Expr {
    op("fold_in", || derive(key, FOLDED, number.into()))
}

fn derive(key: Expr, purpose: u64, number: Operand) -> Result<Expr> {
    check_key(key)?;
    let number = number.or_of(ElementType::U64)?;
    Takes::Integers.check(&number.checked()?)?;
    let number = number.convert::<u64>();
    let [secret, counter] = key.split(0).map(|half| half.squeeze(0));
    // A key takes two counts, so numbers are two apart. The bit that this loses goes to the secret.
    let state = stack([secret ^ purpose ^ ((number >> 63) * HIGH_BIT), counter + number * 2], 0);
    Ok(bits(state, &Typespec::of::<u64>([2])))
}

/// Random bits, of an integer type.
#[doc = example!(
    "let key = constant(random::key(7));",
    "let bytes = random::bits(key, &Typespec::of::<u8>([10_000]));",
    "(bytes.min(..), bytes.max(..))"
    => "0 and 255"
)]
#[track_caller]
pub fn bits(key: Expr, spec: &Typespec) -> Expr {
    op("bits", || {
        Takes::Integers.check(spec)?;
        let words = spec.with_element(if spec.element().size() == 8 {
            ElementType::U64
        } else {
            ElementType::U32
        });
        let state = check_key(key)?;
        if spec.element_count() == 0 {
            return Ok(Expr::zeros_of(spec));
        }
        Ok(push_node(Op::RandomBits, &[key], [], [state, words])?[1].convert_to(spec.element()))
    })
}

/// Floats from 0 up to, but never, 1.
#[doc = example!(
    "let key = constant(random::key(7));",
    "let x = random::uniform(key, &Typespec::of::<f32>([10_000]));",
    "(x.mean(..) * 10).round() / 10"
    => "0.5"
)]
#[track_caller]
pub fn uniform(key: Expr, spec: &Typespec) -> Expr {
    op("uniform", || {
        let digits = match spec.element() {
            ElementType::Bf16 => 8,
            ElementType::F16 => 11,
            ElementType::F32 => 24,
            ElementType::F64 => 53,
            _ => invalid!("it makes f16, bf16, f32 or f64, not {spec}"),
        };
        Ok(fraction(key, spec, digits, 0.0).convert_to(spec.element()))
    })
}

/// Floats with mean 0 and variance 1.
#[doc = example!(
    "let key = constant(random::key(7));",
    "let x = random::normal(key, &Typespec::of::<f32>([10_000]));",
    "(x.mean(..).round(), x.variance(..).round())"
    => "0.0 and 1.0"
)]
#[track_caller]
pub fn normal(key: Expr, spec: &Typespec) -> Expr {
    op("normal", || {
        Ok(((open_unit(key, spec)? * 2 - 1).erf_inv() * std::f64::consts::SQRT_2)
            .convert_to(spec.element()))
    })
}

/// Draws `s32` positions along the last axis, with the probabilities `logits.softmax(-1)`.
#[doc = example!(
    "let key = constant(random::key(7));",
    "random::categorical(key, constant([0.0, 100.0, 0.0]))"
    => "1"
)]
#[track_caller]
pub fn categorical(key: Expr, logits: Expr) -> Expr {
    op("categorical", || {
        let gumbel = -(-open_unit(key, &logits.checked()?)?.log()).log();
        Ok((logits.convert_to(gumbel.element()) + gumbel).argmax(-1))
    })
}

/// Strictly between 0 and 1, in `f32` or `f64`.
fn open_unit(key: Expr, spec: &Typespec) -> Result<Expr> {
    Takes::Floats.check(spec)?;
    Ok(fraction(key, spec, if spec.element() == ElementType::F64 { 52 } else { 23 }, 0.5))
}

/// `(n + offset) / 2^digits` for a random `n` of that many bits, which is exact.
fn fraction(key: Expr, spec: &Typespec, digits: i32, offset: f64) -> Expr {
    let (word, float, width) = if digits > 24 {
        (ElementType::U64, ElementType::F64, 64)
    } else {
        (ElementType::U32, ElementType::F32, 32)
    };
    ((bits(key, &spec.with_element(word)) >> (width - digits)).convert_to(float) + offset)
        * 0.5f64.powi(digits)
}

fn check_key(key: Expr) -> Result<Typespec> {
    let spec = Typespec::of::<u64>([2]);
    spec.expect(&key.checked()?, || "the key (from `random::key`)".into()).map(|()| spec)
}
