//! Lines of JSON. A line is the value itself for one tensor, and an array of values otherwise.

use std::io::{self, Write};

use anyhow::{Context, Result, anyhow, bail};
use exla::{Parameter, Tensor, TensorView};
use exla_core::internal::{Describe, json};
use serde_json::value::RawValue;

pub fn parse_line(line: &[u8], inputs: &[Parameter]) -> Result<Vec<Tensor>> {
    let quoted = json::with_quoted_floats(line);
    let whole: &RawValue = serde_json::from_slice(&quoted).map_err(|error| {
        let reason = error.to_string().replace("at line 1 column", "at column");
        anyhow!("{:?} is not one JSON value: {reason}", abridged(&String::from_utf8_lossy(line)))
    })?;
    let mut tensors = Vec::new();
    for (index, (value, input)) in split(whole, inputs.len())?.iter().zip(inputs).enumerate() {
        let tensor = json::read(value.get().as_bytes(), &input.spec);
        let what = || format!("{} is {}", input.describe("input", index), input.spec);
        tensors.push(tensor.with_context(what)?);
    }
    Ok(tensors)
}

/// One value for each of `count` inputs.
fn split(whole: &RawValue, count: usize) -> Result<Vec<&RawValue>> {
    if count == 1 {
        return Ok(vec![whole]);
    }
    let found = match serde_json::from_str::<Vec<&RawValue>>(whole.get()) {
        Ok(values) if values.len() == count => return Ok(values),
        Ok(values) => format!("an array of {}", values.len()),
        Err(_) => abridged(whole.get()),
    };
    bail!("expected an array of {count} inputs, got {found}")
}

fn abridged(text: &str) -> String {
    let start: String = text.chars().take(40).collect();
    if start.len() < text.len() { start + "..." } else { start }
}

/// Writes one line in the form that [`parse_line`] reads.
pub fn write_line(out: &mut impl Write, tensors: &[Tensor]) -> io::Result<()> {
    match tensors {
        [tensor] => json::write(out, tensor.view()),
        _ => write_list(out, tensors.iter().map(Tensor::view)),
    }?;
    out.write_all(b"\n")
}

pub fn write_list<'a>(
    out: &mut impl Write,
    tensors: impl Iterator<Item = TensorView<'a>>,
) -> io::Result<()> {
    out.write_all(b"[")?;
    for (index, tensor) in tensors.enumerate() {
        if index > 0 {
            out.write_all(b", ")?;
        }
        json::write(out, tensor)?;
    }
    out.write_all(b"]")
}
