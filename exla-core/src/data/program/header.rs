//! Reads the head of a function in StableHLO text: its arguments, with their names, and its results.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use Token::{Arrow, End, Mark, Text, Word};

use super::lexer::{Lexer, Token, unescape};
use super::{MainFunction, SYMBOLIC_SHAPES};
use crate::data::check::STATUS_ATTRIBUTE;
use crate::data::interface::{Parameter, Signature};
use crate::data::{Dims, ElementType, Result, Typespec};

/// The attribute that says which integers an argument may hold.
const RANGE_ATTRIBUTE: &str = "exla.range";

/// Takes `2x3xf32` apart.
pub(super) fn split_sizes(mut rest: &str) -> (Dims, &str) {
    let mut dims = Dims::new();
    while let Some((Ok(size), tail)) = rest.split_once('x').map(|(size, tail)| (size.parse(), tail))
    {
        dims.push(size);
        rest = tail;
    }
    (dims, rest)
}

/// The name in what follows `loc(`. A file's name, with a line after it, is none.
pub(super) fn location_name<'a>(mut lexer: Lexer<'a>) -> Result<Option<&'a str>> {
    Ok(match (lexer.next()?, lexer.next()?) {
        (Text(name), next) if next != Mark(b':') => Some(name),
        _ => None,
    })
}

/// The text of the attribute whose name was just read: `= "text"`, or `= #kind<...>`.
fn attribute(lexer: &mut Lexer<'_>) -> Result<String> {
    let start = lexer.start;
    lexer.expect(b'=', "after an attribute's name")?;
    lexer.next()?;
    if lexer.eat(Mark(b'<'))? {
        lexer.group(b'<', b'>')?;
    }
    Ok(lexer.source[start..lexer.position].into())
}

/// Reads `= [first, end]`.
fn range(lexer: &mut Lexer<'_>) -> Result<Range<i64>> {
    lexer.expect(b'=', "after an attribute's name")?;
    lexer.expect(b'[', "to open a range")?;
    match lexer.group(b'[', b']')?.integers()[..] {
        [first, end] if first < end => Ok(first..end),
        _ => Err(lexer.error("a range must be `[first, end]`, with the end past its last value")),
    }
}

/// Reads a function from the token after its name.
pub(super) struct HeadReader<'a, 'b> {
    pub lexer: Lexer<'a>,
    locations: &'b HashMap<&'a str, &'a str>,
    /// One for each value that has been read.
    shardings: Vec<Option<String>>,
    /// Whether the last of them is marked as the status.
    ends_with_status: bool,
}

impl<'a, 'b> HeadReader<'a, 'b> {
    pub fn new(lexer: Lexer<'a>, locations: &'b HashMap<&'a str, &'a str>) -> Self {
        Self { lexer, locations, shardings: Vec::new(), ends_with_status: false }
    }

    /// Reads `@main`, whose head lies here.
    pub fn read_main(mut self, head: Range<usize>) -> Result<(Signature, MainFunction)> {
        let (mut signature, values) = self.signature()?;
        let status = signature.results.pop_if(|_| self.ends_with_status);
        if status.as_ref().is_some_and(|status| status.element() != ElementType::S32) {
            return Err(self.lexer.error("the status of a program's checks must be of `i32`"));
        }
        if self.lexer.eat(Word("attributes"))? {
            self.lexer.expect(b'{', "after `attributes`")?;
            self.lexer.group(b'{', b'}')?;
        }
        self.lexer.expect(b'{', "to open the body of `@main`; is the file cut off?")?;

        let mut unused: HashSet<&str> = values.iter().copied().collect();
        let mut depth = 1usize;
        while depth > 0 && !unused.is_empty() {
            match self.lexer.next()? {
                Word(word) if word.starts_with('%') => drop(unused.remove(word)),
                Mark(b'{') => depth += 1,
                Mark(b'}') | End => depth -= 1,
                _ => {}
            }
        }
        let used_arguments = values.iter().map(|value| !unused.contains(value)).collect();
        // A lone result without brackets has no attributes.
        self.shardings.resize(signature.parameters.len() + signature.results.len(), None);
        Ok((signature, MainFunction { head, used_arguments, shardings: self.shardings, status }))
    }

    /// The signature, and the SSA name of each argument.
    pub fn signature(&mut self) -> Result<(Signature, Vec<&'a str>)> {
        self.lexer.expect(b'(', "after `@main`")?;
        let mut values = Vec::new();
        let parameters = self.list(|reader| {
            match reader.lexer.next()? {
                Word(value) if value.starts_with('%') => values.push(value),
                _ => {
                    return Err(reader
                        .lexer
                        .error("expected an argument of `@main`, such as `%arg0`"));
                }
            }
            reader.lexer.expect(b':', "after an argument's name")?;
            reader.value()
        })?;
        self.ends_with_status = false;
        let results = if !self.lexer.eat(Arrow)? {
            Vec::new()
        } else if self.lexer.eat(Mark(b'('))? {
            self.list(|reader| Ok(reader.value()?.spec))?
        } else {
            vec![self.tensor_type()?]
        };
        Ok((Signature { parameters, results }, values))
    }

    /// Items with commas between them, up to a `)`.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.lexer.eat(Mark(b')'))? {
            if !items.is_empty() {
                self.lexer.expect(b',', "or `)` in the signature of `@main`")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A type, with its attributes and its location.
    fn value(&mut self) -> Result<Parameter> {
        let mut value = Parameter::new(None, self.tensor_type()?);
        let mut sharding = None;
        self.ends_with_status = false;
        if self.lexer.eat(Mark(b'{'))? {
            let mut attributes = self.lexer.group(b'{', b'}')?;
            loop {
                match attributes.next()? {
                    Word(STATUS_ATTRIBUTE) => self.ends_with_status = true,
                    Word(RANGE_ATTRIBUTE) => value.range = Some(range(&mut attributes)?),
                    Word("tf.aliasing_output") => value.donatable = true,
                    Word("sdy.sharding" | "mhlo.sharding") => {
                        sharding = Some(attribute(&mut attributes)?)
                    }
                    Word("jax.buffer_donor") => {
                        value.donatable |=
                            attributes.eat(Mark(b'='))? && attributes.eat(Word("true"))?;
                    }
                    Word("jax.arg_info") if attributes.eat(Mark(b'='))? => {
                        value.name = location_name(attributes.clone())?.map(unescape);
                    }
                    Word("exla.axes")
                        if attributes.eat(Mark(b'='))? && attributes.eat(Mark(b'['))? =>
                    {
                        let mut names = Vec::new();
                        while let Text(name) = attributes.next()? {
                            names.push(unescape(name));
                            attributes.eat(Mark(b','))?;
                        }
                        value.spec =
                            value.spec.named(names).map_err(|error| attributes.error(error))?;
                    }
                    End => break,
                    _ => {}
                }
            }
        }
        if self.lexer.eat(Word("loc"))? {
            self.lexer.expect(b'(', "after `loc`")?;
            let location = self.lexer.group(b'(', b')')?;
            let name = match location.peek()? {
                Word(alias) => self.locations.get(alias).copied(),
                _ => location_name(location)?,
            };
            value.name = value.name.or(name.map(unescape));
        }
        self.shardings.push(sharding);
        Ok(value)
    }

    fn tensor_type(&mut self) -> Result<Typespec> {
        match self.lexer.next()? {
            Word("tensor") => self.lexer.expect(b'<', "after `tensor`")?,
            Word(other) => {
                return Err(self
                    .lexer
                    .error(format_args!("`@main` must take and return tensors, not `{other}`")));
            }
            _ => {
                return Err(self.lexer.error("expected a tensor type in the signature of `@main`"));
            }
        }
        let inside = self.lexer.group(b'<', b'>')?;
        let written: String = inside.source[inside.position..].split_whitespace().collect();
        let (dims, rest) = split_sizes(&written);
        if rest.starts_with(['?', '*']) {
            return Err(inside.error(SYMBOLIC_SHAPES));
        }
        let Some(&element) = ElementType::ALL.iter().find(|element| element.mlir() == rest) else {
            return Err(
                inside.error(format_args!("the element type `{rest:.40}` is not supported"))
            );
        };
        let spec = Typespec::new(element, dims);
        spec.validate().map(|()| spec).map_err(|error| inside.error(error))
    }
}
