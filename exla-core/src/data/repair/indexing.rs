//! Reads and writes at computed places.

use crate::data::ElementType::{S64, U64};
use crate::data::Scalar::Int;
use crate::data::hlo::{Editor, Id, Instruction, Shape};

/// XLA should move a block's start into range itself. It forgets to where it splits the operation
/// over devices, and takes some unsigned starts for signed.
pub(super) fn clamp_starts(editor: &mut Editor, access: &mut Instruction) -> Option<Id> {
    let room = editor.shape(access.operands[0]).dims;
    let (first_start, block) = match &*access.opcode {
        "dynamic-slice" => (1, access.shape.dims.clone()),
        _ => (2, editor.shape(access.operands[1]).dims),
    };
    let starts = &mut access.operands[first_start..];
    for ((start, room), size) in starts.iter_mut().zip(room).zip(block) {
        *start = clamped(editor, *start, (room - size).into());
    }
    None
}

/// As an `s64`, which holds every size.
fn clamped(editor: &mut Editor, mut start: Id, last: i128) -> Id {
    let wide = Shape::new(S64, &[]);
    match editor.scalar(start) {
        Some(Int(known)) => return editor.full(&wide, Int(known.clamp(0, last))),
        _ if last == 0 => return editor.full(&wide, Int(0)),
        _ => {}
    }
    if editor.shape(start).element() == Some(U64) {
        let last = editor.full_like(start, Int(last));
        start = editor.elementwise("minimum", &[start, last]);
    }
    let start = editor.convert(start, S64);
    let [zero, last] = [0, last].map(|end| editor.full(&wide, Int(end)));
    editor.elementwise("clamp", &[zero, start, last])
}

/// XLA merges only the last block if the starts hold no numbers. So the operands get one more axis,
/// of size 1, and each start is a 0 along it.
pub(super) fn give_scatter_an_index(editor: &mut Editor, scatter: &mut Instruction) -> Option<Id> {
    scatter.scatter.as_ref().filter(|axes| axes.indexed.is_empty())?;
    let mut wider = scatter.clone();
    let count = scatter.operands.len() / 2;
    let dims = editor.shape(scatter.operands[0]).dims;
    let wider_dims = [&dims[..], &[1]].concat();
    for operand in &mut wider.operands[..count] {
        *operand = editor.reshape(*operand, &wider_dims);
    }
    match wider.shape.is_tuple() {
        true => wider.shape.tuple.iter_mut().for_each(|shape| *shape = shape.resized(&wider_dims)),
        false => wider.shape = wider.shape.resized(&wider_dims),
    }

    let axes = wider.scatter.as_mut()?;
    axes.indexed.push(dims.len() as i64);
    axes.collapsed.push(dims.len() as i64);
    let mut starts = editor.shape(scatter.operands[count]);
    *starts.dims.get_mut(axes.index_vector as usize)? = 1;
    wider.operands[count] = editor.full(&starts, Int(0));

    let merged = editor.add(wider);
    if !scatter.shape.is_tuple() {
        return Some(editor.reshape(merged, &dims));
    }
    let mut results = Vec::new();
    for position in 0..count {
        let result = editor.member(merged, position);
        results.push(editor.reshape(result, &dims));
    }
    Some(editor.plain("tuple", &results, scatter.shape.clone()))
}
