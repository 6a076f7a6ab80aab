//! Writes a tensor as JSON, in the form that is read back to the same elements.

use std::io::{self, Write};

use crate::data::{ElementType, Result, Scalar, TensorView, Typespec, check_limit};

/// Writes arrays that are nested as the tensor's axes. A float gets the fewest digits that read
/// back as the same `f32`, or `f64` if it is one.
///
/// # Errors
/// Those of `out`, and that of [`check_writable`].
pub fn write(out: &mut impl Write, tensor: TensorView<'_>) -> io::Result<()> {
    let spec = tensor.spec();
    check_writable(spec).map_err(io::Error::other)?;
    let is_wide = spec.element().real() == ElementType::F64;
    write_nested(out, spec.dims(), &mut tensor.scalars(), is_wide)
}

/// Refuses an empty tensor that would be written as millions of pairs of brackets.
pub fn check_writable(spec: &Typespec) -> Result<()> {
    const MOST_EMPTY_ARRAYS: u64 = 1 << 24;
    if spec.element_count() > 0 {
        return Ok(());
    }
    let leading = spec.dims().iter().take_while(|&&size| size > 0);
    let arrays = leading.fold(1u64, |count, &size| count.saturating_mul(size as u64));
    check_limit("empty arrays to print", arrays, MOST_EMPTY_ARRAYS)
}

fn write_nested(
    out: &mut impl Write,
    dims: &[usize],
    scalars: &mut impl Iterator<Item = Scalar>,
    is_wide: bool,
) -> io::Result<()> {
    let Some((&size, inner)) = dims.split_first() else {
        return scalars.next().map_or(Ok(()), |scalar| write_scalar(out, scalar, is_wide));
    };
    out.write_all(b"[")?;
    for index in 0..size {
        if index > 0 {
            out.write_all(b", ")?;
        }
        write_nested(out, inner, scalars, is_wide)?;
    }
    out.write_all(b"]")
}

fn write_scalar(out: &mut impl Write, scalar: Scalar, is_wide: bool) -> io::Result<()> {
    match scalar {
        Scalar::Complex(number) => {
            out.write_all(b"[")?;
            write_scalar(out, Scalar::Float(number.re), is_wide)?;
            out.write_all(b", ")?;
            write_scalar(out, Scalar::Float(number.im), is_wide)?;
            out.write_all(b"]")
        }
        Scalar::Float(real) if real.is_nan() => out.write_all(b"\"NaN\""),
        Scalar::Float(f64::INFINITY) => out.write_all(b"\"Infinity\""),
        Scalar::Float(f64::NEG_INFINITY) => out.write_all(b"\"-Infinity\""),
        Scalar::Float(real) if !is_wide => write!(out, "{:?}", real as f32),
        other => write!(out, "{other}"),
    }
}
