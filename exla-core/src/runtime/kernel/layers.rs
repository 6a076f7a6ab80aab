//! The built-in kernels that stand in for PyTorch's layers. `python/exla_export/kernels.py` has
//! their definitions.

use exla_kernels::{AttendAll, Heads, Instructions, Layout};

use super::builtin::{MISFIT, product};
use super::{Kernel, KernelCall};
use crate::data::{BoxError, TensorView};

/// `(x, weights, bias) -> y`, as [`LINEAR`](super::builtin::LINEAR) with an `f32` bias.
pub(super) static DENSE: Kernel = Kernel::new("exla.dense", dense);

/// `(x) -> y`, in `f32`.
pub(super) static GELU: Kernel = Kernel::new("exla.gelu", gelu).in_place(1);

/// `(x, scale, bias, epsilon) -> y`, along the last axis, in `f32`.
pub(super) static LAYER_NORM: Kernel = Kernel::new("exla.layer_norm", layer_norm);

/// `(queries, keys, values, bias, scale) -> y`, as [`AttendAll`] describes them, in `f32`.
pub(super) static ATTEND_ALL: Kernel = Kernel::new("exla.attend_all", attend_all);

fn dense(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let ([x, weights, bias], [y]) = (call.operands, &*call.results) else {
        return Err(MISFIT.into());
    };
    let bias = along_last_axis(*bias, y.spec().dims())?;
    let operands = &[*x, *weights];
    product(KernelCall { operands, ..call }, Layout::OutIn, bias)
}

fn gelu(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let ([], [values]) = (call.operands, call.results) else {
        return Err(MISFIT.into());
    };
    exla_kernels::gelu(values.as_mut_slice()?, Instructions::best(), call.threads);
    Ok(())
}

fn layer_norm(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let ([x, scale, bias, epsilon], [y]) = (call.operands, call.results) else {
        return Err(MISFIT.into());
    };
    let dims = x.spec().dims();
    exla_kernels::layer_norm(
        x.as_slice()?,
        [along_last_axis(*scale, dims)?, along_last_axis(*bias, dims)?],
        epsilon.scalar()?,
        y.as_mut_slice()?,
        Instructions::best(),
        call.threads,
    );
    Ok(())
}

fn attend_all(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let ([queries, keys, values, bias, scale], [y]) = (call.operands, call.results) else {
        return Err(MISFIT.into());
    };
    let attention = AttendAll {
        queries: heads(*queries)?,
        keys: heads(*keys)?,
        values: heads(*values)?,
        scale: scale.scalar()?,
        bias: bias.as_slice()?,
        bias_dims: bias.spec().dims().try_into()?,
    };
    attention.write(y.as_mut_slice()?, Instructions::best(), call.threads);
    Ok(())
}

fn heads(tensor: TensorView<'_>) -> Result<Heads<'_>, BoxError> {
    Ok(Heads { values: tensor.as_slice()?, dims: tensor.spec().dims().try_into()? })
}

/// The numbers of a vector that is as long as the last of `dims`.
fn along_last_axis<'a>(vector: TensorView<'a>, dims: &[usize]) -> Result<&'a [f32], BoxError> {
    match (vector.spec().dims(), dims) {
        ([length], [.., last]) if length == last => Ok(vector.as_slice()?),
        _ => Err(MISFIT.into()),
    }
}
