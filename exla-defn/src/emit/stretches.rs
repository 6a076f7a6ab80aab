//! Cuts a long run of calls to the host into stretches that XLA's CPU runtime schedules apart.
//!
//! It joins every pair of such calls in one block by an edge, and then removes the redundant edges
//! one by one, which takes time by the cube of their number. A branch is a block of its own. So each
//! stretch becomes the first of two branches, chosen by an index that XLA cannot see through.

use exla_core::internal::{Type, Value};
use exla_core::{Result, Typespec};

use super::emitter::{Action, Emitter};
use super::frame::Frame;
use super::lazy::LazyArguments;
use crate::graph::{Graph, Id, Op};
use crate::plan::{Plan, PlannedNode};

/// A block with no more calls than this is left whole, since values are copied out of a branch.
const FEW_CALLS: usize = 512;
const CALLS_IN_A_STRETCH: usize = 128;

pub(super) struct Stretch<'a> {
    actions: &'a [Action<'a>],
    /// What it computes or fetches, as far as that is used after it.
    results: Vec<Id>,
}

/// All the actions in stretches, or nothing if they make few calls.
pub(super) fn cut<'a>(
    graph: &Graph,
    plan: &Plan,
    actions: &'a [Action<'a>],
) -> Option<Vec<Stretch<'a>>> {
    let calls_by = |action: &Action<'_>| match action {
        Action::Fetch(_) => 1,
        Action::Compute(planned) => calls_of(graph, planned),
    };
    if actions.iter().map(calls_by).sum::<usize>() <= FEW_CALLS {
        return None;
    }
    let last_use = last_uses(graph, plan, actions);

    let mut stretches = Vec::new();
    let mut made = Vec::new();
    let mut calls = 0;
    let mut start = 0;
    for (position, action) in actions.iter().enumerate() {
        match action {
            Action::Fetch(argument) => made.push(*argument),
            Action::Compute(planned) => made.extend(graph.nodes[planned.index].outputs.clone()),
        }
        calls += calls_by(action);

        let end = position + 1;
        if calls >= CALLS_IN_A_STRETCH || end == actions.len() {
            let results = made.drain(..).filter(|&id| last_use[id] >= end).collect();
            stretches.push(Stretch { actions: &actions[start..end], results });
            start = end;
            calls = 0;
        }
    }
    Some(stretches)
}

/// For each value, the position of the last action that needs it.
fn last_uses(graph: &Graph, plan: &Plan, actions: &[Action<'_>]) -> Vec<usize> {
    let mut last_use = vec![0; graph.specs.len()];
    for (position, action) in actions.iter().enumerate() {
        if let Action::Compute(planned) = action {
            for id in plan.needed_inputs(&graph.nodes[planned.index]) {
                last_use[id] = position;
            }
        }
    }
    for &id in &graph.results {
        last_use[id] = usize::MAX;
    }
    last_use
}

fn calls_in(graph: &Graph, plan: &Plan) -> usize {
    plan.nodes.iter().map(|planned| calls_of(graph, planned)).sum()
}

fn calls_of(graph: &Graph, planned: &PlannedNode) -> usize {
    let node = &graph.nodes[planned.index];
    match node.op {
        // XLA puts a subroutine's operations into the block that calls it.
        Op::Call(_) | Op::Checkpoint | Op::ShardMap(_) => {
            calls_in(&node.regions[0], &planned.regions[0])
        }
        // Many of these make one call, which must not be cut.
        _ if node.op.is_message() => 0,
        _ => usize::from(planned.has_effects),
    }
}

impl Emitter<'_> {
    pub(super) fn stretch(
        &mut self,
        frame: &mut Frame<'_>,
        plan: &Plan,
        lazy: &mut LazyArguments,
        stretch: Stretch<'_>,
    ) -> Result<()> {
        let specs = &frame.graph.specs;
        if stretch.actions.iter().any(|action| matches!(action, Action::Fetch(_))) {
            lazy.token.get_or_insert_with(|| self.writer.new_token());
        }
        let tokens_before: Vec<_> = frame.token.iter().chain(&lazy.token).cloned().collect();
        let types = stretch.results.iter().map(|&id| Type::from(&specs[id]));
        let types = types.chain(tokens_before.iter().map(Value::kind));
        let index = Typespec::scalar::<i32>();
        let zero = self.writer.zeros(&index);
        let hidden_zero = self.writer.simple("stablehlo.optimization_barrier", &[zero], "", &index);

        let operation = self.writer.begin("stablehlo.case", &[hidden_zero], types);
        self.in_a_row(frame, plan, lazy, stretch.actions)?;
        let mut results = frame.values(&stretch.results);
        results.extend(frame.token.iter().chain(&lazy.token).cloned());
        self.writer.region_results(&results);

        self.writer.next_region();
        let mut never: Vec<_> =
            stretch.results.iter().map(|&id| self.writer.zeros(&specs[id])).collect();
        never.extend(tokens_before);
        self.writer.region_results(&never);

        let mut results = self.writer.end(operation, "");
        for token in lazy.token.iter_mut().chain(&mut frame.token) {
            *token = results.pop().expect("the tokens are the last results");
        }
        frame.bind(stretch.results, results);
        // It lies inside the branch. The token keeps the next fetch behind all of that.
        lazy.anchor = None;
        Ok(())
    }
}
