//! XLA takes gathers, scatters and products apart into transposes, and its code generator crashes
//! on that of a scalar. So their scalars become tensors of one element.

use crate::data::hlo::{Editor, Id, Instruction};

pub(super) fn give_an_axis(editor: &mut Editor, instruction: &mut Instruction) -> Option<Id> {
    match &*instruction.opcode {
        "gather" => gather(editor, instruction),
        "scatter" => scatter(editor, instruction),
        "dot" => product(editor, instruction),
        _ => None,
    }
}

fn gather(editor: &mut Editor, gather: &Instruction) -> Option<Id> {
    is_scalar(&gather.shape.dims)?;
    let mut wider = gather.clone();
    wider.operands[1] = list_of_one_start(editor, gather.operands[1]);
    wider.gather.as_mut()?.index_vector = 1;
    wider.shape = gather.shape.resized(&[1]);
    let list = editor.add(wider);
    Some(editor.reshape(list, &[]))
}

fn scatter(editor: &mut Editor, scatter: &mut Instruction) -> Option<Id> {
    let count = scatter.operands.len() / 2;
    is_scalar(&editor.shape(scatter.operands[count + 1]).dims)?;
    scatter.scatter.as_mut()?.index_vector = 1;
    scatter.operands[count] = list_of_one_start(editor, scatter.operands[count]);
    for update in &mut scatter.operands[count + 1..] {
        *update = editor.reshape(*update, &[1]);
    }
    None
}

/// With a scalar on one side, nothing is summed: the result has the axes of the other side.
fn product(editor: &mut Editor, product: &Instruction) -> Option<Id> {
    let mut wider = product.clone();
    let mut dims = Vec::new();
    for operand in &mut wider.operands {
        if editor.shape(*operand).dims.is_empty() {
            *operand = editor.reshape(*operand, &[1]);
        }
        dims.extend(editor.shape(*operand).dims);
    }
    if wider.operands == product.operands {
        return None;
    }
    wider.shape = product.shape.resized(&dims);
    let result = editor.add(wider);
    Some(editor.reshape(result, &product.shape.dims))
}

fn list_of_one_start(editor: &mut Editor, start: Id) -> Id {
    editor.reshape(start, &[1, editor.shape(start).count()])
}

fn is_scalar(dims: &[i64]) -> Option<()> {
    dims.is_empty().then_some(())
}
