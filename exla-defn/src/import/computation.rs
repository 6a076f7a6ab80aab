//! Walks a computation, and traces what each instruction does.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use exla_core::internal::hlo::{Computation, Id, Instruction, Module, Shape, Sources};
use exla_core::internal::{HOOK_TARGET, ProgramInterface, check_limit, hook_name_in, invalid};
use exla_core::{Program, Result, Typespec};

use super::{blocks, elementwise, products, sizes, spec_of};
use crate::Expr;
use crate::graph::{Callee, Op};
use crate::ops::{concatenate, constant, iota, optimization_barrier};
use crate::trace::{self, push, push_node, with_origin};

/// Each takes some of this thread's stack.
const MOST_NESTED_CALLS: u64 = 128;

/// They say how a value is placed or laid out, and pass it on.
pub(super) const ANNOTATIONS: [&str; 4] =
    ["Sharding", "LayoutConstraint", "annotate_device_placement", "xla.sdy.FuncResultSharding"];

#[derive(Clone)]
pub(super) enum Value {
    Tensor(Expr),
    Tuple(Vec<Value>),
}

pub(super) struct Importer<'a> {
    pub computations: HashMap<Id, &'a Computation>,
    sources: Sources,
    /// The name and the attributes of the kernel that each function of the text defines.
    pub kernels: HashMap<&'a str, (&'a str, &'a [i64])>,
    depth: Cell<u64>,
}

/// An instruction, with what its operands have become.
pub(super) struct Site<'a> {
    pub instruction: &'a Instruction,
    /// Those of its computation.
    pub neighbours: &'a HashMap<Id, &'a Instruction>,
    pub operands: Vec<Value>,
}

impl Value {
    pub fn leaves(&self) -> Vec<Expr> {
        match self {
            Self::Tensor(tensor) => vec![*tensor],
            Self::Tuple(members) => members.iter().flat_map(Self::leaves).collect(),
        }
    }

    /// Takes as many leaves as the shape has.
    pub fn shaped(shape: &Shape, leaves: &mut impl Iterator<Item = Expr>) -> Self {
        match shape.is_tuple() {
            true => Self::Tuple(shape.tuple.iter().map(|it| Self::shaped(it, leaves)).collect()),
            false => Self::Tensor(leaves.next().unwrap_or(Expr::PLACEHOLDER)),
        }
    }
}

impl Site<'_> {
    /// The leaves of all operands.
    pub fn tensors(&self) -> Vec<Expr> {
        self.operands.iter().flat_map(Value::leaves).collect()
    }

    /// Those of the leaves of its result.
    pub fn specs(&self) -> Result<Vec<Typespec>> {
        self.instruction.shape.leaves().into_iter().map(spec_of).collect()
    }
}

impl<'a> Importer<'a> {
    pub fn new(module: &'a Module, program: &'a Program) -> Self {
        let kernels = program.kernel_definitions().into_iter().collect();
        Self {
            computations: module.by_id(),
            sources: Sources::of(module),
            kernels,
            depth: Cell::new(0),
        }
    }

    pub fn run(&self, computation: Id, arguments: Vec<Value>) -> Result<Value> {
        let depth = self.depth.replace(self.depth.get() + 1);
        check_limit("nested calls in a program", depth, MOST_NESTED_CALLS)?;
        let computation = self.computations[&computation];
        let neighbours = &computation.by_id();
        let caller = trace::with(|trace| Ok(trace.origin()))?;
        let mut values = HashMap::<Id, Value>::new();
        for instruction in &computation.instructions {
            let operands = Vec::from_iter(instruction.operands.iter().map(|id| values[id].clone()));
            let value = match (&*instruction.opcode, operands.first()) {
                ("parameter", _) => arguments[instruction.parameter_number as usize].clone(),
                ("tuple", _) => Value::Tuple(operands),
                ("get-tuple-element", Some(Value::Tuple(members))) => {
                    members[instruction.tuple_index as usize].clone()
                }
                _ => {
                    let name = instruction.source_name().unwrap_or(instruction.opcode.clone());
                    let origin = caller.exported(&name, self.sources.line_of(instruction));
                    let site = Site { instruction, neighbours, operands };
                    let leaves = with_origin(origin, || self.results_at(&site))?;
                    Value::shaped(&instruction.shape, &mut leaves.into_iter())
                }
            };
            values.insert(instruction.id, value);
        }
        self.depth.set(depth);
        Ok(values.remove(&computation.root_id).expect("the root is an instruction"))
    }

    /// Runs a computation that takes tensors alone, and gives the leaves of its result.
    pub fn run_flat(&self, computation: Id, arguments: &[Expr]) -> Result<Vec<Expr>> {
        Ok(self.run(computation, arguments.iter().copied().map(Value::Tensor).collect())?.leaves())
    }

    fn results_at(&self, site: &Site<'_>) -> Result<Vec<Expr>> {
        let instruction = site.instruction;
        let x = site.tensors();
        Ok(match &*instruction.opcode {
            "call" => self.call(site)?,
            "while" => self.loop_at(site)?,
            "conditional" => self.branches_at(site)?,
            "reduce" => self.reduce(site)?,
            "reduce-window" => vec![self.reduce_window(site)?],
            "select-and-scatter" => vec![self.select_and_scatter(site)?],
            "sort" => self.sort(site)?,
            "scatter" => vec![blocks::scatter(self, site)?],
            "custom-call" => custom_call(site)?,
            "topk" => top_k(site)?,
            "opt-barrier" => optimization_barrier(x),
            "rng-bit-generator" => push_node(Op::RandomBits, &x, [], site.specs()?)?.into_vec(),
            "copy" => x,
            _ => vec![plain(instruction, &x, spec_of(&instruction.shape)?)?],
        })
    }
}

fn custom_call(site: &Site<'_>) -> Result<Vec<Expr>> {
    let call = site.instruction;
    match &*call.custom_call_target {
        "TopK" => top_k(site),
        HOOK_TARGET => {
            let Some(name) = hook_name_in(&String::from_utf8_lossy(&call.backend_config)) else {
                invalid!("a hook has no name");
            };
            let callee = Arc::new(Callee { name, payload: Default::default(), has_row: false });
            let specs = site.specs()?;
            let op = if specs.is_empty() { Op::Hook(callee) } else { Op::HostCall(callee) };
            Ok(push_node(op, &site.tensors(), [], specs)?.into_vec())
        }
        _ => Ok(site.tensors()),
    }
}

fn top_k(site: &Site<'_>) -> Result<Vec<Expr>> {
    let k = site.instruction.shape.members()[0].dims.last().copied().unwrap_or(0);
    let (values, positions) = site.tensors()[0].top_k(k as usize);
    Ok(vec![values, positions])
}

/// An instruction with one result, which calls no computation.
fn plain(instruction: &Instruction, x: &[Expr], result: Typespec) -> Result<Expr> {
    let axes = sizes(&instruction.axes);
    Ok(match &*instruction.opcode {
        "constant" => constant(instruction.tensor()?),
        "iota" => iota(&result, axes[0]),
        // A reducer may hold these, on scalars.
        "broadcast" | "reshape" if result.rank() == 0 && x[0].rank() == 0 => x[0],
        "reshape" => x[0].reshape_like(result)?,
        "broadcast" => push(Op::Broadcast(axes), x, result)?,
        "transpose" => x[0].transpose(&axes[..]),
        "reverse" => x[0].reverse(&axes[..]),
        "concatenate" => concatenate(x, axes[0]),
        "slice" => {
            let ranges = instruction.slice.iter();
            let ranges =
                ranges.map(|it| (it.start as usize..it.limit as usize, it.stride as usize));
            x[0].slice_all(ranges.collect())?
        }
        "pad" => {
            let axes = instruction.padding.iter().flat_map(|padding| &padding.axes);
            let edges = axes.map(|axis| (axis.before, axis.after, axis.between as usize));
            x[0].pad_between(Vec::from_iter(edges), x[1])
        }
        "dynamic-slice" => x[0].dynamic_slice(&x[1..], result.dims()),
        "dynamic-update-slice" => x[0].dynamic_update(&x[2..], x[1]),
        "get-dimension-size" => constant(x[0].dim(axes[0]) as i32),
        "gather" => blocks::gather(instruction, x, &result)?,
        "dot" => products::dot(instruction, x, &result),
        "convolution" => products::convolution(instruction, x, &result),
        "fft" => products::fft(instruction, x[0]),
        "cholesky" => products::cholesky(instruction, x[0]),
        "triangular-solve" => products::triangular_solve(instruction, x),
        "batch-norm-inference" => elementwise::batch_norm(instruction, x),
        _ => elementwise::any(instruction, x, result)?,
    })
}
