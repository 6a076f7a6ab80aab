//! Chooses the kernels that a program will use, and writes their calls in place of the definitions.

use std::borrow::Cow;

use super::Kernel;
use crate::data::Typespec;
use crate::data::program::{Definition, Edits, Program};
use crate::data::writer::{ROW_KERNEL_SYMBOL_PREFIX, TAKES_ROW, Value, Values, Writer};
use crate::runtime::device::Device;

/// The kernels that can stand in for the program's definitions on this device, sorted by name.
pub(crate) fn for_program(device: &Device, program: &Program) -> Vec<&'static Kernel> {
    if !device.connection.uses_kernels {
        return Vec::new();
    }
    let definitions = program.definitions().iter();
    let mut kernels: Vec<_> = definitions.filter_map(|one| Kernel::named(&one.kernel)).collect();
    kernels.sort_unstable_by_key(|kernel| kernel.name);
    kernels.dedup_by_key(|kernel| kernel.name);
    kernels
}

/// The text for the compiler. `definitions` are those in `text`.
pub(crate) fn substituted<'a>(
    text: &'a str,
    definitions: &[Definition],
    kernels: &[&Kernel],
) -> Cow<'a, str> {
    if kernels.is_empty() {
        return text.into();
    }
    let mut edits = Edits::default();
    for definition in definitions {
        if let Some(kernel) = kernels.iter().find(|kernel| fits(kernel, definition)) {
            edits.replace(definition.place.clone(), caller(kernel, definition));
        }
    }
    edits.apply(text).into()
}

fn fits(kernel: &Kernel, definition: &Definition) -> bool {
    let updated = definition.operands.get(..kernel.in_place);
    kernel.name == definition.kernel
        && !definition.results.is_empty()
        && updated.is_some_and(|updated| definition.results.starts_with(updated))
}

/// A function with the definition's symbol and types, whose body calls the kernel.
fn caller(kernel: &Kernel, definition: &Definition) -> String {
    let Definition { symbol, operands, results, .. } = definition;
    let mut writer = Writer::on_one_line();
    let arguments: Values = operands.iter().map(|spec| writer.new_value(spec)).collect();
    let declarations = arguments.iter().map(Value::declaration);
    let result_types = results.iter().map(Typespec::mlir);
    writer.begin_function(&format!("private {symbol}"), declarations, result_types, "");
    let flag = if symbol.starts_with(ROW_KERNEL_SYMBOL_PREFIX) { TAKES_ROW } else { 0 };
    let returned = writer.kernel_call(kernel.name, flag, kernel.in_place, &arguments, results);
    writer.end_function(&returned);
    writer.into_text()
}
