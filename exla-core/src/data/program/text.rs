//! Reads a program's text before it is compiled, for what the compiler will not tell: its arguments
//! and results, how many devices it needs, and where it calls Rust. It also refuses what is known to
//! crash or hang the compiler.
//!
//! The language is StableHLO. `@` begins a function's name, `%` a value's, and `#` an attribute's:
//!
//! ```text
//! module attributes {mhlo.num_replicas = 1 : i32} {
//!   func.func @main(%x: tensor<2x3xf32> loc(#loc1)) -> tensor<2x3xf32> {
//!     %y = stablehlo.add %x, %x : tensor<2x3xf32>
//!     return %y : tensor<2x3xf32>
//!   }
//! }
//! ```
//!
//! This is no full parser, and leaves every other mistake for the compiler to report. It goes over
//! the tokens once, and looks ahead from the few that matter.

use std::collections::HashMap;
use std::ops::Range;

use Token::{End, Mark, Text, Word};

use super::calls::CallGraph;
use super::facts::{DefinitionSite, Facts};
use super::header::{HeadReader, location_name, split_sizes};
use super::lexer::{Lexer, Token, unescape};
use super::{inspect, refusals};
use crate::data::check::CHECK_ATTRIBUTE;
use crate::data::writer::{
    KERNEL_ATTRIBUTE, KERNEL_NUMBERS_ATTRIBUTE, KERNEL_SYMBOL_PREFIX, SHARD_KERNEL_SYMBOL_PREFIX,
};
use crate::data::{ElementType, Error, Result, check_limit, limits};

pub(super) fn read(source: &str) -> Result<Facts> {
    let mut scan = Scan::default();
    scan.read_all(Lexer::new(source))?;
    scan.finish(source)
}

/// What the pass over the tokens has found so far.
#[derive(Default)]
struct Scan<'a> {
    facts: Facts,
    /// The brackets that are open, each with its position. Their number is the current *depth*.
    open_brackets: Vec<(u8, usize)>,
    /// The outermost `func.func @main` so far. An inner module may have one of its own.
    main: Option<MainCandidate<'a>>,
    /// Whether there is a `@main` in MLIR's generic form, `"func.func"() {sym_name = "main"}`.
    has_generic_main: bool,
    /// Which function calls which, to refuse recursion and calls of functions without a body.
    functions: CallGraph<'a>,
    /// The depth of the module whose device counts are in `facts`.
    depth_of_counts: Option<usize>,
    /// From `#loc1` to `x`, after a line `#loc1 = loc("x")`. JAX names arguments this way.
    location_names: HashMap<&'a str, &'a str>,
    end_of_last_kernel: usize,
}

struct MainCandidate<'a> {
    /// From `func.func` to the end of the name.
    head: Range<usize>,
    after_name: Lexer<'a>,
    depth: usize,
}

/// The two tokens before the current one, the earlier first.
type Preceding<'a> = [Token<'a>; 2];

// In each method, `lexer` stands just after the token that the method is called for.
impl<'a> Scan<'a> {
    fn read_all(&mut self, mut lexer: Lexer<'a>) -> Result<()> {
        let mut preceding = [End; 2];
        loop {
            let token = lexer.next()?;
            match token {
                Mark(mark) => self.on_mark(mark, &lexer)?,
                Word(word) => self.on_word(word, preceding, &lexer)?,
                Text(text) => self.on_string(text, preceding, &lexer)?,
                Token::Arrow => {}
                End => break,
            }
            preceding = [preceding[1], token];
        }
        match self.open_brackets.last() {
            Some(&(bracket, start)) => Err(Lexer { start, ..lexer }.never_closed(bracket)),
            None => Ok(()),
        }
    }

    fn finish(mut self, source: &str) -> Result<Facts> {
        if self.facts.partitions.is_some_and(|partitions| partitions > 1) {
            // The partitioner can split a definition over a mesh, but not a custom call.
            self.facts.definitions.retain(|one| one.symbol.starts_with(SHARD_KERNEL_SYMBOL_PREFIX));
        }
        // The generic form is not read here, so we cannot tell whether another `@main` is the real
        // one. The compiled program will give the signature.
        let main = if self.has_generic_main { None } else { self.main };
        match main {
            Some(MainCandidate { head, after_name, depth }) => {
                let reader = HeadReader::new(after_name, &self.location_names);
                let (signature, main) = reader.read_main(head)?;
                self.functions.check_from_main(depth)?;
                self.facts.signature = Some(signature);
                self.facts.main = Some(main);
            }
            None if self.has_generic_main => {}
            None => return Err(Error::Program(refusals::without_main(source).into())),
        }
        for names in [&mut self.facts.exported_hooks, &mut self.facts.exported_host_calls] {
            names.sort_unstable();
            names.dedup();
        }
        Ok(self.facts)
    }

    fn depth(&self) -> usize {
        self.open_brackets.len()
    }

    /// Keeps track of the brackets. A `<` or a `>` may also be a comparison, which has no partner.
    fn on_mark(&mut self, mark: u8, lexer: &Lexer<'a>) -> Result<()> {
        let is_angle = |open: &mut (u8, usize)| open.0 == b'<';
        match mark {
            b'(' | b'[' | b'{' | b'<' => {
                self.open_brackets.push((mark, lexer.start));
                let what = "nested brackets in a program";
                check_limit(what, self.depth() as u64, limits::NESTING as u64)?;
            }
            b'>' => {
                self.open_brackets.pop_if(is_angle);
            }
            b')' | b']' | b'}' => {
                // Each `<` that is still open in here was a comparison.
                while self.open_brackets.pop_if(is_angle).is_some() {}
                self.open_brackets.pop();
            }
            _ => {}
        }
        Ok(())
    }

    fn on_word(
        &mut self,
        word: &'a str,
        preceding: Preceding<'a>,
        lexer: &Lexer<'a>,
    ) -> Result<()> {
        if word.starts_with('%') {
            // The name of a value.
            return Ok(());
        }
        if preceding == [Word("tensor"), Mark(b'<')] {
            return check_tensor_size(word, lexer);
        }
        if word.starts_with('@') {
            self.on_symbol(word, preceding);
            return Ok(());
        }
        if word.starts_with('#') {
            return self.on_attribute_name(word, lexer);
        }
        match word {
            CHECK_ATTRIBUTE => inspect::note_check(lexer.clone(), &mut self.facts),
            "func.func" => self.on_function(lexer),
            "mhlo.num_replicas" | "mhlo.num_partitions" => self.on_device_count(word, lexer),
            "mhlo.input_output_alias" => check_that_aliases_are_empty(lexer),
            _ => self.on_possible_operation(word, lexer),
        }
    }

    fn on_string(&mut self, text: &str, preceding: Preceding<'a>, lexer: &Lexer<'a>) -> Result<()> {
        match preceding {
            [Word("sym_name"), Mark(b'=')] => self.has_generic_main |= text == "main",
            // JAX adds this hidden argument to a program that it exports for several platforms.
            [Word("jax.global_constant"), Mark(b'=')] if text == refusals::PLATFORM_INDEX => {
                return Err(lexer.error(refusals::SEVERAL_PLATFORMS));
            }
            // In `loc("name"(...))`, the name only looks like an operation.
            [Word("loc"), _] => {}
            // The generic form has an operation's name in quotes: `"stablehlo.add"(%a, %b)`.
            _ if lexer.peek()? == Mark(b'(') => self.on_possible_operation(text, lexer)?,
            _ => {}
        }
        Ok(())
    }

    fn on_symbol(&mut self, symbol: &'a str, preceding: Preceding<'a>) {
        // A `stablehlo.composite` operation calls the function that is its `decomposition`.
        let is_called = matches!(
            preceding,
            [_, Word("call" | "func.call")] | [Word("callee" | "decomposition"), Mark(b'=')]
        );
        if is_called {
            self.functions.note_call(symbol);
        }
    }

    /// `name` is a dialect's attribute such as `#sdy.sharding`, or a shorthand such as `#loc1`.
    fn on_attribute_name(&mut self, name: &'a str, lexer: &Lexer<'a>) -> Result<()> {
        // Shardy is the part of XLA that spreads a program over devices. It must be asked for.
        self.facts.uses_shardy |= name.starts_with("#sdy.");
        let mut ahead = lexer.clone();
        if ahead.eat_all(&[Mark(b'='), Word("loc"), Mark(b'(')])?
            && let Some(location) = location_name(ahead)?
        {
            self.location_names.insert(name, location);
        }
        Ok(())
    }

    fn on_possible_operation(&mut self, name: &str, lexer: &Lexer<'a>) -> Result<()> {
        // Every body ends with one.
        if matches!(name, "return" | "func.return") {
            self.functions.note_body();
        }
        // This is where calls to Rust are found.
        inspect::note_operation(name, lexer, &mut self.facts)
    }

    fn on_function(&mut self, lexer: &Lexer<'a>) -> Result<()> {
        let mut ahead = lexer.clone();
        if matches!(ahead.peek()?, Word("public" | "private")) {
            ahead.next()?;
        }
        let symbol = match ahead.next()? {
            // `@"main"` means the same as `@main`.
            Word("@") if ahead.eat(Text("main"))? => "@main",
            Word(symbol) => symbol,
            _ => return Ok(()),
        };
        let depth = self.depth();
        self.functions.begin(symbol, depth, lexer);

        let is_outermost = self.main.as_ref().is_none_or(|main| depth < main.depth);
        if symbol == "@main" && is_outermost {
            let head = lexer.start..ahead.position;
            self.main = Some(MainCandidate { head, after_name: ahead, depth });
        } else if symbol.starts_with(KERNEL_SYMBOL_PREFIX) {
            self.on_kernel_definition(lexer.start, symbol, ahead)?;
        }
        Ok(())
    }

    /// A *kernel* is Rust code that can replace a function of the program, its *definition*. This
    /// notes where such a function stands, so that it can be replaced before a compile.
    ///
    /// Reads `(...) -> (...) attributes {exla.kernel = "name"} {...}`, of a function that begins at
    /// `start`. In any other form, it is an ordinary function.
    fn on_kernel_definition(&mut self, start: usize, symbol: &str, lexer: Lexer<'a>) -> Result<()> {
        if start < self.end_of_last_kernel {
            return Err(lexer.error("a kernel's definition cannot hold another function"));
        }
        let mut reader = HeadReader::new(lexer, &self.location_names);
        let (signature, _) = reader.signature()?;
        let mut lexer = reader.lexer;
        if !lexer.eat_all(&[Word("attributes"), Mark(b'{'), Word(KERNEL_ATTRIBUTE), Mark(b'=')])? {
            return Ok(());
        }
        let Text(name) = lexer.next()? else { return Ok(()) };
        let mut attributes = Vec::new();
        if lexer.eat_all(&[
            Mark(b','),
            Word(KERNEL_NUMBERS_ATTRIBUTE),
            Mark(b'='),
            Word("array"),
            Mark(b'<'),
        ])? {
            let inside = lexer.group(b'<', b'>')?;
            let numbers = inside.source[inside.position..].trim().trim_start_matches("i64:");
            let Ok(parsed) = numbers.split(',').map(|number| number.trim().parse()).collect()
            else {
                return Err(inside.error("a kernel's attributes must be whole numbers"));
            };
            attributes = parsed;
        }
        if !lexer.eat_all(&[Mark(b'}'), Mark(b'{')])? {
            return Ok(());
        }
        let _body = lexer.group(b'{', b'}')?;

        self.end_of_last_kernel = lexer.position;
        self.facts.definitions.push(DefinitionSite {
            kernel: unescape(name),
            attributes,
            symbol: symbol.into(),
            place: start..lexer.position,
            operands: signature.parameters.into_iter().map(|parameter| parameter.spec).collect(),
            results: signature.results,
        });
        Ok(())
    }

    /// Only the counts of the outermost module that has any matter.
    fn on_device_count(&mut self, key: &str, lexer: &Lexer<'a>) -> Result<()> {
        let mut ahead = lexer.clone();
        let (Mark(b'='), Word(written)) = (ahead.next()?, ahead.next()?) else { return Ok(()) };
        let Ok(count) = written.parse() else {
            return Err(lexer.error(format_args!("{written} is no count")));
        };

        let depth = self.depth();
        let known_depth = self.depth_of_counts.unwrap_or(depth);
        if depth > known_depth {
            return Ok(());
        }
        if depth < known_depth {
            // The counts so far were those of an inner module.
            self.facts.replicas = None;
            self.facts.partitions = None;
        }
        self.depth_of_counts = Some(depth);
        match key {
            "mhlo.num_replicas" => self.facts.replicas = Some(count),
            _ => self.facts.partitions = Some(count),
        }
        Ok(())
    }
}

/// This attribute lets results be written over arguments that the caller still holds. PyTorch and
/// TensorFlow always write it, but as an empty list.
fn check_that_aliases_are_empty(lexer: &Lexer<'_>) -> Result<()> {
    let is_empty = lexer.clone().eat_all(&[Mark(b'='), Mark(b'['), Mark(b']')])?;
    if is_empty { Ok(()) } else { Err(lexer.error(refusals::ALIASES)) }
}

/// XLA's arithmetic overflows on a large enough tensor. `written` is such as `2x3xf32`.
fn check_tensor_size(written: &str, lexer: &Lexer<'_>) -> Result<()> {
    let (dims, element) = split_sizes(written);
    let known = ElementType::ALL.iter().find(|known| known.mlir() == element);
    let mut bytes = known.map_or(1, |element| element.size() as u64);
    for size in dims {
        bytes = bytes.saturating_mul(size as u64);
    }
    check_limit("bytes in a tensor", bytes, limits::TENSOR_BYTES)
        .map_err(|reason| lexer.error(reason))
}
