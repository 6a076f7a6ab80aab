//! Writes StableHLO text: traced functions, the loop around a step, and the calls of kernels.

mod custom_calls;
mod manual;
mod origin;
mod syntax;
mod value;

use std::fmt::{self, Display, Write as _};

pub use custom_calls::TRANSFER_TARGET;
pub use custom_calls::{
    HOOK_TARGET, KERNEL_ATTRIBUTE, KERNEL_NUMBERS_ATTRIBUTE, KERNEL_SYMBOL_PREFIX,
    ROW_KERNEL_SYMBOL_PREFIX, SHARD_KERNEL_SYMBOL_PREFIX, Transfer,
};
pub(crate) use custom_calls::{KERNEL_TARGET, TAKES_ROW};
pub use manual::{Partitioner, manual_attributes, sharding_text};
pub use origin::{Origin, TRACED_MODULE, without_origins};
use syntax::commas;
pub use syntax::{dictionary, integers, list, quoted};
pub use value::{Type, Value, Values};

use crate::data::Typespec;

/// Appends operations to a text, in MLIR's generic form, and names their results.
#[derive(Default)]
pub struct Writer {
    /// What the operations that are written from now on are attributed to.
    pub origin: Option<Origin>,
    text: String,
    is_one_line: bool,
    depth: usize,
    named_values: usize,
}

/// An operation whose regions are being written. [`Writer::end`] completes it.
#[must_use]
pub struct Unfinished {
    operands: Values,
    results: Values,
}

impl Writer {
    /// A writer that puts each operation on a line of its own.
    pub fn new() -> Self {
        Self::default()
    }

    /// A writer for what is put into a user's text, so that the plugin's errors still give the
    /// lines of the user's file.
    pub fn on_one_line() -> Self {
        Self { is_one_line: true, ..Self::default() }
    }

    /// All that was written.
    pub fn into_text(self) -> String {
        self.text
    }

    /// Writes a line as it is.
    pub fn line(&mut self, line: impl Display) {
        let indent = if self.is_one_line { 0 } else { 2 * self.depth };
        let end = if self.is_one_line { ' ' } else { '\n' };
        self.text.extend(std::iter::repeat_n(' ', indent));
        write!(self.text, "{line}{end}").expect("writing to a string");
    }

    /// Writes `head` and an opening brace.
    pub fn open(&mut self, head: impl Display) {
        self.line(format_args!("{head} {{"));
        self.depth += 1;
    }

    /// Writes the closing brace.
    pub fn close(&mut self) {
        self.depth -= 1;
        self.line("}");
    }

    /// A value with a new name, to be an argument of a function.
    pub fn new_value(&mut self, kind: impl Into<Type>) -> Value {
        self.named_values += 1;
        Value { number: self.named_values, result: None, kind: kind.into() }
    }

    /// Opens a function. `name` is its visibility and its symbol, such as `public @main`.
    pub fn begin_function(
        &mut self,
        name: &str,
        arguments: impl IntoIterator<Item: Display>,
        results: impl IntoIterator<Item: Display>,
        attributes: &str,
    ) {
        let keyword = if attributes.is_empty() { "" } else { " attributes" };
        self.open(format_args!(
            "func.func {name}({}) -> ({}){keyword}{}",
            list(arguments),
            list(results),
            dictionary(attributes)
        ));
    }

    /// Returns these values from the function, and closes it.
    pub fn end_function(&mut self, results: &[Value]) {
        self.operation("func.return", results, "", []);
        self.close();
    }

    /// Writes the call of a function.
    pub fn call(
        &mut self,
        symbol: &str,
        operands: &[Value],
        results: impl IntoIterator<Item = Type>,
    ) -> Values {
        self.operation("func.call", operands, &format!("callee = {symbol}"), results)
    }

    /// Writes an operation that has no regions.
    pub fn operation(
        &mut self,
        name: &str,
        operands: &[Value],
        attributes: &str,
        results: impl IntoIterator<Item = Type>,
    ) -> Values {
        let results = self.new_results(results);
        self.statement(format_args!(
            "{}\"{name}\"({}){} : {}",
            assignment(&results),
            commas(operands, |value| value),
            dictionary(attributes),
            function_type(operands, &results)
        ));
        results
    }

    /// Writes an operation that has no regions and one result.
    pub fn simple(
        &mut self,
        name: &str,
        operands: &[Value],
        attributes: &str,
        result: &Typespec,
    ) -> Value {
        self.operation(name, operands, attributes, [result.into()]).remove(0)
    }

    /// Writes a constant of zeros.
    pub fn zeros(&mut self, spec: &Typespec) -> Value {
        let value = format!("value = dense<{}> : {}", syntax::zero(spec.element()), spec.mlir());
        self.simple("stablehlo.constant", &[], &value, spec)
    }

    /// Starts an operation that has regions, and opens the first of them.
    pub fn begin(
        &mut self,
        name: &str,
        operands: &[Value],
        results: impl IntoIterator<Item = Type>,
    ) -> Unfinished {
        let results = self.new_results(results);
        self.line(format_args!(
            "{}\"{name}\"({}) ({{",
            assignment(&results),
            commas(operands, |value| value)
        ));
        self.depth += 1;
        Unfinished { operands: operands.into(), results }
    }

    /// Declares the arguments of the region that was just opened.
    pub fn region_arguments(&mut self, types: impl IntoIterator<Item = Type>) -> Values {
        let arguments: Values = types.into_iter().map(|kind| self.new_value(kind)).collect();
        self.line(format_args!("^bb0({}):", list(arguments.iter().map(Value::declaration))));
        arguments
    }

    /// Returns these values from the open region.
    pub fn region_results(&mut self, results: &[Value]) {
        self.operation("stablehlo.return", results, "", []);
    }

    /// Closes a region, and opens the next.
    pub fn next_region(&mut self) {
        self.depth -= 1;
        self.line("}, {");
        self.depth += 1;
    }

    /// Closes the last region of an operation, and gives its results.
    pub fn end(&mut self, operation: Unfinished, attributes: &str) -> Values {
        self.depth -= 1;
        let Unfinished { operands, results } = operation;
        let attributes = dictionary(attributes);
        self.statement(format_args!("}}){attributes} : {}", function_type(&operands, &results)));
        results
    }

    /// Writes the last line of an operation, with its origin.
    fn statement(&mut self, text: fmt::Arguments<'_>) {
        match self.origin {
            Some(origin) => self.line(format_args!("{text} {origin}")),
            None => self.line(text),
        }
    }

    /// The results of one operation share a number.
    fn new_results(&mut self, types: impl IntoIterator<Item = Type>) -> Values {
        self.named_values += 1;
        let number = self.named_values;
        let numbered = |(index, kind)| Value { number, result: Some(index), kind };
        let mut results: Values = types.into_iter().enumerate().map(numbered).collect();
        if let [only] = &mut results[..] {
            only.result = None;
        }
        results
    }
}

/// What stands before an operation with these results.
fn assignment(results: &[Value]) -> impl Display {
    fmt::from_fn(move |f| match results {
        [] => Ok(()),
        [only] => write!(f, "{only} = "),
        [first, ..] => write!(f, "%{}:{} = ", first.number, results.len()),
    })
}

fn function_type(operands: &[Value], results: &[Value]) -> impl Display {
    let operands = commas(operands, |value| &value.kind);
    let results = commas(results, |value| &value.kind);
    fmt::from_fn(move |f| write!(f, "({operands}) -> ({results})"))
}
