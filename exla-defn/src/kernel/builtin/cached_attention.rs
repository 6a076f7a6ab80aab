//! Causal attention that updates a KV cache in place, and reads only the tokens in use.

use exla_core::{BoxError, ElementType, KernelCall, Platform, Result, TensorViewMut, Typespec};
use exla_kernels::{AttentionShape, Cache, Instructions, Place, attend, attend_rows};

use super::MISFIT;
use crate::Expr;
use crate::batch::define_in_slots;
use crate::kernel::{Kernel, Vmap};
use crate::ops::{arange, einsum, stack};
use crate::trace::platform;

/// `(cached keys, cached values, queries, keys, values, position) -> (cached keys, cached values, y)`.
pub(crate) static ATTEND: Kernel =
    Kernel::new("exla.attend", define).cpu(attention).in_place(2).vmap(Vmap::InSlots(&ATTEND_ROWS));

/// The same for many conversations. A row whose slot is out of range changes nothing, and gives zeros.
pub(super) static ATTEND_ROWS: Kernel = Kernel::new("exla.attend_rows", define_for_rows)
    .cpu(attention_of_rows)
    .in_place(2)
    .vmap(Vmap::Definition);

fn define(operands: &[Expr], _: &[i64]) -> Result<Vec<Expr>> {
    let &[cached_keys, cached_values, queries, keys, values, position] = operands else {
        unreachable!("`attend` gives six operands")
    };
    let [tokens, heads, width] = queries.dims();
    let [key_heads, capacity, _] = cached_keys.dims();
    let first = position.less(0).select(capacity, position.minimum(capacity));
    let places = arange(tokens) + first;
    let remember = |cache: Expr, new: Expr| {
        cache.index_set(1, places, new.swap_axes(0, 1).convert_to(cache.element()))
    };
    let cached_keys = remember(cached_keys, keys);
    let cached_values = remember(cached_values, values);

    let grouped = queries.reshape([tokens, key_heads, heads / key_heads, width]);
    let scaled = grouped / (width as f64).sqrt();
    // A GPU reads a pool's slots from inside the kernel of a sum, but copies them out for a product.
    let as_sums = tokens == 1 && heads > 0 && platform()? != Platform::Cpu;
    let scores = match as_sums {
        true => scores_of_one_token(scaled, cached_keys.convert::<f32>()),
        false => einsum("thgw,hcw->hgtc", [scaled, cached_keys.convert::<f32>()]),
    };
    let is_visible = arange(capacity).less_equal(places.expand_dims(1));
    let shares = is_visible.select(scores, f64::NEG_INFINITY).softmax(-1);
    let mixed = match as_sums {
        true => mix_for_one_token(shares, cached_values.convert::<f32>()),
        false => einsum("hgtc,hcw->thgw", [shares, cached_values.convert::<f32>()]),
    };
    let is_inside = places.less(capacity).reshape([tokens, 1, 1]);
    let y = is_inside.select(mixed.reshape([tokens, heads, width]), f64::NAN);
    Ok(vec![cached_keys, cached_values, y])
}

/// `thgw,hcw->hgtc`, where `t` is 1.
fn scores_of_one_token(queries: Expr, keys: Expr) -> Expr {
    let products = queries.squeeze(0).expand_dims(2) * keys.expand_dims(1);
    products.sum(-1).expand_dims(2)
}

/// `hgtc,hcw->hgw`, where `t` is 1. With one sum for a whole group, XLA copies the slots after all.
fn mix_for_one_token(shares: Expr, values: Expr) -> Expr {
    let [key_heads, group, _, capacity] = shares.dims();
    let of_member = |member| {
        let own = shares.slice(1, member..=member).reshape([key_heads, capacity, 1]);
        (own * values).sum(1)
    };
    stack(Vec::from_iter((0..group).map(of_member)), 1)
}

fn define_for_rows(operands: &[Expr], attributes: &[i64]) -> Result<Vec<Expr>> {
    let caches = operands[0].checked()?;
    let [_, _, key_heads, width] = operands[3].dims();
    let capacity = caches.element_count() / (caches.dims()[0] * key_heads * width);
    let of_slot = Typespec::new(caches.element(), [key_heads, capacity, width]);
    let mut results = define_in_slots(&ATTEND, &[of_slot.clone(), of_slot], operands, attributes)?;
    // Here the sums read the caches themselves. A layout that a GPU's compiler passes back to a
    // sum transposes its operand, and none passes through a gather.
    let rows_are_slots = attributes == [1];
    if rows_are_slots && platform()? == Platform::Cuda {
        results[2] = results[2].take(3, arange(width));
    }
    Ok(results)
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
