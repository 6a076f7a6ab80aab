//! The numbers that GGUF's blocks stand for.

use exla_core::internal::invalid;
use exla_core::{
    BoxError, CudaCall, ElementType, KernelCall, KernelSignature, Result, Typespec, bf16, f16,
};
use exla_kernels::BlockFormat;

use super::MISFIT;
use super::narrow::{float_of, write_floats};
use crate::Expr;
use crate::kernel::{Kernel, Vmap};
use crate::ops::{arange, concatenate};

/// `(u8[.., blocks, bytes]) -> f32[.., weights]`. The size of a block says which format it has.
pub(crate) static DEQUANTIZE: Kernel =
    Kernel::new("exla.dequantize", define).cpu(dequantize).cuda(launch).vmap(Vmap::LeadingAxis);

/// With this attribute, the result is `bf16`.
pub(super) const TO_BF16: i64 = 1;

fn define(operands: &[Expr], attributes: &[i64]) -> Result<Vec<Expr>> {
    let values = dequantized(operands[0])?;
    Ok(vec![if attributes == [TO_BF16] { values.convert::<bf16>() } else { values }])
}

pub(crate) fn block_format(blocks: &Typespec) -> Result<BlockFormat> {
    match blocks.dims().last().and_then(|&bytes| BlockFormat::with_bytes(bytes)) {
        Some(format) => Ok(format),
        None => {
            invalid!("the last axis of {blocks} is not the size of a block of any known format")
        }
    }
}

pub(super) fn dequantized(stored: Expr) -> Result<Expr> {
    use BlockFormat::*;
    let spec = stored.checked()?;
    let format = block_format(&spec)?;
    let blocks = Blocks(stored.reshape([spec.element_count() / format.bytes(), format.bytes()]));
    let five_bits = |start| blocks.fields(start + 4, 1, 16, 4) | blocks.fields(start, 4, 1, 1) << 4;
    let values = match format {
        Q4_0 => blocks.half(0) * (float(blocks.fields(2, 1, 16, 4)) - 8),
        Q4_1 => blocks.half(0) * float(blocks.fields(4, 1, 16, 4)) + blocks.half(2),
        Q5_0 => blocks.half(0) * (float(five_bits(2)) - 16),
        Q5_1 => blocks.half(0) * float(five_bits(4)) + blocks.half(2),
        Q8_0 => blocks.half(0) * float(blocks.0.slice(1, 2..).bitcast::<i8>()),
        Q4_K => blocks.with_minimums(blocks.fields(16, 4, 32, 4)),
        Q5_K => {
            blocks.with_minimums(blocks.fields(48, 4, 32, 4) | blocks.fields(16, 1, 32, 1) << 4)
        }
        Q6_K => {
            let integers = blocks.fields(0, 2, 64, 4) | blocks.fields(128, 2, 32, 2) << 4;
            let scales = blocks.half(208) * float(blocks.0.slice(1, 192..208).bitcast::<i8>());
            repeated(scales, 16) * (float(integers) - 32)
        }
        other => invalid!("{other:?} has no definition"),
    };
    let mut shape = spec.dims()[..spec.rank() - 1].to_vec();
    shape[spec.rank() - 2] *= format.weights();
    Ok(values.reshape(shape))
}

/// `u8[count, bytes]`
#[derive(Clone, Copy)]
struct Blocks(Expr);

impl Blocks {
    /// The `f16` at this byte, as `[count, 1]`.
    fn half(self, start: usize) -> Expr {
        float(self.0.slice(1, start..start + 2).bitcast::<f16>()).expand_dims(1)
    }

    /// Integers of `bits` bits, from some groups of `length` bytes. Within a group, the lowest bits
    /// of all bytes come first.
    fn fields(self, start: usize, groups: usize, length: usize, bits: usize) -> Expr {
        let count = self.0.dim(0);
        let bytes =
            self.0.slice(1, start..start + groups * length).reshape([count, groups, 1, length]);
        let shifts = (arange(8 / bits) * bits).convert::<u8>().expand_dims(1);
        ((bytes >> shifts) & ((1 << bits) - 1)).reshape([count, groups * length * 8 / bits])
    }

    /// Applies the scale and the minimum of six bits that each 32 weights have.
    fn with_minimums(self, integers: Expr) -> Expr {
        let [scales, minimums, nibbles] = self.0.slice(1, 4..16).split(1);
        let all = |first: Expr, low_bits: Expr| {
            float(concatenate([first & 63, low_bits | first >> 6 << 4], 1))
        };
        let scales = self.half(0) * all(scales, nibbles & 15);
        let minimums = self.half(2) * all(minimums, nibbles >> 4);
        repeated(scales, 32) * float(integers) - repeated(minimums, 32)
    }
}

fn float(integers: Expr) -> Expr {
    integers.convert::<f32>()
}

fn repeated(factors: Expr, times: usize) -> Expr {
    let [count, each] = factors.dims();
    factors.expand_dims(2).broadcast_to([count, each, times]).reshape([count, each * times])
}

fn dequantize(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let ([blocks], [_]) = (call.operands, &call.results) else {
        return Err(MISFIT.into());
    };
    write_floats(call.results, |results| {
        let values = results.next().ok_or(MISFIT)?;
        exla_kernels::dequantize(block_format(blocks.spec())?, blocks.as_slice()?, values);
        Ok(())
    })
}

fn launch(call: &KernelSignature<'_>) -> Option<CudaCall> {
    let ([stored], [values]) = (call.operands, call.results) else { return None };
    let format = block_format(stored).ok().filter(|_| stored.element() == ElementType::U8)?;
    let blocks = stored.element_count() / format.bytes();
    let result =
        float_of(values).filter(|_| values.element_count() == blocks * format.weights())?;
    exla_cuda::Dequantize { format, blocks, result }.call()
}
