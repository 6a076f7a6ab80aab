//! Finds out, for the code of one device of a mesh, on what the devices may disagree.

use std::collections::BTreeSet;

use crate::graph::{Graph, Node, Op};
use crate::group::{Collective, Group};
use crate::topology::Topology;

/// Some axes of the mesh.
pub(crate) type Axes = BTreeSet<usize>;

/// For each value, the mesh axes along which the devices may hold different ones. `inputs` are
/// those of the parameters and then of the captures; where they end, the rest are the same everywhere.
pub(crate) fn differing_axes(graph: &Graph, inputs: Vec<Axes>, topology: &Topology) -> Vec<Axes> {
    let mut differing = vec![Axes::new(); graph.specs.len()];
    for (&value, axes) in graph.parameters.iter().chain(&graph.captures).zip(inputs) {
        differing[value] = axes;
    }
    for node in &graph.nodes {
        let of_inputs: Vec<_> = node.inputs.iter().map(|&input| differing[input].clone()).collect();
        for (output, axes) in node.outputs.clone().zip(differing_outputs(node, of_inputs, topology))
        {
            differing[output] = axes;
        }
    }
    differing
}

fn differing_outputs(node: &Node, mut inputs: Vec<Axes>, topology: &Topology) -> Vec<Axes> {
    let count = node.outputs.len();
    let mut all: Axes = inputs.iter().flatten().copied().collect();
    let results_of = |number: usize, parameters: &[Axes], inputs: &[Axes]| -> Vec<Axes> {
        let graph = &node.regions[number];
        let given = [parameters, &inputs[node.captures(number)]].concat();
        let differing = differing_axes(graph, given, topology);
        graph.results.iter().map(|&result| differing[result].clone()).collect()
    };
    match &node.op {
        Op::Collective(Collective::Reduce(_) | Collective::Gather(_), Group::Mesh(axes)) => {
            all.retain(|axis| !axes.contains(axis));
        }
        Op::Collective(_, Group::Mesh(axes)) => all.extend(axes.iter()),
        Op::HostCall(_) => all.extend(0..topology.mesh.len()),
        Op::Barrier | Op::Custom { .. } => return inputs,
        Op::Call(_) | Op::Checkpoint => return results_of(0, &[], &inputs),
        Op::Case => {
            let mut outputs = vec![inputs[0].clone(); count];
            for branch in 0..node.regions.len() {
                widen(&mut outputs, results_of(branch, &[], &inputs));
            }
            return outputs;
        }
        Op::While => loop {
            let rounds = results_of(0, &inputs[..count], &inputs).remove(0);
            let mut next = results_of(1, &inputs[..count], &inputs);
            next.iter_mut().for_each(|axes| axes.extend(&rounds));
            if !widen(&mut inputs[..count], next) {
                return inputs;
            }
        },
        &Op::Scan { carries, .. } => loop {
            let mut made = results_of(0, &inputs[..node.operands().len()], &inputs);
            let stacks = made.split_off(carries);
            if !widen(&mut inputs[..carries], made) {
                return [&inputs[..carries], &stacks, &inputs[..carries]].concat();
            }
        },
        _ => {}
    }
    vec![all; count]
}

/// Says whether anything was new.
fn widen(known: &mut [Axes], more: Vec<Axes>) -> bool {
    let mut has_grown = false;
    for (known, more) in known.iter_mut().zip(more) {
        has_grown |= !known.is_superset(&more);
        known.extend(more);
    }
    has_grown
}
