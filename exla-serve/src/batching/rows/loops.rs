//! Recognizes a loop as `vmap` writes it: it goes on while any row does, and leaves the others alone.

use std::collections::HashMap;

use exla_core::Scalar;
use exla_core::internal::hlo::{Computation, Id, Instruction};

type Values<'a> = HashMap<Id, &'a Instruction>;

/// `any` is the one operation in the condition that looks at several rows.
pub(super) fn freezes_finished_rows(
    body: &Computation,
    condition: &Computation,
    any: &Instruction,
) -> bool {
    let [in_body, in_condition] = [body, condition].map(Computation::by_id);
    let is_root = any.id == condition.root_id && any.opcode == "reduce";
    if !is_root || in_condition[&any.operands[1]].scalar() != Some(Scalar::Bool(false)) {
        return false;
    }
    let mask = Mask { in_body: &in_body, in_condition: &in_condition, goes_on: any.operands[0] };
    let next_state = in_body[&body.root_id];
    let is_frozen = |(position, &next): (usize, &Id)| {
        let is_old = |value: Id| position_in_state(&in_body, value) == Some(position);
        let is_the_mask = position_in_state(&in_condition, mask.goes_on) == Some(position);
        match (&*in_body[&next].opcode, &in_body[&next].operands[..]) {
            ("select", &[runs, _, otherwise]) if is_old(otherwise) => mask.is_implied_by(runs),
            _ => is_old(next) || is_the_mask,
        }
    };
    next_state.opcode == "tuple" && next_state.operands.iter().enumerate().all(is_frozen)
}

/// The rows that go on, as the condition computes them.
struct Mask<'a> {
    in_body: &'a Values<'a>,
    in_condition: &'a Values<'a>,
    goes_on: Id,
}

impl Mask<'_> {
    fn is_implied_by(&self, of_body: Id) -> bool {
        let value = self.in_body[&of_body];
        let narrows = matches!(&*value.opcode, "and" | "broadcast" | "reshape");
        self.are_same(of_body, self.goes_on, 0)
            || narrows && value.operands.iter().any(|&operand| self.is_implied_by(operand))
    }

    /// Whether both compute the same from the state. Large conditions are left in doubt.
    fn are_same(&self, of_body: Id, of_condition: Id, depth: usize) -> bool {
        const DEEPEST: usize = 12;
        let [ours, theirs] = [self.in_body[&of_body], self.in_condition[&of_condition]];
        let mut operands = ours.operands.iter().zip(&theirs.operands);
        depth < DEEPEST
            && ours.does_the_same_as(theirs)
            && operands.all(|(&ours, &theirs)| self.are_same(ours, theirs, depth + 1))
    }
}

fn position_in_state(values: &Values<'_>, value: Id) -> Option<usize> {
    let value = values[&value];
    let is_of_state =
        value.opcode == "get-tuple-element" && values[&value.operands[0]].opcode == "parameter";
    is_of_state.then_some(value.tuple_index as usize)
}
