//! Optimizers over any container of parameters.
//!
//! Integer leaves stay as they are. Complex gradients are taken as [`grad`](crate::grad) gives them,
//! and conjugated here. Floats narrower than `f32` are updated in `f32`, and rounded once.
//!
//! `init` makes the first state on the host, and `update` is traced:
//!
//! ```
//! use exla::optim::{Adam, AdamState};
//! use exla::prelude::*;
//!
//! let weight = Tensor::from(0.0f32);
//! let step = |target: Expr, (weight, state): (Expr, AdamState<Expr, Expr>)| {
//!     let (loss, gradient) = value_and_grad(&weight, |weight| (weight - target).square());
//!     (loss, Adam::default().update(0.1, &weight, &gradient, &state))
//! };
//! let first = (weight.clone(), Adam::init(&weight)?);
//! let mut training = Client::cpu()?.stream(step, Typespec::scalar::<f32>(), first)?;
//! for _ in 0..200 {
//!     training.send(3.0f32)?;
//!     training.recv()?;
//! }
//! assert!((training.done()?.0.to_host()?.scalar::<f32>()? - 3.0).abs() < 0.01);
//! # Ok::<(), exla::Error>(())
//! ```

mod adamw;
mod clip;
mod schedule;

use exla_defn::internal::widened;

pub use self::adamw::AdamW;
pub use self::clip::{clip_by_global_norm, global_norm};
pub use self::schedule::Schedule;
use crate::container::Flat;
use crate::{Arguments, Container, ElementType, Expr, Operand, Result, Tensor, zip_leaves};

/// Gradient descent with momentum. Its state is the velocity, a container like the parameters.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sgd {
    /// The share of the velocity that each step keeps.
    pub momentum: f64,
}

impl Sgd {
    /// With a momentum of 0, this is plain gradient descent.
    pub fn with_momentum(momentum: f64) -> Self {
        Self { momentum }
    }

    /// The first velocity for these parameters or typespecs.
    pub fn init<P: Arguments>(parameters: &P) -> Result<P::With<Tensor>> {
        zeros_like(parameters, |element| element)
    }

    /// The next parameters and velocity. `rate` is a number or an expression.
    #[track_caller]
    pub fn update<P: Container<Expr>>(
        &self,
        rate: impl Into<Operand>,
        parameters: &P,
        gradients: &P,
        velocity: &P,
    ) -> (P, P) {
        let rate = rate.into();
        let next = zip_floats(velocity, gradients, |v, g| self.momentum * v + g.conj());
        let moved = zip_floats(parameters, &next, |p, v| p - scaled(v, &rate));
        (rounded_like(&moved, parameters), rounded_like(&next, velocity))
    }
}

/// Adam, with decoupled weight decay if that is set.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Adam {
    /// The decay of the gradients' mean. The default is 0.9.
    pub beta1: f64,
    /// The decay of their mean square. The default is 0.999.
    pub beta2: f64,
    /// Added to the divisor. The default is 1e-8.
    pub epsilon: f64,
    /// The default is 0.
    pub weight_decay: f64,
}

/// The state of [`Adam`], for parameters `P` with leaves `T`.
///
/// The means of `f16` and `bf16` parameters are `f32`: in those types, a small square is 0, and a
/// decay of 0.999 is none. A checkpoint with narrower means is widened as it is loaded.
#[derive(Clone, Debug, PartialEq, Container)]
pub struct AdamState<P, T> {
    /// The `s32` number of updates so far.
    pub steps: T,
    /// The running mean of the gradients.
    pub mean: P,
    /// The running mean of their squares.
    pub square: P,
}

impl Default for Adam {
    fn default() -> Self {
        Self { beta1: 0.9, beta2: 0.999, epsilon: 1e-8, weight_decay: 0.0 }
    }
}

impl Adam {
    /// The first state for these parameters or typespecs.
    pub fn init<P: Arguments>(parameters: &P) -> Result<AdamState<P::With<Tensor>, Tensor>> {
        Ok(AdamState {
            steps: 0.into(),
            mean: zeros_like(parameters, ElementType::widened)?,
            square: zeros_like(parameters, ElementType::widened)?,
        })
    }

    /// The next parameters and state. `rate` is a number or an expression.
    #[track_caller]
    pub fn update<P: Container<Expr>>(
        &self,
        rate: impl Into<Operand>,
        parameters: &P,
        gradients: &P,
        state: &AdamState<P, Expr>,
    ) -> (P, AdamState<P, Expr>) {
        self.update_decaying(0, rate.into(), parameters, gradients, state)
    }

    /// Only parameters with at least `least_rank` axes decay.
    #[track_caller]
    fn update_decaying<P: Container<Expr>>(
        &self,
        least_rank: usize,
        rate: Operand,
        parameters: &P,
        gradients: &P,
        state: &AdamState<P, Expr>,
    ) -> (P, AdamState<P, Expr>) {
        let steps = state.steps + 1;
        let mean = zip_floats(&state.mean, gradients, |m, g| {
            self.beta1 * m + (1.0 - self.beta1) * g.conj()
        });
        let square = zip_floats(&state.square, gradients, |v, g| {
            self.beta2 * v + (1.0 - self.beta2) * g * g.conj()
        });
        let [of_mean, of_square] =
            [self.beta1, self.beta2].map(|beta| -(steps.convert::<f64>() * beta.ln()).expm1());
        let unbiased = |average: Expr, share: Expr| average / share.convert_to(average.element());
        let direction = zip_floats(&mean, &square, |m, v| {
            unbiased(m, of_mean) / (unbiased(v, of_square).sqrt() + self.epsilon)
        });
        let decay = |p: Expr| if p.rank() >= least_rank { self.weight_decay } else { 0.0 };
        let moved = zip_floats(parameters, &direction, |p, d| p - scaled(d + decay(p) * p, &rate));
        let mean = rounded_like(&mean, &state.mean);
        let square = rounded_like(&square, &state.square);
        (rounded_like(&moved, parameters), AdamState { steps, mean, square })
    }
}

/// Like [`zip_leaves`] on widened leaves, but keeps those of `a` that have no gradient.
#[track_caller]
fn zip_floats<P: Container<Expr>>(a: &P, b: &P, combine: impl Fn(Expr, Expr) -> Expr) -> P {
    let [a, b] = [a, b].map(|all| zip_leaves(all, all, |x, _| x.convert_to(x.element().widened())));
    zip_leaves(&a, &b, |a, b| if is_trained(&a) { combine(a, b) } else { a })
}

fn is_trained(leaf: &Expr) -> bool {
    leaf.element().is_float() || leaf.element().is_complex()
}

/// Undoes the widening.
fn rounded_like<P: Container<Expr>>(wide: &P, like: &P) -> P {
    let mut wide = Flat::of(wide).leaves.into_iter();
    zip_leaves(like, like, |like, _| wide.next().unwrap_or(like).convert_to(like.element()))
}

/// A rate that is an expression may have the parameters' narrow type.
fn scaled(step: Expr, rate: &Operand) -> Expr {
    step * widened(rate.clone())
}

fn zeros_like<P: Arguments>(
    values: &P,
    element: fn(ElementType) -> ElementType,
) -> Result<P::With<Tensor>> {
    let flat = Flat::of(values);
    let specs = flat.leaves.iter().map(|leaf| leaf.spec());
    let zeros = specs.map(|spec| Tensor::zeros(spec.with_element(element(spec.element()))));
    flat.structure.rebuild(zeros.collect::<Result<Vec<_>>>()?)
}
