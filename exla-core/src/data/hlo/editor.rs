//! Changes a module, one instruction after another.

use std::collections::HashMap;

use bytes::Bytes;

use super::{Id, Instruction, InstructionFields, Module, Shape, SliceAxis, literal};
use crate::data::{ElementType, Scalar};

/// A computation up to the instruction at hand. What is added stands before that instruction.
pub(crate) struct Editor {
    pub computation: Id,
    /// The id that the computation's result had before any change.
    pub root: Id,
    instructions: Vec<Instruction>,
    positions: HashMap<Id, usize>,
    /// Those of the instruction at hand, which the new ones take after.
    id_at_hand: Id,
    metadata: Bytes,
    /// Newer plugins count within each computation, in the lower half of an id.
    last_number: u32,
}

impl Module {
    /// Shows each instruction to `change`, which may alter it, or give a value that takes its place.
    pub(crate) fn edit(
        &mut self,
        mut change: impl FnMut(&mut Editor, &mut Instruction) -> Option<Id>,
    ) {
        // XLA's passes give out the ids anew, and keep the names.
        let in_name = |it: &Instruction| it.name.strip_prefix("exla.")?.parse().ok();
        let numbers = self.instructions().map(|it| in_name(it).unwrap_or(0).max(it.id as u32));
        let mut last_number = numbers.max().unwrap_or_default();
        for computation in &mut self.computations {
            let mut editor = Editor {
                computation: computation.id,
                root: computation.root_id,
                instructions: Vec::new(),
                positions: HashMap::new(),
                id_at_hand: 0,
                metadata: Bytes::new(),
                last_number,
            };
            let mut replacements = HashMap::new();
            for mut instruction in std::mem::take(&mut computation.instructions) {
                for operand in &mut instruction.operands {
                    *operand = *replacements.get(operand).unwrap_or(operand);
                }
                editor.id_at_hand = instruction.id;
                editor.metadata = instruction.metadata.clone();
                match change(&mut editor, &mut instruction) {
                    Some(replacement) => drop(replacements.insert(instruction.id, replacement)),
                    None => editor.push(instruction),
                }
            }
            computation.root_id = *replacements.get(&editor.root).unwrap_or(&editor.root);
            computation.instructions = editor.instructions;
            last_number = editor.last_number;
        }
    }
}

impl Editor {
    /// An instruction before the one at hand.
    pub fn get(&self, id: Id) -> &Instruction {
        &self.instructions[self.positions[&id]]
    }

    pub fn shape(&self, id: Id) -> Shape {
        self.get(id).shape.clone()
    }

    /// The value of all the elements of a constant, if it is a scalar or is spread from one.
    pub fn scalar(&self, mut id: Id) -> Option<Scalar> {
        while matches!(&*self.get(id).opcode, "broadcast" | "reshape") {
            id = self.get(id).operands[0];
        }
        self.get(id).scalar()
    }

    /// Adds an instruction under a new id, and gives that.
    pub fn add(&mut self, instruction: impl Into<Instruction>) -> Id {
        let mut instruction = instruction.into();
        self.last_number += 1;
        let id = self.id_at_hand >> 32 << 32 | Id::from(self.last_number);
        instruction.id = id;
        instruction.name = format!("exla.{}", self.last_number);
        instruction.metadata = self.metadata.clone();
        self.push(instruction);
        id
    }

    /// An operation that has no attributes.
    pub fn plain(&mut self, opcode: &str, operands: &[Id], shape: Shape) -> Id {
        self.add(InstructionFields::new(opcode, operands, shape))
    }

    /// An operation whose result is like its last operand.
    pub fn elementwise(&mut self, opcode: &str, operands: &[Id]) -> Id {
        self.plain(opcode, operands, self.shape(operands[operands.len() - 1]))
    }

    /// `direction` is such as `LT`.
    pub fn compare(&mut self, left: Id, direction: &str, right: Id) -> Id {
        let shape = Shape::new(ElementType::Pred, &self.shape(left).dims);
        let compare = InstructionFields::new("compare", &[left, right], shape);
        self.add(InstructionFields { direction: direction.into(), ..compare })
    }

    pub fn is_nan(&mut self, value: Id) -> Id {
        self.compare(value, "NE", value)
    }

    pub fn select(&mut self, condition: Id, on_true: Id, on_false: Id) -> Id {
        self.elementwise("select", &[condition, on_true, on_false])
    }

    pub fn convert(&mut self, value: Id, element: ElementType) -> Id {
        let shape = self.shape(value);
        match shape.element() == Some(element) {
            true => value,
            false => self.plain("convert", &[value], Shape::new(element, &shape.dims)),
        }
    }

    /// The same value, which XLA cannot take for a constant.
    pub fn hidden(&mut self, value: Id) -> Id {
        self.elementwise("opt-barrier", &[value])
    }

    /// A tensor of this shape, with one value in all its elements.
    pub fn full(&mut self, shape: &Shape, value: Scalar) -> Id {
        let (element, literal) = literal::widest(value);
        let constant = InstructionFields::new("constant", &[], Shape::new(element, &[]));
        let mut scalar = self.add(InstructionFields { literal, ..constant });
        if shape.element() != Some(element) {
            scalar = self.plain("convert", &[scalar], shape.resized(&[]));
        }
        if shape.dims.is_empty() { scalar } else { self.broadcast(scalar, &[], &shape.dims) }
    }

    pub fn full_like(&mut self, like: Id, value: Scalar) -> Id {
        self.full(&self.shape(like), value)
    }

    /// `axes` says where the value's axes are in the result.
    pub fn broadcast(&mut self, value: Id, axes: &[i64], dims: &[i64]) -> Id {
        let broadcast =
            InstructionFields::new("broadcast", &[value], self.shape(value).resized(dims));
        self.add(InstructionFields { axes: axes.into(), ..broadcast })
    }

    pub fn reshape(&mut self, value: Id, dims: &[i64]) -> Id {
        let shape = self.shape(value);
        if shape.dims == dims {
            value
        } else {
            self.plain("reshape", &[value], shape.resized(dims))
        }
    }

    /// The block of these sizes at this corner.
    pub fn slice(&mut self, value: Id, corner: &[i64], dims: &[i64]) -> Id {
        let axis = |(&start, size)| SliceAxis { start, limit: start + size, stride: 1 };
        let slice = corner.iter().zip(dims).map(axis).collect();
        let shape = self.shape(value).resized(dims);
        self.add(InstructionFields { slice, ..InstructionFields::new("slice", &[value], shape) })
    }

    pub fn custom_call(&mut self, target: &str, config: &str, operands: &[Id], shape: Shape) -> Id {
        let operand_shapes = operands.iter().map(|&operand| self.shape(operand)).collect();
        self.add(InstructionFields::custom_call(target, config, operands, operand_shapes, shape))
    }

    pub fn member(&mut self, tuple: Id, position: usize) -> Id {
        let shape = self.get(tuple).shape.tuple[position].clone();
        let member = InstructionFields::new("get-tuple-element", &[tuple], shape);
        self.add(InstructionFields { tuple_index: position as i64, ..member })
    }

    fn push(&mut self, instruction: Instruction) {
        self.positions.insert(instruction.id, self.instructions.len());
        self.instructions.push(instruction);
    }
}

impl InstructionFields {
    pub(crate) fn new(opcode: &str, operands: &[Id], shape: Shape) -> Self {
        Self { opcode: opcode.into(), operands: operands.into(), shape, ..Self::default() }
    }

    /// An `s64`.
    pub(crate) fn zero() -> Self {
        let (element, literal) = literal::widest(Scalar::Int(0));
        Self { literal, ..Self::new("constant", &[], Shape::new(element, &[])) }
    }

    /// One of ours. `config` is its attributes, as MLIR writes them.
    pub(crate) fn custom_call(
        target: &str,
        config: &str,
        operands: &[Id],
        mut operand_shapes: Vec<Shape>,
        shape: Shape,
    ) -> Self {
        const TYPED_FFI: i32 = 4;
        operand_shapes.iter_mut().for_each(Shape::make_row_major);
        Self {
            custom_call_target: target.into(),
            custom_call_version: TYPED_FFI,
            backend_config: format!("{{{config}}}").into(),
            has_fixed_layouts: true,
            operand_shapes,
            ..Self::new("custom-call", operands, shape)
        }
    }
}
