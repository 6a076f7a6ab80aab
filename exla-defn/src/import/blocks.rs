//! Gathers and scatters, in the one form that tracing has: each start along the last axis, and no batching axes.

use exla_core::internal::hlo::{BlockAxes, Computation, Instruction};
use exla_core::{Result, Typespec};

use super::computation::{Importer, Site};
use super::reductions::merge_of;
use super::sizes;
use crate::Expr;
use crate::batch::move_axis;
use crate::ops::{Combine, GatherDims, as_indices, concatenate, iota};

pub(super) fn gather(instruction: &Instruction, x: &[Expr], result: &Typespec) -> Result<Expr> {
    if result.element_count() == 0 || x[0].checked()?.element_count() == 0 {
        return Ok(Expr::zeros_of(result));
    }
    let axes = instruction.gather.clone().unwrap_or_default();
    let (starts, dims) = in_our_form(x[1], &axes, sizes(&instruction.gather_sizes).into_vec())?;
    Ok(x[0].gather(starts, &dims))
}

pub(super) fn scatter(importer: &Importer<'_>, site: &Site<'_>) -> Result<Expr> {
    let [whole, indices, updates] = site.tensors()[..] else {
        unreachable!("others have been refused")
    };
    if updates.checked()?.element_count() == 0 || whole.checked()?.element_count() == 0 {
        return Ok(whole);
    }
    let axes = site.instruction.scatter.clone().unwrap_or_default();
    let mut of_updates = axes.offset.iter().map(|&axis| updates.dim(axis as usize));
    let size_along = |axis: i64| {
        let is_left_out = axes.collapsed.contains(&axis) || axes.operand_batch.contains(&axis);
        if is_left_out { 1 } else { of_updates.next().unwrap_or(1) }
    };
    let slice_sizes = (0..whole.rank() as i64).map(size_along).collect();
    let (starts, dims) = in_our_form(indices, &axes, slice_sizes)?;
    let combine = combine_of(importer.computations[&site.instruction.called[0]]);
    whole.scatter_as_stored(starts, updates, &dims, combine.expect("any other has been refused"))
}

pub(super) fn combine_of(computation: &Computation) -> Option<Combine> {
    let root = computation.by_id()[&computation.root_id];
    if root.opcode == "parameter" {
        return (root.parameter_number == 1).then_some(Combine::Replace);
    }
    let is_pred = root.shape.element()? == exla_core::ElementType::Pred;
    match merge_of(computation)? {
        "add" => Some(Combine::Add),
        "maximum" => Some(Combine::Max),
        "minimum" => Some(Combine::Min),
        "or" if is_pred => Some(Combine::Max),
        "and" if is_pred => Some(Combine::Min),
        _ => None,
    }
}

/// A batching axis becomes one more coordinate of each start, which counts along that axis.
fn in_our_form(
    indices: Expr,
    axes: &BlockAxes,
    slice_sizes: Vec<usize>,
) -> Result<(Expr, GatherDims)> {
    let vector_axis = axes.index_vector as usize;
    let indices = as_indices(indices.into())?;
    let indices = if vector_axis == indices.rank() { indices.expand_dims(-1) } else { indices };
    let last = indices.rank() - 1;
    let mut coordinates = vec![move_axis(indices, vector_axis, last)];
    let mut column = coordinates[0].shape();
    column[last] = 1;
    for axis in sizes(&axes.index_batch) {
        let moved = axis - usize::from(axis > vector_axis);
        coordinates.push(iota(&Typespec::new(indices.element(), &column[..]), moved));
    }
    let mut collapsed_dims = sizes(&[&axes.collapsed[..], &axes.operand_batch].concat()).into_vec();
    collapsed_dims.sort_unstable();
    let dims = GatherDims {
        start_index_map: sizes(&[&axes.indexed[..], &axes.operand_batch].concat()).into_vec(),
        slice_sizes,
        collapsed_dims,
        offset_dims: sizes(&axes.offset).into_vec(),
    };
    Ok((concatenate(coordinates, last), dims))
}
