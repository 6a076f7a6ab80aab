//! Forward mode as a transformation: each value is computed together with its *tangent*, the rate
//! at which it changes.
//!
//! A gradient rule is a linear map from the gradients of the outputs to those of the inputs, and
//! the rule for tangents is the transpose of that map. The gradient of a linear map is its transpose.
//! So most operations need no second rule, and the two modes cannot disagree.

use std::collections::HashSet;

use exla_core::internal::invalid;
use exla_core::{Result, Typespec};

use super::flow::Flow;
use super::linearity::is_linear;
use super::tape::{self, Backward, Gradients, gradients_of, is_inexact, or_zeros};
use crate::Expr;
use crate::graph::{Graph, Id, Node, Op};
use crate::interpret::{Direction, Rules, all_known, interpret};
use crate::ops::optimization_barrier;
use crate::replay::{Replay, copy_node, replay};

#[derive(Clone, Copy)]
pub(super) struct Dual {
    pub value: Expr,
    /// `None` is zero, and costs nothing.
    pub tangent: Option<Expr>,
}

/// What a rule gets to see.
pub(super) struct Forward<'a> {
    pub node: &'a Node,
    pub inputs: Vec<Dual>,
    pub output_specs: &'a [Typespec],
    /// For each output, whether its tangent is needed. A loop's carry needs one if it does in any round.
    pub wanted: Vec<bool>,
    /// The node repeats work, so the hooks in its regions stay silent.
    pub muted: bool,
}

impl Dual {
    pub fn constant(value: Expr) -> Self {
        Self { value, tangent: None }
    }
}

/// Traces a graph with tangents. `inputs` are its parameters, and then its captures. Only the
/// results that are `wanted` are sure to get their tangents.
pub(super) fn run_forward(
    graph: &Graph,
    inputs: &[Dual],
    wanted: &[bool],
    muted: bool,
) -> Result<Vec<Dual>> {
    let given = graph.parameters.iter().chain(&graph.captures).zip(inputs);
    let sources = given.filter(|(_, input)| input.tangent.is_some()).map(|(&id, _)| id);
    let sinks = graph.results.iter().zip(wanted).filter(|(_, wanted)| **wanted).map(|(&id, _)| id);
    let active = Flow::of(graph, 0).between(sources.collect(), sinks.collect());
    interpret(TangentRules { graph, active, muted }, graph, inputs)
}

struct TangentRules<'a> {
    graph: &'a Graph,
    /// The values between the inputs that change and the results that are wanted.
    active: HashSet<Id>,
    muted: bool,
}

impl Rules for TangentRules<'_> {
    type Meaning = Dual;
    const DIRECTION: Direction = Direction::Forward;

    fn apply(&self, node: &Node, inputs: Vec<Option<Dual>>) -> Result<Vec<Option<Dual>>> {
        let at = Forward {
            node,
            inputs: all_known(inputs),
            output_specs: &self.graph.specs[node.outputs.clone()],
            wanted: node.outputs.clone().map(|id| self.active.contains(&id)).collect(),
            muted: self.muted || node.muted,
        };
        Ok(at.outputs()?.into_iter().map(Some).collect())
    }
}

impl Forward<'_> {
    fn outputs(&self) -> Result<Vec<Dual>> {
        let is_wanted = self.wanted.contains(&true);
        match self.node.op {
            Op::Call(_) | Op::Checkpoint | Op::Case if is_wanted => return self.through_regions(),
            Op::While if is_wanted => return self.while_loop(),
            Op::Scan { carries, reverse, .. } if is_wanted => return self.scan(carries, reverse),
            _ => {}
        }
        let outputs =
            copy_node(self.node, &values_of(&self.inputs), self.output_specs, self.muted)?;
        let mut tangents = if is_wanted { self.tangents(&outputs)? } else { Vec::new() };
        tangents.resize(outputs.len(), None);

        let mut duals = Vec::new();
        for (value, tangent) in outputs.into_iter().zip(tangents) {
            // A sum of narrow floats comes in `f32`, and with whatever names its terms had.
            let typed = tangent.map(|tangent| or_zeros(&[Some(tangent)], &[value])).transpose()?;
            duals.push(Dual { value, tangent: typed.map(|typed| typed[0]) });
        }
        Ok(duals)
    }

    /// For each output, whether it gets a tangent.
    pub fn marks(&self) -> Vec<bool> {
        let has_tangent = |(spec, wanted): (&Typespec, &bool)| *wanted && is_inexact(spec);
        self.output_specs.iter().zip(&self.wanted).map(has_tangent).collect()
    }

    fn tangents(&self, outputs: &[Expr]) -> Result<Gradients> {
        let given: Gradients = self.inputs.iter().map(|input| input.tangent).collect();
        match &self.node.op {
            Op::Bitcast => invalid!("it has no derivative; use `convert`, or `stop_gradient`"),
            // Integers are on the way only as the bits of a float, which is refused above.
            _ if given.iter().all(Option::is_none) => Ok(Vec::new()),
            Op::HostCall(call) => invalid!(
                "the host call {:?} has no derivative; wrap it in `custom_gradient`, or use `stop_gradient`",
                call.name
            ),
            Op::Barrier => Ok(optimization_barrier(given)),
            Op::Kernel(_) => {
                let results = run_forward(&self.node.regions[0], &self.inputs, &self.wanted, true)?;
                Ok(results.into_iter().map(|result| result.tangent).collect())
            }
            Op::Custom { has_rule: false, .. } => invalid!("{}", super::tape::NO_RULE),
            Op::Custom { arguments, .. } => self.custom(*arguments, outputs),
            // Linear in its first input, and the transposed rule would do more work than this.
            Op::Reshape
            | Op::Transpose(_)
            | Op::Broadcast(_)
            | Op::Reverse(_)
            | Op::Slice(_)
            | Op::DynamicSlice
            | Op::Gather(_) => self.same_on_tangents(1),
            Op::DynamicUpdate => self.same_on_tangents(2),
            Op::Concatenate(_) => self.same_on_tangents(given.len()),
            _ => self.transposed(outputs, &given, |incoming| {
                tape::rule(&Backward {
                    node: self.node.clone(),
                    inputs: values_of(&self.inputs),
                    wanted: given.iter().map(Option::is_some).collect(),
                    outputs: outputs.into(),
                    passing: self.wanted.clone(),
                    incoming,
                })
            }),
        }
    }

    /// The operation itself, with tangents in place of its first `linear` inputs.
    fn same_on_tangents(&self, linear: usize) -> Result<Gradients> {
        let mut inputs = values_of(&self.inputs);
        for (input, dual) in inputs.iter_mut().zip(&self.inputs[..linear]) {
            *input = dual.tangent.unwrap_or_else(|| dual.value.zeros_like());
        }
        Ok(vec![Some(copy_node(self.node, &inputs, self.output_specs, true)?[0])])
    }

    /// See `control::custom` for the inputs of the node.
    fn custom(&self, argument_count: usize, outputs: &[Expr]) -> Result<Gradients> {
        let rule = &self.node.regions[0];
        let operands = &self.inputs[outputs.len()..self.node.operands().len()];
        let (arguments, captured_by_function) = operands.split_at(argument_count);
        if captured_by_function.iter().any(|captured| captured.tangent.is_some()) {
            invalid!("its function captures a value that changes; pass that among the arguments");
        }
        if let Some(name) = rule.host_calls.first() {
            invalid!(
                "its rule makes the host call {name:?}, so it cannot be run forward; use `grad`"
            );
        }
        if !is_linear(rule, outputs.len()) {
            invalid!(
                "its rule is not linear in the gradient, so it cannot be run forward; use `grad`"
            );
        }
        let given: Gradients = arguments.iter().map(|argument| argument.tangent).collect();
        self.transposed(outputs, &given, |incoming| {
            let captured = values_of(&self.inputs[self.node.captures(0)]);
            let inputs =
                [values_of(arguments), outputs.into(), or_zeros(&incoming, outputs)?, captured];
            Ok(replay(rule, &inputs.concat(), Replay::Muted)?.into_iter().map(Some).collect())
        })
    }

    /// Applies the transpose of a gradient rule to the tangents of the rule's inputs.
    fn transposed(
        &self,
        outputs: &[Expr],
        tangents: &[Option<Expr>],
        rule: impl FnOnce(Gradients) -> Result<Gradients>,
    ) -> Result<Gradients> {
        let wanted = self.marks();
        if !wanted.contains(&true) {
            return Ok(Vec::new());
        }
        // The rule is linear, so any point will do.
        let zeros: Vec<_> = outputs.iter().map(|output| output.zeros_like()).collect();
        gradients_of(&zeros, &wanted, |point| {
            let incoming = point.iter().zip(&wanted).map(|(&zero, wanted)| wanted.then_some(zero));
            let mut seeds = Vec::new();
            for pair in rule(incoming.collect())?.into_iter().zip(tangents) {
                if let (Some(gradient), Some(tangent)) = pair {
                    seeds.push((gradient, Some(tangent.convert_to(gradient.element()))));
                }
            }
            Ok(seeds)
        })
    }
}

pub(super) fn values_of(duals: &[Dual]) -> Vec<Expr> {
    duals.iter().map(|dual| dual.value).collect()
}
