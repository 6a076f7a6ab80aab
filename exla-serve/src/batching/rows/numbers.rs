//! Recognizes a gather or a scatter in which each row names itself, as in `x[arange(rows), columns]`.

use std::collections::HashMap;

use exla_core::internal::hlo::{Id, Instruction};

use super::axes::after_reshape;

type Values<'a> = HashMap<Id, &'a Instruction>;

/// The same operation, in which axes run along with each other where starts only counted along them.
pub(super) struct Batched {
    pub operation: Instruction,
    /// Which operand the starts are.
    pub starts: usize,
    /// Their other coordinates.
    pub coordinates: Vec<Id>,
}

/// What each element of an integer tensor is.
#[derive(Clone, Copy, PartialEq)]
enum Known {
    Number(i128),
    /// Its own position along this axis.
    Position(usize),
}

pub(super) fn batched(values: &Values<'_>, original: &Instruction) -> Option<Batched> {
    original.gather.as_ref().or(original.scatter.as_ref())?;
    let mut operation = original.clone();
    let fields = &mut *operation;
    let axes = fields.gather.as_mut().or(fields.scatter.as_mut())?;
    let starts = original.operands.len() / 2;
    let joined = values[&original.operands[starts]];
    let has_one_piece_each =
        joined.axes == [axes.index_vector] && joined.operands.len() == axes.indexed.len();
    if joined.opcode != "concatenate" || !has_one_piece_each {
        return None;
    }

    let whole = &values[&original.operands[0]].shape.dims;
    let mut coordinates = Vec::new();
    for (&piece, axis) in joined.operands.iter().zip(std::mem::take(&mut axes.indexed)) {
        let is_whole = |along: usize| joined.shape.dims[along] == whole[axis as usize];
        match known(values, piece, 0) {
            Some(Known::Position(along))
                if is_whole(along)
                    && axes.collapsed.contains(&axis)
                    && along as i64 != axes.index_vector =>
            {
                axes.operand_batch.push(axis);
                axes.index_batch.push(along as i64);
            }
            _ => {
                axes.indexed.push(axis);
                coordinates.push(piece);
            }
        }
    }
    Some(Batched { operation, starts, coordinates })
}

fn known(values: &Values<'_>, value: Id, depth: usize) -> Option<Known> {
    const DEEPEST: usize = 20;
    let value = Some(values[&value]).filter(|_| depth < DEEPEST)?;
    let operand = |position: usize| known(values, value.operands[position], depth + 1);
    let moved = |to: &dyn Fn(usize) -> Option<usize>| match operand(0)? {
        Known::Position(axis) => to(axis).map(Known::Position),
        number => Some(number),
    };
    let beside = |neutral: i128| match (operand(0)?, operand(1)?) {
        (Known::Number(number), other) | (other, Known::Number(number)) if number == neutral => {
            Some(other)
        }
        _ => None,
    };
    match &*value.opcode {
        "constant" => value.integer().map(Known::Number),
        // A narrow integer may wrap around.
        _ if value.shape.element().is_none_or(|it| !it.is_integer() || it.size() < 4) => None,
        "iota" => Some(Known::Position(value.axes[0] as usize)),
        "convert" => operand(0),
        "broadcast" => moved(&|axis| Some(value.axes[axis] as usize)),
        "reshape" => moved(&|axis| {
            let before = &values[&value.operands[0]].shape.dims;
            let (to, _) = after_reshape(before, axis, 1, before[axis], &value.shape.dims)?;
            (value.shape.dims[to] == before[axis]).then_some(to)
        }),
        "add" => beside(0),
        "multiply" => beside(1),
        // JAX asks of every index whether it is negative.
        "select" => {
            let condition = Some(values[&value.operands[0]]).filter(|it| it.direction == "LT")?;
            let index = value.operands[2];
            let is_zero =
                || known(values, condition.operands[1], depth + 1) == Some(Known::Number(0));
            operand(2).filter(|it| {
                matches!(it, Known::Position(_)) && condition.operands[0] == index && is_zero()
            })
        }
        _ => None,
    }
}
