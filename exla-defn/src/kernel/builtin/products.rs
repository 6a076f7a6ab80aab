//! Products that read their weights as they are stored, and add in `f32`.

use exla_core::{BoxError, ElementType, KernelCall, Platform, Result, TensorView};
use exla_kernels::{
    BLOCK, Instructions, Layout, ProductShape, Weights, add_bias, multiply_and_add, multiply_bf16,
};

use super::dequantize::{block_format, dequantized};
use super::{MISFIT, along_last_axis};
use crate::Expr;
use crate::batch::{merge_rows_into, split_rows_from};
use crate::kernel::{Kernel, Vmap, VmapCall};
use crate::ops::plain_product;
use crate::trace::platform;

/// `(x, weights, scales?) -> y`, with `x` as `[batch.., rows, in]` in `f32` or `bf16`, the weights
/// as `[batch.., out, in]`, and `y` in `f32`.
pub(crate) static LINEAR: Kernel = Kernel::new("exla.linear", define_linear)
    .cpu(|call| product(call, Layout::OutIn, None))
    .vmap(Vmap::Custom(map_product));

/// `(x, weights) -> y`, with the weights as `[batch.., in, out]`.
pub(crate) static MATMUL: Kernel = Kernel::new("exla.matmul", define_matmul)
    .cpu(|call| product(call, Layout::InOut, None))
    .vmap(Vmap::Custom(map_product));

/// `(x, weights, bias) -> y`, as [`LINEAR`] with an `f32` bias of `[out]`.
pub(crate) static DENSE: Kernel = Kernel::new("exla.dense", define_dense)
    .cpu(|call| {
        let bias = *call.operands.get(2).ok_or(MISFIT)?;
        product(call, Layout::OutIn, Some(bias))
    })
    .vmap(Vmap::Custom(map_dense));

fn define_linear(operands: &[Expr], _: &[i64]) -> Result<Vec<Expr>> {
    Ok(vec![with_stored_weights(operands[0], operands[1], operands.get(2).copied())?])
}

/// The product with weights of `[batch.., out, in]`, or in blocks.
pub(super) fn with_stored_weights(x: Expr, weights: Expr, scales: Option<Expr>) -> Result<Expr> {
    let weights = match (weights.element(), scales) {
        (ElementType::U8, _) => dequantized(weights)?,
        (_, Some(_)) => in_f32(weights, scales),
        (_, None) => return widening_product(x, weights, true),
    };
    if platform()? == Platform::Cpu || x.dim(-2) > exla_cuda::MOST_ROWS {
        return Ok(x.matmul(weights.t()));
    }
    // A GPU widens inside the kernel of a sum, but cannot do so inside that of a product.
    Ok((x.expand_dims(-2) * weights.expand_dims(-3)).sum(-1))
}

fn define_matmul(operands: &[Expr], _: &[i64]) -> Result<Vec<Expr>> {
    Ok(vec![widening_product(operands[0], operands[1], false)?])
}

fn define_dense(operands: &[Expr], _: &[i64]) -> Result<Vec<Expr>> {
    Ok(vec![widening_product(operands[0], operands[1], true)? + operands[2]])
}

fn widening_product(mut x: Expr, mut weights: Expr, is_out_in: bool) -> Result<Expr> {
    if x.element() != weights.element() {
        x = x.convert::<f32>();
        weights = weights.convert::<f32>();
    }
    plain_product(x, weights, is_out_in, ElementType::F32)
}

/// The numbers that rows of stored weights stand for.
pub(crate) fn in_f32(rows: Expr, scales: Option<Expr>) -> Expr {
    let values = rows.convert::<f32>();
    let Some(scales) = scales else { return values };
    let mut shape = scales.shape();
    let in_blocks = scales.expand_dims(-1).broadcast_to([&shape[..], &[BLOCK]].concat());
    shape[scales.rank() - 1] *= BLOCK;
    values * in_blocks.reshape(shape).slice(-1, ..values.dim(-1)).convert::<f32>()
}

/// Shared weights are read once for all rows, which is what makes a batch fast.
fn map_product(call: &VmapCall<'_>) -> Result<Option<Vec<Expr>>> {
    if call.is_mapped[1..].contains(&true) {
        let operands: Vec<_> = (0..call.operands.len()).map(|at| call.with_rows(at)).collect();
        return Ok(Some(call.kernel.push(&operands, &[])?.into_vec()));
    }
    let own_rows = call.operands[0].rank() - 3;
    let mut operands = call.operands.to_vec();
    operands[0] = merge_rows_into(operands[0], own_rows);
    let merged = call.kernel.push(&operands, &[])?[0];
    Ok(Some(vec![split_rows_from(merged, own_rows, call.rows)]))
}

fn map_dense(call: &VmapCall<'_>) -> Result<Option<Vec<Expr>>> {
    if call.is_mapped[1..].contains(&true) { Ok(None) } else { map_product(call) }
}

/// A bias is the last of the operands.
fn product(
    call: KernelCall<'_, '_>,
    layout: Layout,
    bias: Option<TensorView<'_>>,
) -> Result<(), BoxError> {
    let factors = &call.operands[..call.operands.len() - usize::from(bias.is_some())];
    let ([x, weights, scales @ ..], [y]) = (factors, call.results) else {
        return Err(MISFIT.into());
    };
    let bias = bias.map_or(Ok(&[][..]), |bias| along_last_axis(bias, y.spec().dims()))?;
    let ([batch @ .., rows, inputs], [.., outputs]) = (x.spec().dims(), y.spec().dims()) else {
        return Err(MISFIT.into());
    };
    let batch = batch.iter().product();
    let shape = ProductShape { batch, rows: *rows, inputs: *inputs, outputs: *outputs, layout };
    let weights = stored(*weights, scales)?;
    let y = y.as_mut_slice()?;
    let best = Instructions::best();
    if x.spec().element() == ElementType::Bf16 {
        multiply_bf16(x.as_slice()?, weights, y, shape, best, call.threads);
        add_bias(y, bias, call.threads);
    } else {
        multiply_and_add(x.as_slice()?, weights, bias, y, shape, best, call.threads);
    }
    Ok(())
}

pub(super) fn stored<'a>(
    values: TensorView<'a>,
    scales: &[TensorView<'a>],
) -> Result<Weights<'a>, BoxError> {
    Ok(match (values.spec().element(), scales) {
        (ElementType::F32, []) => Weights::F32(values.as_slice()?),
        (ElementType::Bf16, []) => Weights::Bf16(values.as_slice()?),
        (ElementType::F16, []) => Weights::F16(values.as_slice()?),
        (ElementType::S8, []) => Weights::Int8(values.as_slice()?),
        (ElementType::U8, []) => Weights::Blocks(block_format(values.spec())?, values.as_slice()?),
        (ElementType::S8, [scales]) => {
            Weights::Int8Blocks { values: values.as_slice()?, scales: scales.as_slice()? }
        }
        _ => return Err(MISFIT.into()),
    })
}
