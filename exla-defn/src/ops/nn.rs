//! The usual parts of neural networks, written with the other operations.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use exla_core::internal::invalid;
use exla_core::{ElementType, Result};

use super::elementwise::Takes;
use super::gather::indices;
use crate::kernel::Kernel;
use crate::kernel::builtin::{GEGLU, GELU, SWIGLU};
use crate::trace::op;
use crate::{Axes, Axis, Expr, KeepDims};

impl Expr {
    /// `max(x, 0)`. Its gradient at 0 and at NaN is 0.
    #[doc = example!("constant([-1.0, 2.0]).relu()" => "[0.0, 2.0]")]
    #[track_caller]
    pub fn relu(self) -> Self {
        op("relu", || {
            let flat = self.less_equal(0).select(0, self.stop_gradient());
            Ok(self.greater(0).select(self, flat))
        })
    }

    /// The Gaussian error linear unit, in the `tanh` form that GPT-2 and JAX's default use.
    #[doc = example!("constant([-1.0, 2.0]).gelu()" => "[-0.159, 1.955]")]
    #[track_caller]
    pub fn gelu(self) -> Self {
        op("gelu", || {
            self.of_floats(|x| {
                // `tanh` is flat out there, and the cube's slope would overflow to give 0 * inf.
                let near = x.clamp(-10, 10);
                let inner = FRAC_2_PI.sqrt() * (near + 0.044715 * near * near * near);
                0.5 * x * (1 + inner.tanh())
            })
        })
    }

    /// The Gaussian error linear unit, with `erf`.
    #[doc = example!("constant([-1.0, 1.0]).gelu_exact()" => "[-0.159, 0.841]")]
    #[track_caller]
    pub fn gelu_exact(self) -> Self {
        /// For fewer, XLA's own form joins the operations around it, and that counts for more.
        const MANY: usize = 4096;
        op("gelu_exact", || {
            let spec = self.checked()?;
            if spec.element() == ElementType::F32 && spec.element_count() >= MANY {
                return GELU.push(&[self], &[])?[0].reshape_like(spec);
            }
            self.of_floats(Self::gelu_by_erf)
        })
    }

    /// `x * sigmoid(x)`.
    #[doc = example!("constant([-1.0, 2.0]).silu()" => "[-0.269, 1.762]")]
    #[track_caller]
    pub fn silu(self) -> Self {
        op("silu", || Ok(self * self.sigmoid()))
    }

    /// The [`silu`](Self::silu) of these gates, times `values`.
    #[doc = example!("constant([0.0f32, 2.0]).swiglu(constant([5.0f32, 10.0]))" => "[0.0, 17.616]")]
    #[track_caller]
    pub fn swiglu(self, values: Self) -> Self {
        op("swiglu", || self.gated(&SWIGLU, values))
    }

    /// The [`gelu`](Self::gelu) of these gates, times `values`.
    #[doc = example!("constant([0.0f32, 1.0]).geglu(constant([5.0f32, 10.0]))" => "[0.0, 8.412]")]
    #[track_caller]
    pub fn geglu(self, values: Self) -> Self {
        op("geglu", || self.gated(&GEGLU, values))
    }

    fn gated(self, kernel: &'static Kernel, values: Self) -> Result<Self> {
        let spec = self.checked()?;
        if spec.element() == ElementType::F32 && spec == values.checked()? {
            return Ok(kernel.push(&[self, values], &[])?[0]);
        }
        if spec.element() == ElementType::Bf16 && values.element() == spec.element() {
            // So the product is rounded once.
            return self
                .widened(|gates| Ok((kernel.definition)(&[gates, values.to_wide()], &[])?[0]));
        }
        Ok((kernel.definition)(&[self, values], &[])?[0])
    }

    /// `log(1 + exp(x))`, without overflow.
    #[doc = example!("constant([0.0, 1000.0]).softplus()" => "[0.693, 1000.0]")]
    #[track_caller]
    pub fn softplus(self) -> Self {
        op("softplus", || {
            let positive = self.greater(0);
            Ok(positive.select(self, 0) + positive.select(-self, self).exp().log1p())
        })
    }

    /// Weights along an axis that add up to 1.
    #[doc = example!("constant([1.0, 2.0]).softmax(-1)" => "[0.269, 0.731]")]
    #[track_caller]
    pub fn softmax(self, axis: impl Into<Axis>) -> Self {
        op("softmax", || {
            let axis = KeepDims(axis.into());
            self.of_floats(|x| {
                let weights = (x - x.peak(axis.clone())).exp();
                weights / weights.sum(axis)
            })
        })
    }

    /// The logarithm of [`softmax`](Self::softmax), without underflow.
    #[doc = example!("constant([1.0, 2.0]).log_softmax(-1)" => "[-1.313, -0.313]")]
    #[track_caller]
    pub fn log_softmax(self, axis: impl Into<Axis>) -> Self {
        op("log_softmax", || {
            let axis = KeepDims(axis.into());
            self.of_floats(|x| {
                let shifted = x - x.peak(axis.clone());
                shifted - shifted.exp().sum(axis).log()
            })
        })
    }

    /// `x.exp().sum(axes).log()`, without overflow.
    #[doc = example!("constant([1000.0, 1000.0]).logsumexp(..)" => "1000.693")]
    #[track_caller]
    pub fn logsumexp(self, axes: impl Into<Axes>) -> Self {
        op("logsumexp", || {
            let axes = axes.into();
            self.of_floats(|x| {
                let peak = x.peak(KeepDims(axes.clone()));
                let peak = peak.is_finite().select(peak, 0);
                let logarithm = (x - peak).exp().sum(axes).log();
                logarithm + peak.reshape(logarithm.shape())
            })
        })
    }

    /// Gives the last axis mean 0 and variance 1. [`LayerNorm`](crate::nn::LayerNorm) also scales and shifts.
    #[doc = example!("constant([1.0, 5.0]).layer_norm(1e-5)" => "[-1.0, 1.0]")]
    #[track_caller]
    pub fn layer_norm(self, epsilon: f64) -> Self {
        op("layer_norm", || self.of_floats(|x| (x - x.mean(KeepDims(-1))).rms_norm(epsilon)))
    }

    /// Gives the last axis a mean square of 1.
    #[doc = example!("constant([1.0, 7.0]).rms_norm(1e-5)" => "[0.2, 1.4]")]
    #[track_caller]
    pub fn rms_norm(self, epsilon: f64) -> Self {
        op("rms_norm", || self.of_floats(|x| x * (x.square().mean(KeepDims(-1)) + epsilon).rsqrt()))
    }

    /// For logits along the last axis, the negative log-probability of each integer label.
    ///
    /// A negative label is ignored: its loss and its gradient are 0. A label past the last class
    /// fails a [`check`](super::check).
    #[doc = example!("constant([1.0, 2.0]).cross_entropy(constant(1))" => "0.313")]
    #[track_caller]
    pub fn cross_entropy(self, labels: Self) -> Self {
        op("cross_entropy", || {
            let logits = self.checked()?;
            let given = labels.checked()?;
            Takes::Floats.check(&logits)?;
            if logits.dims().split_last().map(|(_, leading)| leading) != Some(given.dims()) {
                invalid!(
                    "the labels {given} must have the shape of the logits {logits} without the last axis"
                );
            }
            let labels = indices(labels.into())?;
            let classes = self.dim(-1);
            super::check(
                labels.less(classes),
                &format!("a label is past the last of {classes} classes"),
            );
            Ok(-labels.one_hot(classes).select(self.log_softmax(-1), 0).sum(-1))
        })
    }

    pub(crate) fn gelu_by_erf(self) -> Self {
        // The CPU plugins' `erf` stops short of -1, and a large number would magnify what is left.
        self.less(-10).select(0, 0.5 * self * (1 + (self * FRAC_1_SQRT_2).erf()))
    }

    /// Computes in at least `f32`, because a sum on the way may not fit a small float.
    fn of_floats(self, compute: impl FnOnce(Self) -> Self) -> Result<Self> {
        Takes::Floats.check(&self.checked()?)?;
        self.widened(|x| Ok(compute(x)))
    }

    /// A shift that cancels out, so no gradient needs to flow through it.
    fn peak(self, axes: impl Into<Axes>) -> Self {
        self.max(axes).stop_gradient()
    }
}
