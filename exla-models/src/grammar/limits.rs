//! Refuses the schemas on which llguidance 1.9 would overflow its stack or a number, or take minutes.

use serde_json::{Map, Value};

use crate::Result;
use crate::error::{fail, require};

/// Of a schema with its references written out.
const MOST_DEPTH: usize = 128;
const MOST_VALUES: usize = 200_000;
/// In all objects together, since `allOf` may merge them. The time grows with the square of that.
const MOST_PROPERTIES: [(&str, usize); 3] =
    [("properties", 1000), ("required", 1000), ("patternProperties", 16)];
const MOST_DIGITS_OF_A_DIVISOR: usize = 8;

/// Walks a schema as if its references were written out, up to where one repeats itself.
struct Expansion<'a> {
    root: &'a Value,
    open_references: Vec<&'a str>,
    values: usize,
    /// For each of [`MOST_PROPERTIES`], not counting what a reference repeats.
    properties: [usize; 3],
}

pub(super) fn check(schema: &Value) -> Result<()> {
    Expansion { root: schema, open_references: Vec::new(), values: 0, properties: [0; 3] }
        .visit(schema, 0)
}

impl<'a> Expansion<'a> {
    fn visit(&mut self, value: &'a Value, depth: usize) -> Result<()> {
        self.values += 1;
        require!(
            depth <= MOST_DEPTH && self.values <= MOST_VALUES,
            Request,
            "with its references written out, a schema may have {MOST_DEPTH} levels and {MOST_VALUES} values"
        );
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| self.visit(item, depth + 1)),
            Value::Object(fields) => {
                if self.open_references.is_empty() {
                    self.check_keywords(value)?;
                }
                if let Some(reference) = value["$ref"].as_str() {
                    self.follow(reference, depth)?;
                }
                fields.values().try_for_each(|field| self.visit(field, depth + 1))
            }
            _ => Ok(()),
        }
    }

    fn follow(&mut self, reference: &'a str, depth: usize) -> Result<()> {
        if self.open_references.contains(&reference) {
            return Ok(());
        }
        // llguidance does not know a pointer's escapes.
        let path = reference.strip_prefix('#').filter(|path| !path.contains('~'));
        let Some(target) = path.and_then(|path| self.root.pointer(path)) else {
            fail!(Request, "the $ref {reference:.100?} is no plain path within the schema");
        };
        self.open_references.push(reference);
        self.visit(target, depth + 1)?;
        self.open_references.pop();
        Ok(())
    }

    fn check_keywords(&mut self, schema: &Value) -> Result<()> {
        for ((keyword, most), total) in MOST_PROPERTIES.into_iter().zip(&mut self.properties) {
            let given = &schema[keyword];
            let count =
                given.as_object().map(Map::len).or(given.as_array().map(Vec::len)).unwrap_or(0);
            *total += count;
            require!(*total <= most, Request, "a schema may have {most} {keyword} in all");
        }
        let divisor = schema["multipleOf"].as_number().map(ToString::to_string).unwrap_or_default();
        require!(
            divisor.len() <= MOST_DIGITS_OF_A_DIVISOR,
            Request,
            "the schema's multipleOf {divisor} has too many digits"
        );
        Ok(())
    }
}
