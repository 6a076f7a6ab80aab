//! The kernels that every process has: those of `exla-kernels`, on tensors.
//!
//! Dumps refer to these by name, so what each takes and gives must never change. A program's text
//! may give them anything, which is why they check their tensors.

use exla_kernels::{
    AttentionShape, Cache, Instructions, Layout, Place, ProductShape, Weights, add_bias, argmax,
    attend, attend_rows, multiply_and_add, multiply_bf16,
};
pub use exla_kernels::{BLOCK, quantize_row};

use super::layers::{ATTEND_ALL, DENSE, GELU, LAYER_NORM};
use super::{Kernel, KernelCall, blocks};
use crate::data::{BoxError, ElementType, TensorView, TensorViewMut};

/// `(x, weights, scales?) -> y`, with `x` as `[batch.., rows, in]` in `f32` or `bf16`, the weights
/// as `[batch.., out, in]`, and `y` in `f32`.
pub static LINEAR: Kernel = Kernel::new("exla.linear", |call| product(call, Layout::OutIn, &[]));

/// `(x, weights) -> y`, with the weights as `[batch.., in, out]`.
pub static MATMUL: Kernel = Kernel::new("exla.matmul", |call| product(call, Layout::InOut, &[]));

/// `(cached keys, cached values, queries, keys, values, position) -> (cached keys, cached values, y)`.
pub static ATTEND: Kernel = Kernel::new("exla.attend", attention).in_place(2);

/// As [`ATTEND`], with a first axis of slots for the caches and of rows for the rest, and then the
/// `s32` slot of each row. A row whose slot is out of range changes nothing, and gives zeros.
/// Only the number of elements in a slot counts, and not its shape.
pub static ATTEND_ROWS: Kernel = Kernel::new("exla.attend_rows", attention_of_rows).in_place(2);

/// `(whole, shape, starts) -> blocks`. The whole is seen in the `s64` shape, the `s64` starts are
/// `[count, rank]`, and the blocks `[count, sizes..]`. A start is moved so that its block fits.
pub static READ_BLOCKS: Kernel = Kernel::new("exla.read_blocks", blocks::read);

/// `(whole, shape, starts, blocks, ignored..) -> whole`. A block that does not fit is dropped. The ignored
/// operands make XLA compute them first.
pub static WRITE_BLOCKS: Kernel = Kernel::new("exla.write_blocks", blocks::write).in_place(1);

/// `(angles) -> (cosines, sines)`, in `f32`.
pub static COS_SIN: Kernel = Kernel::new("exla.cos_sin", cos_sin);

/// `(f32[batch.., length]) -> s32[batch..]`: where the first NaN is, or else the first of the largest.
pub static ARGMAX: Kernel = Kernel::new("exla.argmax", positions_of_largest);

pub(super) fn named(name: &str) -> Option<&'static Kernel> {
    let traced =
        [&LINEAR, &MATMUL, &ATTEND, &ATTEND_ROWS, &READ_BLOCKS, &WRITE_BLOCKS, &COS_SIN, &ARGMAX];
    let exported = [&DENSE, &GELU, &LAYER_NORM, &ATTEND_ALL];
    traced.into_iter().chain(exported).find(|kernel| kernel.name == name)
}

pub(super) const MISFIT: &str = "its tensors do not fit each other";

/// `bias` is empty, or as long as a row of the result.
pub(super) fn product(
    call: KernelCall<'_, '_>,
    layout: Layout,
    bias: &[f32],
) -> Result<(), BoxError> {
    let ([x, weights, scales @ ..], [y]) = (call.operands, call.results) else {
        return Err(MISFIT.into());
    };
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

fn stored<'a>(values: TensorView<'a>, scales: &[TensorView<'a>]) -> Result<Weights<'a>, BoxError> {
    Ok(match (values.spec().element(), scales) {
        (ElementType::F32, []) => Weights::F32(values.as_slice()?),
        (ElementType::Bf16, []) => Weights::Bf16(values.as_slice()?),
        (ElementType::F16, []) => Weights::F16(values.as_slice()?),
        (ElementType::S8, []) => Weights::Int8(values.as_slice()?),
        (ElementType::S8, [scales]) => {
            Weights::Int8Blocks { values: values.as_slice()?, scales: scales.as_slice()? }
        }
        _ => return Err(MISFIT.into()),
    })
}

fn attention(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let ([queries, keys, values, position], [cached_keys, cached_values, y]) =
        (call.operands, call.results)
    else {
        return Err(MISFIT.into());
    };
    let [tokens, query_heads, width] = queries.spec().dims().try_into()?;
    let [key_heads, capacity, _] = cached_keys.spec().dims().try_into()?;
    // A negative position is outside the cache too.
    let position = usize::try_from(position.scalar::<i32>()?).unwrap_or(capacity);
    attend(
        [queries.as_slice()?, keys.as_slice()?, values.as_slice()?],
        cache(cached_keys, cached_values)?,
        position,
        y.as_mut_slice()?,
        AttentionShape { tokens, query_heads, key_heads, width, capacity },
        Instructions::best(),
        call.threads,
    );
    Ok(())
}

fn attention_of_rows(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let ([queries, keys, values, positions, slots], [cached_keys, cached_values, y]) =
        (call.operands, call.results)
    else {
        return Err(MISFIT.into());
    };
    let [_, tokens, query_heads, width] = queries.spec().dims().try_into()?;
    let [_, _, key_heads, _] = keys.spec().dims().try_into()?;
    let (&slot_count, of_slot) = cached_keys.spec().dims().split_first().ok_or(MISFIT)?;
    let capacity =
        of_slot.iter().product::<usize>().checked_div(key_heads * width).ok_or(MISFIT)?;
    let mut places = Vec::new();
    for (&slot, &position) in slots.as_slice::<i32>()?.iter().zip(positions.as_slice::<i32>()?) {
        let slot = usize::try_from(slot).ok().filter(|&slot| slot < slot_count);
        let position = usize::try_from(position).unwrap_or(capacity);
        places.push(slot.map(|slot| Place { slot, position }));
    }
    attend_rows(
        [queries.as_slice()?, keys.as_slice()?, values.as_slice()?],
        cache(cached_keys, cached_values)?,
        &places,
        y.as_mut_slice()?,
        AttentionShape { tokens, query_heads, key_heads, width, capacity },
        Instructions::best(),
        call.threads,
    );
    Ok(())
}

fn cache<'a>(
    keys: &'a mut TensorViewMut<'_>,
    values: &'a mut TensorViewMut<'_>,
) -> Result<Cache<'a>, BoxError> {
    Ok(match keys.spec().element() {
        ElementType::Bf16 => Cache::Bf16([keys.as_mut_slice()?, values.as_mut_slice()?]),
        _ => Cache::F32([keys.as_mut_slice()?, values.as_mut_slice()?]),
    })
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
