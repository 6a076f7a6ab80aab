//! Slices at fixed places, and at places that the program computes.

use std::ops::{Bound, Range, RangeBounds};

use exla_core::internal::{check_count, invalid};
use exla_core::{ElementType, Result, Typespec};

use crate::axes::{resized, resized_along};
use crate::graph::Op;
use crate::trace::{op, push, try_op};
use crate::{Axis, Expr, Operand};

impl Expr {
    /// A range of one axis: `x.slice(0, 2..)`.
    #[doc = example!("let x = constant([10, 20, 30, 40]);", "x.slice(0, 1..3)" => "[20, 30]")]
    #[track_caller]
    pub fn slice(self, axis: impl Into<Axis>, range: impl RangeBounds<usize>) -> Self {
        self.slice_step(axis, range, 1)
    }

    /// Every `step`th element in a range of one axis.
    #[doc = example!("let x = constant([10, 20, 30, 40]);", "x.slice_step(0, .., 2)" => "[10, 30]")]
    #[track_caller]
    pub fn slice_step(
        self,
        axis: impl Into<Axis>,
        range: impl RangeBounds<usize>,
        step: usize,
    ) -> Self {
        op("slice", || {
            let (spec, axis) = self.along(axis)?;
            let start = match range.start_bound() {
                Bound::Included(&start) => start,
                Bound::Excluded(&start) => start.saturating_add(1),
                Bound::Unbounded => 0,
            };
            let end = match range.end_bound() {
                Bound::Included(&end) => end.saturating_add(1),
                Bound::Excluded(&end) => end,
                Bound::Unbounded => spec.dims()[axis],
            };
            let mut ranges: Vec<_> = spec.dims().iter().map(|&size| (0..size, 1)).collect();
            ranges[axis] = (start..end, step);
            self.slice_all(ranges)
        })
    }

    /// Cuts an axis into `N` equal parts: `let [q, k, v] = x.split(-1);`.
    #[doc = example!(
        "let x = constant([10, 20, 30, 40]);",
        "let [first, second] = x.split(0);",
        "(first, second)"
        => "[10, 20] and [30, 40]"
    )]
    #[track_caller]
    pub fn split<const N: usize>(self, axis: impl Into<Axis>) -> [Self; N] {
        let parts = try_op("split", || {
            let (spec, axis) = self.along(axis)?;
            if N == 0 || spec.dims()[axis] % N != 0 {
                invalid!("axis {axis} of {spec} does not divide into {N} parts");
            }
            let size = spec.dims()[axis] / N;
            Ok(std::array::from_fn(|part| self.slice(axis, part * size..(part + 1) * size)))
        });
        parts.unwrap_or([Self::PLACEHOLDER; N])
    }

    /// A block of these sizes that starts at computed positions, one for each axis. A start is
    /// moved so that the block fits.
    #[doc = example!(
        "let x = constant([10, 20, 30, 40]);",
        "x.dynamic_slice([constant(3)], [2])"
        => "[30, 40]"
    )]
    #[track_caller]
    pub fn dynamic_slice(
        self,
        starts: impl IntoIterator<Item: Into<Operand>>,
        sizes: impl AsRef<[usize]>,
    ) -> Self {
        op("dynamic_slice", || {
            let spec = self.checked()?;
            let sizes = sizes.as_ref();
            if !fits_inside(sizes, &spec) {
                invalid!("a block of the sizes {sizes:?} does not fit inside {spec}");
            }
            let operands = [vec![self], positions(starts, &spec)?].concat();
            push(Op::DynamicSlice, &operands, resized(&spec, sizes.iter().copied()))
        })
    }

    /// Like [`dynamic_slice`](Self::dynamic_slice), along one axis.
    #[doc = example!(
        "let x = constant([1, 2, 3, 4, 5, 6]).reshape([2, 3]);",
        "x.dynamic_slice_along(1, constant(1), 2)"
        => "[[2, 3], [5, 6]]"
    )]
    #[track_caller]
    pub fn dynamic_slice_along(
        self,
        axis: impl Into<Axis>,
        start: impl Into<Operand>,
        size: usize,
    ) -> Self {
        op("dynamic_slice_along", || {
            let (spec, axis) = self.along(axis)?;
            Ok(self.dynamic_slice(
                only(&spec, axis, start.into()),
                resized_along(&spec, axis, size).dims(),
            ))
        })
    }

    /// This, with `update` written at computed positions. A start is moved so that the update fits.
    #[doc = example!(
        "let x = constant([10, 20, 30, 40]);",
        "x.dynamic_update([constant(1)], constant([7, 8]))"
        => "[10, 7, 8, 40]"
    )]
    #[track_caller]
    pub fn dynamic_update(
        self,
        starts: impl IntoIterator<Item: Into<Operand>>,
        update: Self,
    ) -> Self {
        op("dynamic_update", || {
            let spec = self.checked()?;
            let block = update.checked()?;
            if block.element() != spec.element() || !fits_inside(block.dims(), &spec) {
                invalid!(
                    "cannot write {block} into {spec}; it must have the same type and rank, and fit inside"
                );
            }
            let starts = positions(starts, &spec)?;
            push(Op::DynamicUpdate, &[vec![self, update], starts].concat(), spec)
        })
    }

    /// Like [`dynamic_update`](Self::dynamic_update), along one axis. An update without that axis
    /// replaces one entry of it.
    #[doc = example!(
        "let x = constant([1, 2, 3, 4]).reshape([2, 2]);",
        "x.dynamic_update_along(0, constant(1), constant([7, 8]))"
        => "[[1, 2], [7, 8]]"
    )]
    #[track_caller]
    pub fn dynamic_update_along(
        self,
        axis: impl Into<Axis>,
        start: impl Into<Operand>,
        update: Self,
    ) -> Self {
        op("dynamic_update_along", || {
            let (spec, axis) = self.along(axis)?;
            let update =
                if update.rank() + 1 == spec.rank() { update.expand_dims(axis) } else { update };
            Ok(self.dynamic_update(only(&spec, axis, start.into()), update))
        })
    }

    /// A range and a step for every axis.
    pub(crate) fn slice_all(self, mut ranges: Vec<(Range<usize>, usize)>) -> Result<Self> {
        let spec = self.checked()?;
        for (axis, ((range, step), &size)) in ranges.iter().zip(spec.dims()).enumerate() {
            if range.start > range.end
                || range.end > size
                || !(1..=i64::MAX as usize).contains(step)
            {
                invalid!("cannot take {range:?} in steps of {step} from axis {axis} of {spec}");
            }
        }
        // XLA adds the step to the length, which must not overflow.
        ranges.iter_mut().for_each(|(range, step)| *step = range.len().clamp(1, *step));
        let result = resized(&spec, ranges.iter().map(|(range, step)| range.len().div_ceil(*step)));
        if result == spec { Ok(self) } else { push(Op::Slice(ranges.into()), &[self], result) }
    }
}

fn fits_inside(sizes: &[usize], spec: &Typespec) -> bool {
    sizes.len() == spec.rank() && sizes.iter().zip(spec.dims()).all(|(size, room)| size <= room)
}

fn only(spec: &Typespec, axis: usize, start: Operand) -> impl Iterator<Item = Operand> {
    (0..spec.rank()).map(move |other| if other == axis { start.clone() } else { 0.into() })
}

/// Scalars of one integer type.
fn positions(starts: impl IntoIterator<Item: Into<Operand>>, spec: &Typespec) -> Result<Vec<Expr>> {
    let starts = starts
        .into_iter()
        .map(|start| super::gather::indices(start.into()))
        .collect::<Result<Vec<_>>>()?;
    check_count(&format!("starts for {spec}"), spec.rank(), starts.len())?;
    if let Some(start) = starts.iter().find(|start| start.rank() > 0) {
        invalid!("a start must be a scalar, not {}", start.spec());
    }
    let is_wide = starts.iter().any(|start| start.element() == ElementType::S64);
    let element = if is_wide { ElementType::S64 } else { ElementType::S32 };
    Ok(starts.into_iter().map(|start| start.convert_to(element)).collect())
}
