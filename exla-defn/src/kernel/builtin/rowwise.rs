//! The light kernels between two products, all in `f32`.

use exla_core::{BoxError, KernelCall, Result};
use exla_kernels::{Instructions, argmax};

use super::{MISFIT, along_last_axis};
use crate::kernel::{Kernel, Vmap, VmapCall};
use crate::{Expr, KeepDims};

/// `(x) -> y`.
pub(crate) static GELU: Kernel = Kernel::new("exla.gelu", |x, _| Ok(vec![x[0].gelu_by_erf()]))
    .cpu(gelu)
    .in_place(1)
    .vmap(Vmap::LeadingAxis);

/// `(x, scale, bias, epsilon) -> y`, along the last axis.
pub(crate) static LAYER_NORM: Kernel = Kernel::new("exla.layer_norm", define_layer_norm)
    .cpu(layer_norm)
    .vmap(Vmap::Custom(map_layer_norm));

/// `(angles) -> (cosines, sines)`.
pub(crate) static COS_SIN: Kernel =
    Kernel::new("exla.cos_sin", |angles, _| Ok(vec![angles[0].cos(), angles[0].sin()]))
        .cpu(cos_sin)
        .vmap(Vmap::LeadingAxis);

/// `([batch.., length]) -> s32[batch..]`: where the first NaN is, or else the first of the largest.
pub(crate) static ARGMAX: Kernel =
    Kernel::new("exla.argmax", |x, _| Ok(vec![x[0].position_of_largest((-1).into())?]))
        .cpu(positions_of_largest)
        .vmap(Vmap::LeadingAxis);

fn define_layer_norm(operands: &[Expr], _: &[i64]) -> Result<Vec<Expr>> {
    let &[x, scale, bias, epsilon] = operands else {
        unreachable!("`LayerNorm` gives four operands")
    };
    let centred = x - x.mean(KeepDims(-1));
    let variance = centred.square().mean(KeepDims(-1));
    Ok(vec![centred * (variance + epsilon).rsqrt() * scale + bias])
}

fn map_layer_norm(call: &VmapCall<'_>) -> Result<Option<Vec<Expr>>> {
    if call.is_mapped[1..].contains(&true) {
        return Ok(None);
    }
    Ok(Some(call.kernel.push(call.operands, &[])?.into_vec()))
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

fn cos_sin(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let ([angles], [cosines, sines]) = (call.operands, call.results) else {
        return Err(MISFIT.into());
    };
    if [cosines.spec(), sines.spec()] != [angles.spec(); 2] {
        return Err(MISFIT.into());
    }
    let results = cosines.as_mut_slice::<f32>()?.iter_mut().zip(sines.as_mut_slice()?);
    for (angle, (cosine, sine)) in angles.as_slice::<f32>()?.iter().zip(results) {
        (*sine, *cosine) = angle.sin_cos();
    }
    Ok(())
}

fn positions_of_largest(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let ([x], [positions]) = (call.operands, call.results) else {
        return Err(MISFIT.into());
    };
    let length = match x.spec().dims().split_last() {
        Some((&length, batch)) if length > 0 && batch == positions.spec().dims() => length,
        _ => return Err(MISFIT.into()),
    };
    let x = x.as_slice::<f32>()?;
    for (row, position) in x.chunks_exact(length).zip(positions.as_mut_slice::<i32>()?) {
        *position = argmax(row, Instructions::best()).try_into()?;
    }
    Ok(())
}
