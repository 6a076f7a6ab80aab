//! Writes the answer to an `infer` request: JSON, and after it any binary tensors.

use std::io::{self, Write};

use axum::body::Bytes;
use axum::http::{HeaderName, header};
use axum::response::{IntoResponse, Response};
use exla_core::internal::json;
use exla_core::{Tensor, Typespec};
use serde_json::{Value, json};

use super::failure::Failure;
use super::memory::Charge;
use super::model::{Model, VERSION};
use super::request::{JSON_LENGTH, WantedOutput};

/// What is needed to answer, once the model has given its outputs.
pub(super) struct Reply {
    pub id: Option<String>,
    pub wanted: Vec<WantedOutput>,
    pub charge: Charge,
}

/// An answer's memory counts until its client has read it.
struct Charged {
    bytes: Vec<u8>,
    _charge: Charge,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// About how long the body for these outputs will be.
pub(super) fn length_of(wanted: &[WantedOutput], outputs: &[Typespec]) -> usize {
    let length = |output: &WantedOutput| {
        let spec = &outputs[output.index];
        let digits_and_comma = 2 * spec.element().size() + 8;
        match output.is_binary {
            true => spec.byte_size(),
            false => spec.element_count().saturating_mul(digits_and_comma),
        }
    };
    wanted.iter().map(length).fold(0, usize::saturating_add)
}

impl Reply {
    pub fn with(self, model: &Model, outputs: &[Tensor]) -> Result<Response, Failure> {
        let mut bytes = Vec::new();
        self.write_json(&mut bytes, model, outputs).map_err(Failure::internal)?;
        let json_length = bytes.len();
        let mut has_binary = false;
        for output in self.wanted.iter().filter(|output| output.is_binary) {
            bytes.extend_from_slice(outputs[output.index].bytes());
            has_binary = true;
        }

        let body = Bytes::from_owner(Charged { bytes, _charge: self.charge });
        if !has_binary {
            return Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response());
        }
        let kind = [(header::CONTENT_TYPE, "application/octet-stream")];
        let length = [(HeaderName::from_static(JSON_LENGTH), json_length)];
        Ok((kind, length, body).into_response())
    }

    /// Piece by piece, so that the elements never become a tree of values.
    fn write_json(&self, out: &mut Vec<u8>, model: &Model, outputs: &[Tensor]) -> io::Result<()> {
        write!(out, r#"{{"model_name":{},"model_version":"{VERSION}""#, json!(model.name))?;
        if let Some(id) = &self.id {
            write!(out, r#","id":{}"#, Value::from(id.as_str()))?;
        }
        write!(out, r#","outputs":["#)?;
        for (position, output) in self.wanted.iter().enumerate() {
            if position > 0 {
                write!(out, ",")?;
            }
            let tensor = &outputs[output.index];
            let known = &model.interface.outputs[output.index];
            write!(out, r#"{{"name":"{}","datatype":"{}","#, known.name, known.datatype)?;
            write!(out, r#""shape":{},"#, json!(tensor.spec().dims()))?;
            if output.is_binary {
                write!(out, r#""parameters":{{"binary_data_size":{}}}"#, tensor.bytes().len())?;
            } else {
                let flat = tensor.clone().reshape([tensor.spec().element_count()]);
                write!(out, r#""data":"#)?;
                json::write(out, flat.map_err(io::Error::other)?.view())?;
            }
            write!(out, "}}")?;
        }
        write!(out, "]}}")
    }
}
