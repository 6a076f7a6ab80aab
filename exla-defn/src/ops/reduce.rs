//! Reductions over whole axes.

use exla_core::container::Flat;
use exla_core::internal::invalid;
use exla_core::{Container, ElementType, Result, Scalar, Typespec};

use super::constant;
use super::control::{check_like, placeholders, rebuilt};
use super::create::positions_along;
use super::elementwise::Takes;
use super::shape::scalar_like;
use crate::axes::{extent, other_axes, resized, spec_of};
use crate::graph::Op;
use crate::kernel::builtin::ARGMAX;
use crate::trace::{Region, op, push_node, scalar_region, try_op, user};
use crate::{Axes, Axis, Expr, KeepDims, Operand};

/// What a reduction's region does, where its gradient can use that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reducer {
    Sum,
    Product,
    Max,
    Min,
    Custom,
}

impl Reducer {
    /// The initial value and the region of a reduction over `spec`.
    pub(super) fn parts(self, spec: &Typespec) -> Result<(Expr, Region)> {
        let element = spec.element();
        if matches!(self, Self::Max | Self::Min) { Takes::Ordered } else { Takes::Numbers }
            .check(spec)?;
        let initial = match self {
            Self::Product => Scalar::Int(1),
            Self::Max => extreme(element, -1),
            Self::Min => extreme(element, 1),
            Self::Sum | Self::Custom => Scalar::Int(0),
        };
        let region = pair_region(element, |a, b| match self {
            Self::Product => a * b,
            Self::Max => a.maximum(b),
            Self::Min => a.minimum(b),
            Self::Sum | Self::Custom => a + b,
        })?;
        Ok((Operand::from(initial).or_of(element)?, region))
    }
}

/// The lowest (-1) or highest (1) value of a type.
pub(crate) fn extreme(element: ElementType, sign: i8) -> Scalar {
    let bits = 8 * element.size() as u32 - u32::from(element.is_signed());
    match element {
        ElementType::Pred => Scalar::Bool(sign > 0),
        ElementType::F8E4M3Fn => Scalar::Float(448.0 * f64::from(sign)),
        _ if !element.is_integer() => Scalar::Float(f64::INFINITY * f64::from(sign)),
        _ if sign > 0 => Scalar::Int((1 << bits) - 1),
        _ => Scalar::Int(if element.is_signed() { -(1 << bits) } else { 0 }),
    }
}

/// A region that merges two scalars into one of the same type.
pub(super) fn pair_region(
    element: ElementType,
    merge: impl FnOnce(Expr, Expr) -> Expr,
) -> Result<Region> {
    let scalar = Typespec::new(element, []);
    scalar_region(&[scalar.clone(), scalar.clone()], "a reducer", |pair| {
        let merged = merge(pair[0], pair[1]);
        scalar.expect(&merged.checked()?, || "the reducer's result".into()).map(|()| vec![merged])
    })
}

impl Expr {
    /// The sum over some axes: `x.sum(-1)`, `x.sum([0, 1])`, `x.sum("batch")`, or `x.sum(..)` for all.
    #[doc = example!(
        "let x = constant([1, 2, 3, 4, 5, 6]).reshape([2, 3]);",
        "(x.sum(-1), x.sum(..))"
        => "[6, 15] and 21"
    )]
    #[track_caller]
    pub fn sum(self, axes: impl Into<Axes>) -> Self {
        op("sum", || self.widened(|x| x.fold(axes.into(), Reducer::Sum)))
    }

    /// The product over some axes.
    #[doc = example!(
        "let x = constant([1, 2, 3, 4, 5, 6]).reshape([2, 3]);",
        "x.product(0)"
        => "[4, 10, 18]"
    )]
    #[track_caller]
    pub fn product(self, axes: impl Into<Axes>) -> Self {
        op("product", || self.widened(|x| x.fold(axes.into(), Reducer::Product)))
    }

    /// The largest element along some axes, or NaN if there is one.
    #[doc = example!(
        "let x = constant([1, 2, 3, 4, 5, 6]).reshape([2, 3]);",
        "x.max(1)"
        => "[3, 6]"
    )]
    #[track_caller]
    pub fn max(self, axes: impl Into<Axes>) -> Self {
        op("max", || self.fold(axes.into(), Reducer::Max))
    }

    /// The smallest element along some axes, or NaN if there is one.
    #[doc = example!(
        "let x = constant([1, 2, 3, 4, 5, 6]).reshape([2, 3]);",
        "x.min(KeepDims(1))"
        => "[[1], [4]]"
    )]
    #[track_caller]
    pub fn min(self, axes: impl Into<Axes>) -> Self {
        op("min", || self.fold(axes.into(), Reducer::Min))
    }

    /// Whether any element along some axes is true, or not zero.
    #[doc = example!("constant([false, true]).any(..)" => "true")]
    #[track_caller]
    pub fn any(self, axes: impl Into<Axes>) -> Self {
        op("any", || self.nonzero().fold(axes.into(), Reducer::Max))
    }

    /// Whether every element along some axes is true, or not zero.
    #[doc = example!("constant([false, true]).all(..)" => "false")]
    #[track_caller]
    pub fn all(self, axes: impl Into<Axes>) -> Self {
        op("all", || self.nonzero().fold(axes.into(), Reducer::Min))
    }

    /// The mean over some axes.
    #[doc = example!("constant([1.0, 2.0, 6.0]).mean(..)" => "3.0")]
    #[track_caller]
    pub fn mean(self, axes: impl Into<Axes>) -> Self {
        op("mean", || {
            let spec = self.checked()?;
            let axes = axes.into();
            Takes::Inexact.check(&spec)?;
            let count: usize =
                axes.positions(&spec)?.iter().map(|&axis| spec.dims()[axis]).product();
            self.widened(|x| Ok(x.sum(axes) / count))
        })
    }

    /// The mean squared distance from the mean, over some axes.
    #[doc = example!("constant([1.0, 5.0]).variance(..)" => "4.0")]
    #[track_caller]
    pub fn variance(self, axes: impl Into<Axes>) -> Self {
        op("variance", || {
            let axes = axes.into();
            Takes::Floats.check(&self.checked()?)?;
            self.widened(|x| Ok((x - x.mean(KeepDims(axes.clone()))).square().mean(axes)))
        })
    }

    /// The `s32` position of the largest element along an axis: the first of equals, or the first NaN.
    #[doc = example!("constant([3, 9, 9]).argmax(0)" => "1")]
    #[track_caller]
    pub fn argmax(self, axis: impl Into<Axis>) -> Self {
        /// XLA's own takes the elements one by one, which for fewer costs less than a kernel's call.
        const LONG: usize = 4096;
        op("argmax", || {
            let (spec, axis) = self.along(axis)?;
            let is_long_row = axis + 1 == spec.rank() && spec.dims()[axis] >= LONG;
            if spec.element() != ElementType::F32 || !is_long_row || spec.element_count() == 0 {
                return self.position_of_largest(axis.into());
            }
            Ok(ARGMAX.push(&[self], &[])?[0])
        })
    }

    /// Like [`argmax`](Self::argmax), for the smallest.
    #[doc = example!("constant([3, 9, 1]).argmin(0)" => "2")]
    #[track_caller]
    pub fn argmin(self, axis: impl Into<Axis>) -> Self {
        op("argmin", || self.position_of_best(axis.into(), 1, Self::less))
    }

    /// Reduces with a function of two scalars. It must be associative and commutative, with
    /// `initial` as its identity, because the order is the compiler's to choose.
    #[doc = example!("constant([1, 2, 8]).reduce(.., 0, |a, b| a | b)" => "11")]
    #[track_caller]
    pub fn reduce(
        self,
        axes: impl Into<Axes>,
        initial: impl Into<Operand>,
        merge: impl FnOnce(Self, Self) -> Self,
    ) -> Self {
        let initial =
            op("reduce", || scalar_like(initial.into(), &self.checked()?, "initial value"));
        reduce(self, axes, initial, merge)
    }

    /// Small floats lose too much in a long sum, so they go through `f32`, as in JAX.
    pub(crate) fn widened(self, compute: impl FnOnce(Self) -> Result<Self>) -> Result<Self> {
        match self.checked()?.element() {
            element if element.widened() != element => {
                Ok(compute(self.to_wide())?.convert_to(element))
            }
            _ => compute(self),
        }
    }

    /// This in the type that its sums are made in.
    pub(crate) fn to_wide(self) -> Self {
        self.convert_to(self.element().widened())
    }

    fn nonzero(self) -> Self {
        if self.element() == ElementType::Pred { self } else { self.not_equal(0) }
    }

    fn fold(self, axes: Axes, reducer: Reducer) -> Result<Self> {
        let (initial, region) = reducer.parts(&self.checked()?)?;
        Ok(reduction(&[self], &[initial], &axes, reducer, region)?[0])
    }

    pub(crate) fn position_of_largest(self, axis: Axis) -> Result<Self> {
        self.position_of_best(axis, -1, Self::greater)
    }

    fn position_of_best(
        self,
        axis: Axis,
        worst: i8,
        beats: fn(Self, Self) -> Self,
    ) -> Result<Self> {
        let (spec, axis) = self.along(axis)?;
        Takes::Ordered.check(&spec)?;
        if spec.dims()[axis] == 0 {
            invalid!("axis {axis} of {spec} is empty");
        }
        let positions = positions_along(&spec, axis)?;
        let initial = (
            Operand::from(extreme(spec.element(), worst)).or_of(spec.element())?,
            constant(i32::MAX),
        );
        let (_, position) = reduce((self, positions), axis, initial, |(a, at_a), (b, at_b)| {
            let tie = a.equal(b) | (a.is_nan() & b.is_nan());
            let first = tie.select(at_a.less(at_b), beats(a, b) | a.is_nan());
            (first.select(a, b), first.select(at_a, at_b))
        });
        Ok(position)
    }
}

/// Reduces several tensors of one shape together, as [`Expr::reduce`] does one.
#[doc = example!(
    "let x = constant([3, 9, 1]);",
    "let initial = (constant(i32::MAX), constant(i32::MIN));",
    "reduce((x, x), .., initial, |a, b| (a.0.minimum(b.0), a.1.maximum(b.1)))"
    => "1 and 9"
)]
#[track_caller]
pub fn reduce<C: Container<Expr>>(
    values: C,
    axes: impl Into<Axes>,
    initial: C,
    merge: impl FnOnce(C, C) -> C,
) -> C {
    let reduced = try_op("reduce", || {
        let flat = Flat::of(&values);
        let initial = Flat::of(&initial);
        let scalars = flat.map(|leaf| Typespec::new(leaf.element(), []));
        check_like("the initial value", &scalars, &initial, &values)?;
        let both = [&scalars.leaves[..], &scalars.leaves[..]].concat();
        let region = scalar_region(&both, "a reducer", |both| {
            let (a, b) = both.split_at(flat.leaves.len());
            let a = rebuilt(&flat, a)?;
            let b = rebuilt(&flat, b)?;
            let merged = Flat::of(&user(|| merge(a, b)));
            check_like("the reducer's result", &scalars, &merged, &values)
                .map(|()| merged.leaves.into_vec())
        })?;
        rebuilt(
            &flat,
            &reduction(&flat.leaves, &initial.leaves, &axes.into(), Reducer::Custom, region)?,
        )
    });
    reduced.unwrap_or_else(|| placeholders(&values))
}

fn reduction(
    values: &[Expr],
    initial: &[Expr],
    axes: &Axes,
    reducer: Reducer,
    region: Region,
) -> Result<Vec<Expr>> {
    let spec = same_shape(values)?;
    let mut reduced = axes.positions(&spec)?;
    reduced.sort_unstable();
    let remaining = spec_of(
        spec.element(),
        other_axes(&spec, &reduced).iter().map(|&axis| extent(&spec, axis)),
    );
    let kept = resized(
        &spec,
        (0..spec.rank()).map(|axis| if reduced.contains(&axis) { 1 } else { spec.dims()[axis] }),
    );
    let specs: Vec<_> =
        values.iter().map(|value| remaining.with_element(value.element())).collect();
    let results =
        push_node(Op::Reduce(reduced, reducer), &[values, initial].concat(), [region], specs)?;
    let keep = |result: Expr| {
        if axes.keep {
            result.reshape_like(kept.with_element(result.element()))
        } else {
            Ok(result)
        }
    };
    results.into_iter().map(keep).collect()
}

/// The typespec of the first of some tensors that must have one shape.
pub(super) fn same_shape(values: &[Expr]) -> Result<Typespec> {
    let Some(first) = values.first() else { invalid!("there are no tensors") };
    let spec = first.checked()?;
    if let Some(other) =
        values.iter().map(|value| value.spec()).find(|other| other.dims() != spec.dims())
    {
        invalid!("{spec} and {other} must have the same shape");
    }
    Ok(spec)
}
