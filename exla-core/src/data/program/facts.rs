//! What reading a program's text or bytecode shows, before anything is compiled.

use std::ops::Range;

use crate::data::Typespec;
use crate::data::check::Check;
use crate::data::interface::Signature;

pub(super) const UNSTEADY_OPERATIONS: [&str; 4] = ["while", "if", "case", "custom_call"];

#[derive(Clone, Default)]
pub(super) struct Facts {
    /// Bytecode and MLIR's generic form have none: only the compiled program tells it.
    pub signature: Option<Signature>,
    pub main: Option<MainFunction>,
    /// How many copies of the program run at once, if it says.
    pub replicas: Option<usize>,
    /// Over how many devices each copy is spread, if it says.
    pub partitions: Option<usize>,
    /// The names in the `exla_hook` calls of a text, sorted.
    pub exported_hooks: Vec<String>,
    /// Those among them that wait for an answer.
    pub exported_host_calls: Vec<String>,
    /// In the order of the text.
    pub definitions: Vec<DefinitionSite>,
    /// In the order of their numbers.
    pub checks: Vec<Check>,
    pub calls_host: bool,
    /// Whether it has a loop, a branch or a custom call, whose time may depend on the values.
    pub has_unsteady_time: bool,
    /// Whether its shardings are written for Shardy, the newer of XLA's two partitioners.
    pub uses_shardy: bool,
    /// The symbol and the axes of the first mesh that has any.
    pub mesh: Option<(String, Vec<String>)>,
}

/// Where `@main` stands in the text, and which of its arguments its body mentions.
#[derive(Clone, Debug)]
pub struct MainFunction {
    /// From `func.func` to the end of the name `@main`.
    pub head: Range<usize>,
    /// One per argument.
    pub used_arguments: Vec<bool>,
    /// The attribute that divides each argument, and then each result, as it is written.
    pub shardings: Vec<Option<String>>,
    /// The last result, if that is the status of its checks. The signature leaves it out.
    pub status: Option<Typespec>,
}

/// A function in the text that a Rust kernel may stand in for.
#[derive(Clone, Debug)]
pub(crate) struct DefinitionSite {
    pub kernel: String,
    pub attributes: Vec<i64>,
    pub symbol: String,
    /// From `func.func` to the end of its body.
    pub place: Range<usize>,
    pub operands: Vec<Typespec>,
    pub results: Vec<Typespec>,
}
