//! Finds the loops that count by one between two constants, as `scan` and `fori_loop` do.

use std::collections::HashMap;

use super::{Computation, Id, Instruction, Module};

type Values<'a> = HashMap<Id, &'a Instruction>;

/// The member of a loop's state that counts its rounds.
pub struct Counter {
    /// In the state.
    pub position: usize,
    /// Its value in the first round.
    pub first: i128,
    /// How many there are.
    pub rounds: usize,
}

impl Counter {
    /// `neighbours` are the instructions of the loop's own computation.
    pub fn of(
        the_loop: &Instruction,
        neighbours: &Values<'_>,
        computations: &HashMap<Id, &Computation>,
    ) -> Option<Self> {
        let [body, condition] = the_loop.called[..] else { return None };
        let (position, end) = counter_of(computations[&condition])?;
        let first = member(neighbours, neighbours[&the_loop.operands[0]], position)?.integer()?;
        let is_counted = (0..=end).contains(&first) && adds_one(computations[&body], position);
        is_counted.then(|| Self {
            position: position as usize,
            first,
            rounds: (end - first) as usize,
        })
    }
}

impl Module {
    /// The conditions of all other loops, whose number of rounds is not plain to see.
    pub fn uncounted_conditions(&self) -> Vec<Id> {
        let computations = self.by_id();
        let mut conditions = Vec::new();
        for caller in &self.computations {
            let values = caller.by_id();
            let loops = caller.instructions.iter().filter(|it| it.opcode == "while");
            let uncounted = loops.filter(|it| Counter::of(it, &values, &computations).is_none());
            conditions.extend(uncounted.filter_map(|it| it.called.get(1)));
        }
        conditions
    }
}

/// For a condition `state[position] < limit`, or with `<=`: that position, and its value at the end.
fn counter_of(condition: &Computation) -> Option<(i64, i128)> {
    let values = condition.by_id();
    let root = values[&condition.root_id];
    let [counter, limit] = root.operands[..] else { return None };
    let limit = values[&limit];
    // A narrower counter may wrap around, and XLA counts in 32 bits.
    let is_wide = limit.shape.element()?.size() >= 4;
    let limit = limit.integer().filter(|&limit| is_wide && limit < i32::MAX.into())?;
    let position = position_in_state(&values, counter)?;
    let end = limit + i128::from(root.direction == "LE");
    matches!(&*root.direction, "LT" | "LE").then_some((position, end))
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
