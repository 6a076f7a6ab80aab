//! Chooses the kernels that a program will use, and writes their calls in place of the definitions.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use sha2::{Digest, Sha256};

use super::{CudaLaunch, KernelBodies, KernelSignature};
use crate::data::program::{DefinitionSite, Edits, Program};
use crate::data::writer::{
    KERNEL_TARGET, ROW_KERNEL_SYMBOL_PREFIX, TAKES_ROW, Value, Values, Writer, integers, quoted,
};
use crate::data::{Platform, Typespec};
use crate::runtime::device::Device;

/// XLA's own custom call for PTX. It needs no handler, and becomes a plain node of a CUDA graph.
const PTX_TARGET: &str = "\"__gpu$xla.gpu.ptx\"";

/// The bodies that stand in for a program's definitions on one device.
#[derive(Default)]
pub(crate) struct Substitutions {
    /// Those that a run calls on the CPU.
    pub cpu_kernels: Vec<&'static KernelBodies>,
    /// What the native code depends on: the names, with a hash of any PTX that it holds.
    pub identities: BTreeSet<String>,
    /// Where a definition is in the text, and the function that replaces it.
    callers: Vec<(Range<usize>, String)>,
}

impl Substitutions {
    pub fn new(device: &Device, program: &Program) -> Self {
        let mut chosen = Self::default();
        for definition in program.definitions().iter().filter(|_| device.connection.uses_kernels) {
            let Some(kernel) = KernelBodies::named(&definition.kernel) else { continue };
            let updated = definition.operands.get(..kernel.in_place);
            let updates_fit = updated.is_some_and(|it| definition.results.starts_with(it));
            if definition.results.is_empty() || !updates_fit {
                continue;
            }
            match device.platform() {
                Platform::Cpu => chosen.add_for_cpu(kernel, definition),
                Platform::Cuda => chosen.add_for_cuda(kernel, definition),
                Platform::Other => {}
            }
        }
        chosen
    }

    /// The program's text, for the compiler.
    pub fn apply<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.callers.is_empty() {
            return text.into();
        }
        let mut edits = Edits::default();
        for (place, caller) in &self.callers {
            edits.replace(place.clone(), caller.clone());
        }
        edits.apply(text).into()
    }

    fn add_for_cpu(&mut self, kernel: &'static KernelBodies, definition: &DefinitionSite) {
        if kernel.cpu.is_none() {
            return;
        }
        let flag = if takes_row(definition) { TAKES_ROW } else { 0 };
        let mut config = format!("flag = {flag} : ui16, name = {}", quoted(kernel.name));
        if !definition.attributes.is_empty() {
            config += &format!(", attributes = {}", integers(&definition.attributes));
        }
        self.add_caller(kernel, definition, KERNEL_TARGET, &config, definition.operands.len());
        if self.identities.insert(kernel.name.into()) {
            self.cpu_kernels.push(kernel);
        }
    }

    fn add_for_cuda(&mut self, kernel: &KernelBodies, definition: &DefinitionSite) {
        let DefinitionSite { operands, results, attributes, .. } = definition;
        let operands = &operands[..operands.len().saturating_sub(takes_row(definition).into())];
        let signature = KernelSignature { operands, results, attributes };
        let Some(launch) = kernel.cuda.and_then(|body| body(&signature)) else { return };

        let CudaLaunch { ptx, entry, grid, block, shared_bytes } = launch;
        let mut config = format!(
            "name = {}, kernel_type = \"ptx\", kernel_data = {}, shared_mem_bytes = {shared_bytes} : i32",
            quoted(&entry),
            quoted(&ptx)
        );
        for (axis, (blocks, threads)) in ["x", "y", "z"].iter().zip(grid.iter().zip(block)) {
            config += &format!(", grid_{axis} = {blocks} : i32, block_{axis} = {threads} : i32");
        }
        self.add_caller(kernel, definition, PTX_TARGET, &config, operands.len());
        let hash = hex::encode(&Sha256::digest(&config)[..16]);
        self.identities.insert(format!("{} {hash}", kernel.name));
    }

    /// Adds a function with the definition's symbol and types, whose body is a custom call on the
    /// first `passed` arguments.
    fn add_caller(
        &mut self,
        kernel: &KernelBodies,
        definition: &DefinitionSite,
        target: &str,
        config: &str,
        passed: usize,
    ) {
        let DefinitionSite { symbol, operands, results, place, .. } = definition;
        let mut writer = Writer::on_one_line();
        let arguments: Values = operands.iter().map(|spec| writer.new_value(spec)).collect();
        let declarations = arguments.iter().map(Value::declaration);
        let result_types = results.iter().map(Typespec::mlir);
        writer.begin_function(&format!("private {symbol}"), declarations, result_types, "");
        let returned =
            writer.kernel_call(target, config, kernel.in_place, &arguments[..passed], results);
        writer.end_function(&returned);
        self.callers.push((place.clone(), writer.into_text()));
    }
}

/// Whether the last operand is the row of a pool's batch, which is not for the body.
fn takes_row(definition: &DefinitionSite) -> bool {
    definition.symbol.starts_with(ROW_KERNEL_SYMBOL_PREFIX)
}
