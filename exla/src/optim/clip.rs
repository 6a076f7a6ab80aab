//! Keeps one large gradient from wrecking a run.

use super::{is_trained, rounded_like, zip_floats};
use crate::ops::constant;
use crate::{Container, Expr};

/// The length of all the gradients as one vector, in `f32`.
#[track_caller]
pub fn global_norm(gradients: &impl Container<Expr>) -> Expr {
    let mut sum = constant(0f64);
    for gradient in gradients.leaves().into_iter().filter(is_trained) {
        let wide = gradient.convert_to(gradient.element().widened());
        sum += wide.abs().square().sum(..).convert::<f64>();
    }
    sum.sqrt().convert::<f32>()
}

/// Scales all the gradients alike, so that their [`global_norm`] is at most `most`. It also gives
/// the norm that they had.
///
/// ```
/// use exla::optim::clip_by_global_norm;
/// use exla::prelude::*;
///
/// let clip = |gradients: (Expr, Expr)| clip_by_global_norm(&gradients, 2.5);
/// let ((first, _), norm) = Client::cpu()?.jit(clip).call((3f32, 4f32))?.to_host()?;
/// assert_eq!((first.scalar::<f32>()?, norm.scalar::<f32>()?), (1.5, 5.0));
/// # Ok::<(), exla::Error>(())
/// ```
#[track_caller]
pub fn clip_by_global_norm<P: Container<Expr>>(gradients: &P, most: f64) -> (P, Expr) {
    let norm = global_norm(gradients);
    let factor = norm.greater(most).select(most / norm, 1);
    let scaled = zip_floats(gradients, gradients, |gradient, _| {
        gradient * factor.convert_to(gradient.element())
    });
    (rounded_like(&scaled, gradients), norm)
}
