//! Rotary position embeddings.

use std::f64::consts::TAU;

use exla_core::ElementType;
use exla_core::internal::invalid;

use crate::kernel::builtin::{COS_SIN, ROTATE, rotated};
use crate::ops::{Takes, constant};
use crate::trace::{op, try_op};
use crate::{Expr, INFER};

/// The frequencies of a rotary embedding. Element `i` of a head turns together with element
/// `i + width / 2`, as in the checkpoints of transformers.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Rotary {
    width: usize,
    frequencies: Vec<f64>,
}

/// The angles for some positions. Make it once, and apply it in every layer.
#[derive(Clone, Copy, Debug)]
pub struct Rotation {
    /// Both are `[positions..., 1, width / 2]`.
    cos: Expr,
    sin: Expr,
}

impl Rotary {
    /// For heads of an even width. `base` is what configs call `rope_theta`.
    pub fn new(width: usize, base: f64) -> Self {
        let frequency = |pair: usize| base.powf(-2.0 * pair as f64 / width as f64);
        Self { width, frequencies: (0..width / 2).map(frequency).collect() }
    }

    /// Makes every wave `factor` times as long.
    pub fn stretched(mut self, factor: f64) -> Self {
        self.frequencies.iter_mut().for_each(|frequency| *frequency /= factor);
        self
    }

    /// Makes each wave as many times as long as `factor` says, which gets the number of its pair.
    pub fn stretched_each(mut self, factor: impl Fn(usize) -> f64) -> Self {
        for (pair, frequency) in self.frequencies.iter_mut().enumerate() {
            *frequency /= factor(pair);
        }
        self
    }

    /// Llama 3's scaling. It stretches the waves that fit fewer than `low` times into the context
    /// that the model was first trained on, keeps those that fit more than `high` times, and blends
    /// those between.
    pub fn llama3(mut self, factor: f64, [low, high]: [f64; 2], first_context: usize) -> Self {
        for frequency in &mut self.frequencies {
            let turns = first_context as f64 * *frequency / TAU;
            let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
            *frequency *= kept + (1.0 - kept) / factor;
        }
        self
    }

    /// The rotation for integer positions of any shape.
    #[doc = example!(
        "let rotation = Rotary::new(2, 10_000.0).at(constant(1));",
        "constant([1.0f32, 0.0]).reshape([1, 2]).rotate(rotation)"
        => "[[0.54, 0.841]]"
    )]
    #[track_caller]
    pub fn at(&self, positions: Expr) -> Rotation {
        let rotation = try_op("rotary", || {
            Takes::Integers.check(&positions.checked()?)?;
            if !self.width.is_multiple_of(2) {
                invalid!("the width of a rotary embedding must be even, not {}", self.width);
            }
            if !self.frequencies.iter().all(|frequency| frequency.is_finite()) {
                invalid!("the base and the factors of a rotary embedding must be above 0");
            }
            let frequencies = self.frequencies.iter().map(|&frequency| frequency as f32);
            let times = positions.convert::<f32>().expand_dims(-1).expand_dims(-1);
            let angles = times * constant(frequencies.collect::<Vec<_>>());
            // XLA takes these for cheap, and on the CPU would compute them again in every layer,
            // also across a barrier.
            let both = COS_SIN.push(&[angles], &[])?;
            Ok(Rotation { cos: both[0], sin: both[1] })
        });
        rotation.unwrap_or(Rotation { cos: Expr::PLACEHOLDER, sin: Expr::PLACEHOLDER })
    }
}

impl Expr {
    /// Turns each head of `[positions..., heads, width]` by the angles of its position.
    #[doc = example!(
        "let heads = constant([1.0f32, 0.0]).broadcast_to([2, 1, 2]);",
        "heads.rotate(Rotary::new(2, 10_000.0).at(arange(2)))"
        => "[[[1.0, 0.0]], [[0.54, 0.841]]]"
    )]
    #[track_caller]
    pub fn rotate(self, rotation: Rotation) -> Self {
        op("rotate", || {
            let spec = self.checked()?;
            Takes::Floats.check(&spec)?;
            let angles = rotation.cos.shape();
            let positions = &angles[..angles.len() - 2];
            let width = 2 * angles[angles.len() - 1];
            if !matches!(spec.dims(), [leading @ .., _, last] if leading.ends_with(positions) && *last == width)
            {
                invalid!(
                    "{spec} must end with the positions {positions:?}, the heads, and the width {width}"
                );
            }
            let has_own_angles = spec.rank() == angles.len() && spec.element_count() > 0;
            if spec.element() == ElementType::F32 && has_own_angles {
                let flat = self.reshape([positions, &[INFER]].concat());
                return ROTATE.push(&[flat, rotation.cos, rotation.sin], &[])?[0]
                    .reshape_like(spec);
            }
            self.widened(|x| {
                let [cos, sin] = [rotation.cos, rotation.sin].map(|it| it.convert_to(x.element()));
                Ok(rotated(x, cos, sin))
            })
        })
    }
}
