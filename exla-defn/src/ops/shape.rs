//! Operations that rearrange elements.

use exla_core::internal::{check_count, invalid};
use exla_core::{Dims, Result, Typespec};

use super::dilated;
use crate::axes::{extent, extents, other_axes, resized, resized_along, spec_of};
use crate::graph::Op;
use crate::trace::{op, push};
use crate::{Axes, Axis, Expr, INFER, Operand};

impl Expr {
    /// Names the axes. An empty name leaves its axis unnamed.
    #[doc = example!(
        "let x = constant([1, 2, 3, 4, 5, 6]).reshape([2, 3]);",
        "x.named([\"batch\", \"width\"]).sum(\"batch\")"
        => "[5, 7, 9]"
    )]
    #[track_caller]
    pub fn named(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        op("named", || push(Op::Identity, &[self], self.checked()?.named(names)?))
    }

    /// The same elements in another shape, without axis names. One size may be [`INFER`].
    #[doc = example!("arange(6).reshape([2, INFER])" => "[[0, 1, 2], [3, 4, 5]]")]
    #[track_caller]
    pub fn reshape(self, dims: impl AsRef<[usize]>) -> Self {
        op("reshape", || {
            let spec = self.checked()?;
            let mut dims = Dims::from_slice(dims.as_ref());
            let sizes: Vec<_> = dims
                .iter()
                .map(|&size| if size == INFER { "INFER".into() } else { size.to_string() })
                .collect();
            if let Some(open) = dims.iter().position(|&size| size == INFER) {
                dims[open] = 1;
                let known = Typespec::new(spec.element(), &dims).element_count();
                dims[open] = spec.element_count().checked_div(known).unwrap_or(INFER);
            }
            let result = Typespec::new(spec.element(), dims);
            if result.element_count() != spec.element_count() || result.dims().contains(&INFER) {
                invalid!("cannot reshape {spec} to {}[{}]", spec.element(), sizes.join(","));
            }
            self.reshape_like(result)
        })
    }

    /// Inserts an axis of size 1.
    #[doc = example!("constant([1, 2]).expand_dims(-1)" => "[[1], [2]]")]
    #[track_caller]
    pub fn expand_dims(self, axis: impl Into<Axis>) -> Self {
        op("expand_dims", || {
            let spec = self.checked()?;
            let mut shape = extents(&spec);
            shape.insert(axis.into().position_among(&spec, spec.rank() + 1)?, (1, ""));
            self.reshape_like(spec_of(spec.element(), shape))
        })
    }

    /// Removes axes of size 1.
    #[doc = example!("constant([1, 2]).reshape([1, 2]).squeeze(0)" => "[1, 2]")]
    #[track_caller]
    pub fn squeeze(self, axes: impl Into<Axes>) -> Self {
        op("squeeze", || {
            let spec = self.checked()?;
            let axes = axes.into().positions(&spec)?;
            if let Some(axis) = axes.iter().find(|&&axis| spec.dims()[axis] != 1) {
                invalid!("axis {axis} of {spec} does not have size 1");
            }
            self.reshape_like(spec_of(
                spec.element(),
                other_axes(&spec, &axes).iter().map(|&axis| extent(&spec, axis)),
            ))
        })
    }

    /// Puts the axes in this order.
    #[doc = example!(
        "let x = constant([1, 2, 3, 4, 5, 6]).reshape([2, 3]);",
        "x.transpose([1, 0])"
        => "[[1, 4], [2, 5], [3, 6]]"
    )]
    #[track_caller]
    pub fn transpose(self, order: impl Into<Axes>) -> Self {
        op("transpose", || {
            let spec = self.checked()?;
            let order = order.into().positions(&spec)?;
            if order.len() != spec.rank() {
                invalid!("the order {order:?} does not list every axis of {spec}");
            }
            let result = spec_of(spec.element(), order.iter().map(|&axis| extent(&spec, axis)));
            if order.is_sorted() { Ok(self) } else { push(Op::Transpose(order), &[self], result) }
        })
    }

    /// Exchanges two axes.
    #[doc = example!(
        "let x = constant([1, 2, 3, 4]).reshape([2, 2]);",
        "x.swap_axes(0, 1)"
        => "[[1, 3], [2, 4]]"
    )]
    #[track_caller]
    pub fn swap_axes(self, a: impl Into<Axis>, b: impl Into<Axis>) -> Self {
        op("swap_axes", || {
            let (spec, a) = self.along(a)?;
            let mut order: Vec<usize> = (0..spec.rank()).collect();
            order.swap(a, b.into().position(&spec)?);
            Ok(self.transpose(order))
        })
    }

    /// Exchanges the last two axes.
    #[doc = example!(
        "let x = constant([1, 2, 3, 4]).reshape([2, 2]);",
        "x.t()"
        => "[[1, 3], [2, 4]]"
    )]
    #[track_caller]
    pub fn t(self) -> Self {
        op("t", || Ok(self.swap_axes(-2, -1)))
    }

    /// Repeats this to fill a shape, by NumPy's rule.
    #[doc = example!("constant([1, 2]).broadcast_to([2, 2])" => "[[1, 2], [1, 2]]")]
    #[track_caller]
    pub fn broadcast_to(self, dims: impl AsRef<[usize]>) -> Self {
        op("broadcast_to", || {
            let spec = self.checked()?;
            let wanted = Typespec::new(spec.element(), dims);
            match super::elementwise::broadcast(&spec, &wanted) {
                Ok(result) if result.dims() == wanted.dims() => self.broadcast_like(&result),
                _ => invalid!("cannot broadcast {spec} to {wanted}"),
            }
        })
    }

    /// Repeats this to fill a shape. `axes` says which axis of the result each of its own becomes.
    #[doc = example!("constant([1, 2]).broadcast_in_dim([2, 3], 0)" => "[[1, 1, 1], [2, 2, 2]]")]
    #[track_caller]
    pub fn broadcast_in_dim(self, dims: impl AsRef<[usize]>, axes: impl Into<Axes>) -> Self {
        op("broadcast_in_dim", || {
            let result = Typespec::new(self.element(), dims);
            let axes = axes.into().positions(&result)?;
            self.spread(result, axes)
        })
    }

    /// Pads each axis with `(before, after)` copies of `value`. A negative count cuts instead.
    #[doc = example!("constant([1, 2, 3]).pad([(2, -1)], 0)" => "[0, 0, 1, 2]")]
    #[track_caller]
    pub fn pad(self, edges: impl AsRef<[(i64, i64)]>, value: impl Into<Operand>) -> Self {
        let padding: Vec<_> =
            edges.as_ref().iter().map(|&(before, after)| (before, after, 0)).collect();
        self.pad_between(padding, value)
    }

    /// Like [`pad`](Self::pad), with `(before, after, between)`: the last goes between the elements.
    #[doc = example!("constant([1, 2, 3]).pad_between([(0, 0, 1)], 0)" => "[1, 0, 2, 0, 3]")]
    #[track_caller]
    pub fn pad_between(
        self,
        padding: impl AsRef<[(i64, i64, usize)]>,
        value: impl Into<Operand>,
    ) -> Self {
        op("pad", || {
            let spec = self.checked()?;
            let padding = padding.as_ref();
            check_count(&format!("paddings for {spec}"), spec.rank(), padding.len())?;
            let value = scalar_like(value.into(), &spec, "padding value")?;
            let mut padding = padding.to_vec();
            for (&size, (_, _, between)) in spec.dims().iter().zip(&mut padding) {
                *between = if size > 1 { *between } else { 0 };
            }
            // XLA may spread the elements out before it cuts any.
            let axes = || spec.dims().iter().zip(&padding);
            let spread =
                axes().map(|(&size, &(_, _, between))| dilated(size, between.saturating_add(1)));
            resized(&spec, spread).validate()?;
            let sizes = axes().map(|(&size, &padding)| padded_size(size, padding));
            match sizes.collect::<Option<Dims>>() {
                Some(_) if padding.iter().all(|pad| *pad == (0, 0, 0)) => Ok(self),
                Some(dims) => push(Op::Pad(padding.into()), &[self, value], resized(&spec, dims)),
                None => invalid!("the padding {padding:?} cuts more than {spec} has"),
            }
        })
    }

    /// Reverses the order along some axes.
    #[doc = example!("constant([1, 2, 3]).reverse(0)" => "[3, 2, 1]")]
    #[track_caller]
    pub fn reverse(self, axes: impl Into<Axes>) -> Self {
        op("reverse", || {
            let spec = self.checked()?;
            push(Op::Reverse(axes.into().positions(&spec)?), &[self], spec)
        })
    }

    /// Broadcasts to the shape and names of `target`, and keeps its own type.
    pub(crate) fn broadcast_like(self, target: &Typespec) -> Result<Self> {
        let spec = self.checked()?;
        if spec.dims() == target.dims() && (spec.has_names() || !target.has_names()) {
            return Ok(self);
        }
        let axes = target.rank().saturating_sub(spec.rank())..target.rank();
        self.spread(target.with_element(spec.element()), axes.collect())
    }

    pub(crate) fn reshape_like(self, result: Typespec) -> Result<Self> {
        match self.checked()? {
            spec if spec == result => Ok(self),
            spec => push(
                if spec.dims() == result.dims() { Op::Identity } else { Op::Reshape },
                &[self],
                result,
            ),
        }
    }

    fn spread(self, result: Typespec, axes: Dims) -> Result<Self> {
        let spec = self.checked()?;
        let fits = |(&size, &axis): (&usize, &usize)| size == 1 || size == result.dims()[axis];
        if axes.len() != spec.rank() || !spec.dims().iter().zip(&axes).all(fits) {
            invalid!("cannot broadcast {spec} to {result} along the axes {axes:?}");
        }
        let unchanged = spec.dims() == result.dims() && axes.is_sorted();
        push(if unchanged { Op::Identity } else { Op::Broadcast(axes) }, &[self], result)
    }
}

/// Joins tensors along an axis that they have.
#[doc = example!("concatenate([constant([1, 2]), constant([3])], 0)" => "[1, 2, 3]")]
#[track_caller]
pub fn concatenate(parts: impl AsRef<[Expr]>, axis: impl Into<Axis>) -> Expr {
    op("concatenate", || {
        let parts = parts.as_ref();
        let Some(first) = parts.first() else { invalid!("there is nothing to join") };
        let (spec, axis) = first.along(axis)?;
        let mut size = 0usize;
        for part in parts {
            let other = part.checked()?;
            let length = other.dims().get(axis).copied().unwrap_or_default();
            if !super::control::agree(&resized_along(&spec, axis, length), &other)? {
                invalid!(
                    "cannot join {spec} with {other} along axis {axis}; all else must be equal"
                );
            }
            size = size.saturating_add(length);
        }
        push(Op::Concatenate(axis), parts, resized_along(&spec, axis, size))
    })
}

/// Joins tensors of one shape along a new axis.
#[doc = example!("stack([constant([1, 2]), constant([3, 4])], 0)" => "[[1, 2], [3, 4]]")]
#[track_caller]
pub fn stack(parts: impl AsRef<[Expr]>, axis: impl Into<Axis>) -> Expr {
    op("stack", || {
        let Some(first) = parts.as_ref().first() else { invalid!("there is nothing to stack") };
        let spec = first.checked()?;
        for other in parts.as_ref().iter().map(|part| part.spec()) {
            if !super::control::agree(&spec, &other)? {
                invalid!("cannot stack {spec} with {other}; they must be equal");
            }
        }
        let axis = axis.into().position_among(&spec, spec.rank() + 1)?;
        Ok(concatenate(
            parts.as_ref().iter().map(|part| part.expand_dims(axis)).collect::<Vec<_>>(),
            axis,
        ))
    })
}

/// A number or a scalar expression of the element type of `spec`.
pub(super) fn scalar_like(value: Operand, spec: &Typespec, role: &str) -> Result<Expr> {
    let value = value.or_of(spec.element())?;
    Typespec::new(spec.element(), [])
        .expect(&value.checked()?, || format!("the {role} for {spec}"))?;
    Ok(value)
}

/// Nothing, if the padding cuts more than there is.
fn padded_size(size: usize, (before, after, between): (i64, i64, usize)) -> Option<usize> {
    let spread = size as i128 + size.saturating_sub(1) as i128 * between as i128;
    let left_by_cuts = spread + i128::from(before.min(0)) + i128::from(after.min(0));
    if left_by_cuts < 0 {
        return None;
    }
    usize::try_from(spread + i128::from(before) + i128::from(after)).ok()
}
