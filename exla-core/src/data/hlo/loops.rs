//! Finds the loops that count by one between two constants, as `scan` and `fori_loop` do.

use std::collections::HashMap;

use super::{Computation, Id, Instruction, Module};

type Values<'a> = HashMap<Id, &'a Instruction>;

impl Module {
    /// The conditions of all other loops, whose number of rounds is not plain to see.
    pub fn uncounted_conditions(&self) -> Vec<Id> {
        let computations = self.by_id();
        let mut conditions = Vec::new();
        for caller in &self.computations {
            let values = caller.by_id();
            for the_loop in caller.instructions.iter().filter(|it| it.opcode == "while") {
                let [body, condition] = the_loop.called[..] else { continue };
                let first_state = values[&the_loop.operands[0]];
                let counter = counter_of(computations[&condition]);
                let is_counted = counter.is_some_and(|(position, limit)| {
                    let first =
                        member(&values, first_state, position).and_then(Instruction::integer);
                    first.is_some_and(|first| (0..=limit).contains(&first))
                        && adds_one(computations[&body], position)
                });
                if !is_counted {
                    conditions.push(condition);
                }
            }
        }
        conditions
    }
}

/// For a condition `state[position] < limit`, or with `<=`: that position, and the limit.
fn counter_of(condition: &Computation) -> Option<(i64, i128)> {
    let values = condition.by_id();
    let root = values[&condition.root_id];
    let [counter, limit] = root.operands[..] else { return None };
    let limit = values[&limit];
    // A narrower counter may wrap around, and XLA counts in 32 bits.
    let is_wide = limit.shape.element()?.size() >= 4;
    let limit = limit.integer().filter(|&limit| is_wide && limit < i32::MAX.into())?;
    let position = position_in_state(&values, counter)?;
    matches!(&*root.direction, "LT" | "LE").then_some((position, limit))
}

fn adds_one(body: &Computation, position: i64) -> bool {
    let values = body.by_id();
    let Some(next) = member(&values, values[&body.root_id], position) else { return false };
    let [counter, step] = next.operands[..] else { return false };
    next.opcode == "add"
        && position_in_state(&values, counter) == Some(position)
        && values[&step].integer() == Some(1)
}

fn member<'a>(values: &Values<'a>, tuple: &Instruction, position: i64) -> Option<&'a Instruction> {
    let member = tuple.operands.get(position as usize).filter(|_| tuple.opcode == "tuple")?;
    Some(values[member])
}

fn position_in_state(values: &Values<'_>, value: Id) -> Option<i64> {
    let value = values[&value];
    let is_of_state =
        value.opcode == "get-tuple-element" && values[&value.operands[0]].opcode == "parameter";
    is_of_state.then_some(value.tuple_index)
}
