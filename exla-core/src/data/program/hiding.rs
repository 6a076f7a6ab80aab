//! Hides a program's constants from the plugin while that reads it.
//!
//! On the way to HLO, the plugin folds what it can, and no option stops it. It gets much of that
//! wrong: `-0 + 0`, the larger of NaN and 0, a start of `200 : ui8`, and signed comparisons that
//! name no type. What it has folded cannot be repaired afterwards. So each use of a constant goes
//! through a barrier, which the first repair takes out again.

use std::collections::HashMap;

use Token::{End, Mark, Text, Word};

use super::edits::Edits;
use super::lexer::{Lexer, Token};
use super::operation::Operation;

/// Which constants are hidden.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Hidden {
    All,
    /// An operation such as `dynamic_reshape` has no HLO unless its shape is folded.
    AllButShapes,
}

/// A bracket that is open.
struct Level {
    is_block: bool,
    /// Where the operation at hand begins, if it has results and is no constant.
    operation: Option<usize>,
}

struct Hider<'a> {
    hidden: Hidden,
    levels: Vec<Level>,
    /// The type of each, by its name.
    constants: HashMap<&'a str, &'a str>,
    edits: Edits,
    barriers: usize,
}

/// The lines stay where they are, for the plugin's messages.
pub(crate) fn in_text(source: &str, hidden: Hidden) -> String {
    let mut hider = Hider {
        hidden,
        levels: Vec::new(),
        constants: HashMap::new(),
        edits: Edits::default(),
        barriers: 0,
    };
    let mut lexer = Lexer::new(source);
    loop {
        match lexer.next() {
            Ok(End) | Err(_) => return hider.edits.apply(source),
            Ok(Mark(open @ (b'{' | b'('))) => {
                hider.levels.push(Level { is_block: open == b'{', operation: None })
            }
            Ok(Mark(b'}' | b')')) => drop(hider.levels.pop()),
            Ok(Word(name)) if name.starts_with('%') => hider.on_value(name, &mut lexer),
            Ok(_) => {}
        }
    }
}

impl<'a> Hider<'a> {
    fn on_value(&mut self, name: &'a str, lexer: &mut Lexer<'a>) {
        let start = lexer.start;
        let Some(level) = self.levels.last_mut() else { return };
        if !level.is_block && matches!(lexer.peek(), Ok(Mark(b':' | b'='))) {
            // The argument of a function or a region.
            self.constants.remove(name);
        } else if level.is_block
            && let Some(results) = take_results(name, lexer)
        {
            level.operation = Some(start);
            for result in results {
                self.constants.remove(result);
            }
            if let Some(written) = type_of_constant(lexer.clone()) {
                level.operation = None;
                if self.hidden == Hidden::All || !may_be_shape(written) {
                    self.constants.insert(name, written);
                }
            }
        } else if let Some(written) = self.constants.get(name)
            && let Some(block) = self.levels.iter().rfind(|level| level.is_block)
            && let Some(operation) = block.operation
        {
            self.barriers += 1;
            let barrier = format!("%exla.hidden.{}", self.barriers);
            let written = written.replace(['\n', '\r'], " ");
            self.edits.insert(
                operation,
                format!("{barrier} = stablehlo.optimization_barrier {name} : {written} "),
            );
            self.edits.replace(start..lexer.position, barrier);
        }
    }
}

/// Takes the rest of `%a, %b:2 =`, and gives those names, if that is what stands here.
fn take_results<'a>(first: &'a str, lexer: &mut Lexer<'a>) -> Option<Vec<&'a str>> {
    let mut ahead = lexer.clone();
    let mut results = vec![first];
    loop {
        match ahead.next().ok()? {
            Mark(b'=') => break,
            Mark(b':') if matches!(ahead.next().ok()?, Word(count) if count.parse::<usize>().is_ok()) =>
                {}
            Mark(b',') => match ahead.next().ok()? {
                Word(result) if result.starts_with('%') => results.push(result),
                _ => return None,
            },
            _ => return None,
        }
    }
    *lexer = ahead;
    Some(results)
}

/// `lexer` stands before an operation's name. The plugin takes an `iota` for a constant too.
fn type_of_constant(mut lexer: Lexer<'_>) -> Option<&str> {
    let (Word(name) | Text(name)) = lexer.next().ok()? else { return None };
    let (_dialect, "constant" | "iota") = name.split_once('.')? else { return None };
    Operation::read(lexer)?.results.first().copied().filter(|written| written.starts_with("tensor"))
}

fn may_be_shape(written: &str) -> bool {
    let element = written.trim_end_matches('>').rsplit(['<', 'x']).next();
    // The name `index` ends with the letter that stands between sizes.
    matches!(element, Some("i1" | "i32" | "i64" | ""))
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn barriers(body: &str, hidden: Hidden) -> usize {
        let text = format!(
            "func.func @main(%x: tensor<i32>) {{ %c = stablehlo.constant dense<1> : tensor<i32> {body} }}"
        );
        in_text(&text, hidden).matches("optimization_barrier").count()
    }

    #[test]
    fn each_use_is_hidden_in_its_own_region() {
        let text =
            "{ %c = stablehlo.iota dim = 0 : tensor<1xf32> %y:2 = a.b(%c) ({ %z = a.c %c : t }) }";
        let barrier = |number| {
            format!("%exla.hidden.{number} = stablehlo.optimization_barrier %c : tensor<1xf32>")
        };
        let expected = format!(
            "{{ %c = stablehlo.iota dim = 0 : tensor<1xf32> {} %y:2 = a.b(%exla.hidden.1) ({{ {} %z = a.c %exla.hidden.2 : t }}) }}",
            barrier(1),
            barrier(2)
        );
        assert_eq!(in_text(text, Hidden::All), expected);
    }

    #[test]
    fn a_name_that_is_given_again_is_no_constant() {
        assert_eq!(barriers("%y = a.b %c, %c : t", Hidden::All), 2);
        assert_eq!(barriers("%y = a.b %c, %c : t", Hidden::AllButShapes), 0);
        assert_eq!(barriers("return %c : t", Hidden::All), 0);
        assert_eq!(barriers("} func.func @f(%c: t) { %y = a.b %c : t", Hidden::All), 0);
        assert_eq!(barriers("} func.func @f() { %d, %c = a.b : t %y = a.b %c : t", Hidden::All), 0);
    }
}
