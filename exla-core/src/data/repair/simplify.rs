//! The few simplifications that XLA's later passes count on, or that speed needs, since its own
//! simplifier is off. Each gives the same bits for every input, NaN, infinities and signed zeros
//! included.

use crate::data::Scalar::{Bool, Float};
use crate::data::hlo::{Editor, Id, Instruction};

pub(super) fn exactly(editor: &mut Editor, instruction: &mut Instruction) -> Option<Id> {
    let &operand = instruction.operands.first()?;
    if !is_plain(instruction) || !is_plain(editor.get(operand)) {
        return None;
    }
    let dims = &instruction.shape.dims;
    match &*instruction.opcode {
        "reshape" => Some(reshape(editor, operand, dims)),
        "broadcast" => Some(broadcast(editor, operand, &instruction.axes, dims)),
        "transpose" => transpose(editor, instruction),
        "convert" => {
            (editor.shape(operand).primitive == instruction.shape.primitive).then_some(operand)
        }
        "slice" | "concatenate" => (editor.shape(operand).dims == *dims).then_some(operand),
        "power" => square(editor, instruction),
        "divide" => halve(editor, instruction),
        "select" => choose_itself(editor, instruction),
        _ => None,
    }
}

/// An operation that does nothing may still say how its result is spread over devices.
fn is_plain(instruction: &Instruction) -> bool {
    instruction.sharding.is_none() && !instruction.shape.is_dynamic.contains(&true)
}

/// The operand of `value`, if `value` is such an operation.
fn operand_of(editor: &Editor, value: Id, opcode: &str) -> Option<Id> {
    let instruction = editor.get(value);
    (instruction.opcode == opcode && is_plain(instruction)).then(|| instruction.operands[0])
}

fn reshape(editor: &mut Editor, value: Id, dims: &[i64]) -> Id {
    let value = operand_of(editor, value, "reshape").unwrap_or(value);
    if let Some(source) = operand_of(editor, value, "broadcast")
        && let Some(axes) = same_axes(&editor.get(value).axes, &editor.shape(value).dims, dims)
    {
        return broadcast(editor, source, &axes, dims);
    }
    editor.reshape(value, dims)
}

fn broadcast(editor: &mut Editor, value: Id, axes: &[i64], dims: &[i64]) -> Id {
    let shape = editor.shape(value);
    let adds_only_ones = shape.count() == dims.iter().product::<i64>() && shape.count() > 0;
    if adds_only_ones && axes.is_sorted() {
        let value = operand_of(editor, value, "reshape").unwrap_or(value);
        return editor.reshape(value, dims);
    }
    let through = |inner: &[i64]| Vec::from_iter(inner.iter().map(|&axis| axes[axis as usize]));
    if let Some(source) = operand_of(editor, value, "broadcast") {
        return editor.broadcast(source, &through(&editor.get(value).axes), dims);
    }
    if let Some(source) = operand_of(editor, value, "reshape") {
        let before = editor.shape(source).dims;
        let all = Vec::from_iter(0..before.len() as i64);
        if let Some(inner) = same_axes(&all, &before, &shape.dims) {
            return broadcast(editor, source, &through(&inner), dims);
        }
    }
    editor.broadcast(value, axes, dims)
}

/// Where these axes are after a reshape, if each of them is longer than 1 and stays whole.
fn same_axes(axes: &[i64], before: &[i64], after: &[i64]) -> Option<Vec<i64>> {
    let elements_before = |dims: &[i64], axis: usize| dims[..axis].iter().product::<i64>();
    let find = |axis: usize| {
        let is_same = |&other: &usize| {
            after[other] == before[axis]
                && elements_before(after, other) == elements_before(before, axis)
        };
        (0..after.len()).find(is_same).filter(|_| before[axis] > 1 && !before.contains(&0))
    };
    axes.iter().map(|&axis| Some(find(axis as usize)? as i64)).collect()
}

fn transpose(editor: &mut Editor, transpose: &mut Instruction) -> Option<Id> {
    if let Some(source) = operand_of(editor, transpose.operands[0], "transpose") {
        let inner = editor.get(transpose.operands[0]).axes.clone();
        transpose.axes.iter_mut().for_each(|axis| *axis = inner[*axis as usize]);
        transpose.operands[0] = source;
    }
    let dims = &transpose.shape.dims;
    let long_axes = transpose.axes.iter().zip(dims).filter(|&(_, &size)| size != 1);
    long_axes.is_sorted().then(|| reshape(editor, transpose.operands[0], dims))
}

/// A product is the square rounded once, which no `pow` can better.
fn square(editor: &mut Editor, power: &Instruction) -> Option<Id> {
    let [base, exponent] = power.operands[..] else { return None };
    (editor.scalar(exponent)? == Float(2.0)).then(|| editor.elementwise("multiply", &[base, base]))
}

/// To divide by a power of two is to multiply by its inverse, which XLA takes for cheap enough to fuse.
fn halve(editor: &mut Editor, division: &Instruction) -> Option<Id> {
    let [dividend, divisor] = division.operands[..] else { return None };
    let Float(divisor) = editor.scalar(divisor)? else { return None };
    // Each of these has a normal inverse in every float of 16 bits or more.
    let is_power = (-14..=14).any(|exponent| divisor == 2f64.powi(exponent));
    if !is_power || division.shape.element()?.size() < 2 {
        return None;
    }
    let inverse = editor.full_like(dividend, Float(1.0 / divisor));
    Some(editor.elementwise("multiply", &[dividend, inverse]))
}

/// `select(p, true, false)`, as in a triangle of ones.
fn choose_itself(editor: &Editor, select: &Instruction) -> Option<Id> {
    let [condition, on_true, on_false] = select.operands[..] else { return None };
    let is_same = editor.scalar(on_true)? == Bool(true) && editor.scalar(on_false)? == Bool(false);
    (is_same && editor.shape(condition).dims == select.shape.dims).then_some(condition)
}
