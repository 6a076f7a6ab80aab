//! Adam with weight decay, as most models are trained.

use super::{Adam, AdamState};
use crate::{Arguments, Container, Expr, Operand, Result, Tensor};

/// [`Adam`] with the defaults of PyTorch's `AdamW`: `AdamW::new().weight_decay(0.1).matrices_only()`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct AdamW {
    adam: Adam,
    least_decayed_rank: usize,
}

impl Default for AdamW {
    fn default() -> Self {
        Self { adam: Adam { weight_decay: 0.01, ..Adam::default() }, least_decayed_rank: 0 }
    }
}

impl AdamW {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The decays of the gradients' mean and of their mean square. The defaults are 0.9 and 0.999.
    pub fn betas(self, beta1: f64, beta2: f64) -> Self {
        Self { adam: Adam { beta1, beta2, ..self.adam }, ..self }
    }

    /// What is added to the divisor. The default is 1e-8.
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { adam: Adam { epsilon, ..self.adam }, ..self }
    }

    /// Each step takes this share of a weight, times the rate, off it. The default is 0.01.
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { adam: Adam { weight_decay, ..self.adam }, ..self }
    }

    /// Leaves scalars and vectors, such as biases and the weights of norms, without decay.
    pub fn matrices_only(self) -> Self {
        Self { least_decayed_rank: 2, ..self }
    }

    /// The first state for these parameters or typespecs.
    pub fn init<P: Arguments>(parameters: &P) -> Result<AdamState<P::With<Tensor>, Tensor>> {
        Adam::init(parameters)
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
        self.adam.update_decaying(
            self.least_decayed_rank,
            rate.into(),
            parameters,
            gradients,
            state,
        )
    }
}
