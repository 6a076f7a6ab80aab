//! Follows the rows of a batch through a program's HLO.

use std::collections::{BTreeSet, HashMap};

use exla_core::internal::HOOK_TARGET;
use exla_core::internal::hlo::{Computation, Id, Instruction, Module, Shape};

use super::axes::{Fate, after_reshape, fate};
use super::loops::freezes_finished_rows;
use super::numbers::{Batched, batched};
use crate::batching::shapes::Bucket;

/// The operation at which rows mix, or may.
#[derive(Clone, Copy)]
pub(super) struct Finding<'a> {
    pub instruction: &'a Instruction,
    pub is_certain: bool,
}

/// What is known of one tensor.
#[derive(Clone)]
struct Flow<'a> {
    rows: Rows,
    finding: Option<Finding<'a>>,
}

/// How a tensor depends on the rows.
#[derive(Clone, PartialEq)]
enum Rows {
    /// On none. Its elements may differ along these axes.
    Shared(BTreeSet<usize>),
    /// Along this axis, each row has `stride` entries in turn, which depend on no other row.
    Along { axis: usize, stride: i64 },
    /// In some other way. A finding says why.
    Lost,
}

/// A tensor, or the tensors of a tuple, however that is nested.
type Value<'a> = Vec<Flow<'a>>;

const BATCH: Rows = Rows::Along { axis: 0, stride: 1 };

struct Follower<'a> {
    computations: HashMap<Id, &'a Computation>,
    rows: i64,
}

/// Gives nothing if each row of the outputs is sure to be one function of that row of the inputs.
/// Those are its first `inputs` parameters.
pub(super) fn finding<'a>(
    module: &'a Module,
    bucket: &Bucket,
    inputs: usize,
) -> Option<Finding<'a>> {
    let follower = Follower { computations: module.by_id(), rows: bucket.rows as i64 };
    let entry = follower.computations[&module.entry_id];
    let outputs = follower.run(module.entry_id, &|parameter| match parameter.parameter_number
        < inputs as i64
    {
        true => vec![Flow { rows: BATCH, finding: None }],
        false => unknown_but_shared(&parameter.shape),
    });

    // After the outputs comes the status of any checks, which is the whole batch's.
    let root = entry.by_id()[&entry.root_id];
    let batch = Flow { rows: BATCH, finding: None };
    let outputs = outputs.iter().take(bucket.outputs.len());
    outputs.fold(batch, |all, output| all.joined(output, root)).finding
}

impl<'a> Follower<'a> {
    fn run(&self, computation: Id, argument: &dyn Fn(&Instruction) -> Value<'a>) -> Value<'a> {
        let computation = self.computations[&computation];
        let instructions = computation.by_id();
        let mut values: HashMap<Id, (&Shape, Value<'a>)> = HashMap::new();
        for instruction in &computation.instructions {
            let operands = instruction.operands.iter().map(|id| (values[id].0, &values[id].1));
            let (shapes, operands): (Vec<_>, Vec<_>) = operands.unzip();
            let value = if instruction.opcode == "parameter" {
                argument(instruction)
            } else if let Some(Batched { operation, starts, coordinates }) =
                batched(&instructions, instruction)
            {
                let uniform = Flow { rows: Rows::Shared(BTreeSet::new()), finding: None };
                let others = coordinates.iter().map(|piece| &values[piece].1[0]);
                let of_starts = vec![others.fold(uniform, |all, one| all.joined(one, instruction))];
                let mut operands = operands;
                operands[starts] = &of_starts;
                self.plain(instruction, &operation, &shapes, &operands)
            } else {
                self.apply(instruction, &shapes, &operands)
            };
            values.insert(instruction.id, (&instruction.shape, value));
        }
        values.remove(&computation.root_id).map(|(_, value)| value).unwrap_or_default()
    }

    fn apply(
        &self,
        operation: &'a Instruction,
        shapes: &[&Shape],
        operands: &[&Value<'a>],
    ) -> Value<'a> {
        match &*operation.opcode {
            "tuple" | "opt-barrier" => operands.iter().copied().flatten().cloned().collect(),
            "get-tuple-element" => {
                let earlier = &shapes[0].tuple[..operation.tuple_index as usize];
                let first = earlier.iter().map(|shape| tensors(shape).len()).sum();
                operands[0][first..][..tensors(&operation.shape).len()].to_vec()
            }
            "call" => {
                self.run(operation.called[0], &|it| operands[it.parameter_number as usize].clone())
            }
            "conditional" => self.branch(operation, operands),
            "while" => self.repeat(operation, operands[0].clone()),
            "iota" => {
                let axes = operation.axes.iter().map(|&axis| axis as usize).collect();
                vec![Flow { rows: Rows::Shared(axes), finding: None }]
            }
            _ if operation.custom_call_target == HOOK_TARGET => self.host_call(operation, operands),
            _ => self.plain(operation, operation, shapes, operands),
        }
    }

    /// For an operation without regions. `geometry` is itself, or a plainer way to write it.
    fn plain(
        &self,
        operation: &'a Instruction,
        geometry: &Instruction,
        shapes: &[&Shape],
        operands: &[&Value<'a>],
    ) -> Value<'a> {
        let results = tensors(&operation.shape);
        let is_opaque = results.is_empty() || shapes.iter().any(|shape| shape.is_tuple());
        let fate_of = |number, axis| {
            if is_opaque { Fate::Unknown } else { fate(geometry, shapes, number, axis) }
        };

        let mut shared = Flow {
            rows: Rows::Shared(differing_axes(operation, shapes, operands, &fate_of)),
            finding: None,
        };
        let mut of_rows: Option<Flow<'a>> = None;
        for (number, flow) in numbered(operands) {
            let moved = match flow.rows {
                Rows::Shared(_) => {
                    shared = shared.noting(flow.finding);
                    continue;
                }
                Rows::Along { axis, stride } if operation.opcode == "reshape" => {
                    let after = after_reshape(
                        &shapes[0].dims,
                        axis,
                        stride,
                        self.rows,
                        &operation.shape.dims,
                    );
                    let moved = after.map(|(axis, stride)| flow.along(axis, stride));
                    return vec![moved.unwrap_or_else(|| flow.lost(operation, false))];
                }
                Rows::Along { axis, stride } => match fate_of(number, axis) {
                    Fate::Kept(axis) => flow.along(axis, stride),
                    fate => flow.lost(operation, fate == Fate::Crossed),
                },
                Rows::Lost => flow.clone(),
            };
            of_rows =
                Some(of_rows.map_or(moved.clone(), |others| others.joined(&moved, operation)));
        }
        vec![
            of_rows.map_or(shared.clone(), |of_rows| of_rows.joined(&shared, operation));
            results.len()
        ]
    }

    /// The callback is not part of the program. It is taken to answer row by row.
    fn host_call(&self, call: &'a Instruction, operands: &[&Value<'a>]) -> Value<'a> {
        let shown = || operands.iter().copied().flatten();
        let sees_rows = shown().any(|flow| !matches!(flow.rows, Rows::Shared(_)));
        let mut answers = unknown_but_shared(&call.shape);
        for (answer, shape) in answers.iter_mut().zip(tensors(&call.shape)) {
            *answer = shown().fold(answer.clone(), |answer, flow| answer.noting(flow.finding));
            if sees_rows && shape.dims.first() == Some(&self.rows) {
                answer.rows = BATCH;
            }
        }
        answers
    }

    fn branch(&self, branch: &'a Instruction, operands: &[&Value<'a>]) -> Value<'a> {
        let choice = operands[0][0].finding;
        let arms = branch.called.iter().zip(&operands[1..]);
        let outcomes = arms.map(|(&arm, &operand)| self.run(arm, &|_| operand.clone()));
        let outcome = outcomes.reduce(|ours, theirs| all_joined(&ours, &theirs, branch));
        outcome.into_iter().flatten().map(|flow| flow.noting(choice)).collect()
    }

    fn repeat(&self, the_loop: &'a Instruction, mut state: Value<'a>) -> Value<'a> {
        let [body, condition] = [0, 1].map(|which| the_loop.called[which]);
        // Each round can only add to what is known to go wrong, so this ends.
        loop {
            let next = all_joined(&state, &self.run(body, &|_| state.clone()), the_loop);
            let is_settled = next.iter().zip(&state).all(|(next, old)| next.is_like(old));
            state = next;
            if is_settled {
                break;
            }
        }
        let rounds = self.run(condition, &|_| state.clone())[0].finding;
        let is_harmless = rounds.is_some_and(|finding| {
            freezes_finished_rows(
                self.computations[&body],
                self.computations[&condition],
                finding.instruction,
            )
        });
        state.into_iter().map(|flow| flow.noting(rounds.filter(|_| !is_harmless))).collect()
    }
}

impl<'a> Flow<'a> {
    /// What is known of a tensor whose elements come from both at the same place.
    fn joined(&self, other: &Self, operation: &'a Instruction) -> Self {
        let both = self.clone().noting(other.finding);
        match (&self.rows, &other.rows) {
            (Rows::Shared(ours), Rows::Shared(theirs)) => {
                Self { rows: Rows::Shared(ours | theirs), ..both }
            }
            (Rows::Shared(differing), rows @ Rows::Along { axis, .. })
            | (rows @ Rows::Along { axis, .. }, Rows::Shared(differing)) => {
                // A row's answer may depend on its place in the batch.
                let doubt = Finding { instruction: operation, is_certain: false };
                Self { rows: rows.clone(), ..both }
                    .noting(differing.contains(axis).then_some(doubt))
            }
            (ours, theirs) if ours == theirs => both,
            _ => both.lost(operation, false),
        }
    }

    fn along(&self, axis: usize, stride: i64) -> Self {
        Self { rows: Rows::Along { axis, stride }, finding: self.finding }
    }

    fn lost(&self, instruction: &'a Instruction, is_certain: bool) -> Self {
        Self { rows: Rows::Lost, finding: self.finding }
            .noting(Some(Finding { instruction, is_certain }))
    }

    /// Keeps the first finding, unless the new one is more certain.
    fn noting(mut self, finding: Option<Finding<'a>>) -> Self {
        if certainty(finding) > certainty(self.finding) {
            self.finding = finding;
        }
        self
    }

    fn is_like(&self, other: &Self) -> bool {
        self.rows == other.rows && certainty(self.finding) == certainty(other.finding)
    }
}

/// The axes along which an operation's result may differ, even if all rows are equal.
fn differing_axes(
    operation: &Instruction,
    shapes: &[&Shape],
    operands: &[&Value<'_>],
    fate_of: &dyn Fn(usize, usize) -> Fate,
) -> BTreeSet<usize> {
    let is_uniform = |(_, flow): (_, &Flow<'_>)| flow.rows == Rows::Shared(BTreeSet::new());
    let only_repeats = operation.opcode == "broadcast"
        || operation.opcode == "reshape" && numbered(operands).all(is_uniform);
    let rank = tensors(&operation.shape).iter().map(|shape| shape.dims.len()).max().unwrap_or(0);

    let mut made_here = BTreeSet::from_iter((0..rank).filter(|_| !only_repeats));
    let mut inherited = BTreeSet::new();
    for (number, flow) in numbered(operands) {
        for axis in 0..shapes[number].dims.len() {
            let Fate::Kept(to) = fate_of(number, axis) else { continue };
            made_here.remove(&to);
            if matches!(&flow.rows, Rows::Shared(axes) if axes.contains(&axis)) {
                inherited.insert(to);
            }
        }
    }
    &made_here | &inherited
}

/// Each tensor, with the number of its operand.
fn numbered<'a, 'b>(operands: &'b [&'b Value<'a>]) -> impl Iterator<Item = (usize, &'b Flow<'a>)> {
    operands
        .iter()
        .enumerate()
        .flat_map(|(number, value)| value.iter().map(move |flow| (number, flow)))
}

fn certainty(finding: Option<Finding<'_>>) -> Option<bool> {
    finding.map(|finding| finding.is_certain)
}

fn all_joined<'a>(ours: &Value<'a>, theirs: &Value<'a>, operation: &'a Instruction) -> Value<'a> {
    ours.iter().zip(theirs).map(|(ours, theirs)| ours.joined(theirs, operation)).collect()
}

fn unknown_but_shared<'a>(shape: &Shape) -> Value<'a> {
    let of_tensor =
        |shape: &Shape| Flow { rows: Rows::Shared((0..shape.dims.len()).collect()), finding: None };
    tensors(shape).into_iter().map(of_tensor).collect()
}

fn tensors(shape: &Shape) -> Vec<&Shape> {
    if shape.is_tuple() { shape.tuple.iter().flat_map(tensors).collect() } else { vec![shape] }
}
