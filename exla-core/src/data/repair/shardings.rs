//! Drops the sharding constraints around an update that only repeat how an argument is divided.
//!
//! The partitioner makes a copy of each, which only XLA's simplifier would take out. A stream would
//! then copy its whole accumulator in every step.

use std::collections::HashSet;

use crate::data::hlo::{Editor, Id, Instruction, Module};

pub(super) fn drop_repeated(module: &mut Module) {
    let entry = module.entry_id;
    let written: HashSet<_> =
        module.instructions().filter(|it| is_update(it)).map(|it| it.operands[0]).collect();
    let mut dropped_from = HashSet::new();
    module.edit(|editor, constraint| {
        let &value = constraint.operands.first()?;
        let is_repeated = match &*constraint.custom_call_target {
            "Sharding" if written.contains(&constraint.id) || is_update(editor.get(value)) => {
                let source = before_updates(editor, value);
                source.opcode == "parameter" && source.sharding == constraint.sharding
            }
            // Those of the entry say how the results are handed out.
            "xla.sdy.FuncResultSharding" => {
                editor.computation != entry && dropped_from.contains(&value)
            }
            _ => false,
        };
        dropped_from.extend(is_repeated.then_some(value));
        is_repeated.then_some(value)
    });
}

fn is_update(instruction: &Instruction) -> bool {
    matches!(&*instruction.opcode, "dynamic-update-slice" | "scatter")
}

fn before_updates(editor: &Editor, value: Id) -> &Instruction {
    let mut source = editor.get(value);
    while is_update(source) {
        source = editor.get(source.operands[0]);
    }
    source
}
