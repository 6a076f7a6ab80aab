//! Asks for all the bits of `f32` in the products of bytecode, which cannot be rewritten as a text can.
//!
//! The plugin has no call that gives a program from before its passes. So it is told to save that
//! while it compiles, and if a product there would use TF32, the changed program is compiled instead.

use std::collections::HashSet;
use std::path::Path;

use prost::Message;

use super::proto::{self, Computation, Instruction, field};
use super::target::Placement;
use super::wire::Fields;
use crate::data::{ElementType, Error, Result};
use crate::pjrt::RawExecutable;

pub(super) fn compile_exactly(placement: &Placement, bytecode: &[u8]) -> Result<RawExecutable> {
    let client = placement.devices[0].client();
    let folder =
        tempfile::tempdir().map_err(|error| Error::from(error).in_file(std::env::temp_dir()))?;
    let options = placement.options_saving_hlo(folder.path());
    let as_it_is = RawExecutable::compile(client, bytecode, "mlir", &options)?;

    let saved = saved_program(folder.path())?;
    match with_exact_products(&saved).ok_or_else(unreadable)? {
        Some(exact) => RawExecutable::compile(client, &exact, "hlo", &placement.options),
        None => Ok(as_it_is),
    }
}

/// Modules are numbered, and any that the compiler makes on the way come after the program's own.
fn saved_program(folder: &Path) -> Result<Vec<u8>> {
    let files = folder.read_dir()?.flatten().map(|entry| entry.path());
    let is_source =
        |path: &_| Path::to_string_lossy(path).ends_with(".before_optimizations.hlo.pb");
    let first = files.filter(|path| is_source(path)).min().ok_or_else(unreadable)?;
    Ok(std::fs::read(first)?)
}

/// The changed module, if any product needs it. The outer `None` is for bytes that are no module.
fn with_exact_products(saved: &[u8]) -> Option<Option<Vec<u8>>> {
    let encoded = Fields::read(saved)?.take(field::MODULE).pop()?;
    let module = proto::Module::decode(&encoded[..]).ok()?;
    let exact = proto::Precisions { of_operands: vec![proto::HIGHEST; 2], algorithm: 0 };

    let mut is_changed = false;
    let mut whole = Fields::read(&encoded)?;
    for (computation, encoded) in module.computations.iter().zip(whole.take(field::COMPUTATIONS)) {
        let in_f32 = values_in_f32(computation);
        let mut fields = Fields::read(&encoded)?;
        for (instruction, mut encoded) in
            computation.instructions.iter().zip(fields.take(field::INSTRUCTIONS))
        {
            if is_left_to_the_device(instruction)
                && instruction.operands.iter().any(|id| in_f32.contains(id))
            {
                let mut changed = Fields::read(&encoded)?;
                changed.take(field::PRECISIONS);
                changed.add(field::PRECISIONS, &exact.encode_to_vec());
                encoded = changed.into_bytes();
                is_changed = true;
            }
            fields.add(field::INSTRUCTIONS, &encoded);
        }
        whole.add(field::COMPUTATIONS, &fields.into_bytes());
    }
    Some(is_changed.then(|| whole.into_bytes()))
}

fn values_in_f32(computation: &Computation) -> HashSet<i64> {
    let is_f32 = |value: &&Instruction| {
        let element = value.shape.as_ref().and_then(|it| ElementType::from_primitive(it.element));
        matches!(element, Some(ElementType::F32 | ElementType::C64))
    };
    computation.instructions.iter().filter(is_f32).map(|value| value.id).collect()
}

/// Whether it is a product that names neither a precision nor an algorithm.
fn is_left_to_the_device(instruction: &Instruction) -> bool {
    let asked = instruction.precisions.clone().unwrap_or_default();
    matches!(&*instruction.opcode, "dot" | "convolution")
        && asked.algorithm == 0
        && asked.of_operands.iter().all(|&precision| precision == 0)
}

fn unreadable() -> Error {
    Error::Program(
        "this plugin cannot be made to keep the products of bytecode in `f32`; save the program as text, or allow TF32".into(),
    )
}
