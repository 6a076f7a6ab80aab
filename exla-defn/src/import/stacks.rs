//! Finds the stacked inputs and outputs of a loop that counts.
//!
//! An exported scan slices its inputs and updates its outputs by the counter. Left so, its gradient
//! would keep and add whole stacks in every round, which takes the square of the length.

use std::collections::HashMap;

use exla_core::{Result, Scalar};

use crate::Expr;
use crate::graph::{Graph, Id, Node, Op};
use crate::interpret::{Direction, Rules, all_known, interpret};
use crate::ops::{Binary, arange, scan_leaves};
use crate::replay::copy_node;
use crate::trace::Region;

/// An integer that is `step * round + first`, with the rounds counted from 0.
#[derive(Clone, Copy, PartialEq)]
struct Affine {
    step: i128,
    first: i128,
}

/// One entry of a stack is read or written in each round.
struct Entry {
    /// The stack's place among the captures, or among the carries.
    stack: usize,
    /// What the slice or the update gives.
    value: Id,
    /// The lowest entry of all rounds.
    lowest: usize,
    is_reversed: bool,
}

/// Runs `body` this many rounds, and gives the last carries. The one at `counter` counts from `first`.
pub(super) fn scan_of(
    body: &Region,
    carries: &[Expr],
    counter: usize,
    first: i128,
    rounds: usize,
) -> Result<Vec<Expr>> {
    let graph = &*body.graph;
    let integers = affine_values(graph, graph.parameters[counter], first, rounds);
    let (reads, writes) = entries_in(graph, &integers, rounds);
    let in_order =
        |stack: Expr, entry: &Entry| if entry.is_reversed { stack.reverse(0) } else { stack };
    let is_carried = |&place: &usize| writes.iter().all(|write| write.stack != place);
    let carried = Vec::from_iter((0..carries.len()).filter(is_carried));

    // A scan needs an input. This one is empty.
    let mut inputs = vec![arange(0).broadcast_to([rounds, 0])];
    inputs.extend(reads.iter().map(|read| {
        in_order(body.captured[read.stack].slice(0, read.lowest..read.lowest + rounds), read)
    }));
    let first_carries = Vec::from_iter(carried.iter().map(|&place| carries[place]));
    let (last_carries, stacks) =
        scan_leaves(&first_carries, &inputs, false, |current, entries| {
            let mut arguments = [carries, &body.captured].concat();
            carried.iter().zip(current).for_each(|(&place, &carry)| arguments[place] = carry);
            let slices = reads.iter().zip(&entries[1..]);
            let slices = slices.map(|(read, entry)| (read.value, entry.expand_dims(0))).collect();
            let results = interpret(ByEntry { graph, slices, writes: &writes }, graph, &arguments)?;
            let outputs = writes.iter().map(|write| results[write.stack].squeeze(0));
            Ok(carried.iter().map(|&place| results[place]).chain(outputs).collect())
        })?;

    let mut last = carries.to_vec();
    carried.iter().zip(last_carries).for_each(|(&place, carry)| last[place] = carry);
    writes.iter().zip(stacks).for_each(|(write, stack)| last[write.stack] = in_order(stack, write));
    Ok(last)
}

/// The slices of captured stacks, and the updates of carries that nothing else looks at.
fn entries_in(
    graph: &Graph,
    integers: &HashMap<Id, Affine>,
    rounds: usize,
) -> (Vec<Entry>, Vec<Entry>) {
    let mut uses = vec![0; graph.specs.len()];
    graph
        .nodes
        .iter()
        .flat_map(|node| &node.inputs)
        .chain(&graph.results)
        .for_each(|&id| uses[id] += 1);
    let entry_of = |stack: usize, node: &Node, block: Id, start: Option<&Id>| {
        let (&length, entry) = graph.specs[node.inputs[0]].dims().split_first()?;
        let is_whole_entry = graph.specs[block].dims().split_first()? == (&1, entry);
        let Affine { step, first } = *integers.get(start?)?;
        let lowest = usize::try_from(first.min(first + step * (rounds as i128 - 1))).ok()?;
        let fits = is_whole_entry && step != 0 && lowest + rounds <= length;
        fits.then_some(Entry { stack, value: node.outputs.start, lowest, is_reversed: step < 0 })
    };
    let read_at = |node: &Node| {
        let stack = graph.captures.iter().position(|&capture| capture == node.inputs[0])?;
        entry_of(stack, node, node.outputs.start, node.inputs.get(1))
    };
    let write_at = |node: &Node| {
        let (whole, value) = (node.inputs[0], node.outputs.start);
        let stack = graph.parameters.iter().position(|&carry| carry == whole)?;
        let is_only_written = graph.results[stack] == value && uses[whole] == 1 && uses[value] == 1;
        let is_filled = graph.specs[whole].dims().first() == Some(&rounds);
        entry_of(stack, node, node.inputs[1], node.inputs.get(2))
            .filter(|_| is_only_written && is_filled)
    };
    let slices = graph.nodes.iter().filter(|node| matches!(node.op, Op::DynamicSlice));
    let updates = graph.nodes.iter().filter(|node| matches!(node.op, Op::DynamicUpdate));
    (slices.filter_map(read_at).collect(), updates.filter_map(write_at).collect())
}

/// The scalars that follow the counter, and the comparisons of those that are never true, as 0.
fn affine_values(graph: &Graph, counter: Id, first: i128, rounds: usize) -> HashMap<Id, Affine> {
    const FALSE: Affine = Affine { step: 0, first: 0 };
    let ends = |it: Affine| [it.first, it.first + it.step * (rounds as i128 - 1)];
    let mut known = HashMap::from([(counter, Affine { step: 1, first })]);
    for node in graph.nodes.iter().filter(|node| node.outputs.len() == 1) {
        let spec = &graph.specs[node.outputs.start];
        let inputs = Vec::from_iter(node.inputs.iter().map(|input| known.get(input).copied()));
        let value = match (&node.op, &inputs[..]) {
            _ if spec.rank() > 0 => continue,
            // JAX lets a negative index count from the end.
            (Op::Compare("LT"), &[Some(index), Some(FALSE)])
                if ends(index).iter().all(|&end| end >= 0) =>
            {
                known.insert(node.outputs.start, FALSE);
                continue;
            }
            _ if !spec.element().is_signed() || spec.element().size() < 4 => continue,
            (Op::Constant(tensor), _) => match tensor.scalars().next() {
                Some(Scalar::Int(first)) => Affine { step: 0, first },
                _ => continue,
            },
            (Op::Convert, &[Some(value)]) | (Op::Select, &[Some(FALSE), _, Some(value)]) => value,
            (Op::Binary(kind @ (Binary::Add | Binary::Sub)), &[Some(a), Some(b)]) => {
                let sign = if *kind == Binary::Add { 1 } else { -1 };
                Affine { step: a.step + sign * b.step, first: a.first + sign * b.first }
            }
            _ => continue,
        };
        // One that may wrap around follows no line.
        if ends(value).iter().all(|&end| i32::try_from(end).is_ok()) && value.step.abs() <= 1 {
            known.insert(node.outputs.start, value);
        }
    }
    known
}

/// Copies the body. A slice becomes the round's entry, and an update what it writes.
struct ByEntry<'a> {
    graph: &'a Graph,
    slices: HashMap<Id, Expr>,
    writes: &'a [Entry],
}

impl Rules for ByEntry<'_> {
    type Meaning = Expr;
    const DIRECTION: Direction = Direction::Forward;

    fn apply(&self, node: &Node, inputs: Vec<Option<Expr>>) -> Result<Vec<Option<Expr>>> {
        let inputs = all_known(inputs);
        let value = node.outputs.start;
        let outputs = match node.op {
            Op::DynamicSlice if self.slices.contains_key(&value) => vec![self.slices[&value]],
            Op::DynamicUpdate if self.writes.iter().any(|write| write.value == value) => {
                vec![inputs[1]]
            }
            _ => {
                copy_node(node, &inputs, &self.graph.specs[node.outputs.clone()], false)?.into_vec()
            }
        };
        Ok(outputs.into_iter().map(Some).collect())
    }
}
