//! Gradient rules of reductions. Where there is no closed form, the reduction is written out as a
//! tree of element-wise merges, and that is differentiated.

use exla_core::Result;

use super::tape::{Backward, Gradients};
use crate::Expr;
use crate::axes::other_axes;
use crate::ops::{Padding, Reducer, Window};
use crate::replay::{Replay, replay};

pub(super) fn reduce(axes: &[usize], reducer: Reducer, at: &Backward) -> Result<Gradients> {
    let x = at.inputs[0];
    let spec = at.inputs[0].checked()?;
    let kept = other_axes(&spec, axes);
    let spread = |reduced: Expr| reduced.broadcast_in_dim(spec.dims(), &kept[..]);
    match reducer {
        Reducer::Sum => Ok(vec![Some(spread(at.gradient())), None]),
        Reducer::Max | Reducer::Min => {
            let extreme = at.outputs[0];
            let won = x.equal(spread(at.outputs[0]));
            let winners = won.convert_to(spec.element().widened()).sum(axes);
            let share = share_of(at.gradient(), winners, extreme);
            Ok(vec![Some((won | spread(extreme.is_nan())).select(spread(share), 0)), None])
        }
        Reducer::Product | Reducer::Custom => at.by_way_of(|inputs| {
            let (values, initial) = inputs.split_at(at.outputs.len());
            let shape: Vec<usize> = kept.iter().map(|&axis| spec.dims()[axis]).collect();
            let rows = |count: usize| [&[count], &shape[..]].concat();
            let mut count: usize = axes.iter().map(|&axis| spec.dims()[axis]).product();
            let mut values =
                each(values, |value| value.transpose([axes, &kept].concat()).reshape(rows(count)));
            let mut merged = each(initial, |initial| initial.broadcast_to(rows(1)));
            while count > 0 {
                if count % 2 == 1 {
                    merged =
                        merge(at, &merged, &each(&values, |value| value.slice(0, count - 1..)))?;
                }
                count /= 2;
                values = merge(
                    at,
                    &each(&values, |value| value.slice(0, ..count)),
                    &each(&values, |value| value.slice(0, count..2 * count)),
                )?;
            }
            Ok(each(&merged, |value| value.squeeze(0)))
        }),
    }
}

pub(super) fn window(window: &Window, reducer: Reducer, at: &Backward) -> Result<Gradients> {
    let spec = at.inputs[0].checked()?;
    let places = at.outputs[0].checked()?;
    if reducer == Reducer::Sum {
        // Each element gets the gradients of the windows that hold it: a window over those.
        let gaps: Vec<_> = window.strides.iter().map(|stride| (0, 0, stride - 1)).collect();
        let spread = at.gradient().pad_between(gaps, 0);
        let lengths = spread.checked()?;
        let mut edges = Vec::new();
        for (axis, &(before, _)) in window.edges().iter().enumerate() {
            let lacking = spec.dims()[axis] as i64 - lengths.dims()[axis] as i64;
            edges.push((window.span(axis) as i64 - 1 - before, lacking + before));
        }
        let back =
            Window::new(&window.sizes).dilation(&window.dilation).padding(Padding::Explicit(edges));
        return Ok(vec![Some(spread.sum_pool(&back)), None]);
    }
    at.by_way_of(|inputs| {
        let mut value = inputs[0].pad(window.edges(), inputs[1]);
        // From the last axis on, so that the first of equal extremes wins, in row-major order.
        for axis in (0..spec.rank()).rev() {
            let stride = window.strides[axis];
            let count = places.dims()[axis];
            let mut taps = (0..window.sizes[axis]).map(|tap| tap * window.dilation[axis]);
            let shifted = move |start: usize| {
                value.slice_step(axis, start..start + (count - 1) * stride + 1, stride)
            };
            let first = shifted(taps.next().unwrap_or_default());
            value = taps.map(shifted).try_fold(first, |best, next| match reducer {
                Reducer::Max => Ok(best.greater_equal(next).select(best, next)),
                Reducer::Min => Ok(best.less_equal(next).select(best, next)),
                _ => merge(at, &[best], &[next]).map(|merged| merged[0]),
            })?;
        }
        Ok(vec![value])
    })
}

pub(super) fn all_extreme(at: &Backward) -> Result<Gradients> {
    let total = at.gradient().all_reduce_sum();
    let extreme = at.outputs[0];
    let won = at.inputs[0].equal(at.outputs[0]);
    let winners = won.convert_to(total.element().widened()).all_reduce_sum();
    Ok(vec![Some((won | extreme.is_nan()).select(share_of(total, winners, extreme), 0))])
}

/// Equal extremes share the gradient evenly. A NaN has no winner, and spoils every gradient.
fn share_of(gradient: Expr, winners: Expr, extreme: Expr) -> Expr {
    let share = (gradient.convert_to(winners.element()) / winners).convert_to(gradient.element());
    extreme.is_nan().select(f64::NAN, share)
}

/// Applies the node's reducer to whole tensors, element by element.
fn merge(at: &Backward, a: &[Expr], b: &[Expr]) -> Result<Vec<Expr>> {
    replay(&at.node.regions[0], &[a, b].concat(), Replay::Elementwise(a[0].checked()?.dims()))
}

fn each(values: &[Expr], change: impl Fn(Expr) -> Expr) -> Vec<Expr> {
    values.iter().copied().map(change).collect()
}
