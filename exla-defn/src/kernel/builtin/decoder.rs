//! The light kernels of a decoder's layer, all in `f32`. With these, a layer is kernels alone: XLA
//! has no code to generate for it, and wakes none of its threads.

use exla_core::{BoxError, KernelCall, Result};
use exla_kernels::{Activation, Instructions};

use super::{MISFIT, float_attribute};
use crate::kernel::{Kernel, Vmap, VmapCall};
use crate::ops::concatenate;
use crate::{Expr, INFER};

/// `(x, scale) -> y`, over each run of numbers that is as long as the scale. The attribute is epsilon.
pub(crate) static RMS_NORM: Kernel =
    Kernel::new("exla.rms_norm", define_rms_norm).cpu(rms_norm).vmap(Vmap::Custom(map_rms_norm));

/// `(x, cosines, sines) -> y`, with `x` as `[tokens.., heads * width]` and the others as
/// `[tokens.., 1, width / 2]`.
pub(crate) static ROTATE: Kernel =
    Kernel::new("exla.rotate", define_rotate).cpu(rotate).vmap(Vmap::LeadingAxis);

/// `(gates, values) -> y`.
pub(crate) static SWIGLU: Kernel = Kernel::new("exla.swiglu", |x, _| Ok(vec![x[0].silu() * x[1]]))
    .cpu(|call| gate(call, Activation::Silu))
    .vmap(Vmap::LeadingAxis);

/// `(gates, values) -> y`.
pub(crate) static GEGLU: Kernel = Kernel::new("exla.geglu", |x, _| Ok(vec![x[0].gelu() * x[1]]))
    .cpu(|call| gate(call, Activation::GeluTanh))
    .vmap(Vmap::LeadingAxis);

fn define_rms_norm(operands: &[Expr], attributes: &[i64]) -> Result<Vec<Expr>> {
    let &[x, scale] = operands else { unreachable!("`RmsNorm` gives two operands") };
    let normed = x.reshape([INFER, scale.dim(0)]).rms_norm(float_attribute(attributes[0]));
    Ok(vec![(normed * scale).reshape(x.shape())])
}

fn map_rms_norm(call: &VmapCall<'_>) -> Result<Option<Vec<Expr>>> {
    if call.is_mapped[1] {
        return Ok(None);
    }
    Ok(Some(call.kernel.push(call.operands, call.attributes)?.into_vec()))
}

fn define_rotate(operands: &[Expr], _: &[i64]) -> Result<Vec<Expr>> {
    let &[x, cos, sin] = operands else { unreachable!("`rotate` gives three operands") };
    let heads = x.reshape([&x.shape()[..x.rank() - 1], &[INFER, 2 * cos.dim(-1)]].concat());
    Ok(vec![rotated(heads, cos, sin).reshape(x.shape())])
}

pub(crate) fn rotated(heads: Expr, cos: Expr, sin: Expr) -> Expr {
    let [first, second] = heads.split(-1);
    concatenate([first * cos - second * sin, second * cos + first * sin], -1)
}

fn rms_norm(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let ([x, scale], [y], &[epsilon]) = (call.operands, call.results, call.attributes) else {
        return Err(MISFIT.into());
    };
    exla_kernels::rms_norm(
        x.as_slice()?,
        scale.as_slice()?,
        float_attribute(epsilon) as f32,
        y.as_mut_slice()?,
        Instructions::best(),
        call.threads,
    );
    Ok(())
}

fn rotate(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let ([x, cos, sin], [y]) = (call.operands, call.results) else {
        return Err(MISFIT.into());
    };
    let &pairs = cos.spec().dims().last().ok_or(MISFIT)?;
    let angles = [cos.as_slice()?, sin.as_slice()?];
    exla_kernels::rotate(x.as_slice()?, angles, pairs, y.as_mut_slice()?, call.threads);
    Ok(())
}

fn gate(call: KernelCall<'_, '_>, activation: Activation) -> Result<(), BoxError> {
    let ([gates, values], [y]) = (call.operands, call.results) else {
        return Err(MISFIT.into());
    };
    let operands = [gates.as_slice()?, values.as_slice()?];
    exla_kernels::gate(activation, operands, y.as_mut_slice()?, Instructions::best(), call.threads);
    Ok(())
}
