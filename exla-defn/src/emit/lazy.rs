//! Writes the transfers through which a running program fetches its lazy arguments.

use exla_core::internal::{Site, Transfer, Value};
use exla_core::{Delivery, Parameter, Result};

use super::emitter::{Action, Emitter};
use super::frame::Frame;
use crate::graph::{Graph, Id, Node, Op};
use crate::plan::Plan;

/// The planned nodes, with each lazy argument fetched just before its first use.
pub(super) fn actions<'p>(
    graph: &Graph,
    plan: &'p Plan,
    parameters: &[Parameter],
) -> Vec<Action<'p>> {
    let mut pending: Vec<_> = parameters.iter().map(|it| it.delivery == Delivery::Lazy).collect();
    let mut is_first_use = |id: &Id| pending.get_mut(*id).is_some_and(std::mem::take);
    let mut actions = Vec::new();
    for planned in &plan.nodes {
        let inputs = plan.needed_inputs(&graph.nodes[planned.index]);
        actions.extend(inputs.filter(&mut is_first_use).map(Action::Fetch));
        actions.push(Action::Compute(planned));
    }
    actions.extend(graph.results.iter().copied().filter(is_first_use).map(Action::Fetch));
    actions
}

/// Keeps the fetches of one graph in order, and behind the work on the arguments before them.
pub(super) struct LazyArguments {
    pub token: Option<Value>,
    /// For each value, whether it was computed from a lazy argument.
    derived: Vec<bool>,
    /// The latest of those. A fetch takes it as an operand, so that it cannot run ahead of the work
    /// on the arguments before it, and their memory can be reused.
    pub anchor: Option<Id>,
}

impl LazyArguments {
    pub fn new(graph: &Graph) -> Self {
        Self { token: None, derived: vec![false; graph.specs.len()], anchor: None }
    }

    pub fn fetch(
        &mut self,
        emitter: &mut Emitter<'_>,
        frame: &mut Frame<'_>,
        id: Id,
    ) -> Result<()> {
        let token = self.token.get_or_insert_with(|| emitter.writer.new_token());
        let transfer = Transfer {
            flag: emitter.flags.add(Site::Argument(id))?,
            label: "argument",
            operands: &frame.values(self.anchor.as_slice()),
            results: &frame.graph.specs[id..=id],
            in_place: 0,
        };
        let fetched = emitter.writer.transfer(transfer, token);
        frame.bind([id], fetched);
        self.derived[id] = true;
        Ok(())
    }

    /// Call this for each node that has been written.
    pub fn note(&mut self, node: &Node) {
        if node.inputs.iter().any(|&id| self.derived[id]) {
            self.derived[node.outputs.clone()].fill(true);
            // An operand must exist in memory, which these otherwise need not.
            let is_view = matches!(
                node.op,
                Op::Broadcast(_)
                    | Op::Reshape
                    | Op::Transpose(_)
                    | Op::Convert
                    | Op::Identity
                    | Op::Scan { .. }
            );
            if !is_view && !node.outputs.is_empty() {
                self.anchor = Some(node.outputs.start);
            }
        }
    }
}
