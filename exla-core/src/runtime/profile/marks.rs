//! Puts a *mark*, a call that reads the clock, after each operation of an optimized program.
//!
//! The CPU's executor orders operations by the memory that they share, and nothing else. But it runs
//! a short computation in its written order. So an operation and its mark become a computation of
//! their own, and a number that each mark hands to the next makes those run one after another.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use super::{OperationTime, Profiler};
use crate::data::hlo::{
    Computation, ComputationFields, Id, Instruction, InstructionFields, Module, Shape, Sources,
};
use crate::data::program::hook_name_in;
use crate::data::writer::{KERNEL_TARGET, TRANSFER_TARGET, integers};
use crate::data::{ElementType, Typespec};

/// The flag of a mark, among the calls of kernels.
pub(crate) const MARK: u16 = u16::MAX;

/// They only name what is there already.
const FREE: [&str; 8] = [
    "parameter",
    "constant",
    "tuple",
    "get-tuple-element",
    "bitcast",
    "after-all",
    "add-dependency",
    "opt-barrier",
];

/// Several calls share a kernel's function, and XLA's inliner would not give it their source lines.
pub(crate) fn inline_kernels(module: &mut Module) {
    let is_caller = |function: &&Computation| {
        let mut parts = function.instructions.iter().filter(|it| !FREE.contains(&&*it.opcode));
        parts.next().is_some_and(|it| it.custom_call_target == KERNEL_TARGET)
            && parts.next().is_none()
    };
    let functions = module.computations.iter().filter(is_caller);
    let functions = HashMap::<_, _>::from_iter(functions.map(|it| (it.id, it.clone())));
    module.edit(|editor, call| {
        let function = functions.get(call.called.first().filter(|_| call.opcode == "call")?)?;
        let mut copies = HashMap::new();
        for instruction in &function.instructions {
            let mut copy = instruction.clone();
            copy.operands.iter_mut().for_each(|operand| *operand = copies[operand]);
            let id = match &*copy.opcode {
                "parameter" => call.operands[copy.parameter_number as usize],
                _ => editor.add(copy),
            };
            copies.insert(instruction.id, id);
        }
        Some(copies[&function.root_id])
    });
}

pub(crate) fn add_marks(module: &mut Module, profiler: &Profiler) {
    let mut timed = HashSet::from([module.entry_id]);
    for computation in module.computations.iter().rev() {
        let is_control = |it: &&Instruction| matches!(&*it.opcode, "while" | "conditional");
        if timed.contains(&computation.id) {
            timed.extend(
                computation.instructions.iter().filter(is_control).flat_map(|it| &it.called),
            );
        }
    }
    let ids =
        module.instructions().map(|it| it.id).chain(module.computations.iter().map(|it| it.id));
    let original = module.clone();
    let mut marker = Marker {
        profiler,
        sources: Sources::of(&original),
        computations: original.by_id(),
        last_number: ids.map(|id| id as u32).max().unwrap_or_default(),
        written: Vec::new(),
    };
    for computation in std::mem::take(&mut module.computations) {
        let is_entry = computation.id == module.entry_id;
        let computation = if timed.contains(&computation.id) {
            marker.timed(computation, is_entry)
        } else {
            computation
        };
        marker.written.push(computation);
    }
    module.computations = marker.written;
    module.schedule = None;
}

struct Marker<'a> {
    profiler: &'a Profiler,
    sources: Sources,
    computations: HashMap<Id, &'a Computation>,
    last_number: u32,
    /// Each after those that it calls.
    written: Vec<Computation>,
}

impl Marker<'_> {
    fn timed(&mut self, mut computation: Computation, is_entry: bool) -> Computation {
        let instructions = std::mem::take(&mut computation.instructions);
        let shapes =
            HashMap::<_, _>::from_iter(instructions.iter().map(|it| (it.id, it.shape.clone())));
        let mut baton = self.add(&mut computation, InstructionFields::zero());
        if is_entry {
            baton = self.add(&mut computation, mark(None, baton));
        }
        for instruction in instructions {
            if FREE.contains(&&*instruction.opcode) {
                computation.instructions.push(instruction);
                continue;
            }
            let id = instruction.id;
            let shape = instruction.shape.clone();
            let operands = [&instruction.operands[..], &[baton]].concat();
            let both = Shape::tuple_of([shape.clone(), baton_shape()]);
            let called = vec![self.with_mark(instruction, &shapes)];
            let call =
                InstructionFields { called, ..InstructionFields::new("call", &operands, both) };
            let call = self.add(&mut computation, call);
            let member = |tuple_index, shape| InstructionFields {
                tuple_index,
                ..InstructionFields::new("get-tuple-element", &[call], shape)
            };
            baton = self.add(&mut computation, member(1, baton_shape()));
            self.add(&mut computation, member(0, shape));
            // It takes the operation's place.
            computation.instructions.last_mut().expect("it was just added").id = id;
        }
        computation
    }

    /// Writes `(operands..., baton) -> (result, baton)`.
    fn with_mark(&mut self, mut operation: Instruction, shapes: &HashMap<Id, Shape>) -> Id {
        let number = self.describe(&operation).map(|it| self.profiler.add(it));
        self.last_number += 1;
        let id = self.last_number.into();
        let mut wrapper = Computation::from(ComputationFields {
            id,
            name: format!("timed.{id}"),
            ..Default::default()
        });
        let parameter_shapes =
            operation.operands.iter().map(|it| shapes[it].clone()).chain([baton_shape()]);
        let mut parameters = Vec::new();
        for (parameter_number, shape) in (0..).zip(parameter_shapes) {
            let parameter = InstructionFields {
                parameter_number,
                ..InstructionFields::new("parameter", &[], shape)
            };
            parameters.push(self.add(&mut wrapper, parameter));
        }
        let baton = parameters.pop().expect("it comes last");
        let both = Shape::tuple_of([operation.shape.clone(), baton_shape()]);
        operation.operands = parameters;
        operation.runs_after.clear();
        let result = self.add(&mut wrapper, operation);
        let baton = self.add(
            &mut wrapper,
            InstructionFields { runs_after: vec![result], ..mark(number, baton) },
        );
        wrapper.root_id =
            self.add(&mut wrapper, InstructionFields::new("tuple", &[result, baton], both));
        self.written.push(wrapper);
        id
    }

    fn add(&mut self, computation: &mut Computation, instruction: impl Into<Instruction>) -> Id {
        let mut instruction = instruction.into();
        self.last_number += 1;
        instruction.id = self.last_number.into();
        instruction.name = format!("timed.{}", self.last_number);
        computation.instructions.push(instruction);
        self.last_number.into()
    }

    /// Nothing, for a stream's wait for its next input.
    fn describe(&self, instruction: &Instruction) -> Option<OperationTime> {
        let config = String::from_utf8_lossy(&instruction.backend_config);
        let parts = self.parts_of(instruction);
        let kind = match (&*instruction.opcode, &*instruction.custom_call_target) {
            (_, TRANSFER_TARGET) if config.contains("site = \"go on?") => return None,
            (_, TRANSFER_TARGET) => "transfer or hook".into(),
            (_, KERNEL_TARGET) => hook_name_in(&config)?,
            ("custom-call", target) => target.into(),
            _ => {
                let is_telling = |opcode: &&str| {
                    !FREE.contains(opcode) && !["broadcast", "reshape"].contains(opcode)
                };
                let opcodes =
                    BTreeSet::from_iter(parts.iter().map(|it| &*it.opcode).filter(is_telling));
                if opcodes.is_empty() { "copy".into() } else { Vec::from_iter(opcodes).join(", ") }
            }
        };
        let result = instruction.shape.leaves().into_iter().find_map(|leaf| {
            Some(Typespec::new(
                leaf.element()?,
                Vec::from_iter(leaf.dims.iter().map(|&size| size as usize)),
            ))
        });
        let mut last_first = [instruction].into_iter().chain(parts.into_iter().rev());
        Some(OperationTime {
            kind,
            name: last_first.clone().find_map(Instruction::source_name).unwrap_or_default(),
            line: last_first.find_map(|it| self.sources.line_of(it)).map(|line| line.to_string()),
            result,
            runs: 0,
            time: Duration::ZERO,
        })
    }

    /// What a fusion or a call is made of, or else the instruction itself.
    fn parts_of<'a>(&'a self, instruction: &'a Instruction) -> Vec<&'a Instruction> {
        match &*instruction.opcode {
            "fusion" | "call" => {
                let inside = &self.computations[&instruction.called[0]].instructions;
                inside.iter().flat_map(|part| self.parts_of(part)).collect()
            }
            _ => vec![instruction],
        }
    }
}

fn baton_shape() -> Shape {
    Shape::new(ElementType::S64, &[])
}

fn mark(number: Option<usize>, baton: Id) -> InstructionFields {
    let number = number.map_or(-1, |number| number as i64);
    let config = format!("flag = {MARK} : ui16, attributes = {}", integers(&[number]));
    let call = InstructionFields::custom_call(
        KERNEL_TARGET,
        &config,
        &[baton],
        vec![baton_shape()],
        baton_shape(),
    );
    InstructionFields { has_side_effect: true, ..call }
}
