//! Reading and writing at computed indices.

use std::sync::Arc;

use exla_core::internal::invalid;
use exla_core::{Dims, ElementType, Result, Typespec};

use super::elementwise::Takes;
use super::{arange, constant, iota, stack};
use crate::axes::{extents, other_axes, spec_of};
use crate::graph::Op;
use crate::trace::{op, push, push_node, scalar_region};
use crate::{Axis, Expr, Operand};

/// Up to this many blocks are added in their own type, in place. More may meet in one long sum.
const SHORT_SUM: usize = 4;

/// How [`Expr::gather`] and [`Expr::scatter`] pair indices with blocks, in StableHLO's terms. The
/// last axis of the indices holds one start each; their other axes are the batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GatherDims {
    /// The operand's axis that each number in a start refers to.
    pub start_index_map: Vec<usize>,
    /// The size of one block, along every axis of the operand.
    pub slice_sizes: Vec<usize>,
    /// The operand's axes, of block size 1, that the blocks leave out. Ascending.
    pub collapsed_dims: Vec<usize>,
    /// Where a block's remaining axes stand among the batch axes. Ascending.
    pub offset_dims: Vec<usize>,
}

/// How [`Expr::scatter`] merges an update with what is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Combine {
    /// The update replaces it. Of several updates to one place, any may win.
    Replace,
    /// Their sum.
    Add,
    /// The larger.
    Max,
    /// The smaller.
    Min,
}

impl Expr {
    /// The entries of one axis at `indices`, whose shape takes the place of that axis. A negative
    /// index counts from the end, and one out of range reads the nearest entry.
    #[doc = example!(
        "let x = constant([10, 20, 30, 40]);",
        "x.take(0, constant([2, 0, -1]))"
        => "[30, 10, 40]"
    )]
    #[track_caller]
    pub fn take(self, axis: impl Into<Axis>, indices: impl Into<Operand>) -> Self {
        op("take", || {
            let (starts, dims, result) = self.entries(axis.into(), indices.into())?;
            if self.checked()?.element_count() == 0 && result.element_count() > 0 {
                invalid!("cannot take entries from the empty axis of {}", self.spec());
            }
            self.gather(starts, &dims).reshape_like(result)
        })
    }

    /// Adds `updates` to the entries that [`take`](Self::take) would read. Repeated indices add up,
    /// and those out of range are dropped.
    #[doc = example!(
        "let x = constant([10, 20, 30, 40]);",
        "x.index_add(0, constant([1, 1, 3]), 5)"
        => "[10, 30, 30, 45]"
    )]
    #[track_caller]
    pub fn index_add(
        self,
        axis: impl Into<Axis>,
        indices: impl Into<Operand>,
        updates: impl Into<Operand>,
    ) -> Self {
        op("index_add", || {
            self.write_entries(axis.into(), indices.into(), updates.into(), Combine::Add)
        })
    }

    /// Like [`index_add`](Self::index_add), but replaces the entries.
    #[doc = example!(
        "let x = constant([10, 20, 30, 40]);",
        "x.index_set(0, constant([0, 2]), constant([7, 8]))"
        => "[7, 20, 8, 40]"
    )]
    #[track_caller]
    pub fn index_set(
        self,
        axis: impl Into<Axis>,
        indices: impl Into<Operand>,
        updates: impl Into<Operand>,
    ) -> Self {
        op("index_set", || {
            self.write_entries(axis.into(), indices.into(), updates.into(), Combine::Replace)
        })
    }

    /// For each position of `indices`, the element that it points at along `axis`. The other axes
    /// of the two must be equal.
    #[doc = example!(
        "let x = constant([1, 2, 3, 4, 5, 6]).reshape([2, 3]);",
        "x.take_along(1, constant([2, 0]).reshape([2, 1]))"
        => "[[3], [4]]"
    )]
    #[track_caller]
    pub fn take_along(self, axis: impl Into<Axis>, indices: Self) -> Self {
        op("take_along", || {
            let (starts, dims) = self.elements_along(axis.into(), indices)?;
            self.gather(starts, &dims).reshape_like(indices.checked()?.with_element(self.element()))
        })
    }

    /// For each index, a `pred` vector along a new last axis that is true at that position only.
    #[doc = example!(
        "constant([2, 0]).one_hot(3)"
        => "[[false, false, true], [true, false, false]]"
    )]
    #[track_caller]
    pub fn one_hot(self, classes: usize) -> Self {
        op("one_hot", || {
            let wide = indices(self.into())?;
            Ok(wide.expand_dims(-1).equal(arange(classes).convert_to(wide.element())))
        })
    }

    /// StableHLO's `gather`: one block for each start. A start is moved so that its block fits.
    #[doc = example!(
        "let x = constant([1, 2, 3, 4]).reshape([2, 2]);",
        "let rows = GatherDims {",
        "    start_index_map: vec![0],",
        "    slice_sizes: vec![1, 2],",
        "    collapsed_dims: vec![0],",
        "    offset_dims: vec![1],",
        "};",
        "x.gather(constant([1, 0]).reshape([2, 1]), &rows)"
        => "[[3, 4], [1, 2]]"
    )]
    #[track_caller]
    pub fn gather(self, starts: Self, dims: &GatherDims) -> Self {
        op("gather", || {
            let starts = indices(starts.into())?;
            let blocks = dims.blocks(&self.checked()?, &starts.checked()?)?;
            push(Op::Gather(Arc::new(dims.clone())), &[self, starts], blocks)
        })
    }

    /// StableHLO's `scatter`: merges blocks, shaped as [`gather`](Self::gather) gives them, into
    /// this. A block that does not fit is dropped.
    #[doc = example!(
        "let x = constant([1, 2, 3, 4]).reshape([2, 2]);",
        "let rows = GatherDims {",
        "    start_index_map: vec![0],",
        "    slice_sizes: vec![1, 2],",
        "    collapsed_dims: vec![0],",
        "    offset_dims: vec![1],",
        "};",
        "let start = constant([1]).reshape([1, 1]);",
        "x.scatter(start, constant([10, 20]).reshape([1, 2]), &rows, Combine::Add)"
        => "[[1, 2], [13, 24]]"
    )]
    #[track_caller]
    pub fn scatter(self, starts: Self, updates: Self, dims: &GatherDims, combine: Combine) -> Self {
        op("scatter", || {
            let spec = self.checked()?;
            let starts = indices(starts.into())?;
            dims.blocks(&spec, &starts.checked()?)?
                .expect(&updates.checked()?, || "the updates".into())?;
            let count: usize = starts.shape()[..starts.rank() - 1].iter().product();
            if combine == Combine::Add && count > SHORT_SUM {
                return self
                    .widened(|x| x.scatter_as_stored(starts, updates.to_wide(), dims, combine));
            }
            self.scatter_as_stored(starts, updates, dims, combine)
        })
    }

    /// A scatter that has been checked, in this tensor's own type.
    pub(crate) fn scatter_as_stored(
        self,
        starts: Self,
        updates: Self,
        dims: &GatherDims,
        combine: Combine,
    ) -> Result<Self> {
        let spec = self.checked()?;
        if updates.checked()?.element_count() == 0 {
            return Ok(self);
        }
        let scalar = Typespec::new(spec.element(), []);
        let merge = scalar_region(&[scalar.clone(), scalar], "a reducer", |pair| {
            Ok(vec![match combine {
                Combine::Replace => pair[1],
                Combine::Add => pair[0] + pair[1],
                Combine::Max => pair[0].maximum(pair[1]),
                Combine::Min => pair[0].minimum(pair[1]),
            }])
        })?;
        let op = Op::Scatter(Arc::new(dims.clone()), combine);
        Ok(push_node(op, &[self, starts, updates], [merge], [spec])?[0])
    }

    /// The starts and blocks that address single elements, as `take_along` does.
    pub(crate) fn elements_along(self, axis: Axis, along: Self) -> Result<(Self, GatherDims)> {
        let (spec, axis) = self.along(axis)?;
        let given = along.checked()?;
        let along = wrapped(along.into(), spec.dims()[axis])?;
        if given.rank() != spec.rank()
            || other_axes(&spec, &[axis])
                .iter()
                .any(|&other| given.dims()[other] != spec.dims()[other])
        {
            invalid!(
                "cannot index {spec} with {given} along axis {axis}; the other axes must be equal"
            );
        }
        let all: Vec<usize> = (0..spec.rank()).collect();
        let coordinates: Vec<_> = all
            .iter()
            .map(|&other| if other == axis { along } else { iota(&along.spec(), other) })
            .collect();
        let slice_sizes = spec.dims().iter().map(|&size| size.min(1)).collect();
        Ok((
            stack(coordinates, -1),
            GatherDims {
                start_index_map: all.clone(),
                slice_sizes,
                collapsed_dims: all,
                offset_dims: vec![],
            },
        ))
    }

    /// The starts, the blocks and their typespec that address whole entries, as `take` does.
    fn entries(self, axis: Axis, indices: Operand) -> Result<(Self, GatherDims, Typespec)> {
        let (spec, axis) = self.along(axis)?;
        let indices = wrapped(indices, spec.dims()[axis])?;
        let batch = indices.checked()?;
        let mut slice_sizes = spec.dims().to_vec();
        slice_sizes[axis] = slice_sizes[axis].min(1);
        let offset_dims =
            (0..axis).chain(axis + batch.rank()..spec.rank() - 1 + batch.rank()).collect();
        let dims = GatherDims {
            start_index_map: vec![axis],
            slice_sizes,
            collapsed_dims: vec![axis],
            offset_dims,
        };
        let shape = extents(&spec);
        let result = spec_of(
            spec.element(),
            [&shape[..axis], &extents(&batch), &shape[axis + 1..]].concat(),
        );
        Ok((indices.expand_dims(-1), dims, result))
    }

    fn write_entries(
        self,
        axis: Axis,
        indices: Operand,
        updates: Operand,
        combine: Combine,
    ) -> Result<Self> {
        let (starts, dims, blocks) = self.entries(axis, indices)?;
        let updates = super::full(&blocks, updates);
        if self.checked()?.element_count() == 0 {
            return Ok(self);
        }
        Ok(self.scatter(starts, updates, &dims, combine))
    }
}

impl GatherDims {
    /// The starts, each moved so that its block fits into the operand.
    pub(crate) fn fitted(&self, operand: Expr, starts: Expr) -> Result<Expr> {
        let shape = operand.checked()?;
        let last_start = |&axis: &usize| (shape.dims()[axis] - self.slice_sizes[axis]) as i64;
        let mut last: Vec<i64> = self.start_index_map.iter().map(last_start).collect();
        if starts.element() == ElementType::S32 {
            last.iter_mut().for_each(|last| *last = (*last).min(i32::MAX.into()));
        }
        Ok(starts.clamp(0, constant(last).convert_to(starts.element())))
    }

    /// Checks these against an operand and its starts, and gives the typespec of all the blocks.
    fn blocks(&self, operand: &Typespec, starts: &Typespec) -> Result<Typespec> {
        let Self { start_index_map, slice_sizes, collapsed_dims, offset_dims } = self;
        let Some((_, batch)) =
            starts.dims().split_last().filter(|(size, _)| **size == start_index_map.len())
        else {
            invalid!(
                "the last axis of the starts {starts} must have size {}",
                start_index_map.len()
            );
        };
        let ascends_below = |axes: &[usize], rank| {
            axes.is_sorted_by(|a, b| a < b) && axes.iter().all(|&axis| axis < rank)
        };
        let mut mapped = start_index_map.clone();
        mapped.sort_unstable();
        let kept = other_axes(operand, collapsed_dims);
        let rank = batch.len() + offset_dims.len();
        let fits = slice_sizes.len() == operand.rank()
            && slice_sizes.iter().zip(operand.dims()).all(|(size, room)| size <= room)
            && ascends_below(&mapped, operand.rank())
            && ascends_below(collapsed_dims, operand.rank())
            && collapsed_dims.iter().all(|&axis| {
                slice_sizes[axis] == 1 || batch.contains(&0) && slice_sizes[axis] == 0
            })
            && ascends_below(offset_dims, rank)
            && offset_dims.len() == kept.len();
        if !fits {
            invalid!("{self:?} does not fit {operand} with the starts {starts}");
        }
        let mut block = kept.iter().map(|&axis| slice_sizes[axis]);
        let mut batch = batch.iter().copied();
        let dims = (0..rank).filter_map(|axis| {
            if offset_dims.contains(&axis) { block.next() } else { batch.next() }
        });
        Ok(Typespec::new(operand.element(), dims.collect::<Dims>()))
    }
}

/// Any integers as `s32` or `s64`, so that arithmetic on positions cannot overflow.
pub(crate) fn indices(operand: Operand) -> Result<Expr> {
    // Only a plain number can fail to be an `s32`.
    let indices =
        operand.clone().or_of(ElementType::S32).or_else(|_| operand.or_of(ElementType::S64))?;
    let spec = indices.checked()?;
    Takes::Integers.check(&spec)?;
    Ok(match spec.element() {
        ElementType::U64 => indices.minimum(i64::MAX).convert::<i64>(),
        ElementType::U32 | ElementType::S64 => indices.convert::<i64>(),
        _ => indices.convert::<i32>(),
    })
}

fn wrapped(operand: Operand, size: usize) -> Result<Expr> {
    let indices = indices(operand)?;
    let indices = if i32::try_from(size).is_ok() { indices } else { indices.convert::<i64>() };
    Ok(indices.less(0).select(indices + size, indices))
}
