//! Norms with their weights.

use exla_core::ElementType;
use exla_core::internal::invalid;
use exla_derive::Container;

use crate::kernel::builtin::{LAYER_NORM, RMS_NORM};
use crate::ops::{Takes, constant};
use crate::trace::op;
use crate::{Expr, INFER};

/// The weights of a layer norm, with the names that PyTorch saves.
#[derive(Clone, Debug, PartialEq, Container)]
#[non_exhaustive]
pub struct LayerNorm<T> {
    /// A factor for each position along the last axis, in any float type.
    pub weight: T,
    /// What is then added there.
    pub bias: T,
}

impl<T> LayerNorm<T> {
    /// A layer of these weights.
    pub fn new(weight: T, bias: T) -> Self {
        Self { weight, bias }
    }
}

impl LayerNorm<Expr> {
    /// [`Expr::layer_norm`], times the weight, plus the bias. The result has the type of `x`.
    #[doc = example!(
        "let norm = LayerNorm::new(constant([2.0f32, 3.0]), constant([10.0f32, 10.0]));",
        "norm.apply(constant([1.0f32, 5.0]), 1e-5)"
        => "[8.0, 13.0]"
    )]
    #[track_caller]
    pub fn apply(&self, x: Expr, epsilon: f64) -> Expr {
        op("layer_norm", || {
            let spec = x.checked()?;
            Takes::Floats.check(&spec)?;
            for part in [self.weight.checked()?, self.bias.checked()?] {
                Takes::Floats.check(&part)?;
                if part.rank() != 1 || !spec.dims().ends_with(part.dims()) {
                    invalid!(
                        "the weight and the bias must be as long as the last axis of {spec}, but one is {part}"
                    );
                }
            }
            if spec.element() == ElementType::F64 || spec.element_count() == 0 {
                let [weight, bias] =
                    [self.weight, self.bias].map(|part| part.convert_to(spec.element()));
                return Ok(x.layer_norm(epsilon) * weight + bias);
            }
            let [x, weight, bias] = [x, self.weight, self.bias].map(|part| part.convert::<f32>());
            let y = LAYER_NORM.push(&[x, weight, bias, constant(epsilon as f32)], &[])?[0];
            y.convert_to(spec.element()).reshape_like(spec)
        })
    }
}

/// The weight of an RMS norm, with the name that PyTorch saves.
#[derive(Clone, Debug, PartialEq, Container)]
#[non_exhaustive]
pub struct RmsNorm<T> {
    /// A factor for each position along the last axis, in any float type.
    pub weight: T,
}

impl<T> RmsNorm<T> {
    /// A layer of this weight.
    pub fn new(weight: T) -> Self {
        Self { weight }
    }
}

impl RmsNorm<Expr> {
    /// [`Expr::rms_norm`], times the weight. The result has the type of `x`.
    #[doc = example!(
        "RmsNorm::new(constant([2.0f32, 3.0])).apply(constant([5.0f32, -5.0]), 1e-5)"
        => "[2.0, -3.0]"
    )]
    #[track_caller]
    pub fn apply(&self, x: Expr, epsilon: f64) -> Expr {
        op("rms_norm", || {
            let spec = x.checked()?;
            let weight = self.weight.checked()?;
            Takes::Floats.check(&spec)?;
            Takes::Floats.check(&weight)?;
            if weight.rank() != 1 || !spec.dims().ends_with(weight.dims()) {
                invalid!("the weight must be as long as the last axis of {spec}, but is {weight}");
            }
            if spec.element() == ElementType::F64 || spec.element_count() == 0 {
                return Ok(x.rms_norm(epsilon) * self.weight.convert_to(spec.element()));
            }
            let flat = x.convert::<f32>().reshape([x.dim(0), INFER]);
            let y = RMS_NORM
                .push(&[flat, self.weight.convert::<f32>()], &[epsilon.to_bits() as i64])?[0];
            y.convert_to(spec.element()).reshape_like(spec)
        })
    }
}
