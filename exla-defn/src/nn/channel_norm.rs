//! The norms of convolutional networks. As for [`Expr::conv`], the channels are the last axis.

use exla_core::Result;
use exla_core::internal::invalid;
use exla_derive::Container;

use crate::ops::Takes;
use crate::trace::{op, try_op};
use crate::{Expr, INFER, KeepDims};

/// The weights of a batch norm. Its [`RunningStats`] stay apart, since no optimizer may touch those.
#[derive(Clone, Debug, PartialEq, Container)]
#[non_exhaustive]
pub struct BatchNorm<T> {
    /// A factor for each channel.
    pub weight: T,
    /// What is then added there.
    pub bias: T,
}

/// What a [`BatchNorm`] has seen, with the names that PyTorch saves. Start with zeros and ones.
#[derive(Clone, Debug, PartialEq, Container)]
#[allow(missing_docs, reason = "each has a number for each channel")]
pub struct RunningStats<T> {
    pub running_mean: T,
    pub running_var: T,
}

/// The weights of a group norm.
#[derive(Clone, Debug, PartialEq, Container)]
#[non_exhaustive]
pub struct GroupNorm<T> {
    /// A factor for each channel.
    pub weight: T,
    /// What is then added there.
    pub bias: T,
}

impl<T> BatchNorm<T> {
    /// A layer of these weights.
    pub fn new(weight: T, bias: T) -> Self {
        Self { weight, bias }
    }
}

impl<T> GroupNorm<T> {
    /// A layer of these weights.
    pub fn new(weight: T, bias: T) -> Self {
        Self { weight, bias }
    }
}

impl BatchNorm<Expr> {
    /// Normalizes each channel by this batch, and moves the statistics toward the batch's by the share
    /// `momentum`. PyTorch's is 0.1.
    #[doc = example!(
        "let norm = BatchNorm::new(ones::<f32>([1]), zeros::<f32>([1]));",
        "let stats = RunningStats { running_mean: constant([1f32]), running_var: constant([4f32]) };",
        "let (y, stats) = norm.train(constant([2f32, 4.0]).reshape([2, 1]), &stats, 0.5, 0.0);",
        "(y.squeeze(1), stats.running_mean)"
        => "[-1.0, 1.0] and [2.0]"
    )]
    #[track_caller]
    pub fn train(
        &self,
        x: Expr,
        stats: &RunningStats<Expr>,
        momentum: f64,
        epsilon: f64,
    ) -> (Expr, RunningStats<Expr>) {
        let trained = try_op("batch_norm", || {
            let RunningStats { running_mean, running_var } = *stats;
            let wide = checked(x, &[self.weight, self.bias, running_mean, running_var])?;
            let others = Vec::from_iter(0..x.rank() - 1);
            let count: usize = others.iter().map(|&axis| x.dim(axis)).product();
            if count < 2 {
                invalid!("training needs more than one value for each channel of {}", x.spec());
            }
            let mean = wide.mean(&others[..]);
            let variance = (wide - mean).square().mean(&others[..]);
            let y = scaled((wide - mean) * (variance + epsilon).rsqrt(), self.weight, self.bias, x);
            let moved = |old: Expr, new: Expr| {
                let next = old.convert_to(new.element()) * (1.0 - momentum)
                    + new.stop_gradient() * momentum;
                next.convert_to(old.element())
            };
            let unbiased = variance * (count as f64 / (count - 1) as f64);
            Ok((
                y,
                RunningStats {
                    running_mean: moved(running_mean, mean),
                    running_var: moved(running_var, unbiased),
                },
            ))
        });
        trained.unwrap_or((Expr::PLACEHOLDER, stats.clone()))
    }

    /// Normalizes each channel by the statistics, as in evaluation.
    #[doc = example!(
        "let norm = BatchNorm::new(ones::<f32>([1]), zeros::<f32>([1]));",
        "let stats = RunningStats { running_mean: constant([1f32]), running_var: constant([4f32]) };",
        "norm.apply(constant([7f32]).reshape([1, 1]), &stats, 0.0)"
        => "[[3.0]]"
    )]
    #[track_caller]
    pub fn apply(&self, x: Expr, stats: &RunningStats<Expr>, epsilon: f64) -> Expr {
        op("batch_norm", || {
            let wide =
                checked(x, &[self.weight, self.bias, stats.running_mean, stats.running_var])?;
            let [mean, variance] =
                [stats.running_mean, stats.running_var].map(|it| it.convert_to(wide.element()));
            Ok(scaled((wide - mean) * (variance + epsilon).rsqrt(), self.weight, self.bias, x))
        })
    }
}

impl GroupNorm<Expr> {
    /// Normalizes each of this many groups of neighbouring channels, in each example along the first axis.
    #[doc = example!(
        "let norm = GroupNorm::new(ones::<f32>([4]), zeros::<f32>([4]));",
        "norm.apply(constant([1f32, 3.0, 8.0, 4.0]).reshape([1, 4]), 2, 0.0)"
        => "[[-1.0, 1.0, 1.0, -1.0]]"
    )]
    #[track_caller]
    pub fn apply(&self, x: Expr, groups: usize, epsilon: f64) -> Expr {
        op("group_norm", || {
            let wide = checked(x, &[self.weight, self.bias])?;
            let channels = x.dim(-1);
            if groups == 0 || !channels.is_multiple_of(groups) {
                invalid!("{groups} groups cannot share the {channels} channels of {}", x.spec());
            }
            if x.spec().element_count() == 0 {
                return Ok(x);
            }
            let grouped = wide.reshape([x.dim(0), INFER, groups, channels / groups]);
            let centred = grouped - grouped.mean(KeepDims([1, 3]));
            let normalized = centred * (centred.square().mean(KeepDims([1, 3])) + epsilon).rsqrt();
            Ok(scaled(normalized.reshape_like(wide.checked()?)?, self.weight, self.bias, x))
        })
    }
}

/// Gives `x` in at least 32 bits.
fn checked(x: Expr, vectors: &[Expr]) -> Result<Expr> {
    let spec = x.checked()?;
    Takes::Floats.check(&spec)?;
    for vector in vectors {
        let vector = vector.checked()?;
        Takes::Floats.check(&vector)?;
        if spec.rank() < 2 || vector.rank() != 1 || !spec.dims().ends_with(vector.dims()) {
            invalid!(
                "it takes [batch, ..., channels] and a number for each channel, not {spec} and {vector}"
            );
        }
    }
    Ok(x.to_wide())
}

fn scaled(normalized: Expr, weight: Expr, bias: Expr, like: Expr) -> Expr {
    let [weight, bias] = [weight, bias].map(|part| part.convert_to(normalized.element()));
    (normalized * weight + bias).convert_to(like.element())
}
