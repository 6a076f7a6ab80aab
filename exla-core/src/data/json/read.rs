//! Reads JSON straight into a tensor's bytes. Memory grows with the text, whatever the typespec claims.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::data::{ElementType, Error, Result, Scalar, Tensor, Typespec, invalid};

const NON_FINITE: [(&str, f64); 3] =
    [("NaN", f64::NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)];

/// Reads one value, whose arrays are nested as the typespec's axes.
///
/// # Errors
/// If the text is no JSON, has another shape, or has a number that the type cannot hold.
pub fn read(text: &[u8], spec: &Typespec) -> Result<Tensor> {
    spec.validate()?;
    let mut dims = spec.dims().to_vec();
    if spec.element().is_complex() {
        dims.push(2);
    }
    let mut found = Found { element: spec.element(), bytes: Vec::new(), mistake: None };
    let mut source = serde_json::Deserializer::from_slice(text);
    let parsed = Place { dims: &dims, found: &mut found }.deserialize(&mut source);
    match (found.mistake, parsed.and_then(|()| source.end())) {
        (Some(mistake), _) => Err(mistake),
        (None, Err(error)) => invalid!("{error}"),
        (None, Ok(())) => Tensor::from_bytes(spec.clone(), &found.bytes),
    }
}

/// Puts quotes around each bare `NaN`, `Infinity` and `-Infinity`, as Python writes them, so that
/// any reader of JSON takes the text. Strings stay as they are.
pub fn with_quoted_floats(text: &[u8]) -> Cow<'_, [u8]> {
    if !NON_FINITE.iter().any(|(name, _)| memchr::memmem::find(text, name.as_bytes()).is_some()) {
        return text.into();
    }
    let mut quoted = Vec::with_capacity(text.len());
    let mut rest = text;
    while !rest.is_empty() {
        let mut names = NON_FINITE.iter().map(|(name, _)| name.as_bytes());
        if let Some(name) = names.find(|name| rest.starts_with(name)) {
            quoted.extend([b"\"", name, b"\""].into_iter().flatten());
            rest = &rest[name.len()..];
            continue;
        }
        let length = if rest[0] == b'"' { string_length(rest) } else { 1 };
        quoted.extend(&rest[..length]);
        rest = &rest[length..];
    }
    quoted.into()
}

/// Up to its closing quote, or to the end if it has none.
fn string_length(text: &[u8]) -> usize {
    let mut position = 1;
    while let Some(&byte) = text.get(position) {
        match byte {
            b'"' => return position + 1,
            b'\\' => position += 2,
            _ => position += 1,
        }
    }
    text.len()
}

struct Found {
    element: ElementType,
    bytes: Vec<u8>,
    /// Kept here, because serde's own error would add a line and a column to it.
    mistake: Option<Error>,
}

/// Where a value with these axes is expected.
struct Place<'a> {
    dims: &'a [usize],
    found: &'a mut Found,
}

impl Place<'_> {
    fn fail<E: de::Error>(self, mistake: Error) -> Result<(), E> {
        self.found.mistake = Some(mistake);
        Err(E::custom("see `mistake`"))
    }

    fn unexpected<E: de::Error>(self, got: impl fmt::Display) -> Result<(), E> {
        let element = self.found.element;
        let expected = match self.dims {
            [_] if element.is_complex() => "a complex number as [re, im]".into(),
            [size, ..] => format!("an array of {size}"),
            [] if element == ElementType::Pred => "true or false".into(),
            [] => "a number".into(),
        };
        self.fail(Error::Invalid(format!("expected {expected}, got {got}")))
    }

    fn scalar<E: de::Error>(self, scalar: Scalar) -> Result<(), E> {
        let element = self.found.element.real();
        let is_of_kind = matches!(scalar, Scalar::Bool(_)) == (element == ElementType::Pred);
        if !self.dims.is_empty() || !is_of_kind {
            return self.unexpected(scalar);
        }
        match store(scalar, element, &mut self.found.bytes) {
            Ok(()) => Ok(()),
            Err(mistake) => self.fail(mistake),
        }
    }
}

fn store(scalar: Scalar, element: ElementType, bytes: &mut Vec<u8>) -> Result<()> {
    /// Past this, a number with a point or an exponent has lost digits already.
    const EXACT: f64 = (1u64 << 53) as f64;
    let is_finite = |scalar| !matches!(scalar, Scalar::Float(real) if !real.is_finite());
    if matches!(scalar, Scalar::Float(real) if element.is_integer() && real.abs() >= EXACT) {
        invalid!("{scalar} is outside the range of {element}, or not written in full");
    }
    scalar.write(element, bytes)?;
    if element.is_float() && is_finite(scalar) {
        let stored = Scalar::read(element, &bytes[bytes.len() - element.size()..]);
        if !is_finite(stored) {
            invalid!("{scalar} is outside the range of {element}");
        }
    }
    Ok(())
}

impl<'de> DeserializeSeed<'de> for Place<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, source: D) -> Result<(), D::Error> {
        source.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Place<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a tensor")
    }

    fn visit_bool<E: de::Error>(self, truth: bool) -> Result<(), E> {
        self.scalar(Scalar::Bool(truth))
    }

    fn visit_i64<E: de::Error>(self, whole: i64) -> Result<(), E> {
        self.scalar(Scalar::Int(whole.into()))
    }

    fn visit_u64<E: de::Error>(self, whole: u64) -> Result<(), E> {
        self.scalar(Scalar::Int(whole.into()))
    }

    fn visit_f64<E: de::Error>(self, real: f64) -> Result<(), E> {
        self.scalar(Scalar::Float(real))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        let takes_floats = self.found.element.real().is_float();
        match NON_FINITE.iter().find(|(name, _)| *name == text) {
            Some(&(_, real)) if takes_floats => self.scalar(Scalar::Float(real)),
            _ => self.unexpected(format_args!("{:?}", &text[..text.floor_char_boundary(40)])),
        }
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.unexpected("null")
    }

    fn visit_map<A: MapAccess<'de>>(self, _: A) -> Result<(), A::Error> {
        self.unexpected("an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let mut count = 0;
        if let Some((&size, dims)) = self.dims.split_first() {
            while count < size {
                match items.next_element_seed(Place { dims, found: self.found })? {
                    Some(()) => count += 1,
                    None => return self.unexpected(format_args!("an array of {count}")),
                }
            }
        }
        while items.next_element::<IgnoredAny>()?.is_some() {
            count += 1;
        }
        if self.dims.first() == Some(&count) {
            return Ok(());
        }
        self.unexpected(format_args!("an array of {count}"))
    }
}
