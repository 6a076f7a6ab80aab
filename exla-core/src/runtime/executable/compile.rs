//! Takes a program through the plugin's compiler: the plugin reads it, we repair the HLO, and the
//! plugin compiles that.

use prost::Message;

use super::compiled::{Compiled, prepare_plugin};
use super::discovered::Discovered;
use super::proto::CompileOptions;
use super::read;
use super::target::Placement;
use crate::data::hlo::{self, Module};
use crate::data::program::Program;
use crate::data::repair::{self, Destination};
use crate::data::{Error, Platform, Result};
use crate::pjrt::{RawClient, RawExecutable};
use crate::runtime::kernel::Substitutions;
use crate::runtime::profile::{add_marks, inline_kernels};
use crate::runtime::sync::threads;

/// XLA's passes recurse over the graph, and the caller's stack may be small. Untouched pages are free.
const COMPILER_STACK_BYTES: usize = 256 << 20;

impl Compiled {
    pub fn compile(placement: &Placement, program: &Program) -> Result<Self> {
        let _span = tracing::info_span!("compile", bytes = program.code().len()).entered();
        in_compiler(placement, program, || {
            let raw = match is_known_plugin(placement) {
                true => compile_repaired(placement, program)?,
                false => compile_as_it_is(placement, program)?,
            };
            let discovered =
                Discovered::is_needed_for(program).then(|| Discovered::of(&raw, program));
            Ok(Self::new(raw, placement, discovered.transpose()?, program.code().len()))
        })
    }
}

/// The program as the plugin reads it, with the definitions of its kernels. Only the CPU and CUDA
/// plugins tell.
pub(super) fn hlo_of(placement: &Placement, program: &Program) -> Result<Option<Module>> {
    let read = || {
        in_compiler(placement, program, || {
            read_with_kernels(placement, program, &Substitutions::default())
        })
    };
    is_known_plugin(placement).then(read).transpose()
}

fn is_known_plugin(placement: &Placement) -> bool {
    placement.devices[0].plugin_platform() != Platform::Other
}

fn in_compiler<T: Send>(
    placement: &Placement,
    program: &Program,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let _guards = prepare_plugin(placement, program)?;
    threads::run_aside("exla-compile", COMPILER_STACK_BYTES, work)?
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        .map_err(|error| tidy(error, program))
}

fn compile_as_it_is(placement: &Placement, program: &Program) -> Result<RawExecutable> {
    let options = placement.options.encode_to_vec();
    RawExecutable::compile(placement.devices[0].client(), program.code(), "mlir", &options)
}

fn compile_repaired(placement: &Placement, program: &Program) -> Result<RawExecutable> {
    let client = placement.devices[0].client();
    let mut module = read_with_kernels(placement, program, &placement.kernels)?;
    let destination = Destination {
        replicas: program.replicas(),
        partitions: program.partitions(),
        is_cuda: placement.devices[0].platform() == Platform::Cuda,
        must_forbid_tf32: client.platform == Platform::Cuda && !placement.target.tf32,
        reductions_skip_nan: client.platform == Platform::Cpu
            && client.plugin.api_version() > (0, 81),
    };
    repair::before_passes(&mut module, &destination)?;

    placement.kernels.apply_to_hlo(&mut module);
    if placement.profiler.is_some() {
        inline_kernels(&mut module);
    }

    let mut options = placement.options.clone();
    let needs_review = client.platform == Platform::Cpu && repair::may_write_in_place(&module);
    let raw = compile_hlo(client, module, &options)?;
    if !needs_review && placement.profiler.is_none() {
        return Ok(raw);
    }

    let mut optimized = hlo::decode(hlo::module_in(raw.optimized_hlo()?)?)?;
    let has_fault = repair::after_passes(&mut optimized);
    match &placement.profiler {
        Some(profiler) => add_marks(&mut optimized, profiler),
        None if has_fault => {
            tracing::debug!("the optimized program has a known fault, and is compiled again")
        }
        None => return Ok(raw),
    }
    options.build.run_backend_only = true;
    compile_hlo(client, optimized, &options)
}

fn read_with_kernels(
    placement: &Placement,
    program: &Program,
    kernels: &Substitutions,
) -> Result<Module> {
    match program.text() {
        Some(text) => {
            let with_bodies = kernels.apply(&placement.devices[0], program, text)?;
            read::read(placement, with_bodies.as_bytes())
        }
        None => read::read(placement, program.code()),
    }
}

fn compile_hlo(
    client: &RawClient,
    module: Module,
    options: &CompileOptions,
) -> Result<RawExecutable> {
    let encoded = module.encode_to_vec();
    // Its constants may be large.
    drop(module);
    RawExecutable::compile(client, &encoded, "hlo", &options.encode_to_vec())
}

/// MLIR's diagnostics run over many lines and may quote a whole function.
fn tidy(error: Error, program: &Program) -> Error {
    const LONGEST: usize = 600;
    let Error::Xla { operation, code, message } = error else { return error };
    // The plugin blames versions after every mistake in the syntax.
    let first = message
        .split("note: ")
        .flat_map(|part| part.split("error: Failed to parse using"))
        .find(|part| !part.trim().is_empty());
    let first = first.unwrap_or_default();
    let mut message = first.split_whitespace().collect::<Vec<_>>().join(" ");
    message =
        message.replace("loc(\"-\":", "(line ").replace("-:", "line ").replace("<unknown>:0:", "");
    if message.len() > LONGEST {
        message.truncate(message.floor_char_boundary(LONGEST));
        message.push_str("...");
    }
    if message.contains("unregistered operation 'vhlo.") {
        message.push_str(" (the bytecode is newer than the plugin; save the program as text)");
    }
    if message.contains("cusolver_") || message.contains("LuDecomposition") {
        message.push_str(" (only jaxlib has this linear algebra; export with `platforms=[\"tpu\"]`, with which Cholesky, QR and `eigh` compile here, and LU does not)");
    }
    if message.contains("integer convolutions") {
        message = "CUDA has no convolution of integers but for some of `s8`; convert the operands to floats, or trace it with exla for this device".into();
    }
    if program.mentions("dense_resource") || program.mentions("dialect_resources") {
        message.push_str(" (the plugin cannot read `dense_resource` constants; export the weights as arguments, or as plain `dense` constants)");
    }
    Error::Xla { operation, code, message: message.trim().into() }
}
