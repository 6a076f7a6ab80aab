//! Gradient rules of operations that move elements: each sends the gradient back the way it came.

use exla_core::{ElementType, Result};

use super::tape::{Backward, Gradients};
use crate::Expr;
use crate::axes::other_axes;
use crate::graph::Op;
use crate::ops::{Combine, GatherDims, dilated, iota};

pub(super) fn rearrangement(at: &Backward) -> Result<Gradients> {
    let spec = at.inputs[0].checked()?;
    let g = at.gradient();
    Ok(vec![Some(match &at.node.op {
        Op::Transpose(order) => g.transpose(inverse(order)),
        Op::Reverse(axes) => g.reverse(&axes[..]),
        Op::Shard(axes) => g.shard(axes.iter()),
        Op::Broadcast(axes) => {
            // Every other axis of the result repeats the operand, and is summed over.
            let mut kept = Vec::new();
            for (&axis, &size) in axes.iter().zip(spec.dims()) {
                if size != 1 {
                    kept.push(axis);
                }
            }
            let summed = g.sum(&other_axes(&g.checked()?, &kept)[..]);
            summed.transpose(ranks(&kept)).reshape(spec.dims())
        }
        _ => g.reshape(spec.dims()),
    })])
}

pub(super) fn blocks(at: &Backward) -> Result<Gradients> {
    let x = &at.inputs;
    let g = at.gradient();
    let spec = x[0].checked()?;
    // Where each part of a concatenation starts, and where the last one ends.
    let mut offsets = vec![0];
    if let Op::Concatenate(axis) = at.node.op {
        for (index, part) in x.iter().enumerate() {
            offsets.push(offsets[index] + part.dim(axis));
        }
    }
    at.each(|input| {
        Ok(match (&at.node.op, input) {
            (Op::Slice(ranges), _) => {
                let padding = ranges.iter().zip(spec.dims()).map(|((range, step), &size)| {
                    let covered = dilated(range.len().div_ceil(*step), *step);
                    (range.start as i64, (size - range.start - covered) as i64, step - 1)
                });
                g.pad_between(padding.collect::<Vec<_>>(), 0)
            }
            (Op::Pad(padding), 0) => {
                let cuts: Vec<_> =
                    padding.iter().map(|&(before, after, _)| (-before, -after)).collect();
                let spread = g.pad(cuts, 0);
                let axes = spread.shape().into_iter().zip(padding.iter());
                let skip_gaps = axes.map(|(size, &(_, _, between))| (0..size, between + 1));
                spread.slice_all(skip_gaps.collect())?
            }
            (Op::Pad(padding), _) => (x[0].zeros_like().pad_between(padding, 1) * g).sum(..),
            (Op::Concatenate(axis), _) => g.slice(*axis, offsets[input]..offsets[input + 1]),
            (Op::DynamicSlice, _) => x[0].zeros_like().dynamic_update(&x[1..], g),
            (Op::DynamicUpdate, 0) => g.dynamic_update(&x[2..], x[1].zeros_like()),
            (Op::DynamicUpdate, _) => g.dynamic_slice(&x[2..], x[1].shape()),
            _ => unreachable!("`rule` sends no other operation here"),
        })
    })
}

pub(super) fn gather(dims: &GatherDims, at: &Backward) -> Result<Gradients> {
    let operand = at.inputs[0];
    let starts = at.inputs[1];
    // A gather moves a block that sticks out, where a scatter would drop it.
    let starts = dims.fitted(operand, starts)?;
    Ok(vec![Some(operand.zeros_like().scatter(starts, at.gradient(), dims, Combine::Add)), None])
}

pub(super) fn scatter(dims: &GatherDims, combine: Combine, at: &Backward) -> Result<Gradients> {
    let operand = at.inputs[0];
    let starts = at.inputs[1];
    let updates = at.inputs[2];
    let g = at.gradient();
    let blocks = updates.checked()?;
    let fits = dims.fitted(operand, starts)?.equal(starts).all(-1);
    let landed = fits.broadcast_in_dim(blocks.dims(), &other_axes(&blocks, &dims.offset_dims)[..]);
    let (for_operand, for_updates) = match combine {
        Combine::Add => (g, landed.select(g.gather(starts, dims), 0)),
        Combine::Replace => {
            // Numbering the updates shows which one won at each place.
            let flat = exla_core::Typespec::new(ElementType::S64, [blocks.element_count()]);
            let numbers = iota(&flat, 0).reshape(blocks.dims()) + 1;
            let nobody = operand.zeros_like().real().convert::<i64>();
            let winners = nobody.scatter(starts, numbers, dims, combine);
            let for_operand = winners.equal(0).select(g, 0);
            let won = winners.gather(starts, dims).equal(numbers);
            (for_operand, won.select(g.gather(starts, dims), 0))
        }
        Combine::Max | Combine::Min => {
            let result = at.outputs[0];
            let element = g.element();
            let stayed = operand.equal(result);
            let won = landed & updates.equal(result.gather(starts, dims));
            let won_count = won.convert_to(element);
            let ties = stayed.convert_to(element).scatter(starts, won_count, dims, Combine::Add);
            let share = g / ties;
            (stayed.select(share, 0), won.select(share.gather(starts, dims), 0))
        }
    };
    Ok(vec![Some(for_operand), None, Some(for_updates)])
}

/// A sort or a top-k, whose last output says where each element came from.
pub(super) fn permutation(axis: usize, at: &Backward) -> Result<Gradients> {
    let (starts, dims) =
        at.inputs[0].elements_along(axis.into(), at.outputs[at.outputs.len() - 1])?;
    let back = |(input, gradient): (&Expr, &Option<Expr>)| {
        gradient.map(|g| input.zeros_like().scatter(starts, g, &dims, Combine::Add))
    };
    Ok(at.inputs.iter().zip(&at.incoming).map(back).collect())
}

/// The transposition that undoes this one.
pub(super) fn inverse(order: &[usize]) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..order.len()).collect();
    positions.sort_by_key(|&position| order[position]);
    positions
}

/// For each number, how many of the others are smaller.
fn ranks(numbers: &[usize]) -> Vec<usize> {
    numbers.iter().map(|number| numbers.iter().filter(|other| *other < number).count()).collect()
}
