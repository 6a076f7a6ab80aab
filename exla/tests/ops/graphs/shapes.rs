//! Operations that move elements to fixed places.

use exla::prelude::*;
use rand::prelude::*;

use super::graph::{Draw, Graph};
use crate::reference::*;

pub const DRAWS: &[Draw] =
    &[reshape, reshape, transpose, reverse, slice, concatenation, pad, pad, spread];

fn reshape(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.operand();
    let mut shape = dims(&value).to_vec();
    let count = value.spec().element_count();
    match graph.size(0..=3) {
        0 => shape.insert(graph.size(0..=shape.len()), 1),
        1 => shape.retain(|&size| size != 1),
        2 => shape = vec![count],
        _ => {
            let rows = graph.size(1..=4);
            shape = vec![rows, count / rows];
        }
    }
    let result = value.reshape(&shape).ok()?;
    graph.add(format!("reshape v{a}"), (result, element), move |x| x[a].reshape(&shape[..]))
}

fn transpose(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.operand();
    let mut order: Vec<_> = (0..dims(&value).len()).collect();
    order.shuffle(&mut graph.random);
    let result = transposed(&value, &order);
    graph.add(format!("transpose v{a} to {order:?}"), (result, element), move |x| {
        x[a].transpose(&order[..])
    })
}

fn reverse(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.operand();
    let axis = graph.axis_of(&value)?;
    let result = sliced(&value, axis, (0..dims(&value)[axis]).rev());
    graph.add(format!("reverse v{a} along {axis}"), (result, element), move |x| x[a].reverse(axis))
}

fn slice(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.operand();
    let axis = graph.axis_of(&value)?;
    let size = dims(&value)[axis];
    let range = graph.size(0..=size / 2)..graph.size(size.div_ceil(2)..=size);
    let step = graph.choose(&[1, 1, 2, 3]);
    let result = sliced(&value, axis, range.clone().step_by(step));
    graph.add(format!("v{a} along {axis} at {range:?} by {step}"), (result, element), move |x| {
        x[a].slice_step(axis, range.clone(), step)
    })
}

fn concatenation(graph: &mut Graph) -> Option<usize> {
    let (mut a, value, element) = graph.operand();
    let axis = graph.axis_of(&value)?;
    let size = graph.size(1..=3);
    let mut b = graph.shaped(element, &with(dims(&value), axis, size))?;
    if graph.chance(2) {
        (a, b) = (b, a);
    }
    let result = joined(&graph.wide(a), &graph.wide(b), axis);
    graph.add(format!("v{a} and v{b} along {axis}"), (result, element), move |x| {
        concatenate([x[a], x[b]], axis)
    })
}

fn pad(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.operand();
    let mut padding = Vec::new();
    for &size in dims(&value) {
        let edges = (graph.number(-2..=2), graph.number(-2..=2), graph.choose(&[0, 0, 1, 2]));
        let fits = size as i64 + edges.0.min(0) + edges.1.min(0) >= 0;
        padding.push(if fits && !graph.chance(3) { edges } else { (0, 0, 0) });
    }
    // Zeros are merged into windows and convolutions.
    let filler = graph.choose(&[0, 0, 2]);
    let result = padded(&value, &padding, filler.into());
    graph.add(format!("pad v{a} by {padding:?} with {filler}"), (result, element), move |x| {
        x[a].pad_between(&padding, filler)
    })
}

/// A broadcast, with a count added along an axis.
fn spread(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.operand();
    let shape = [&[graph.size(1..=3)], dims(&value)].concat();
    let counted = graph.chance(2).then(|| graph.size(0..=shape.len() - 1));
    let result = table(F64, &shape, |i| {
        counted.map_or(at(&value, i), |axis| at(&value, i) + i[axis] as f64)
    });
    graph.add(format!("broadcast v{a}, counting along {counted:?}"), (result, element), move |x| {
        let wide = x[a].broadcast_to(&shape);
        counted.map_or(wide, |axis| wide + iota(&wide.spec(), axis))
    })
}
