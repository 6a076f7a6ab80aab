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

pub(super) fn in_custom_call(editor: &mut Editor, call: &mut Instruction) -> Option<Id> {
    match &*call.custom_call_target {
        // Only XLA's simplifier would take this out before the code generator fails on it.
        "LayoutConstraint" => return call.operands.first().copied(),
        HOOK_TARGET => make_hook_row_major(editor, call),
        _ => {}
    }
    None
}

/// A handler is not told the layout of its tensors. Left free, XLA passes a matrix in whichever
/// order suits the operation before it.
fn make_hook_row_major(editor: &Editor, call: &mut Instruction) {
    call.has_fixed_layouts = true;
    call.operand_shapes = call.operands.iter().map(|&id| editor.shape(id)).collect();
    call.operand_shapes.iter_mut().for_each(Shape::make_row_major);
    call.shape.make_row_major();
}
