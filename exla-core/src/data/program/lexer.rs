//! MLIR's tokens, as far as finding `@main` and a few attributes needs them, and its strings.

use std::fmt;

use crate::data::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    /// A keyword, number or identifier, with its sigil: `func.func`, `%arg0`, `@main`, `2x3xf32`.
    Word(&'a str),
    /// A string literal without its quotes, still escaped.
    Text(&'a str),
    /// `->`
    Arrow,
    /// Any other single character, such as a bracket or a comma.
    Mark(u8),
    End,
}

/// A position in a text. A clone looks ahead without moving the original.
#[derive(Clone)]
pub(super) struct Lexer<'a> {
    pub source: &'a str,
    /// Where the last token began.
    pub start: usize,
    pub position: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a str) -> Self {
        Self { source, start: 0, position: 0 }
    }

    pub fn next(&mut self) -> Result<Token<'a>> {
        let bytes = self.source.as_bytes();
        loop {
            self.skip_while(|byte| byte.is_ascii_whitespace());
            if !bytes[self.position..].starts_with(b"//") {
                break;
            }
            self.skip_while(|byte| byte != b'\n' && byte != b'\r');
        }
        self.start = self.position;
        let Some(&first) = bytes.get(self.position) else { return Ok(Token::End) };
        self.position += 1;
        Ok(match first {
            b'"' => {
                let text = self.string()?;
                // An attribute's name means the same with quotes as without.
                let is_name = self.source[self.position..].trim_start().starts_with('=')
                    && text.bytes().all(is_word);
                if is_name { Token::Word(text) } else { Token::Text(text) }
            }
            b'-' if bytes.get(self.position) == Some(&b'>') => {
                self.position += 1;
                Token::Arrow
            }
            _ if is_word(first) || b"%@#!^".contains(&first) => {
                self.skip_while(|byte| is_word(byte) || (first == b'%' && byte == b'-'));
                Token::Word(&self.source[self.start..self.position])
            }
            _ if first.is_ascii_graphic() => Token::Mark(first),
            _ => {
                let found = self.source[self.start..].chars().next().unwrap_or_default();
                return Err(self.error(format_args!("unexpected character {found:?}")));
            }
        })
    }

    pub fn peek(&self) -> Result<Token<'a>> {
        self.clone().next()
    }

    /// Takes the next token if it is this one.
    pub fn eat(&mut self, token: Token<'_>) -> Result<bool> {
        let mut ahead = self.clone();
        let found = ahead.next()? == token;
        if found {
            *self = ahead;
        }
        Ok(found)
    }

    pub fn expect(&mut self, mark: u8, place: &str) -> Result<()> {
        if self.next()? == Token::Mark(mark) {
            return Ok(());
        }
        Err(self.error(format_args!("expected `{}` {place}", mark as char)))
    }

    /// Moves past the `close` that matches an `open` just taken, and returns a lexer for the inside.
    pub fn group(&mut self, open: u8, close: u8) -> Result<Self> {
        let mut inside = self.clone();
        let mut depth = 1usize;
        while depth > 0 {
            match self.next()? {
                Token::Mark(mark) if mark == open => depth += 1,
                Token::Mark(mark) if mark == close => depth -= 1,
                Token::End => return Err(inside.never_closed(open)),
                _ => {}
            }
        }
        inside.source = &self.source[..self.start];
        Ok(inside)
    }

    /// Takes the next tokens if they are all of these.
    pub fn eat_all(&mut self, tokens: &[Token<'_>]) -> Result<bool> {
        let mut ahead = self.clone();
        for &token in tokens {
            if ahead.next()? != token {
                return Ok(false);
            }
        }
        *self = ahead;
        Ok(true)
    }

    /// The error for the bracket that was the last token.
    pub fn never_closed(&self, bracket: u8) -> Error {
        let bracket = char::from(bracket);
        self.error(format_args!("this `{bracket}` is never closed; is the file cut off?"))
    }

    /// Moves past the first `key =`.
    pub fn after_key(mut self, key: &str) -> Option<Self> {
        loop {
            match self.next().ok()? {
                Token::End => return None,
                Token::Word(word) if word == key && self.eat(Token::Mark(b'=')).ok()? => {
                    return Some(self);
                }
                _ => {}
            }
        }
    }

    /// The integers that are left.
    pub fn integers(mut self) -> Vec<i64> {
        let mut integers = Vec::new();
        let mut sign = 1;
        loop {
            let token = self.next().unwrap_or(Token::End);
            match token {
                Token::End => return integers,
                Token::Word(word) => integers.extend(word.parse().map(|number: i64| sign * number)),
                _ => {}
            }
            sign = if token == Token::Mark(b'-') { -1 } else { 1 };
        }
    }

    /// An error at the last token.
    pub fn error(&self, reason: impl fmt::Display) -> Error {
        let before = &self.source.as_bytes()[..self.start];
        let line = 1 + memchr::memchr_iter(b'\n', before).count();
        Error::Program(format!("line {line}: {reason}"))
    }

    fn skip_while(&mut self, skip: impl Fn(u8) -> bool) {
        let rest = &self.source.as_bytes()[self.position..];
        self.position += rest.iter().position(|&byte| !skip(byte)).unwrap_or(rest.len());
    }

    fn string(&mut self) -> Result<&'a str> {
        loop {
            let Some(length) = self.source[self.position..].find('"') else {
                return Err(self.error("this string never ends; is the file cut off?"));
            };
            self.position += length + 1;
            let inside = &self.source[self.start + 1..self.position - 1];
            if inside.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 0 {
                return Ok(inside);
            }
        }
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$')
}

/// The text that the inside of a string literal stands for.
pub(super) fn unescape(literal: &str) -> String {
    let mut text = Vec::with_capacity(literal.len());
    let mut rest = literal.as_bytes();
    while let Some((&byte, tail)) = rest.split_first() {
        let mut code = [0];
        let (byte, used) = match (byte, tail) {
            (b'\\', [a, b, ..]) if hex::decode_to_slice([*a, *b], &mut code).is_ok() => {
                (code[0], 2)
            }
            (b'\\', [b'n', ..]) => (b'\n', 1),
            (b'\\', [b't', ..]) => (b'\t', 1),
            (b'\\', [other, ..]) => (*other, 1),
            _ => (byte, 0),
        };
        text.push(byte);
        rest = &tail[used..];
    }
    String::from_utf8_lossy(&text).into_owned()
}
