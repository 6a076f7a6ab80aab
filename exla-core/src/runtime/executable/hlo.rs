//! Learns from the optimized program what its source did not say: the signature of bytecode, and
//! the shardings that the compiler settled on.

use std::collections::HashSet;

use prost::Message;
use serde::{Deserialize, Serialize};

use super::proto;
use crate::data::interface::{Parameter, Signature};
use crate::data::program::{NO_FEEDS, Program, SYMBOLIC_SHAPES, hook_name_in};
use crate::data::writer::HOOK_TARGET;
use crate::data::{Dims, ElementType, Error, Result, Sharding, Typespec};
use crate::pjrt::ONLY_TENSORS;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Discovered {
    pub signature: Signature,
    pub operands: Vec<Sharding>,
    pub results: Vec<Sharding>,
    pub hooks: Vec<String>,
}

impl Discovered {
    pub fn is_needed_for(program: &Program) -> bool {
        program.main().is_none() || program.partitions() > 1
    }

    pub fn from_hlo(module: &proto::Module, program: &Program) -> Result<Self> {
        let shape = module.shape.as_ref().ok_or_else(unreadable)?;
        let result = shape.result.as_ref().ok_or_else(unreadable)?;
        let result_shapes = if result.element == proto::TUPLE_TYPE {
            &result.tuple[..]
        } else {
            std::slice::from_ref(result)
        };
        let result_shardings = match &module.result_sharding {
            Some(sharding) if sharding.kind == proto::TUPLE_SHARDING => &sharding.tuple[..],
            other => other.as_slice(),
        };
        let declared = program.signature().cloned().unwrap_or_default();
        let operands = shardings(
            &shape.parameters,
            &module.parameter_shardings,
            declared.operands().map(|parameter| &parameter.spec),
            program.partitions(),
        )?;
        let results =
            shardings(result_shapes, result_shardings, &declared.results, program.partitions())?;

        let parameters = parameters(module, &operands)?;
        let wholes = results.iter().map(|result| result.whole().clone()).collect();
        let signature = Signature::new(parameters, wholes);
        Ok(Self { signature, operands, results, hooks: hook_names(module)? })
    }
}

/// `declared` are the whole tensors, as far as the program's text gave them.
fn shardings<'a>(
    shapes: &[proto::Shape],
    found: &[proto::OpSharding],
    declared: impl IntoIterator<Item = &'a Typespec>,
    partitions: usize,
) -> Result<Vec<Sharding>> {
    let mut declared = declared.into_iter();
    let mut shardings = Vec::new();
    for (index, shape) in shapes.iter().enumerate() {
        let shard = typespec(shape)?;
        shardings.push(Sharding::from_hlo(found.get(index), &shard, declared.next(), partitions)?);
    }
    Ok(shardings)
}

fn parameters(module: &proto::Module, operands: &[Sharding]) -> Result<Vec<Parameter>> {
    let unnamed = |operand: &Sharding| Parameter::new(None, operand.whole().clone());
    let mut parameters: Vec<_> = operands.iter().map(unnamed).collect();

    let aliased = module.aliases.iter().flat_map(|all| &all.entries).map(|alias| alias.parameter);
    let donors = module.donors.iter().flat_map(|all| &all.entries).map(|donor| donor.parameter);
    for number in aliased.chain(donors) {
        parameters.get_mut(number as usize).ok_or_else(unreadable)?.donatable = true;
    }

    let main = module.computations.iter().filter(|computation| computation.id == module.entry_id);
    for instruction in main.flat_map(|main| &main.instructions) {
        if instruction.opcode == "parameter"
            && let Some(metadata) = &instruction.metadata
            && !metadata.op_name.is_empty()
        {
            let name = String::from_utf8_lossy(&metadata.op_name).replace("\\'", "'");
            let number = instruction.parameter_number as usize;
            parameters.get_mut(number).ok_or_else(unreadable)?.name = Some(name);
        }
    }
    Ok(parameters)
}

/// Fails if the program has XLA's own way of calling the host.
fn hook_names(module: &proto::Module) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for instruction in module.computations.iter().flat_map(|it| &it.instructions) {
        if matches!(&*instruction.opcode, "infeed" | "outfeed") {
            return Err(Error::Program(NO_FEEDS.into()));
        }
        if instruction.custom_call_target == HOOK_TARGET {
            names.extend(hook_name_in(&String::from_utf8_lossy(&instruction.backend_config)));
        }
    }
    Ok(names)
}

pub(super) fn decode(encoded: &[u8]) -> Result<proto::Module> {
    proto::ModuleWithConfig::decode(encoded).ok().and_then(|all| all.module).ok_or_else(unreadable)
}

/// A handler is not told the layout of its tensors, and takes them for row-major.
pub(super) fn check_hook_layouts(module: &proto::Module) -> Result<()> {
    for instructions in module.computations.iter().map(|computation| &computation.instructions) {
        let calls: Vec<_> =
            instructions.iter().filter(|it| it.custom_call_target == HOOK_TARGET).collect();
        let used: HashSet<_> =
            calls.iter().flat_map(|call| call.operands.iter().chain([&call.id])).collect();
        let mut shapes =
            instructions.iter().filter(|it| used.contains(&it.id)).flat_map(|it| &it.shape);
        if !shapes.all(is_row_major) {
            return Err(Error::Program(
                "a call of `exla_hook` has a tensor that is not row-major; give it row-major `operand_layouts` and `result_layouts`".into(),
            ));
        }
    }
    Ok(())
}

/// Where an axis of size 1 stands makes no difference.
fn is_row_major(shape: &proto::Shape) -> bool {
    let order = shape.layout.iter().flat_map(|layout| &layout.minor_to_major);
    let is_long = |axis: &&i64| shape.dims.get(**axis as usize).is_some_and(|&size| size > 1);
    order.rev().filter(is_long).is_sorted() && shape.tuple.iter().all(is_row_major)
}

fn unreadable() -> Error {
    Error::Program("the plugin's description of the compiled program is unreadable".into())
}

fn typespec(shape: &proto::Shape) -> Result<Typespec> {
    let refuse = |reason: &str| Err(Error::Program(reason.into()));
    let Some(element) = ElementType::from_primitive(shape.element) else {
        return refuse(ONLY_TENSORS);
    };
    if shape.is_dynamic.contains(&true) {
        return refuse(SYMBOLIC_SHAPES);
    }
    if shape.layout.as_ref().is_some_and(|layout| !layout.minor_to_major.iter().rev().is_sorted()) {
        return refuse(
            "`@main` takes or returns a tensor that is not row-major; export it with default layouts, or as text",
        );
    }
    let spec =
        Typespec::new(element, shape.dims.iter().map(|&size| size as usize).collect::<Dims>());
    spec.validate().map(|()| spec)
}
