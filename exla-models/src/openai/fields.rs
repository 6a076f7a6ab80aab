//! The fields of a JSON object, which are taken one by one. Any that is left over is refused, so
//! that no setting is ever ignored unseen.

use axum::http::StatusCode;
use exla::http::Admission;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Refusal;

/// Of the characters `[`, `,` and `:` in a body, which bound the values that it parses into.
const MOST_VALUES: usize = 1 << 21;
/// What a parsed value takes, with its spare room in a list.
const VALUE_BYTES: usize = 2 * size_of::<Value>();

pub(super) struct Fields {
    left: Map<String, Value>,
    /// Where the object stands in the request, such as `messages[2].`.
    path: String,
}

impl Fields {
    pub fn parse(body: &[u8], admission: &mut Admission) -> Result<Self, Refusal> {
        let values = body.iter().filter(|byte| b"[,:".contains(byte)).count();
        if values > MOST_VALUES {
            let message = format!("the body has {values} items, and the limit is {MOST_VALUES}");
            return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        admission.charge(2 * body.len() + values * VALUE_BYTES)?;
        // Some editors begin a file with a byte order mark.
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let left = serde_json::from_slice(body).map_err(|error| {
            Refusal::new(
                StatusCode::BAD_REQUEST,
                format_args!("the body is no JSON object: {error}"),
            )
        })?;
        Ok(Self { left, path: String::new() })
    }

    /// An object inside the request.
    pub fn at(path: &str, value: Value) -> Result<Self, Refusal> {
        match value {
            Value::Object(left) => Ok(Self { left, path: format!("{path}.") }),
            _ => Err(Refusal::invalid(path, "it must be an object")),
        }
    }

    /// Null counts as absent.
    pub fn optional<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, Refusal> {
        let value = self.left.remove(name).unwrap_or_default();
        serde_json::from_value(value).map_err(|error| self.invalid(name, error))
    }

    pub fn required<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, Refusal> {
        self.optional(name)?.ok_or_else(|| self.invalid(name, "it is missing"))
    }

    pub fn flag(&mut self, name: &str) -> Result<bool, Refusal> {
        Ok(self.optional(name)?.unwrap_or(false))
    }

    pub fn object(&mut self, name: &str) -> Result<Option<Self>, Refusal> {
        let path = format!("{}{name}", self.path);
        self.optional(name)?.map(|value| Self::at(&path, value)).transpose()
    }

    pub fn required_object(&mut self, name: &str) -> Result<Self, Refusal> {
        self.object(name)?.ok_or_else(|| self.invalid(name, "it is missing"))
    }

    /// A list of at most so many objects, which may be absent.
    pub fn objects(&mut self, name: &str, most: usize) -> Result<Vec<Self>, Refusal> {
        let items: Vec<Value> = self.optional(name)?.unwrap_or_default();
        self.check_count(name, items.len(), most)?;
        let object = |(index, item)| Self::at(&format!("{}{name}[{index}]", self.path), item);
        items.into_iter().enumerate().map(object).collect()
    }

    /// One string, or a list of them, which may be absent.
    pub fn strings(&mut self, name: &str) -> Result<Vec<String>, Refusal> {
        match self.optional(name)? {
            None => Ok(Vec::new()),
            Some(Value::String(one)) => Ok(vec![one]),
            Some(list) => serde_json::from_value(list)
                .map_err(|_| self.invalid(name, "it must be a string, or a list of strings")),
        }
    }

    pub fn peek(&self, name: &str) -> &Value {
        self.left.get(name).unwrap_or(&Value::Null)
    }

    pub fn check_count(&self, name: &str, count: usize, most: usize) -> Result<(), Refusal> {
        if count > most {
            return Err(
                self.invalid(name, format_args!("it has {count} items, and the limit is {most}"))
            );
        }
        Ok(())
    }

    /// For a setting that is supported only with this value.
    pub fn only(&mut self, name: &str, supported: impl Into<Value>) -> Result<(), Refusal> {
        let supported = supported.into();
        match self.optional::<Value>(name)? {
            Some(value) if value != supported => {
                Err(self.invalid(name, format_args!("only {supported} is supported")))
            }
            _ => Ok(()),
        }
    }

    /// `harmless` are the fields that change no answer.
    pub fn finish(self, harmless: &[&str]) -> Result<(), Refusal> {
        let mut given = self.left.iter().filter(|(_, value)| !value.is_null());
        match given.find(|(name, _)| !harmless.contains(&name.as_str())) {
            Some((name, _)) => Err(self.invalid(name, "this field is not supported")),
            None => Ok(()),
        }
    }

    pub fn invalid(&self, name: &str, cause: impl std::fmt::Display) -> Refusal {
        Refusal::invalid(&format!("{}{name}", self.path), cause)
    }
}
