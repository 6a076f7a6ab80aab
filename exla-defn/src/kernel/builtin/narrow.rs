//! Rows in `bf16`, as programs that were traced for a GPU have them.

use std::borrow::Cow;

use exla_core::{
    BoxError, ElementType, Platform, Result, TensorView, TensorViewMut, Typespec, bf16,
};
use exla_cuda::Float;
use half::slice::HalfFloatSliceExt;

use crate::Expr;
use crate::trace::platform;

/// Whether these rows go into a kernel as they are. The CPU's kernels are fastest on `f32`.
pub(crate) fn stays_in_bf16(rows: Expr) -> Result<bool> {
    Ok(rows.element() == ElementType::Bf16 && platform()? == Platform::Cuda)
}

/// Its type, if CUDA's kernels have that.
pub(super) fn float_of(spec: &Typespec) -> Option<Float> {
    match spec.element() {
        ElementType::F32 => Some(Float::F32),
        ElementType::Bf16 => Some(Float::Bf16),
        ElementType::F16 => Some(Float::F16),
        _ => None,
    }
}

/// The numbers of an operand in `f32` or `bf16`. The CPU meets the second in a GPU's dump.
pub(super) fn read_floats(operand: TensorView<'_>) -> Result<Cow<'_, [f32]>> {
    match operand.spec().element() {
        ElementType::Bf16 => Ok(operand.as_slice::<bf16>()?.to_f32_vec().into()),
        _ => Ok(operand.as_slice::<f32>()?.into()),
    }
}

/// Lets `write` fill results in `f32` or `bf16` as if all were `f32`.
pub(super) fn write_floats(
    results: &mut [TensorViewMut<'_>],
    write: impl FnOnce(&mut dyn Iterator<Item = &mut [f32]>) -> Result<(), BoxError>,
) -> Result<(), BoxError> {
    let is_narrow = |result: &TensorViewMut<'_>| result.spec().element() == ElementType::Bf16;
    if results.iter().all(|result| result.spec().element() == ElementType::F32) {
        let as_floats = |result| TensorViewMut::as_mut_slice(result).expect("they are f32");
        return write(&mut results.iter_mut().map(as_floats));
    }
    let mut wide = Vec::from_iter(results.iter().map(|it| vec![0.0; it.spec().element_count()]));
    write(&mut wide.iter_mut().map(Vec::as_mut_slice))?;
    for (result, values) in results.iter_mut().zip(&wide) {
        match is_narrow(result) {
            true => result.as_mut_slice::<bf16>()?.convert_from_f32_slice(values),
            false => result.as_mut_slice::<f32>()?.copy_from_slice(values),
        }
    }
    Ok(())
}
