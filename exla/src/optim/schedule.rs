//! Learning rates that change with the step.

use std::f64::consts::PI;

use crate::Expr;

/// A learning rate for each step: a warm-up, if any, and then a decay, if any.
///
/// ```
/// use exla::optim::Schedule;
/// use exla::prelude::*;
///
/// let schedule = Schedule::new(0.5).warmup(2).linear(6, 0.0);
/// let rates = Client::cpu()?.jit(|()| schedule.at(arange(7))).call(())?;
/// assert_eq!(rates.to_host()?.to_vec::<f32>()?, [0.0, 0.25, 0.5, 0.375, 0.25, 0.125, 0.0]);
/// # Ok::<(), exla::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Schedule {
    peak: f64,
    warmup: usize,
    decay: Decay,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Decay {
    None,
    Linear { end: usize, last: f64 },
    Cosine { end: usize, last: f64 },
    Stairs { steps: usize, factor: f64 },
}

impl Schedule {
    /// This rate at every step.
    pub fn new(peak: f64) -> Self {
        Self { peak, warmup: 0, decay: Decay::None }
    }

    /// Rises from 0, and reaches the peak at this step.
    pub fn warmup(self, steps: usize) -> Self {
        Self { warmup: steps, ..self }
    }

    /// Falls along a line, to the rate `last` at the step `end`, and stays there.
    pub fn linear(self, end: usize, last: f64) -> Self {
        Self { decay: Decay::Linear { end, last }, ..self }
    }

    /// The same, along half a wave of a cosine.
    pub fn cosine(self, end: usize, last: f64) -> Self {
        Self { decay: Decay::Cosine { end, last }, ..self }
    }

    /// Is multiplied by `factor` each time that this many more steps have passed since the warm-up.
    pub fn stairs(self, steps: usize, factor: f64) -> Self {
        Self { decay: Decay::Stairs { steps, factor }, ..self }
    }

    /// The `f32` rate at a step, which counts from 0, as [`AdamState::steps`](super::AdamState::steps) does.
    #[track_caller]
    pub fn at(&self, step: Expr) -> Expr {
        let step = step.convert::<f64>();
        let since_peak = (step - self.warmup).maximum(0);
        let progress =
            |end: usize| (since_peak / end.saturating_sub(self.warmup).max(1)).minimum(1);
        let decayed = match self.decay {
            Decay::None => step.zeros_like() + self.peak,
            Decay::Linear { end, last } => last + (self.peak - last) * (1 - progress(end)),
            Decay::Cosine { end, last } => {
                last + (self.peak - last) * (1 + (progress(end) * PI).cos()) / 2
            }
            Decay::Stairs { steps, factor } => {
                self.peak * (step.zeros_like() + factor).pow((since_peak / steps.max(1)).floor())
            }
        };
        step.less(self.warmup)
            .select(self.peak * step / self.warmup.max(1), decayed)
            .convert::<f32>()
    }
}
