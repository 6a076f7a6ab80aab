//! Says whether results are the expected ones, within the rounding of their types.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use exla::files::TensorFile;
use exla::{Scalar, Tensor};
use serde_json::Value;

const TOLERANCE: f64 = 1e-4;
const TOLERANCE_OF_16_BITS: f64 = 3e-2;

pub fn compare_files(expected: &Path, found: &Path) -> Result<()> {
    let expected_keys: Vec<String> = TensorFile::open(expected)?.keys().map(String::from).collect();
    let has_the_keys = TensorFile::open(found)?.keys().eq(expected_keys.iter().map(String::as_str));
    ensure!(has_the_keys, "the keys differ from {expected_keys:?}");
    compare_tensors(expected, &tensors_in(found)?)
}

/// Those of `arr_0`, `arr_1` and so on.
pub fn tensors_in(path: &Path) -> Result<Vec<Tensor>> {
    let mut file = TensorFile::open(path)?;
    let mut keys: Vec<String> = file.keys().map(String::from).collect();
    keys.sort_by_key(|key| (key.len(), key.clone()));
    keys.iter().map(|key| Ok(file.read(key)?)).collect()
}

pub fn compare_tensors(path: &Path, found: &[Tensor]) -> Result<()> {
    let expected = tensors_in(path)?;
    ensure!(
        expected.len() == found.len(),
        "expected {} tensors, got {}",
        expected.len(),
        found.len()
    );
    for (index, (expected, found)) in expected.iter().zip(found).enumerate() {
        let tolerance =
            if expected.spec().element().size() <= 2 { TOLERANCE_OF_16_BITS } else { TOLERANCE };
        let agree = |pair| match pair {
            (Scalar::Float(a), Scalar::Float(b)) => close(a, b, tolerance),
            (Scalar::Complex(a), Scalar::Complex(b)) => {
                (a - b).norm() <= tolerance * (1.0 + a.norm())
                    || close(a.re, b.re, tolerance) && close(a.im, b.im, tolerance)
            }
            (a, b) => a == b,
        };
        let same =
            expected.spec() == found.spec() && expected.scalars().zip(found.scalars()).all(agree);
        ensure!(same, "{}, tensor {index}: expected {expected:?}, got {found:?}", path.display());
    }
    Ok(())
}

pub fn compare_lines(expected: &Path, found: &str) -> Result<()> {
    let parse =
        |text: &str| text.lines().map(serde_json::from_str::<Value>).collect::<Result<Value, _>>();
    let wanted = parse(&fs::read_to_string(expected)?)?;
    let found = parse(found)?;
    ensure!(alike(&wanted, &found), "{}: expected {wanted}, got {found}", expected.display());
    Ok(())
}

fn alike(expected: &Value, found: &Value) -> bool {
    match (expected, found) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| alike(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| alike(a, b))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() => {
            a.as_f64().zip(b.as_f64()).is_some_and(|(a, b)| close(a, b, TOLERANCE))
        }
        _ => expected == found,
    }
}

fn close(expected: f64, found: f64, tolerance: f64) -> bool {
    let near =
        expected.is_finite() && (expected - found).abs() <= tolerance * (1.0 + expected.abs());
    near || expected == found || (expected.is_nan() && found.is_nan())
}
