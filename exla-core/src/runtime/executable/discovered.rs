//! Learns from the optimized program what its source did not say: the signature of bytecode, and
//! the shardings that the compiler settled on.

use serde::{Deserialize, Serialize};

use super::proto::{self, Interface};
use crate::data::hlo::{self, Module, Shape, unreadable};
use crate::data::interface::{Parameter, Signature};
use crate::data::program::{Program, ProgramInterface, SYMBOLIC_SHAPES, hook_name_in};
use crate::data::writer::HOOK_TARGET;
use crate::data::{Dims, Error, Result, Sharding, Typespec};
use crate::pjrt::{ONLY_TENSORS, RawExecutable};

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

    pub fn of(executable: &RawExecutable, program: &Program) -> Result<Self> {
        let encoded = hlo::module_in(executable.optimized_hlo()?)?;
        let module: Module = hlo::decode(encoded.clone())?;
        let interface: Interface = hlo::decode(encoded)?;
        let shape = module.shape.as_ref().ok_or_else(unreadable)?;
        let result_shapes = shape.result.members();
        let result_shardings = match &interface.result_sharding {
            Some(sharding) if sharding.kind == proto::TUPLE_SHARDING => &sharding.tuple[..],
            other => other.as_slice(),
        };
        let declared = program.signature().cloned().unwrap_or_default();
        let operands = shardings(
            &shape.parameters,
            &interface.parameter_shardings,
            declared.operands().map(|parameter| &parameter.spec),
            program.partitions(),
        )?;
        let results =
            shardings(result_shapes, result_shardings, &declared.results, program.partitions())?;

        let parameters = parameters(&module, &interface, &operands)?;
        let wholes = results.iter().map(|result| result.whole().clone()).collect();
        let signature = Signature::new(parameters, wholes);
        Ok(Self { signature, operands, results, hooks: hook_names(&module) })
    }
}

/// `declared` are the whole tensors, as far as the program's text gave them.
fn shardings<'a>(
    shapes: &[Shape],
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

fn parameters(
    module: &Module,
    interface: &Interface,
    operands: &[Sharding],
) -> Result<Vec<Parameter>> {
    let unnamed = |operand: &Sharding| Parameter::new(None, operand.whole().clone());
    let mut parameters: Vec<_> = operands.iter().map(unnamed).collect();

    let aliased =
        interface.aliases.iter().flat_map(|all| &all.entries).map(|alias| alias.parameter);
    let donors = interface.donors.iter().flat_map(|all| &all.entries).map(|donor| donor.parameter);
    for number in aliased.chain(donors) {
        parameters.get_mut(number as usize).ok_or_else(unreadable)?.donatable = true;
    }

    let main = module.computations.iter().filter(|computation| computation.id == module.entry_id);
    for instruction in main.flat_map(|main| &main.instructions) {
        if instruction.opcode == "parameter"
            && let Some(name) = instruction.source_name()
        {
            let number = instruction.parameter_number as usize;
            parameters.get_mut(number).ok_or_else(unreadable)?.name = Some(name);
        }
    }
    Ok(parameters)
}

fn hook_names(module: &Module) -> Vec<String> {
    let calls = module.instructions().filter(|it| it.custom_call_target == HOOK_TARGET);
    calls.filter_map(|call| hook_name_in(&String::from_utf8_lossy(&call.backend_config))).collect()
}

fn typespec(shape: &Shape) -> Result<Typespec> {
    let refuse = |reason: &str| Err(Error::Program(reason.into()));
    let Some(element) = shape.element() else {
        return refuse(ONLY_TENSORS);
    };
    if shape.is_dynamic.contains(&true) {
        return refuse(SYMBOLIC_SHAPES);
    }
    if shape.layout.as_ref().is_some_and(|layout| !layout.minor_to_major.iter().rev().is_sorted()) {
        return refuse(
            "`@main` takes or returns a tensor that is not row-major; export it with default layouts",
        );
    }
    let spec =
        Typespec::new(element, shape.dims.iter().map(|&size| size as usize).collect::<Dims>());
    spec.validate().map(|()| spec)
}
