//! Keeps XLA from counting the rounds of a loop, unless it plainly counts by one.
//!
//! It takes the loop from 0 to 1 by 2 for one of no rounds, and that from -5 to 0 by 2 for one of two.

use std::collections::HashSet;

use crate::data::Scalar;
use crate::data::hlo::Module;

/// A barrier around the condition would not do: one of the counts is made after barriers are gone.
pub(super) fn hide_conditions(module: &mut Module) {
    let conditions = HashSet::<_>::from_iter(module.uncounted_conditions());
    module.edit(|editor, answer| {
        if !conditions.contains(&editor.computation) || answer.id != editor.root {
            return None;
        }
        // An answer that the host gave, or that the loop carries, shows no counter.
        let source = answer.operands.first().filter(|_| answer.opcode == "get-tuple-element");
        let source = source.map_or(&answer.opcode, |&tuple| &editor.get(tuple).opcode);
        if matches!(&**source, "custom-call" | "parameter") {
            return None;
        }
        let answer = editor.add(answer.clone());
        let yes = editor.full_like(answer, Scalar::Bool(true));
        let hidden_yes = editor.hidden(yes);
        Some(editor.elementwise("and", &[answer, hidden_yes]))
    });
}
