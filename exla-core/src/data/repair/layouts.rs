//! Makes all that the host reads or writes row-major, the only order in which exla holds tensors.

use crate::data::hlo::{Editor, Id, Instruction, Module, Shape};
use crate::data::writer::HOOK_TARGET;

/// The CPU plugin would take row-major data for an argument with another layout, without complaint.
pub(super) fn make_interface_row_major(module: &mut Module) {
    if let Some(interface) = &mut module.shape {
        interface.parameters.iter_mut().for_each(Shape::make_row_major);
        interface.result.make_row_major();
    }
}

/// A handler is not told the layout of its tensors. Left free, XLA passes a matrix in whichever
/// order suits the operation before it.
pub(super) fn make_hook_row_major(editor: &mut Editor, call: &mut Instruction) -> Option<Id> {
    if call.custom_call_target == HOOK_TARGET {
        call.has_fixed_layouts = true;
        call.operand_shapes = call.operands.iter().map(|&id| editor.shape(id)).collect();
        call.operand_shapes.iter_mut().for_each(Shape::make_row_major);
        call.shape.make_row_major();
    }
    None
}
