//! Gradients as a transformation: the interpreter walks a stretch of the open graph backward, and
//! each node's rule turns the gradients of its outputs into those of its inputs.
//!
//! For complex numbers the convention is JAX's: a holomorphic function multiplies the gradient by
//! its derivative, without conjugating.

use std::collections::HashSet;

use exla_core::internal::invalid;
use exla_core::{Result, Typespec};

use super::flow::Flow;
use super::{control, devices, elementwise, indexing, linear, reductions, scan};
use crate::Expr;
use crate::graph::{Id, Node, Op};
use crate::interpret::{Direction, Interpreter, Rules};
use crate::ops::optimization_barrier;
use crate::replay::{Replay, replay};
use crate::trace::{self, Trace, ignoring_names, push};

/// A gradient for each of some values. `None` is zero, and costs nothing. One that is on its way
/// into a sum may be in `f32` though its value is narrower.
pub(super) type Gradients = Vec<Option<Expr>>;

/// What a rule gets to see.
pub(super) struct Backward {
    pub node: Node,
    pub inputs: Vec<Expr>,
    /// For each input, whether it is on the gradient's path.
    pub wanted: Vec<bool>,
    pub outputs: Vec<Expr>,
    /// The same for each output. A loop's carry is on the path if it is so in any round.
    pub passing: Vec<bool>,
    pub incoming: Gradients,
}

impl Backward {
    /// The gradient of the first output, where that is the only one that can have any.
    pub fn gradient(&self) -> Expr {
        self.incoming[0].expect("a rule is applied only where a gradient arrives")
    }

    /// Calls `rule` with the position of each input that wants a gradient.
    pub fn each(&self, mut rule: impl FnMut(usize) -> Result<Expr>) -> Result<Gradients> {
        let mut gradients = Vec::new();
        for (input, &wanted) in self.wanted.iter().enumerate() {
            gradients.push(if wanted { Some(rule(input)?) } else { None });
        }
        Ok(gradients)
    }

    /// The gradients of another way to compute the same outputs from the same inputs.
    pub fn by_way_of(
        &self,
        equivalent: impl FnOnce(&[Expr]) -> Result<Vec<Expr>>,
    ) -> Result<Gradients> {
        gradients_of(&self.inputs, &self.wanted, |inputs| {
            Ok(equivalent(inputs)?.into_iter().zip(self.incoming.clone()).collect())
        })
    }
}

/// Traces `function`, which gives outputs with their gradients, and returns those of `inputs`.
pub(super) fn gradients_of_floats(
    inputs: &[Expr],
    function: impl FnOnce(&[Expr]) -> Result<Vec<(Expr, Option<Expr>)>>,
) -> Result<Gradients> {
    let wanted: Vec<bool> = inputs.iter().map(|input| is_inexact(&input.spec())).collect();
    gradients_of(inputs, &wanted, function)
}

/// Like [`gradients_of_floats`], for the inputs that are `wanted`.
pub(super) fn gradients_of(
    inputs: &[Expr],
    wanted: &[bool],
    function: impl FnOnce(&[Expr]) -> Result<Vec<(Expr, Option<Expr>)>>,
) -> Result<Gradients> {
    // Fresh identities, so that the same value, captured by the function, counts as a constant.
    let marked = inputs
        .iter()
        .map(|&input| push(Op::Identity, &[input], input.checked()?))
        .collect::<Result<Vec<_>>>()?;
    let first_node = trace::with(|trace| Ok(trace.graph().nodes.len()))?;
    let seeds = function(&marked)?;

    let mut known = Vec::new();
    for (output, seed) in seeds {
        if let Some(seed) = seed {
            known.push((trace::with(|trace| trace.local(output))?, seed));
        }
    }
    let sources = marked.iter().zip(wanted).filter(|(_, wanted)| **wanted);
    let sources = sources.map(|(input, _)| input.id).collect();
    let sinks = known.iter().map(|(output, _)| *output).collect();
    let (nodes, active) = trace::with(|trace| {
        let graph = trace.graph();
        // A copy, because the rules will add to that graph.
        let nodes = graph.nodes[first_node..].to_vec();
        Ok((nodes, Flow::of(graph, first_node).between(sources, sinks)))
    })?;

    let rules = GradientRules { active };
    known.retain(|(output, seed)| rules.takes(*output, *seed));
    let mut interpreter = Interpreter::new(rules);
    ignoring_names(|| {
        for (output, seed) in known {
            interpreter.assign(output, seed);
        }
        interpreter.run(&nodes)
    })?;
    Ok(marked.iter().map(|input| interpreter.meaning(input.id)).collect())
}

/// Gradients with the typespecs of their values, and zeros for those that have none.
pub(super) fn or_zeros(gradients: &[Option<Expr>], values: &[Expr]) -> Result<Vec<Expr>> {
    let mut filled = Vec::new();
    for (gradient, value) in gradients.iter().zip(values) {
        filled.push(match gradient {
            Some(gradient) => {
                gradient.convert_to(value.element()).reshape_like(value.checked()?)?
            }
            None => value.zeros_like(),
        });
    }
    Ok(filled)
}

pub(super) fn is_inexact(spec: &Typespec) -> bool {
    spec.element().is_float() || spec.element().is_complex()
}

struct GradientRules {
    /// The values on the gradient's path. Integers are among them if they hold the bits of a float.
    active: HashSet<Id>,
}

impl Rules for GradientRules {
    type Meaning = Expr;
    const DIRECTION: Direction = Direction::Backward;

    fn apply(&self, node: &Node, incoming: Gradients) -> Result<Gradients> {
        if incoming.iter().all(Option::is_none) {
            return Ok(Vec::new());
        }
        let mut at = trace::with(|trace| Ok(self.describe(trace, node, incoming)))?;
        for (gradient, output) in at.incoming.iter_mut().zip(&at.outputs) {
            *gradient = gradient.map(|sum| sum.convert_to(output.element()));
        }
        let mut gradients = rule(&at)?;
        for (gradient, &input) in gradients.iter_mut().zip(&node.inputs) {
            *gradient = gradient.filter(|gradient| self.takes(input, *gradient));
        }
        Ok(gradients)
    }

    /// A value may have thousands of uses, so a narrow float's gradients are added in `f32`.
    fn merge(&self, earlier: Expr, later: Expr) -> Expr {
        earlier.to_wide() + later.to_wide()
    }
}

impl GradientRules {
    fn takes(&self, value: Id, gradient: Expr) -> bool {
        self.active.contains(&value) && is_inexact(&gradient.spec())
    }

    fn describe(&self, trace: &Trace, node: &Node, incoming: Gradients) -> Backward {
        // These have to go on following a float's bits inside their regions.
        let takes_bits = matches!(
            node.op,
            Op::Call(_)
                | Op::Checkpoint
                | Op::Case
                | Op::Scan { .. }
                | Op::Kernel(_)
                | Op::ShardMap(_)
        );
        let is_wanted = |value: Id| {
            self.active.contains(&value) && (takes_bits || is_inexact(&trace.graph().specs[value]))
        };
        Backward {
            node: node.clone(),
            inputs: node.inputs.iter().map(|&value| trace.expr(value)).collect(),
            wanted: node.inputs.iter().copied().map(is_wanted).collect(),
            outputs: node.outputs.clone().map(|value| trace.expr(value)).collect(),
            passing: node.outputs.clone().map(is_wanted).collect(),
            incoming,
        }
    }
}

pub(super) fn rule(at: &Backward) -> Result<Gradients> {
    match &at.node.op {
        Op::Identity | Op::Convert | Op::ReducePrecision { .. } | Op::Select | Op::Clamp => {
            elementwise::other(at)
        }
        Op::Unary(kind) => elementwise::unary(*kind, at),
        Op::Binary(kind) => elementwise::binary(*kind, at),
        Op::Reshape | Op::Transpose(_) | Op::Broadcast(_) | Op::Reverse(_) | Op::Shard(_) => {
            indexing::rearrangement(at)
        }
        Op::Slice(_) | Op::Pad(_) | Op::Concatenate(_) | Op::DynamicSlice | Op::DynamicUpdate => {
            indexing::blocks(at)
        }
        Op::Gather(dims) => indexing::gather(dims, at),
        Op::Scatter(dims, combine) => indexing::scatter(dims, *combine, at),
        Op::Sort(axis) => indexing::permutation(*axis, at),
        Op::TopK => indexing::permutation(at.inputs[0].rank() - 1, at),
        Op::Reduce(axes, reducer) => reductions::reduce(axes, *reducer, at),
        Op::ReduceWindow(window, reducer) => reductions::window(window, *reducer, at),
        Op::Collective(kind, group) => devices::collective(kind, group, at),
        Op::ShardMap(division) => devices::shard_map(division, at),
        Op::Dot(dims, precision) => linear::dot(dims, *precision, at),
        Op::Conv(geometry, precision) => linear::conv(geometry, *precision, at),
        Op::Kernel(_) => at.by_way_of(|inputs| replay(&at.node.regions[0], inputs, Replay::Muted)),
        Op::KernelForRow(_) => unreachable!("no gradient is taken of a pool's step"),
        Op::Barrier => Ok(optimization_barrier(at.incoming.clone())),
        Op::Fft(kind, length) => linear::fft(*kind, *length, at),
        Op::Cholesky => linear::cholesky(at),
        Op::TriangularSolve(form) => linear::triangular_solve(*form, at),
        Op::Call(name) => control::call(name, at),
        Op::Checkpoint => control::checkpoint(at),
        Op::Case => control::case(at),
        Op::Scan { carries, reverse, .. } => scan::gradients(*carries, *reverse, at),
        Op::Custom { has_rule: false, .. } => invalid!("{NO_RULE}"),
        Op::Custom { arguments, .. } => control::custom(*arguments, at),
        Op::While => invalid!(
            "it has no gradient, because its number of rounds is not known; use `scan` or `fori_loop`, or `stop_gradient`"
        ),
        Op::HostCall(call) => invalid!(
            "the host call {:?} has no gradient; wrap it in `custom_gradient`, or use `stop_gradient`",
            call.name
        ),
        Op::Bitcast => invalid!("it has no gradient; use `convert`, or `stop_gradient`"),
        Op::Constant(_)
        | Op::Iota(_)
        | Op::StopGradient
        | Op::Compare(_)
        | Op::RandomBits
        | Op::Check(_)
        | Op::Hook(_) => {
            unreachable!("no gradient arrives at these")
        }
    }
}

pub(super) const NO_RULE: &str = "it has a rule of its own for this derivative, which the export lacks or tracing cannot take; use `stop_gradient`";
