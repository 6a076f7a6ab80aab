//! Loops and branches. A loop that counts becomes a scan, which has a gradient.

use exla_core::internal::hlo::{Computation, Counter, Id};
use exla_core::{ElementType, Result};

use super::computation::{Importer, Site, Value};
use super::stacks::scan_of;
use crate::Expr;
use crate::graph::Op;
use crate::trace::{push_node, region};

impl Importer<'_> {
    pub(super) fn loop_at(&self, site: &Site<'_>) -> Result<Vec<Expr>> {
        let [body, condition] = site.instruction.called[..] else {
            unreachable!("a loop calls two")
        };
        let shape = &site.instruction.shape;
        let first = site.tensors();
        // HLO carries all that a loop uses. What never changes is better captured.
        let is_flat = shape.is_tuple() && shape.tuple.iter().all(|member| !member.is_tuple());
        let changes = |&place: &usize| !is_flat || !is_passed_on(self.computations[&body], place);
        let carried = Vec::from_iter((0..first.len()).filter(changes));
        let with_carries = |carries: &[Expr]| {
            let mut state = first.clone();
            carried.iter().zip(carries).for_each(|(&place, &carry)| state[place] = carry);
            state
        };
        let run = |computation: Id, carries: Vec<Expr>| {
            let state = Value::shaped(shape, &mut with_carries(&carries).into_iter());
            Ok(self.run(computation, vec![state])?.leaves())
        };
        let carries_in =
            |state: Vec<Expr>| Vec::from_iter(carried.iter().map(|&place| state[place]));

        let carries = carries_in(first.clone());
        let specs = Vec::from_iter(carries.iter().map(|carry| carry.spec()));
        let body = region(&specs, |carries| run(body, carries).map(carries_in))?;
        let condition = region(&specs, |carries| run(condition, carries))?;
        let counter = Counter::of(site.instruction, site.neighbours, &self.computations);
        let last = match counter.filter(|_| is_flat && !condition.graph.calls_host()) {
            Some(Counter { position, first, rounds }) => {
                let counter = carried.partition_point(|&place| place < position);
                scan_of(&body, &carries, counter, first, rounds)?
            }
            None => push_node(Op::While, &carries, [condition, body], specs)?.into_vec(),
        };
        Ok(with_carries(&last))
    }

    pub(super) fn branches_at(&self, site: &Site<'_>) -> Result<Vec<Expr>> {
        let choice = site.tensors()[0];
        // With a `pred`, the first branch is for true.
        let index =
            if choice.element() == ElementType::Pred { (!choice).convert::<i32>() } else { choice };
        let mut branches = Vec::new();
        for (&branch, operand) in site.instruction.called.iter().zip(&site.operands[1..]) {
            branches.push(region(&[], |_| Ok(self.run(branch, vec![operand.clone()])?.leaves()))?);
        }
        Ok(push_node(Op::Case, &[index], branches, site.specs()?)?.into_vec())
    }
}

/// Whether a loop's body gives this member of the state as it got it.
fn is_passed_on(body: &Computation, place: usize) -> bool {
    let find = |id: Id| body.instructions.iter().rfind(|it| it.id == id);
    let root = find(body.root_id).filter(|root| root.opcode == "tuple");
    root.and_then(|root| find(root.operands[place])).is_some_and(|member| {
        member.opcode == "get-tuple-element"
            && member.tuple_index == place as i64
            && find(member.operands[0]).is_some_and(|state| state.opcode == "parameter")
    })
}
