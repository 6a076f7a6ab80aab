//! Attention over a KV cache in pages, and within sequences that lie end to end. The queries, keys,
//! values and results of both are `f32[tokens, heads * width]`. Over pages, a GPU also has `bf16`.

use exla_core::{BoxError, CudaCall, ElementType, KernelCall, KernelSignature, Result, Typespec};
use exla_kernels::{Instructions, NewTokens, PAGE_TOKENS, PackedAttention, PagedAttention, Pages};

use super::blocks::{listed_blocks, merge_blocks};
use super::narrow::{float_of, read_floats, write_floats};
use super::{MISFIT, float_attribute};
use crate::kernel::{Kernel, Vmap};
use crate::nn::attention;
use crate::ops::{Combine, arange, constant, einsum, stack};
use crate::{Expr, INFER};

/// `(pages, queries, keys, values, positions, sequences, tables, layer) -> (pages, y)`, as
/// [`PagedAttention`] describes them. The attributes are the scale and the window.
pub(crate) static ATTEND_PAGES: Kernel = Kernel::new("exla.attend_pages", define_paged)
    .cpu(attend_pages)
    .cuda(launch_paged)
    .in_place(1)
    .vmap(Vmap::Definition);

/// `(queries, keys, values, positions, bias?) -> y`, as [`PackedAttention`] describes them. The
/// attribute is the width.
pub(crate) static ATTEND_PACKED: Kernel =
    Kernel::new("exla.attend_packed", define_packed).cpu(attend_packed).vmap(Vmap::Definition);

/// `(zero) -> blank`, in the shape that the attributes give. The body writes nothing, so the system
/// gives no memory before it is used.
pub(crate) static BLANK: Kernel = Kernel::new("exla.blank", |zero, dims| {
    Ok(vec![zero[0].broadcast_to(Vec::from_iter(dims.iter().map(|&size| size as usize)))])
})
.cpu(|_| Ok(()))
.vmap(Vmap::Definition);

fn define_paged(operands: &[Expr], attributes: &[i64]) -> Result<Vec<Expr>> {
    let (
        &[mut pages, queries, keys, values, positions, sequences, tables, layer],
        &[scale, window],
    ) = (operands, attributes)
    else {
        unreachable!("`PagedCache` gives eight operands and two attributes")
    };
    let [page_count, layers, heads, _, head_length] = pages.dims();
    let width = head_length / PAGE_TOKENS;
    let tokens = positions.dim(0);
    let table_width = tables.dim(1);
    let reach = table_width * PAGE_TOKENS;

    let is_inside = |index: Expr, count: usize| index.greater_equal(0) & index.less(count);
    let is_real = is_inside(sequences, tables.dim(0));
    let own_tables = tables.take(0, sequences);
    let distances = positions.expand_dims(1) - arange(reach);
    let is_visible =
        is_inside(distances, window as usize).reshape([tokens, table_width, PAGE_TOKENS]);
    let has_pages = (is_inside(own_tables, page_count) | !is_visible.any(2)).all(1);
    let is_sound = is_inside(positions, reach) & has_pages;

    // A block that does not fit is dropped.
    let own_page = own_tables.take_along(1, (positions / PAGE_TOKENS).expand_dims(1)).squeeze(1);
    let own_page = (is_real & is_sound).select(own_page, page_count);
    let slot = positions % PAGE_TOKENS;
    let [zero, one] = [0, 1].map(constant);
    for (new, place, sizes, in_page) in [
        (keys, [zero, zero, slot], [width, 1], [width, PAGE_TOKENS]),
        (values, [one, slot, zero], [1, width], [PAGE_TOKENS, width]),
    ] {
        let starts =
            [own_page, layer, zero].into_iter().chain(place).map(|at| at.broadcast_to([tokens]));
        let blocks =
            new.convert_to(pages.element()).reshape([tokens, 1, 1, heads, 1, sizes[0], sizes[1]]);
        let seen = [page_count, layers, heads, 2, in_page[0], in_page[1]];
        pages =
            merge_blocks(pages, &seen, stack(Vec::from_iter(starts), 1), blocks, Combine::Replace)?;
    }

    let all_pages = own_tables.reshape([INFER]);
    let starts = [all_pages, layer, zero, zero, zero].map(|at| at.broadcast_to(all_pages.shape()));
    let own = pages.gather(stack(starts, 1), &listed_blocks(&[1, 1, heads, 2, head_length]));
    let [keys, values] = own.convert::<f32>().split(4);
    let keys = keys.reshape([tokens, table_width, heads, width, PAGE_TOKENS]);
    let values = values.reshape([tokens, table_width, heads, PAGE_TOKENS, width]);
    // What has not been written may be NaN, which a share of 0 would not hide.
    let values = is_visible.reshape([tokens, table_width, 1, PAGE_TOKENS, 1]).select(values, 0);

    let scaled = queries.convert::<f32>() * float_attribute(scale);
    let grouped = scaled.reshape([tokens, heads, INFER, width]);
    let scores = einsum("thgw,tphwk->thgpk", [grouped, keys]);
    let scores = is_visible.expand_dims(1).expand_dims(1).select(scores, f64::NEG_INFINITY);
    let shares = scores.reshape([tokens, INFER, reach]).softmax(-1).reshape(scores.shape());
    let mixed = einsum("thgpk,tphkw->thgw", [shares, values]).reshape(queries.shape());
    let y = is_real.expand_dims(1).select(is_sound.expand_dims(1).select(mixed, f64::NAN), 0);
    Ok(vec![pages, y.convert_to(queries.element())])
}

fn define_packed(operands: &[Expr], attributes: &[i64]) -> Result<Vec<Expr>> {
    let [queries, keys, values] = [0, 1, 2]
        .map(|at| operands[at].reshape([1, operands[3].dim(0), INFER, attributes[0] as usize]));
    let sequences = operands[3].equal(0).convert::<i32>().cumsum(0);
    let mut mask = sequences.equal(sequences.expand_dims(1));
    if let Some(bias) = operands.get(4) {
        let places = arange(sequences.dim(0));
        let distances = places - places.expand_dims(1) + bias.dim(1) / 2;
        mask = mask.select(bias.take(1, distances.clamp(0, bias.dim(1) - 1)), f64::NEG_INFINITY);
    }
    Ok(vec![attention(queries, keys, values, Some(mask)).reshape(operands[0].shape())])
}

fn attend_pages(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let (
        &[queries, keys, values, positions, sequences, tables, layer],
        [pages, y],
        &[scale, window],
    ) = (call.operands, call.results, call.attributes)
    else {
        return Err(MISFIT.into());
    };
    let [_, layers, _, _, head_length] = pages.spec().dims().try_into()?;
    let [_, table_width] = tables.spec().dims().try_into()?;
    let new = NewTokens {
        queries: &read_floats(queries)?,
        keys: &read_floats(keys)?,
        values: &read_floats(values)?,
        positions: positions.as_slice()?,
        width: head_length / PAGE_TOKENS,
        scale: float_attribute(scale) as f32,
    };
    let attention = PagedAttention {
        new,
        sequences: sequences.as_slice()?,
        tables: tables.as_slice()?,
        table_width,
        layer: layer.scalar::<i32>()?.try_into()?,
        layers,
        window: window.try_into()?,
    };
    let pages = match pages.spec().element() {
        ElementType::Bf16 => Pages::Bf16(pages.as_mut_slice()?),
        ElementType::F16 => Pages::F16(pages.as_mut_slice()?),
        _ => Pages::F32(pages.as_mut_slice()?),
    };
    write_floats(std::slice::from_mut(y), |results| {
        attention.write(pages, results.next().ok_or(MISFIT)?, Instructions::best(), call.threads);
        Ok(())
    })
}

fn launch_paged(call: &KernelSignature<'_>) -> Option<CudaCall> {
    let ([cache, queries, _, _, _, _, tables, _], &[scale, window]) =
        (call.operands, call.attributes)
    else {
        return None;
    };
    let [pages, layers, key_heads, _, head_length] = cache.dims().try_into().ok()?;
    let [tokens, query_length] = queries.dims().try_into().ok()?;
    let [sequences, table_width] = tables.dims().try_into().ok()?;
    let width = head_length / PAGE_TOKENS;
    let heads = query_length.checked_div(width)?;

    // A GPU checks no bounds.
    let cache_dims = [pages, layers, key_heads, 2, PAGE_TOKENS * width];
    let rows_of = |heads: usize| Typespec::new(queries.element(), [tokens, heads * width]);
    let expected = [
        Typespec::new(cache.element(), cache_dims),
        rows_of(heads),
        rows_of(key_heads),
        rows_of(key_heads),
        Typespec::of::<i32>([tokens]),
        Typespec::of::<i32>([tokens]),
        Typespec::of::<i32>([sequences, table_width]),
        Typespec::scalar::<i32>(),
    ];
    if call.operands != expected || call.results != &expected[..2] {
        return None;
    }
    let attention = exla_cuda::PagedAttention {
        rows: float_of(queries)?,
        cache: float_of(cache)?,
        tokens,
        heads,
        key_heads,
        width,
        pages,
        layers,
        sequences,
        table_width,
        window: window.try_into().ok()?,
        scale: float_attribute(scale) as f32,
    };
    attention.call()
}

fn attend_packed(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let ([queries, keys, values, positions, bias @ ..], [y], &[width]) =
        (call.operands, call.results, call.attributes)
    else {
        return Err(MISFIT.into());
    };
    let new = NewTokens {
        queries: queries.as_slice()?,
        keys: keys.as_slice()?,
        values: values.as_slice()?,
        positions: positions.as_slice()?,
        width: width.try_into()?,
        scale: (width as f32).sqrt().recip(),
    };
    let bias = bias.first().map_or(Ok(&[][..]), |bias| bias.as_slice())?;
    PackedAttention { new, bias }.write(y.as_mut_slice()?, Instructions::best(), call.threads);
    Ok(())
}
