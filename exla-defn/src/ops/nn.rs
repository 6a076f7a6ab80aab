//! The usual parts of neural networks, written with the other operations.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use exla_core::invalid;

use super::elementwise::Takes;
use crate::trace::op;
use crate::{Axes, Axis, Expr, KeepDims};

impl Expr {
    /// `max(x, 0)`. Its gradient at 0 is 0.
    #[track_caller]
    pub fn relu(self) -> Self {
        op("relu", || Ok(self.less_equal(0).select(0, self)))
    }

    /// The Gaussian error linear unit, in the `tanh` form that GPT-2 and JAX's default use.
    #[track_caller]
    pub fn gelu(self) -> Self {
        op("gelu", || {
            Ok(0.5
                * self
                * (1 + (FRAC_2_PI.sqrt() * (self + 0.044715 * self * self * self)).tanh()))
        })
    }

    /// The Gaussian error linear unit, with `erf`.
    #[track_caller]
    pub fn gelu_exact(self) -> Self {
        op("gelu_exact", || Ok(0.5 * self * (1 + (self * FRAC_1_SQRT_2).erf())))
    }

    /// `x * sigmoid(x)`.
    #[track_caller]
    pub fn silu(self) -> Self {
        op("silu", || Ok(self * self.sigmoid()))
    }

    /// `log(1 + exp(x))`, without overflow.
    #[track_caller]
    pub fn softplus(self) -> Self {
        op("softplus", || {
            let positive = self.greater(0);
            Ok(positive.select(self, 0) + positive.select(-self, self).exp().log1p())
        })
    }

    /// Weights along an axis that add up to 1.
    #[track_caller]
    pub fn softmax(self, axis: impl Into<Axis>) -> Self {
        op("softmax", || {
            let axis = KeepDims(axis.into());
            let weights = (self - self.peak(axis.clone())).exp();
            Ok(weights / weights.sum(axis))
        })
    }

    /// The logarithm of [`softmax`](Self::softmax), without underflow.
    #[track_caller]
    pub fn log_softmax(self, axis: impl Into<Axis>) -> Self {
        op("log_softmax", || {
            let axis = KeepDims(axis.into());
            let shifted = self - self.peak(axis.clone());
            Ok(shifted - shifted.exp().sum(axis).log())
        })
    }

    /// `x.exp().sum(axes).log()`, without overflow.
    #[track_caller]
    pub fn logsumexp(self, axes: impl Into<Axes>) -> Self {
        op("logsumexp", || {
            let axes = axes.into();
            let peak = self.peak(KeepDims(axes.clone()));
            let peak = peak.is_finite().select(peak, 0);
            let logarithm = (self - peak).exp().sum(axes).log();
            Ok(logarithm + peak.reshape(logarithm.shape()))
        })
    }

    /// Gives the last axis mean 0 and variance 1. Scale and shift it with `* gain + bias`.
    #[track_caller]
    pub fn layer_norm(self, epsilon: f64) -> Self {
        op("layer_norm", || self.widened(|x| Ok((x - x.mean(KeepDims(-1))).rms_norm(epsilon))))
    }

    /// Gives the last axis a mean square of 1.
    #[track_caller]
    pub fn rms_norm(self, epsilon: f64) -> Self {
        op("rms_norm", || {
            self.widened(|x| Ok(x * (x.square().mean(KeepDims(-1)) + epsilon).rsqrt()))
        })
    }

    /// For logits along the last axis, the negative log-probability of each integer label.
    #[track_caller]
    pub fn cross_entropy(self, labels: Self) -> Self {
        op("cross_entropy", || {
            let (logits, given) = (self.checked()?, labels.checked()?);
            Takes::Floats.check(&logits)?;
            if logits.dims().split_last().map(|(_, leading)| leading) != Some(given.dims()) {
                invalid!(
                    "the labels {given} must have the shape of the logits {logits} without the last axis"
                );
            }
            Ok(-labels.one_hot(self.dim(-1)).select(self.log_softmax(-1), 0).sum(-1))
        })
    }

    /// A shift that cancels out, so no gradient needs to flow through it.
    fn peak(self, axes: impl Into<Axes>) -> Self {
        self.max(axes).stop_gradient()
    }
}
