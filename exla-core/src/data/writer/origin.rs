//! Notes in the text which line of the user's code made each operation, and takes that out again.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::panic::Location;

use parking_lot::Mutex;

use super::quoted;
use crate::data::hlo::SourceLine;

/// How the text of every traced program begins.
pub const TRACED_MODULE: &str = "module @exla ";

/// The operation that the user wrote, and where. It prints as an MLIR location.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// The name of the function or method.
    pub operation: &'static str,
    /// Where it was called.
    pub at: &'static Location<'static>,
    /// If that called an exported program: the exporter's name for the operation, and its line.
    pub exported: Option<&'static Exported>,
}

type Exported = (String, Option<SourceLine>);

impl Origin {
    /// The place that called the function in which this is called.
    #[track_caller]
    pub fn caller(operation: &'static str) -> Self {
        Self { operation, at: Location::caller(), exported: None }
    }

    /// An operation of the exported program that was called here.
    pub fn exported(self, name: &str, line: Option<SourceLine>) -> Self {
        // Each is kept once for good, as the places in Rust are, so that an origin stays a `Copy`.
        static KNOWN: Mutex<BTreeSet<&Exported>> = Mutex::new(BTreeSet::new());
        let wanted = (name.to_owned(), line);
        let mut known = KNOWN.lock();
        let kept = known.get(&wanted).copied().unwrap_or_else(|| Box::leak(Box::new(wanted)));
        known.insert(kept);
        Self { exported: Some(kept), ..self }
    }

    /// The reason of a mistake here, with the exporter's line if there is one.
    pub fn explain(&self, reason: impl Display) -> String {
        match self.exported {
            Some((name, Some(line))) => format!("{reason} (in {name} at {line})"),
            Some((name, None)) => format!("{reason} (in {name})"),
            None => reason.to_string(),
        }
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (operation, file, line, column) = match self.exported {
            Some((name, Some(place))) => (&**name, &*place.file, place.line, 1),
            Some((name, None)) => (&**name, self.at.file(), self.at.line(), self.at.column()),
            None => (self.operation, self.at.file(), self.at.line(), self.at.column()),
        };
        write!(f, "loc({}({}:{line}:{column}))", quoted(operation), quoted(file))
    }
}

/// The text in pieces, without the [`Origin`] at the end of any line.
pub fn without_origins(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive('\n').flat_map(|line| match before_origin(line) {
        Some(operation) => [operation, "\n"],
        None => [line, ""],
    })
}

/// Reads ` loc("add"("main.rs":3:14))` from its end. Anything else is left alone.
fn before_origin(line: &str) -> Option<&str> {
    let rest = line.strip_suffix("))\n")?;
    let (rest, position) = rest.rsplit_once('"')?;
    if !position.bytes().all(|byte| byte == b':' || byte.is_ascii_digit()) {
        return None;
    }
    let (rest, _file) = rest.rsplit_once('"')?;
    let (rest, _operation) = rest.strip_suffix("\"(")?.rsplit_once('"')?;
    rest.strip_suffix(" loc(")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_origins_are_taken_out() {
        let hostile = quoted("a loc(\"b\"(\"c\":1:2))\n");
        let kept = [
            format!("%1 = \"op\"() {{site = {hostile}}} : () -> (tensor<f32>)"),
            "func.func @main(%1: tensor<f32> loc(\"x\"))".into(),
            "%2 = \"op\"() : () -> (tuple<>) loc(callsite(\"a\" at \"b\"))".into(),
        ];
        for line in kept {
            let plain = format!("{line}\n");
            assert_eq!(String::from_iter(without_origins(&plain)), plain);
            let located = format!("{line} {}\n", Origin::caller("say \"hi\""));
            assert_eq!(String::from_iter(without_origins(&located)), plain);
        }
    }
}
