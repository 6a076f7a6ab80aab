//! Draws a token from each row of logits, with settings of its own.

use exla_core::{BoxError, KernelCall, Result};
use exla_kernels::{Draw, Instructions};

use super::MISFIT;
use crate::kernel::{Kernel, Vmap};
use crate::nn::kth_largest;
use crate::ops::arange;
use crate::{Expr, KeepDims};

/// `(logits, temperature, top_k, top_p, min_p, uniform) -> s32[rows..]`, as [`Draw`] describes them.
/// A row without a token gives -1.
pub(crate) static SAMPLE: Kernel =
    Kernel::new("exla.sample", define).cpu(sample).vmap(Vmap::LeadingAxis);

fn define(operands: &[Expr], _: &[i64]) -> Result<Vec<Expr>> {
    let logits = operands[0];
    let [temperature, top_k, top_p, min_p, uniform] =
        [1, 2, 3, 4, 5].map(|at| operands[at].expand_dims(-1));
    let vocabulary = logits.dim(-1);
    let peak = logits.max(KeepDims(-1));
    let samples = temperature.greater_equal(f32::MIN_POSITIVE);

    let k = top_k.greater(0).select(top_k.minimum(vocabulary), vocabulary);
    let is_cut = logits.less(kth_largest(logits, k.expand_dims(-1))?);
    let scaled = is_cut.select(f64::NEG_INFINITY, (logits - peak) / samples.select(temperature, 1));
    let shares = scaled.keep_top_p(top_p).exp();
    let shares = shares.less(min_p.minimum(1)).select(0, shares);

    let is_past = shares.cumsum(-1).greater(shares.sum(KeepDims(-1)) * uniform) & shares.greater(0);
    let drawn = is_past.select(arange(vocabulary), vocabulary).min(KeepDims(-1));
    let token = (samples & drawn.less(vocabulary)).select(drawn, logits.argmax(-1).expand_dims(-1));
    Ok(vec![peak.is_finite().select(token, -1).squeeze(-1)])
}

fn sample(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let ([logits, temperature, top_k, top_p, min_p, uniform], [tokens]) =
        (call.operands, call.results)
    else {
        return Err(MISFIT.into());
    };
    let &vocabulary = logits.spec().dims().last().ok_or(MISFIT)?;
    let logits: &[f32] = logits.as_slice()?;
    let top_k: &[i32] = top_k.as_slice()?;
    let temperature: &[f32] = temperature.as_slice()?;
    let top_p: &[f32] = top_p.as_slice()?;
    let min_p: &[f32] = min_p.as_slice()?;
    let uniform: &[f32] = uniform.as_slice()?;
    call.threads.for_each_chunk(tokens.as_mut_slice::<i32>()?, 1, |row, token| {
        let draw = Draw {
            temperature: temperature[row],
            top_k: top_k[row].try_into().unwrap_or(0),
            top_p: top_p[row],
            min_p: min_p[row],
            uniform: uniform[row],
        };
        let drawn = draw.token(&logits[row * vocabulary..][..vocabulary], Instructions::best());
        token[0] = drawn.map_or(-1, |drawn| drawn as i32);
    });
    Ok(())
}
