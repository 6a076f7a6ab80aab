//! Makes the largest and the smallest of several floats NaN if any of them is.

use std::collections::{HashMap, HashSet};

use crate::data::Scalar::Float;
use crate::data::hlo::{Id, Module};

/// The CPU plugins keep a NaN only if the first device has it. So the devices also tell each other
/// where they have one.
pub(super) fn keep_nan_among_devices(module: &mut Module) {
    let extremes = extremes(module);
    let mut last_channel = module.instructions().map(|it| it.channel).max().unwrap_or_default();
    module.edit(|editor, collective| {
        if !matches!(&*collective.opcode, "all-reduce" | "reduce-scatter") {
            return None;
        }
        let winner = *extremes.get(&collective.called[0])?;
        let mut of_marks = collective.clone();
        for operand in &mut of_marks.operands {
            let is_nan = editor.is_nan(*operand);
            let [yes, no] = [winner, 0.0].map(|mark| editor.full_like(*operand, Float(mark)));
            *operand = editor.select(is_nan, yes, no);
        }
        if of_marks.channel != 0 {
            last_channel += 1;
            of_marks.channel = last_channel;
        }
        let both = [collective.clone(), of_marks].map(|instruction| editor.add(instruction));

        let is_tuple = collective.shape.is_tuple();
        let mut results = Vec::new();
        for position in 0..collective.operands.len() {
            let [value, mark] =
                both.map(|all| if is_tuple { editor.member(all, position) } else { all });
            let [zero, nan] = [0.0, f64::NAN].map(|number| editor.full_like(value, Float(number)));
            let has_no_nan = editor.compare(mark, "EQ", zero);
            results.push(editor.select(has_no_nan, value, nan));
        }
        Some(if is_tuple {
            editor.plain("tuple", &results, collective.shape.clone())
        } else {
            results[0]
        })
    });
}

/// A reducer that is more than one operation is not handed to the library that skips NaN.
pub(super) fn keep_nan_in_reducers(module: &mut Module) {
    let extremes = extremes(module);
    let reductions =
        module.instructions().filter(|it| matches!(&*it.opcode, "reduce" | "reduce-window"));
    let reducers: HashSet<Id> = reductions.map(|reduction| reduction.called[0]).collect();
    module.edit(|editor, extreme| {
        let reducer = editor.computation;
        if !reducers.contains(&reducer)
            || !extremes.contains_key(&reducer)
            || extreme.id != editor.root
        {
            return None;
        }
        let first = extreme.operands[0];
        let extreme = editor.add(extreme.clone());
        let is_nan = editor.is_nan(first);
        Some(editor.select(is_nan, first, extreme))
    });
}

/// The computations that give the larger or the smaller of two floats, each with a number that beats 0.
fn extremes(module: &Module) -> HashMap<Id, f64> {
    let mut extremes = HashMap::new();
    for computation in &module.computations {
        let root = computation.instructions.iter().find(|it| it.id == computation.root_id);
        let of_floats = root.filter(|root| root.shape.element().is_some_and(|it| it.is_float()));
        match of_floats.map(|root| &*root.opcode) {
            Some("maximum") => extremes.insert(computation.id, 1.0),
            Some("minimum") => extremes.insert(computation.id, -1.0),
            _ => None,
        };
    }
    extremes
}
