//! The custom calls through which a program reaches Rust, and their names.

use super::syntax::{list, quoted, row_major_layouts};
use super::{Type, Value, Values, Writer};
use crate::data::Typespec;

/// The custom call of a transfer site. Its attribute `flag` indexes the flag table.
pub const TRANSFER_TARGET: &str = "exla_transfer";
/// The custom call through which exported programs reach hooks. It has the attribute `name`.
pub const HOOK_TARGET: &str = "exla_hook";
/// The custom call that stands in for a kernel's definition. It has the attribute `name`.
pub(crate) const KERNEL_TARGET: &str = "exla_kernel";

/// The attribute of a kernel's definition that names the kernel.
pub const KERNEL_ATTRIBUTE: &str = "exla.kernel";
/// The one after it, if the call has attributes.
pub const KERNEL_NUMBERS_ATTRIBUTE: &str = "exla.numbers";
/// How the symbol of every kernel's definition begins.
pub const KERNEL_SYMBOL_PREFIX: &str = "@exla_kernel_";
/// The same, for one that is called in the code for one device of a mesh.
pub const SHARD_KERNEL_SYMBOL_PREFIX: &str = "@exla_kernel_shard_";
/// The same, for one whose last argument is not for the kernel: it is the row of a pool's batch.
pub const ROW_KERNEL_SYMBOL_PREFIX: &str = "@exla_kernel_row_";
/// The attribute `flag` of that kernel's call.
pub(crate) const TAKES_ROW: u16 = 1;

/// A call to the host, at a transfer site.
pub struct Transfer<'a> {
    /// Its entry in the flag table.
    pub flag: u16,
    /// For whoever reads the text.
    pub label: &'a str,
    /// What goes to the host.
    pub operands: &'a [Value],
    /// What comes from the host.
    pub results: &'a [Typespec],
    /// How many of the first results are written over the first operands.
    pub in_place: usize,
}

impl Writer {
    /// Writes the first token of a chain.
    pub fn new_token(&mut self) -> Value {
        let token = self.new_value(Type::Token);
        self.statement(format_args!("{token} = stablehlo.after_all : {}", Type::Token));
        token
    }

    /// Writes a call to the host that waits for `token`, and replaces that with the next token.
    pub fn transfer(&mut self, transfer: Transfer<'_>, token: &mut Value) -> Values {
        self.transfer_with(transfer, token, "")
    }

    /// Each of the other attributes ends with a comma.
    pub(super) fn transfer_with(
        &mut self,
        transfer: Transfer<'_>,
        token: &mut Value,
        other_attributes: &str,
    ) -> Values {
        let mut operands = Values::from(transfer.operands);
        operands.push(token.clone());
        let types = transfer.results.iter().map(Type::from).chain([Type::Token]);
        let mut attributes = format!(
            "{other_attributes}has_side_effect = true, backend_config = {{flag = {} : ui16, site = {}}}",
            transfer.flag,
            quoted(transfer.label)
        );
        if transfer.in_place > 0 {
            attributes += &format!(", {}", aliases(transfer.in_place, transfer.results.len() + 1));
        }
        let mut results = self.custom_call(TRANSFER_TARGET, &operands, &attributes, types);
        *token = results.pop().expect("the last result is the token");
        results
    }

    /// Writes the call of a kernel whose first `in_place` results are written over its operands.
    pub(crate) fn kernel_call(
        &mut self,
        target: &str,
        config: &str,
        in_place: usize,
        operands: &[Value],
        results: &[Typespec],
    ) -> Values {
        let aliases = aliases(in_place, results.len());
        let attributes = format!("backend_config = {{{config}}}, {aliases}");
        self.custom_call(target, operands, &attributes, results.iter().map(Type::from))
    }

    fn custom_call(
        &mut self,
        target: &str,
        operands: &[Value],
        attributes: &str,
        types: impl Iterator<Item = Type>,
    ) -> Values {
        let results = self.new_results(types);
        let layouts = |values: &[Value]| row_major_layouts(values.iter().map(|it| it.kind.rank()));
        self.statement(format_args!(
            "{}stablehlo.custom_call @{target}({}) {{api_version = 4 : i32, {attributes}, \
             operand_layouts = [{}], result_layouts = [{}]}} : {}",
            super::assignment(&results),
            list(operands),
            layouts(operands),
            layouts(&results),
            super::function_type(operands, &results),
        ));
        results
    }
}

/// The attribute that writes the first `in_place` of these many results over the first operands.
fn aliases(in_place: usize, results: usize) -> String {
    let aliases = list((0..in_place).map(|index| {
        // A lone result is no tuple, so it has no index.
        let result = if results == 1 { String::new() } else { index.to_string() };
        format!(
            "#stablehlo.output_operand_alias<output_tuple_indices = [{result}], \
             operand_index = {index}, operand_tuple_indices = []>"
        )
    }));
    format!("output_operand_aliases = [{aliases}]")
}
