//! First weights. A layer's *fan-in* is how many numbers each output sums, and its *fan-out* how many
//! outputs each input reaches. They are arguments, since libraries order the axes of weights differently.

use std::f64::consts::SQRT_2;

use exla_core::Typespec;

use crate::Expr;
use crate::ops::random;
use crate::trace::op;

/// Normal, with a variance of `2 / fan_in`: He's, for a layer before a ReLU.
#[doc = example!(
    "let weight = init::he_normal(constant(random::key(7)), &Typespec::of::<f32>([400, 50]), 50);",
    "(weight.variance(..) * 50).round()"
    => "2.0"
)]
#[track_caller]
pub fn he_normal(key: Expr, spec: &Typespec, fan_in: usize) -> Expr {
    op("he_normal", || Ok(random::normal(key, spec) * (2.0 / fan_in.max(1) as f64).sqrt()))
}

/// Uniform, with a variance of `2 / (fan_in + fan_out)`: Glorot's, or Xavier's.
#[doc = example!(
    "let weight = init::glorot_uniform(constant(random::key(7)), &Typespec::of::<f32>([400, 50]), 50, 400);",
    "(weight.variance(..) * 450).round()"
    => "2.0"
)]
#[track_caller]
pub fn glorot_uniform(key: Expr, spec: &Typespec, fan_in: usize, fan_out: usize) -> Expr {
    op("glorot_uniform", || Ok(within(key, spec, (6.0 / (fan_in as f64 + fan_out as f64)).sqrt())))
}

/// Uniform within `1 / sqrt(fan_in)` of 0, as PyTorch starts its linear layers and convolutions.
#[doc = example!(
    "let weight = init::fan_in_uniform(constant(random::key(7)), &Typespec::of::<f32>([400, 50]), 50);",
    "(weight.max(..).square() * 50).round()"
    => "1.0"
)]
#[track_caller]
pub fn fan_in_uniform(key: Expr, spec: &Typespec, fan_in: usize) -> Expr {
    op("fan_in_uniform", || Ok(within(key, spec, (fan_in.max(1) as f64).sqrt().recip())))
}

/// Normal with this deviation, and cut off at twice that, as BERT starts.
#[doc = example!(
    "init::truncated_normal(constant(random::key(7)), &Typespec::of::<f32>([400, 50]), 3.0).max(..).round()"
    => "6.0"
)]
#[track_caller]
pub fn truncated_normal(key: Expr, spec: &Typespec, deviation: f64) -> Expr {
    /// The share of a normal distribution within two deviations.
    const KEPT: f64 = 0.954_499_736_103_641_6;
    op("truncated_normal", || {
        let wide = spec.with_element(spec.element().widened());
        Ok((within(key, &wide, KEPT).erf_inv() * (SQRT_2 * deviation)).convert_to(spec.element()))
    })
}

/// A narrow type would have few and lopsided values.
fn within(key: Expr, spec: &Typespec, bound: f64) -> Expr {
    let unit = random::uniform(key, &spec.with_element(spec.element().widened()));
    ((unit * 2 - 1) * bound).convert_to(spec.element())
}
