//! One operation in StableHLO text, in its own or the generic form.
//!
//! What cannot be read here is left to the plugin, so nothing gives an error.

use Token::{Arrow, End, Mark, Text, Word};

use super::lexer::{Lexer, Token};

pub(super) struct Operation<'a> {
    /// All between its name and its types.
    pub inside: Lexer<'a>,
    /// Their types, as they are written.
    pub results: Vec<&'a str>,
}

impl<'a> Operation<'a> {
    /// `lexer` stands after the operation's name.
    pub fn read(mut lexer: Lexer<'a>) -> Option<Self> {
        let mut inside = lexer.clone();
        loop {
            match lexer.next().ok()? {
                // Attributes and regions have colons of their own.
                Mark(b'{') => _ = lexer.group(b'{', b'}').ok()?,
                Mark(b':') => break,
                Mark(b'}') | End => return None,
                _ => {}
            }
        }
        inside.source = &lexer.source[..lexer.start];

        // The short form has one type, for the operands and the result.
        let mut results = read_types(&mut lexer)?;
        if lexer.eat(Arrow).ok()? {
            results = read_types(&mut lexer)?;
        }
        Some(Self { inside, results })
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
