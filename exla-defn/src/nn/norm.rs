//! A layer norm with its weights.

use exla_core::ElementType;
use exla_core::internal::invalid;
use exla_derive::Container;

use crate::Expr;
use crate::kernel::builtin::LAYER_NORM;
use crate::ops::{Takes, constant};
use crate::trace::op;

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
