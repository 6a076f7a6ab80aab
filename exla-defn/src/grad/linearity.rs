//! Finds out whether a custom rule is linear in its gradients. Only then has it a transpose.

use self::Degree::{Constant, Higher, Linear};
use super::tape::is_inexact;
use crate::graph::{Graph, Node, Op};
use crate::group::Collective;
use crate::ops::{Binary, Combine, Reducer, Unary};

/// How a value depends on the gradients.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Degree {
    Constant,
    Linear,
    Higher,
}

/// The gradients are the last `count` of its parameters.
pub(super) fn is_linear(rule: &Graph, count: usize) -> bool {
    let mut inputs = vec![Constant; rule.parameters.len() - count];
    inputs.resize(rule.parameters.len(), Linear);
    !of_graph(rule, &inputs).contains(&Higher)
}

/// The inputs are its parameters, and then its captures. Those that are left out are constant.
fn of_graph(graph: &Graph, inputs: &[Degree]) -> Vec<Degree> {
    let mut degrees = vec![Constant; graph.specs.len()];
    for (&value, &degree) in graph.parameters.iter().chain(&graph.captures).zip(inputs) {
        degrees[value] = degree;
    }
    for node in &graph.nodes {
        let inputs: Vec<_> = node.inputs.iter().map(|&input| degrees[input]).collect();
        for (output, degree) in node.outputs.clone().zip(of_node(node, &inputs)) {
            let is_cut = degree == Linear && !is_inexact(&graph.specs[output]);
            degrees[output] = if is_cut { Higher } else { degree };
        }
    }
    graph.results.iter().map(|&result| degrees[result]).collect()
}

fn of_node(node: &Node, inputs: &[Degree]) -> Vec<Degree> {
    let highest = inputs.iter().copied().max().unwrap_or(Constant);
    let operands = &inputs[..node.operands().len()];
    let of_region = |region: usize, parameters: &[Degree]| {
        of_graph(&node.regions[region], &[parameters, &inputs[node.captures(region)]].concat())
    };
    match node.op {
        Op::Barrier | Op::Hook(_) | Op::Custom { .. } => operands.to_vec(),
        Op::Call(_) | Op::Checkpoint | Op::Kernel(_) | Op::ShardMap(_) => of_region(0, operands),
        Op::Case if operands[0] == Constant => {
            let branches = (0..node.regions.len()).map(|branch| of_region(branch, &[]));
            branches.reduce(|ours, theirs| higher_of(&ours, &theirs)).unwrap_or_default()
        }
        Op::Scan { carries, .. } => {
            let mut parameters = operands.to_vec();
            loop {
                let results = of_region(0, &parameters);
                let next = higher_of(&parameters[..carries], &results);
                if next == parameters[..carries] {
                    // The history of the carries comes last.
                    return [&next, &results[carries..], &next].concat();
                }
                parameters[..carries].copy_from_slice(&next);
            }
        }
        _ if highest == Linear && !keeps_linear(&node.op, inputs) => {
            vec![Higher; node.outputs.len()]
        }
        _ => vec![highest; node.outputs.len()],
    }
}

fn keeps_linear(op: &Op, inputs: &[Degree]) -> bool {
    match op {
        Op::Binary(Binary::Mul) | Op::Dot(..) | Op::Conv(..) => inputs.contains(&Constant),
        Op::Binary(Binary::Div) => inputs[1] == Constant,
        Op::TriangularSolve(_) => inputs[0] == Constant,
        Op::Scatter(_, combine) => matches!(combine, Combine::Add | Combine::Replace),
        Op::Reduce(_, reducer)
        | Op::ReduceWindow(_, reducer)
        | Op::Collective(Collective::Reduce(reducer), _) => matches!(reducer, Reducer::Sum),
        // An index or a condition is no float, so it is constant or higher already.
        Op::Binary(Binary::Add | Binary::Sub | Binary::Complex)
        | Op::Unary(Unary::Neg | Unary::Real | Unary::Imag)
        | Op::Identity
        | Op::Select
        | Op::Convert
        | Op::Reshape
        | Op::Transpose(_)
        | Op::Broadcast(_)
        | Op::Slice(_)
        | Op::DynamicSlice
        | Op::DynamicUpdate
        | Op::Concatenate(_)
        | Op::Pad(_)
        | Op::Reverse(_)
        | Op::Gather(_)
        | Op::Fft(..)
        | Op::Collective(..)
        | Op::Shard(_) => true,
        _ => false,
    }
}

fn higher_of(ours: &[Degree], theirs: &[Degree]) -> Vec<Degree> {
    ours.iter().zip(theirs).map(|(&ours, &theirs)| ours.max(theirs)).collect()
}
