//! Walks a stretch of the open graph backward, and applies each node's rule.
//!
//! For complex numbers the convention is JAX's: a holomorphic function multiplies the gradient by
//! its derivative, without conjugating.

use std::ops::Range;

use exla_core::{Result, Typespec, invalid};

use super::{control, elementwise, indexing, linear, reductions};
use crate::Expr;
use crate::graph::{Node, Op};
use crate::trace::{self, push, with_origin};

/// A gradient for each of some values. `None` is zero, and costs nothing.
pub(super) type Gradients = Vec<Option<Expr>>;

/// What a rule gets to see.
pub(super) struct Backward {
    pub node: Node,
    pub inputs: Vec<Expr>,
    /// For each input, whether it depends on what is differentiated by.
    pub wanted: Vec<bool>,
    pub outputs: Vec<Expr>,
    pub incoming: Gradients,
}

impl Backward {
    /// The gradient of the first output, where that is the only one that can have any.
    pub fn gradient(&self) -> Expr {
        self.incoming[0].expect("a rule is applied only where a gradient arrives")
    }

    /// Calls `rule` with the position of each input that wants a gradient.
    pub fn each(&self, mut rule: impl FnMut(usize) -> Result<Expr>) -> Result<Gradients> {
        self.wanted
            .iter()
            .enumerate()
            .map(|(input, wanted)| wanted.then(|| rule(input)).transpose())
            .collect()
    }

    /// The gradients of another way to compute the same outputs from the same inputs.
    pub fn by_way_of(
        &self,
        equivalent: impl FnOnce(&[Expr]) -> Result<Vec<Expr>>,
    ) -> Result<Gradients> {
        pull_back_some(&self.inputs, &self.wanted, |inputs| {
            Ok(equivalent(inputs)?.into_iter().zip(self.incoming.clone()).collect())
        })
    }
}

/// Traces `function`, which gives outputs with their gradients, and returns those of `inputs`.
pub(super) fn pull_back(
    inputs: &[Expr],
    function: impl FnOnce(&[Expr]) -> Result<Vec<(Expr, Option<Expr>)>>,
) -> Result<Gradients> {
    pull_back_some(inputs, &vec![true; inputs.len()], function)
}

/// Like [`pull_back`], for the wanted inputs only.
pub(super) fn pull_back_some(
    inputs: &[Expr],
    wanted: &[bool],
    function: impl FnOnce(&[Expr]) -> Result<Vec<(Expr, Option<Expr>)>>,
) -> Result<Gradients> {
    let extent = || trace::with(|trace| Ok((trace.graph().nodes.len(), trace.graph().specs.len())));
    let (_, first_value) = extent()?;
    // Fresh identities, so that the same value, captured by the function, counts as a constant.
    let marked = inputs
        .iter()
        .map(|&input| push(Op::Identity, &[input], input.checked()?))
        .collect::<Result<Vec<_>>>()?;
    let (first_node, _) = extent()?;
    let seeds = function(&marked)?;
    let seeds = trace::with(|trace| {
        seeds
            .into_iter()
            .map(|(output, seed)| Ok((trace.local(output)?, seed)))
            .collect::<Result<Vec<_>>>()
    })?;
    let (end_node, end_value) = extent()?;

    let mut tape = Tape {
        first_value,
        active: vec![false; end_value - first_value],
        gradients: vec![None; end_value - first_value],
    };
    for (input, &wanted) in marked.iter().zip(wanted) {
        tape.active[input.id - first_value] = wanted && is_inexact(&input.checked()?);
    }
    tape.spread_activity(first_node..end_node)?;
    let outer = trace::with(|trace| Ok(std::mem::replace(&mut trace.ignores_names, true)))?;
    seeds.into_iter().for_each(|(id, seed)| tape.accumulate(id, seed));
    (first_node..end_node).rev().try_for_each(|node| tape.step_back(node))?;
    trace::with(|trace| {
        trace.ignores_names = outer;
        Ok(marked.iter().map(|input| tape.gradients[input.id - first_value]).collect())
    })
}

/// Gradients with the typespecs of their values, and zeros for those that have none.
pub(super) fn or_zeros(gradients: &[Option<Expr>], values: &[Expr]) -> Result<Vec<Expr>> {
    let one = |(gradient, value): (&Option<Expr>, &Expr)| {
        gradient.map_or_else(
            || Ok(value.zeros_like()),
            |gradient| gradient.reshape_like(value.checked()?),
        )
    };
    gradients.iter().zip(values).map(one).collect()
}

pub(super) fn is_inexact(spec: &Typespec) -> bool {
    spec.element().is_float() || spec.element().is_complex()
}

struct Tape {
    /// Values before this one are constants here.
    first_value: usize,
    active: Vec<bool>,
    gradients: Gradients,
}

impl Tape {
    fn is_active(&self, id: usize) -> bool {
        id.checked_sub(self.first_value).is_some_and(|at| self.active[at])
    }

    fn spread_activity(&mut self, nodes: Range<usize>) -> Result<()> {
        trace::with(|trace| {
            let graph = trace.graph();
            for node in &graph.nodes[nodes] {
                if !matches!(node.op, Op::StopGradient)
                    && node.inputs.iter().any(|&id| self.is_active(id))
                {
                    node.outputs.clone().for_each(|id| {
                        self.active[id - self.first_value] = is_inexact(&graph.specs[id])
                    });
                }
            }
            Ok(())
        })
    }

    fn accumulate(&mut self, id: usize, gradient: Option<Expr>) {
        if let Some(gradient) = gradient.filter(|_| self.is_active(id)) {
            let sum = &mut self.gradients[id - self.first_value];
            *sum = Some(sum.map_or(gradient, |sum| sum + gradient));
        }
    }

    fn step_back(&mut self, index: usize) -> Result<()> {
        let backward = trace::with(|trace| {
            let node = &trace.graph().nodes[index];
            let incoming = &self.gradients
                [node.outputs.start - self.first_value..node.outputs.end - self.first_value];
            Ok(incoming.iter().any(Option::is_some).then(|| Backward {
                node: node.clone(),
                inputs: node.inputs.iter().map(|&id| trace.expr(id)).collect(),
                wanted: node.inputs.iter().map(|&id| self.is_active(id)).collect(),
                outputs: node.outputs.clone().map(|id| trace.expr(id)).collect(),
                incoming: incoming.into(),
            }))
        })?;
        let Some(backward) = backward else { return Ok(()) };
        with_origin(backward.node.origin, || {
            let gradients = rule(&backward)?;
            backward
                .node
                .inputs
                .iter()
                .zip(gradients)
                .for_each(|(&id, gradient)| self.accumulate(id, gradient));
            Ok(())
        })
    }
}

fn rule(at: &Backward) -> Result<Gradients> {
    match &at.node.op {
        Op::Identity | Op::Convert | Op::ReducePrecision { .. } | Op::Select | Op::Clamp => {
            elementwise::other(at)
        }
        Op::Unary(kind) => elementwise::unary(*kind, at),
        Op::Binary(kind) => elementwise::binary(*kind, at),
        Op::Reshape | Op::Transpose(_) | Op::Broadcast(_) | Op::Reverse(_) | Op::Shard(_) => {
            indexing::rearrangement(at)
        }
        Op::Slice(_)
        | Op::Pad(_)
        | Op::Concatenate(_)
        | Op::DynamicSlice
        | Op::DynamicUpdate
        | Op::AllGather(_) => indexing::blocks(at),
        Op::Gather(dims) => indexing::gather(dims, at),
        Op::Scatter(dims, combine) => indexing::scatter(dims, *combine, at),
        Op::Sort(axis) => indexing::permutation(*axis, at),
        Op::TopK => indexing::permutation(at.inputs[0].rank() - 1, at),
        Op::Reduce(axes, reducer) => reductions::reduce(axes, *reducer, at),
        Op::ReduceWindow(window, reducer) => reductions::window(window, *reducer, at),
        Op::AllReduce(reducer) => reductions::all_reduce(*reducer, at),
        Op::Dot(dims) => linear::dot(dims, at),
        Op::Conv(geometry) => linear::conv(geometry, at),
        Op::Fft(kind, length) => linear::fft(*kind, *length, at),
        Op::Cholesky => linear::cholesky(at),
        Op::TriangularSolve(form) => linear::triangular_solve(*form, at),
        Op::Case => control::case(at),
        Op::Scan { carries, reverse, .. } => control::scan(*carries, *reverse, at),
        Op::Custom { arguments } => control::custom(*arguments, at),
        Op::While => invalid!(
            "it has no gradient, because its number of rounds is not known; use `scan` or `fori_loop`, or `stop_gradient`"
        ),
        Op::HostCall(call) => invalid!(
            "the host call {:?} has no gradient; wrap it in `custom_gradient`, or use `stop_gradient`",
            call.0
        ),
        Op::Bitcast => invalid!("it has no gradient; use `convert`, or `stop_gradient`"),
        Op::Constant(_)
        | Op::Iota(_)
        | Op::StopGradient
        | Op::Compare(_)
        | Op::RandomBits
        | Op::Hook(_)
        | Op::ReplicaId => {
            unreachable!("no gradient arrives at these")
        }
    }
}
