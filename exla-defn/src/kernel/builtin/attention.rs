//! Attention without a cache, which keeps a head's scores in the processor's cache.

use exla_core::{BoxError, KernelCall, Result, TensorView};
use exla_kernels::{AttendAll, Heads, Instructions};

use super::MISFIT;
use crate::batch::{merge_rows_into, split_rows_from};
use crate::kernel::{Kernel, Vmap, VmapCall};
use crate::ops::einsum;
use crate::{Expr, KeepDims};

/// `(queries, keys, values, bias, scale) -> y`, as [`AttendAll`] describes them, in `f32`.
pub(crate) static ATTEND_ALL: Kernel =
    Kernel::new("exla.attend_all", define).cpu(attend_all).vmap(Vmap::Custom(map));

fn define(operands: &[Expr], _: &[i64]) -> Result<Vec<Expr>> {
    let &[queries, keys, values, bias, scale] = operands else {
        unreachable!("`attention` gives five operands")
    };
    let [batch, tokens, heads, width] = queries.dims();
    let [_, key_tokens, key_heads, _] = keys.dims();
    let group = heads / key_heads;
    let grouped = (queries * scale).reshape([batch, tokens, key_heads, group, width]);
    let products = einsum("bqhgw,bkhw->bhgqk", [grouped, keys]);
    let scores = products.reshape([batch, heads, tokens, key_tokens]) + bias;

    // A query that sees no key gives zeros.
    let peak = scores.max(KeepDims(-1)).maximum(f32::MIN).stop_gradient();
    let weights = (scores - peak).exp();
    let total = weights.sum(KeepDims(-1));
    let shares = weights / total.equal(0).select(1, total);
    let mixed = einsum("bhgqk,bkhw->bqhgw", [shares.reshape(products.shape()), values]);
    Ok(vec![mixed.reshape([batch, tokens, heads, values.dim(3)])])
}

/// The rows join the batch.
fn map(call: &VmapCall<'_>) -> Result<Option<Vec<Expr>>> {
    if call.is_mapped[4] {
        return Ok(None);
    }
    let [queries, keys, values] = [0, 1, 2].map(|at| merge_rows_into(call.with_rows(at), 0));
    let mut bias = call.operands[3];
    if call.is_mapped[3] || bias.dim(0) > 1 {
        let of_rows = call.with_rows(3);
        let mut shape = of_rows.shape();
        shape[1] = queries.dim(0) / call.rows;
        bias = merge_rows_into(of_rows.broadcast_to(shape), 0);
    }
    let merged = call.kernel.push(&[queries, keys, values, bias, call.operands[4]], &[])?[0];
    Ok(Some(vec![split_rows_from(merged, 0, call.rows)]))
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
