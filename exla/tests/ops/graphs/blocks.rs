//! Reading and writing blocks at computed places, in range and out of it.

use exla::prelude::*;
use rand::prelude::*;

use super::arithmetic::larger;
use super::graph::{Draw, Graph, shifted};
use crate::reference::*;

pub const DRAWS: &[Draw] =
    &[dynamic_slice, dynamic_slice, dynamic_update, dynamic_update, gather, scatter, scatter];

fn dynamic_slice(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.operand();
    let sizes = block_in(graph, &value);
    let (starts, corner) = corner_of(graph, &value, &sizes);
    let result = table(F64, &sizes, |i| at(&value, &shifted(i, &corner)));
    graph.add(format!("block of v{a} at v{starts:?}"), (result, element), move |x| {
        x[a].dynamic_slice(starts.iter().map(|&start| x[start]), &sizes)
    })
}

fn dynamic_update(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.operand();
    let sizes = block_in(graph, &value);
    let b = graph.shaped(element, &sizes)?;
    let (starts, corner) = corner_of(graph, &value, &sizes);
    let result = updated(&value, &graph.wide(b), &corner);
    graph.add(format!("v{a} with v{b} at v{starts:?}"), (result, element), move |x| {
        x[a].dynamic_update(starts.iter().map(|&start| x[start]), x[b])
    })
}

pub fn updated(value: &Tensor, block: &Tensor, corner: &[usize]) -> Tensor {
    table(F64, dims(value), |i| {
        let within = |((at, corner), size): ((&usize, &usize), &usize)| {
            at.checked_sub(*corner).filter(|at| at < size)
        };
        let inside: Option<Vec<_>> = i.iter().zip(corner).zip(dims(block)).map(within).collect();
        inside.map_or_else(|| at(value, i), |inside| at(block, &inside))
    })
}

fn block_in(graph: &mut Graph, value: &Tensor) -> Vec<usize> {
    let size = |&room: &usize| if graph.chance(3) { room } else { graph.size(room.min(1)..=room) };
    dims(value).iter().map(size).collect()
}

/// The nodes of a block's starts, and where those move it to.
fn corner_of(graph: &mut Graph, value: &Tensor, sizes: &[usize]) -> (Vec<usize>, Vec<usize>) {
    let start = |(room, size): (&usize, &usize)| {
        let start = indices(graph, &[], *room);
        (start, values(graph.value(start))[0].clamp(0.0, (room - size) as f64) as usize)
    };
    dims(value).iter().zip(sizes).map(start).unzip()
}

fn indices(graph: &mut Graph, shape: &[usize], room: usize) -> usize {
    let element = graph.choose(&[S32, S32, S32, S64, S8, U8, U32]);
    let range = if graph.chance(2) { 0..=room as i64 / 2 } else { -2..=room as i64 + 1 };
    let numbers = graph.numbers(element, shape, range);
    graph.given(numbers)
}

/// Random dimension numbers for a gather or a scatter, with their starts.
struct Blocks {
    numbers: GatherDims,
    starts: usize,
    /// Of all the blocks together.
    shape: Vec<usize>,
}

impl Blocks {
    fn random(graph: &mut Graph, value: &Tensor) -> Self {
        let rank = dims(value).len();
        let mut slice_sizes = block_in(graph, value);
        let mut start_index_map: Vec<_> = (0..rank).filter(|_| !graph.chance(3)).collect();
        start_index_map.shuffle(&mut graph.random);
        let collapsed_dims: Vec<_> =
            (0..rank).filter(|&axis| slice_sizes[axis] > 0 && graph.chance(2)).collect();
        collapsed_dims.iter().for_each(|&axis| slice_sizes[axis] = 1);
        let batch: Vec<_> = (0..graph.size(0..=2)).map(|_| graph.size(1..=3)).collect();

        let kept: Vec<_> = (0..rank).filter(|axis| !collapsed_dims.contains(axis)).collect();
        let mut offset_dims =
            (0..batch.len() + kept.len()).choose_multiple(&mut graph.random, kept.len());
        offset_dims.sort_unstable();
        let mut shape = batch.clone();
        offset_dims
            .iter()
            .zip(kept)
            .for_each(|(&place, axis)| shape.insert(place, slice_sizes[axis]));

        let room = dims(value).iter().copied().max().unwrap_or(1);
        let starts = indices(graph, &[&batch[..], &[start_index_map.len()]].concat(), room);
        Self {
            numbers: GatherDims { start_index_map, slice_sizes, collapsed_dims, offset_dims },
            starts,
            shape,
        }
    }

    /// For an element of the blocks: its block's corner as given, and its place within the block.
    fn locate(&self, starts: &Tensor, index: &[usize]) -> (Vec<f64>, Vec<usize>) {
        let GatherDims { start_index_map, slice_sizes, collapsed_dims, offset_dims } =
            &self.numbers;
        let of_batch = (0..index.len()).filter(|axis| !offset_dims.contains(axis));
        let batch: Vec<_> = of_batch.map(|axis| index[axis]).collect();
        let mut corner = vec![0.0; slice_sizes.len()];
        for (number, &axis) in start_index_map.iter().enumerate() {
            corner[axis] = at(starts, &[&batch[..], &[number]].concat());
        }
        let mut within: Vec<_> = offset_dims.iter().map(|&axis| index[axis]).collect();
        collapsed_dims.iter().for_each(|&axis| within.insert(axis, 0));
        (corner, within)
    }

    fn moved_to_fit(&self, corner: &[f64], value: &Tensor) -> Vec<usize> {
        let last =
            dims(value).iter().zip(&self.numbers.slice_sizes).map(|(room, size)| room - size);
        corner
            .iter()
            .zip(last)
            .map(|(start, last)| start.clamp(0.0, last as f64) as usize)
            .collect()
    }
}

fn gather(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.operand();
    let blocks = Blocks::random(graph, &value);
    let result = table(F64, &blocks.shape, |i| {
        let (corner, within) = blocks.locate(graph.value(blocks.starts), i);
        at(&value, &shifted(&within, &blocks.moved_to_fit(&corner, &value)))
    });
    let Blocks { numbers, starts, .. } = blocks;
    graph.add(format!("gather v{a} at v{starts} by {numbers:?}"), (result, element), move |x| {
        x[a].gather(x[starts], &numbers)
    })
}

fn scatter(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.operand();
    let blocks = Blocks::random(graph, &value);
    let b = graph.shaped(element, &blocks.shape)?;
    let combine = graph.choose(&[Combine::Add, Combine::Add, Combine::Replace, Combine::Max]);

    let mut result = values(&value);
    let mut written = Vec::new();
    for index in positions(&blocks.shape) {
        let (corner, within) = blocks.locate(graph.value(blocks.starts), &index);
        let fitting = blocks.moved_to_fit(&corner, &value);
        if !fitting.iter().map(|&start| start as f64).eq(corner) {
            continue;
        }
        let place = shifted(&within, &fitting)
            .iter()
            .zip(dims(&value))
            .fold(0, |flat, (at, size)| flat * size + at);
        let new = at(graph.value(b), &index);
        result[place] = match combine {
            Combine::Add => result[place] + new,
            Combine::Max => larger(result[place], new),
            // Of several updates to one place, any may win.
            _ if written.contains(&place) => return None,
            _ => new,
        };
        written.push(place);
    }
    let Blocks { numbers, starts, .. } = blocks;
    let text = format!("scatter v{b} into v{a} at v{starts} by {numbers:?}, {combine:?}");
    graph.add(text, (tensor(F64, dims(&value), result), element), move |x| {
        x[a].scatter(x[starts], x[b], &numbers, combine)
    })
}
