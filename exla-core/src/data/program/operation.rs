//! One operation in StableHLO text, in its own or the generic form.
//!
//! What cannot be read here is left to the plugin, so nothing gives an error.

use std::ops::Range;

use super::edits::Edits;
use super::header::split_sizes;
use super::lexer::{Lexer, Token};
use crate::data::Dims;
use Token::{Arrow, End, Mark, Text, Word};

pub(super) struct Operation<'a> {
    /// Where each operand stands.
    pub operands: Vec<Range<usize>>,
    /// All between its name and its types.
    pub inside: Lexer<'a>,
    /// The operands' types, as they are written.
    pub types: Vec<&'a str>,
    pub results: Vec<&'a str>,
    /// From the first of the types to the end of the last.
    pub signature: Range<usize>,
    /// The inside of its dictionary of attributes, which is the last thing before its types.
    attributes: Option<Lexer<'a>>,
}

impl<'a> Operation<'a> {
    /// `lexer` stands after the operation's name.
    pub fn read(mut lexer: Lexer<'a>) -> Option<Self> {
        let mut inside = lexer.clone();
        let mut operands = Vec::new();
        let mut attributes = None;
        loop {
            let token = lexer.next().ok()?;
            if token != Mark(b':') {
                attributes = None;
            }
            match token {
                Word(word) if word.starts_with('%') => {
                    let start = lexer.start;
                    if lexer.source[lexer.position..].starts_with('#') {
                        lexer.next().ok()?;
                    }
                    operands.push(start..lexer.position);
                }
                // Attributes and regions have colons and values of their own.
                Mark(b'{') => attributes = Some(lexer.group(b'{', b'}').ok()?),
                Mark(b':') => break,
                Mark(b'}') | End => return None,
                _ => {}
            }
        }
        inside.source = &lexer.source[..lexer.start];

        let start = lexer.position;
        let mut types = read_types(&mut lexer)?;
        let results = match lexer.eat(Arrow).ok()? {
            true => read_types(&mut lexer)?,
            // The short form of an element-wise operation.
            false => {
                let only = *types.first()?;
                types.resize(operands.len(), only);
                vec![only]
            }
        };
        let signature = start..lexer.position;
        (types.len() == operands.len()).then_some(Self {
            operands,
            inside,
            types,
            results,
            signature,
            attributes,
        })
    }

    /// The name of a custom call.
    pub fn target(&self) -> Option<&'a str> {
        let mut lexer = self.inside.clone();
        match lexer.next().ok()? {
            Word("@") => {}
            Word(symbol) => return symbol.strip_prefix('@'),
            _ => lexer = lexer.after_key("call_target_name")?,
        }
        let Ok(Text(name)) = lexer.next() else { return None };
        Some(name)
    }

    pub fn has(&self, key: &str) -> bool {
        self.inside.clone().after_key(key).is_some()
    }

    /// Gives it more attributes, which it must not have yet.
    pub fn add_attributes(&self, text: &str, edits: &mut Edits) {
        match &self.attributes {
            Some(others) if others.peek().is_ok_and(|first| first == End) => {
                edits.insert(others.position, text)
            }
            Some(others) => edits.insert(others.position, format!("{text}, ")),
            None => edits.insert(self.inside.source.len(), format!("{{{text}}} ")),
        }
    }

    /// The inside of `key = [...]`.
    pub fn list(&self, key: &str) -> Option<Lexer<'a>> {
        let mut value = self.inside.clone().after_key(key)?;
        let Ok(Mark(b'[')) = value.next() else { return None };
        value.group(b'[', b']').ok()
    }

    /// The inside of `key = dense<...>`, or of `key = array<...>`.
    pub fn angled(&self, key: &str) -> Option<Lexer<'a>> {
        let mut value = self.inside.clone().after_key(key)?;
        let Ok(Word("dense" | "array")) = value.next() else { return None };
        let Ok(Mark(b'<')) = value.next() else { return None };
        value.group(b'<', b'>').ok()
    }

    /// The integers of such an attribute.
    pub fn dense(&self, key: &str) -> Option<Vec<i64>> {
        Some(self.angled(key)?.numbers().concat())
    }

    /// The sizes in `tensor<2x3xf32>`.
    pub fn sizes(written: &str) -> Dims {
        split_sizes(Self::unwrapped(written)).0
    }

    /// The element type in it.
    pub fn element(written: &str) -> &str {
        split_sizes(Self::unwrapped(written)).1
    }

    fn unwrapped(written: &str) -> &str {
        let inside = written.strip_prefix("tensor<").and_then(|rest| rest.strip_suffix('>'));
        inside.unwrap_or_default()
    }
}

/// One type, or several in brackets.
fn read_types<'a>(lexer: &mut Lexer<'a>) -> Option<Vec<&'a str>> {
    let read_one = |lexer: &mut Lexer<'a>| {
        let Ok(Word(_)) = lexer.next() else { return None };
        let start = lexer.start;
        if lexer.eat(Mark(b'<')).ok()? {
            lexer.group(b'<', b'>').ok()?;
        }
        Some(&lexer.source[start..lexer.position])
    };
    if !lexer.eat(Mark(b'(')).ok()? {
        return Some(vec![read_one(lexer)?]);
    }
    let mut types = Vec::new();
    while !lexer.eat(Mark(b')')).ok()? {
        types.push(read_one(lexer)?);
        lexer.eat(Mark(b',')).ok()?;
    }
    Some(types)
}
