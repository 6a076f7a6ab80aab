//! The few simplifications that speed needs, since XLA's own simplifier is off. Each gives the same
//! bits for every input, NaN, infinities and signed zeros included.

use crate::data::hlo::{Editor, Id, Instruction};

pub(super) fn exactly(editor: &mut Editor, instruction: &mut Instruction) -> Option<Id> {
    let _ = (editor, instruction);
    None
}
