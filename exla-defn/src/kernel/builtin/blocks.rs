//! The kernels that copy blocks out of a tensor and into it, in any element type.
//!
//! XLA's own scatter may copy the whole tensor, to reorder its axes or to widen its elements.

use exla_core::internal::raw_bytes;
use exla_core::{BoxError, Dims, KernelCall, Result, TensorView, Typespec};

use super::MISFIT;
use crate::Expr;
use crate::kernel::{Kernel, Vmap};
use crate::ops::{Combine, GatherDims};

/// `(whole, shape, starts) -> blocks`. The whole is seen in the `s64` shape, the `s64` starts are
/// `[count, rank]`, and the blocks `[count, sizes..]`. A start is moved so that its block fits.
pub(crate) static READ_BLOCKS: Kernel =
    Kernel::new("exla.read_blocks", define_read).cpu(read).vmap(Vmap::Definition);

/// `(whole, shape, starts, blocks, ignored..) -> whole`. A block that does not fit is dropped. The
/// ignored operands make XLA compute them first.
pub(crate) static WRITE_BLOCKS: Kernel =
    Kernel::new("exla.write_blocks", define_write).cpu(write).in_place(1).vmap(Vmap::Definition);

/// The attributes of both: the shape that the whole is seen in, and then that of a block. Only the
/// definitions read them, since the calls in older dumps have none.
pub(crate) fn block_attributes(seen: &[usize], sizes: &[usize]) -> Vec<i64> {
    seen.iter().chain(sizes).map(|&size| size as i64).collect()
}

fn shapes_in(attributes: &[i64]) -> [Dims; 2] {
    let (seen, sizes) = attributes.split_at(attributes.len() / 2);
    [seen, sizes].map(|shape| shape.iter().map(|&size| size as usize).collect())
}

fn define_read(operands: &[Expr], attributes: &[i64]) -> Result<Vec<Expr>> {
    let [seen, sizes] = shapes_in(attributes);
    Ok(vec![operands[0].reshape(seen).gather(operands[2], &listed_blocks(&sizes))])
}

fn define_write(operands: &[Expr], attributes: &[i64]) -> Result<Vec<Expr>> {
    let [seen, _] = shapes_in(attributes);
    Ok(vec![merge_blocks(operands[0], &seen, operands[2], operands[3], Combine::Replace)?])
}

/// What [`WRITE_BLOCKS`] does, with any way to combine the old values with the new.
pub(crate) fn merge_blocks(
    whole: Expr,
    seen: &[usize],
    starts: Expr,
    blocks: Expr,
    combine: Combine,
) -> Result<Expr> {
    let dims = listed_blocks(&blocks.shape()[1..]);
    let merged = whole.reshape(seen).scatter_as_stored(starts, blocks, &dims, combine)?;
    merged.reshape_like(whole.checked()?)
}

/// With every coordinate, in order, XLA has no reason to transpose the whole.
pub(super) fn listed_blocks(sizes: &[usize]) -> GatherDims {
    GatherDims {
        start_index_map: (0..sizes.len()).collect(),
        slice_sizes: sizes.into(),
        collapsed_dims: Vec::new(),
        offset_dims: (1..=sizes.len()).collect(),
    }
}

fn read(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let ([whole, shape, starts], [blocks]) = (call.operands, call.results) else {
        return Err(MISFIT.into());
    };
    let geometry = Geometry::new(&reshaped(whole.spec(), *shape)?, *starts, blocks.spec())?;
    let mut runs = raw_bytes(blocks).chunks_exact_mut(geometry.run_bytes);
    for start in geometry.starts() {
        geometry.for_each_run(geometry.nearest_offset(start), &mut |offset| {
            let run = runs.next().expect("the blocks have room for every run");
            run.copy_from_slice(&whole.bytes()[offset..][..geometry.run_bytes]);
        });
    }
    Ok(())
}

fn write(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let ([shape, starts, blocks, ..], [whole]) = (call.operands, call.results) else {
        return Err(MISFIT.into());
    };
    let geometry = Geometry::new(&reshaped(whole.spec(), *shape)?, *starts, blocks.spec())?;
    let whole = raw_bytes(whole);
    for (start, block) in geometry.starts().zip(blocks.bytes().chunks_exact(geometry.block_bytes)) {
        if !geometry.fits(start) {
            continue;
        }
        let mut runs = block.chunks_exact(geometry.run_bytes);
        geometry.for_each_run(geometry.nearest_offset(start), &mut |offset| {
            let run = runs.next().expect("a block is made of its runs");
            whole[offset..][..run.len()].copy_from_slice(run);
        });
    }
    Ok(())
}

fn reshaped(whole: &Typespec, shape: TensorView<'_>) -> Result<Typespec, BoxError> {
    let sizes = shape.as_slice::<i64>()?.iter().map(|&size| usize::try_from(size));
    let seen = Typespec::new(whole.element(), sizes.collect::<Result<Dims, _>>()?);
    if seen.element_count() != whole.element_count() {
        return Err(MISFIT.into());
    }
    Ok(seen)
}

/// Where blocks lie in the whole. Each is made of *runs*, which are in one piece in both.
struct Geometry<'a> {
    starts: &'a [i64],
    sizes: &'a [usize],
    /// For each axis, the last start at which a block fits.
    last_starts: Dims,
    /// For each axis, the bytes between two neighbours in the whole.
    strides: Dims,
    /// The axes before this one have a run for each of their positions.
    first_axis_of_run: usize,
    run_bytes: usize,
    block_bytes: usize,
}

impl<'a> Geometry<'a> {
    fn new(
        whole: &Typespec,
        starts: TensorView<'a>,
        blocks: &'a Typespec,
    ) -> Result<Self, BoxError> {
        let (&count, sizes) = blocks.dims().split_first().ok_or(MISFIT)?;
        let fits = whole.element() == blocks.element()
            && whole.rank() > 0
            && sizes.len() == whole.rank()
            && starts.spec().dims() == [count, whole.rank()]
            && sizes.iter().zip(whole.dims()).all(|(size, room)| (1..=*room).contains(size));
        if !fits {
            return Err(MISFIT.into());
        }
        let last_starts: Dims =
            whole.dims().iter().zip(sizes).map(|(room, size)| room - size).collect();
        let bytes_of = |dims: &[usize]| dims.iter().product::<usize>() * whole.element().size();
        let first_axis_of_run = last_starts.iter().rposition(|&last| last > 0).unwrap_or(0);
        Ok(Self {
            starts: starts.as_slice()?,
            sizes,
            last_starts,
            strides: (1..=whole.rank()).map(|next| bytes_of(&whole.dims()[next..])).collect(),
            first_axis_of_run,
            run_bytes: bytes_of(&sizes[first_axis_of_run..]),
            block_bytes: bytes_of(sizes),
        })
    }

    fn starts(&self) -> impl Iterator<Item = &[i64]> {
        self.starts.chunks_exact(self.sizes.len())
    }

    fn fits(&self, start: &[i64]) -> bool {
        start.iter().zip(&self.last_starts).all(|(&at, &last)| (0..=last as i64).contains(&at))
    }

    /// The first byte of the nearest block that fits.
    fn nearest_offset(&self, start: &[i64]) -> usize {
        let axes = start.iter().zip(&self.last_starts).zip(&self.strides);
        axes.map(|((&at, &last), stride)| at.clamp(0, last as i64) as usize * stride).sum()
    }

    /// Calls `visit` with the first byte of each run of the block at `offset`, in order.
    fn for_each_run(&self, offset: usize, visit: &mut impl FnMut(usize)) {
        self.visit_from(0, offset, visit);
    }

    fn visit_from(&self, axis: usize, offset: usize, visit: &mut impl FnMut(usize)) {
        if axis == self.first_axis_of_run {
            return visit(offset);
        }
        for position in 0..self.sizes[axis] {
            self.visit_from(axis + 1, offset + position * self.strides[axis], visit);
        }
    }
}
