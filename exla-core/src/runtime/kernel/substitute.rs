//! Chooses the kernels that a program will use, and writes their calls in place of the definitions.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::convolution::{self, CONVOLVE};
use super::cuda::{Launcher, Launches};
use super::{KernelBodies, KernelSignature, rehearsal};
use crate::data::hlo::Module;
use crate::data::program::{DefinitionSite, Edits, Program};
use crate::data::writer::{
    KERNEL_TARGET, ROW_KERNEL_SYMBOL_PREFIX, TAKES_ROW, Value, Values, Writer, integers, quoted,
};
use crate::data::{Platform, Result, Typespec};
use crate::runtime::device::Device;

/// The bodies that stand in for a program's definitions on one device.
#[derive(Default)]
pub(crate) struct Substitutions {
    /// Those that a run calls on the CPU.
    pub cpu_kernels: Vec<&'static KernelBodies>,
    /// What the native code depends on: the names, with a hash of any CUDA source.
    pub identities: BTreeSet<String>,
    /// Each with the number of the definition that it replaces.
    bodies: Vec<(usize, Body)>,
}

enum Body {
    Cpu(&'static KernelBodies),
    Cuda(Launches),
}

impl Substitutions {
    /// This is cheap, since it runs also for a program that a cache has.
    pub fn new(device: &Device, program: &Program) -> Result<Self> {
        let mut chosen = Self::default();
        if !device.connection.uses_kernels {
            return Ok(chosen);
        }
        for (number, definition) in program.definitions().iter().enumerate() {
            let Some(kernel) = KernelBodies::named(&definition.kernel) else { continue };
            let updated = operands_of(definition).get(..kernel.in_place);
            let updates_fit = updated.is_some_and(|it| definition.results.starts_with(it));
            if definition.results.is_empty() || !updates_fit {
                continue;
            }
            let body = match device.platform() {
                Platform::Cpu => chosen.for_cpu(kernel),
                Platform::Cuda => chosen.for_cuda(kernel, definition, device)?,
                Platform::Other => None,
            };
            chosen.bodies.extend(body.map(|body| (number, body)));
        }
        // XLA cannot divide a call of a kernel among devices.
        if device.platform() == Platform::Cpu
            && program.partitions() == 1
            && program.mentions("convolution")
        {
            chosen.call_from_runs(&CONVOLVE);
        }
        Ok(chosen)
    }

    /// Puts kernels in place of the operations that have any.
    pub fn apply_to_hlo(&self, module: &mut Module) {
        if self.identities.contains(CONVOLVE.name) {
            convolution::use_kernel(module);
        }
    }

    /// The program's text, for the compiler. On a GPU, this compiles the kernels.
    pub fn apply<'a>(
        &self,
        device: &Device,
        program: &Program,
        text: &'a str,
    ) -> Result<Cow<'a, str>> {
        if self.bodies.is_empty() {
            return Ok(text.into());
        }
        let all_launches = self.bodies.iter().filter_map(|(_, body)| match body {
            Body::Cuda(launches) => Some(launches),
            Body::Cpu(_) => None,
        });
        let launcher = Launcher::prepare(device, all_launches)?;

        let mut edits = Edits::default();
        for (number, body) in &self.bodies {
            let definition = &program.definitions()[*number];
            let caller = function_like(definition, |writer, arguments| match body {
                Body::Cpu(kernel) => call_on_cpu(writer, kernel, definition, arguments),
                Body::Cuda(launches) => {
                    let operands = &arguments[..operands_of(definition).len()];
                    launches.write(writer, operands, &launcher)
                }
            });
            edits.replace(definition.place.clone(), caller);
        }
        Ok(edits.apply(text).into())
    }

    fn for_cpu(&mut self, kernel: &'static KernelBodies) -> Option<Body> {
        kernel.cpu?;
        self.call_from_runs(kernel);
        Some(Body::Cpu(kernel))
    }

    fn for_cuda(
        &mut self,
        kernel: &'static KernelBodies,
        definition: &DefinitionSite,
        device: &Device,
    ) -> Result<Option<Body>> {
        let DefinitionSite { results, attributes, .. } = definition;
        let signature = KernelSignature { operands: operands_of(definition), results, attributes };
        let Some(launches) = Launches::of(kernel, &signature)? else { return Ok(None) };
        self.identities.insert(launches.identity());
        if let Some(emulator) = &device.connection.emulator {
            launches.register_with(emulator);
            self.call_from_runs(&rehearsal::EMULATE);
        }
        Ok(Some(Body::Cuda(launches)))
    }

    fn call_from_runs(&mut self, kernel: &'static KernelBodies) {
        if self.identities.insert(kernel.name.into()) {
            self.cpu_kernels.push(kernel);
        }
    }
}

/// A function with the definition's symbol and types, and another body.
fn function_like(
    definition: &DefinitionSite,
    body: impl FnOnce(&mut Writer, &[Value]) -> Values,
) -> String {
    let DefinitionSite { symbol, operands, results, .. } = definition;
    let mut writer = Writer::on_one_line();
    let arguments: Values = operands.iter().map(|spec| writer.new_value(spec)).collect();
    let declarations = arguments.iter().map(Value::declaration);
    let result_types = results.iter().map(Typespec::mlir);
    writer.begin_function(&format!("private {symbol}"), declarations, result_types, "");
    let returned = body(&mut writer, &arguments);
    writer.end_function(&returned);
    writer.into_text()
}

fn call_on_cpu(
    writer: &mut Writer,
    kernel: &KernelBodies,
    definition: &DefinitionSite,
    arguments: &[Value],
) -> Values {
    let flag = if takes_row(definition) { TAKES_ROW } else { 0 };
    let config = cpu_config(kernel, flag, &definition.attributes);
    writer.kernel_call(KERNEL_TARGET, &config, kernel.in_place, arguments, &definition.results)
}

pub(super) fn cpu_config(kernel: &KernelBodies, flag: u16, attributes: &[i64]) -> String {
    let mut config = format!("flag = {flag} : ui16, name = {}", quoted(kernel.name));
    if !attributes.is_empty() {
        config += &format!(", attributes = {}", integers(attributes));
    }
    config
}

/// Those that are for the body.
fn operands_of(definition: &DefinitionSite) -> &[Typespec] {
    let operands = &definition.operands;
    &operands[..operands.len().saturating_sub(takes_row(definition).into())]
}

/// Whether the last operand is the row of a pool's batch.
fn takes_row(definition: &DefinitionSite) -> bool {
    definition.symbol.starts_with(ROW_KERNEL_SYMBOL_PREFIX)
}
