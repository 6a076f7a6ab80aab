//! Takes a program through the plugin's compiler, around the faults that it is known to have.

use std::borrow::Cow;

use super::compiled::{Compiled, prepare_plugin};
use super::hlo::{self, Discovered};
use super::target::Placement;
use super::{mend, precision};
use crate::data::program::{Program, with_exact_products, without_known_faults};
use crate::data::{Error, Result};
use crate::pjrt::RawExecutable;
use crate::runtime::kernel;
use crate::runtime::sync::threads;

/// XLA's passes recurse over the graph, and the caller's stack may be small. Untouched pages are free.
const COMPILER_STACK_BYTES: usize = 256 << 20;

impl Compiled {
    pub fn compile(placement: &Placement, program: &Program) -> Result<Self> {
        let _span = tracing::info_span!("compile", bytes = program.code().len()).entered();
        let _guards = prepare_plugin(placement, program)?;
        let compile = || compile_and_review(placement, program);
        threads::run_aside("exla-compile", COMPILER_STACK_BYTES, compile)?
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn compile_and_review(placement: &Placement, program: &Program) -> Result<Compiled> {
    let client = placement.devices[0].client();
    let mut raw = compile_source(placement, program).map_err(|error| tidy(error, program))?;

    let may_need_mending = client.is_cpu && mend::may_be_needed_for(program);
    let mut discovered = None;
    if may_need_mending || Discovered::is_needed_for(program) || program.has_exported_hooks() {
        let encoded = raw.optimized_hlo()?;
        let module = hlo::decode(&encoded)?;
        hlo::check_hook_layouts(&module)?;
        if may_need_mending && let Some(mended) = mend::mended(&module, &encoded) {
            tracing::debug!("the optimized program has a known fault, and is compiled again");
            let options = placement.options_without_passes();
            raw = RawExecutable::compile(client, &mended, "hlo", &options)?;
        }
        if Discovered::is_needed_for(program) {
            discovered = Some(Discovered::from_hlo(&module, program)?);
        }
    }
    Ok(Compiled::new(raw, placement, discovered, program.code().len()))
}

fn compile_source(placement: &Placement, program: &Program) -> Result<RawExecutable> {
    let client = placement.devices[0].client();
    let must_be_exact = client.is_cuda() && !placement.target.tf32;
    let compile = |code: &[u8]| RawExecutable::compile(client, code, "mlir", &placement.options);
    let Some(text) = program.text().filter(|_| client.is_cpu || client.is_cuda()) else {
        let has_products = program.mentions("dot") || program.mentions("conv");
        return match must_be_exact && has_products {
            true => precision::compile_exactly(placement, program.code()),
            false => compile(program.code()),
        };
    };
    // Each step drops the text before it, which may be large.
    let mut text = kernel::substituted(text, program.definitions(), &placement.kernels);
    if let Cow::Owned(rewritten) = without_known_faults(&text) {
        text = rewritten.into();
    }
    if must_be_exact && let Cow::Owned(exact) = with_exact_products(&text) {
        text = exact.into();
    }
    compile(text.as_bytes())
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
