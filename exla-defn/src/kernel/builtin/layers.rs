//! Linear layers that take the same rows, with all that is added to their results, in one call.

use exla_core::{
    BoxError, CudaCall, ElementType, KernelCall, KernelSignature, Result, TensorView, Typespec,
};
use exla_cuda::{MOST_ROWS, Weights};
use exla_kernels::{BLOCK, Instructions, Layer, apply_layers};

use super::dequantize::{DEQUANTIZE, TO_BF16, block_format, dequantized};
use super::narrow::{float_of, read_floats, write_floats};
use super::products::{in_f32, stored, with_stored_weights};
use super::{MISFIT, along_last_axis};
use crate::Expr;
use crate::batch::{merge_rows_into, split_rows_from};
use crate::kernel::{Kernel, Vmap, VmapCall};
use crate::ops::{optimization_barrier, plain_product};

/// `(x, (weights, scales?, bias?, residual?)..) -> (y..)`, with `x` as `[rows, in]`. Each layer has an
/// attribute, which says what it brings. A bias is `f32`, and so are the others, or `bf16` on a GPU.
pub(crate) static LINEARS: Kernel =
    Kernel::new("exla.linears", define).cpu(apply).cuda(launch).vmap(Vmap::Custom(map));

/// The bit of an attribute that rounds the result.
const GIVES_BF16: i64 = 1 << 3;

/// The operands of one layer.
pub(crate) struct LayerOperands<T> {
    pub weights: T,
    pub scales: Option<T>,
    pub bias: Option<T>,
    pub residual: Option<T>,
    pub gives_bf16: bool,
}

impl<T: Copy> LayerOperands<T> {
    /// Appends them to a call's operands, and gives the attribute.
    pub fn append_to(&self, operands: &mut Vec<T>) -> i64 {
        operands.push(self.weights);
        let optional = [self.scales, self.bias, self.residual];
        operands.extend(optional.into_iter().flatten());
        let parts = (0..).zip(optional).map(|(bit, part)| i64::from(part.is_some()) << bit);
        parts.sum::<i64>() | if self.gives_bf16 { GIVES_BF16 } else { 0 }
    }

    /// Takes them from the front of a call's operands.
    fn take(operands: &mut impl Iterator<Item = T>, attribute: i64) -> Option<Self> {
        let weights = operands.next()?;
        let mut optional = |bit: i64| match attribute >> bit & 1 {
            0 => Some(None),
            _ => operands.next().map(Some),
        };
        Some(Self {
            weights,
            scales: optional(0)?,
            bias: optional(1)?,
            residual: optional(2)?,
            gives_bf16: attribute & GIVES_BF16 != 0,
        })
    }
}

/// Nothing, unless the attributes account for every operand after the rows.
fn layers_in<T: Copy>(
    operands: impl IntoIterator<Item = T>,
    attributes: &[i64],
) -> Option<Vec<LayerOperands<T>>> {
    let mut rest = operands.into_iter().skip(1);
    let layers = attributes.iter().map(|&attribute| LayerOperands::take(&mut rest, attribute));
    layers.collect::<Option<_>>().filter(|_| rest.next().is_none())
}

fn define(operands: &[Expr], attributes: &[i64]) -> Result<Vec<Expr>> {
    let x = operands[0];
    let layers = layers_in(operands.iter().copied(), attributes);
    let mut results = Vec::new();
    for layer in layers.expect("`Linear` gives every operand") {
        let product = match (x.element(), layer.weights.element()) {
            (ElementType::F32, _) | (_, ElementType::F32) => {
                with_stored_weights(x, layer.weights, layer.scales)?
            }
            _ => product_in_bf16(x, layer.weights, layer.scales)?,
        };
        let addends = layer.bias.into_iter().chain(layer.residual);
        let y = addends.fold(product, |y, addend| y + addend.convert::<f32>());
        results.push(if layer.gives_bf16 { y.convert_to(ElementType::Bf16) } else { y });
    }
    Ok(results)
}

/// The tensor cores need both factors in one type, so the weights are rounded to that of the rows.
fn product_in_bf16(x: Expr, weights: Expr, scales: Option<Expr>) -> Result<Expr> {
    if weights.element() == ElementType::Bf16 {
        return plain_product(x, weights, true, ElementType::F32);
    }
    // Otherwise XLA would be free to widen the weights of all layers before the first product.
    let (x, weights) = optimization_barrier((x, weights));
    let widened = match weights.element() {
        ElementType::U8 if x.dim(0) > MOST_ROWS => DEQUANTIZE.push(&[weights], &[TO_BF16])?[0],
        ElementType::U8 => dequantized(weights)?,
        _ => in_f32(weights, scales),
    };
    plain_product(x, widened.convert_to(ElementType::Bf16), true, ElementType::F32)
}

/// Shared weights are read once for all rows.
fn map(call: &VmapCall<'_>) -> Result<Option<Vec<Expr>>> {
    let layers =
        layers_in(0..call.operands.len(), call.attributes).expect("`Linear` gives every operand");
    let mut operands = call.operands.to_vec();
    let mut others_are_mapped = call.is_mapped.to_vec();
    for place in layers.iter().filter_map(|layer| layer.residual).chain([0]) {
        operands[place] = merge_rows_into(call.with_rows(place), 0);
        others_are_mapped[place] = false;
    }
    if others_are_mapped.contains(&true) {
        return Ok(None);
    }
    let merged = call.kernel.push(&operands, call.attributes)?;
    Ok(Some(merged.into_iter().map(|y| split_rows_from(y, 0, call.rows)).collect()))
}

fn apply(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let x: TensorView<'_> = *call.operands.first().ok_or(MISFIT)?;
    let [rows, _] = x.spec().dims().try_into()?;
    let given = layers_in(call.operands.iter().copied(), call.attributes).ok_or(MISFIT)?;
    if given.len() != call.results.len() {
        return Err(MISFIT.into());
    }
    let mut addends = Vec::with_capacity(given.len());
    for (layer, y) in given.iter().zip(&*call.results) {
        let bias = layer.bias.map(|bias| along_last_axis(bias, y.spec().dims())).transpose()?;
        let residual = layer.residual.map(read_floats).transpose()?;
        addends.push((bias.unwrap_or_default(), residual.unwrap_or_default()));
    }
    write_floats(call.results, |results| {
        let mut layers = Vec::with_capacity(given.len());
        for ((layer, (bias, residual)), y) in given.iter().zip(&addends).zip(results) {
            let weights = stored(layer.weights, layer.scales.as_slice())?;
            layers.push(Layer { weights, bias, residual, y });
        }
        apply_layers(&read_floats(x)?, rows, layers, Instructions::best(), call.threads);
        Ok(())
    })
}

fn launch(call: &KernelSignature<'_>) -> Option<CudaCall> {
    let x = call.operands.first().filter(|x| x.element() == ElementType::Bf16)?;
    let [rows, inputs] = x.dims().try_into().ok()?;
    let given = layers_in(call.operands, call.attributes)?;
    if given.len() != call.results.len() {
        return None;
    }
    let mut layers = Vec::new();
    for (layer, y) in given.iter().zip(call.results) {
        let &outputs = layer.weights.dims().first()?;
        let type_of =
            |spec: &Typespec, dims: &[usize]| float_of(spec).filter(|_| spec.dims() == dims);
        let if_given = |spec: Option<&Typespec>, dims: &[usize]| match spec {
            Some(spec) => type_of(spec, dims).map(Some),
            None => Some(None),
        };
        layers.push(exla_cuda::Layer {
            outputs,
            weights: form_of(layer, [outputs, inputs])?,
            bias: if_given(layer.bias, &[outputs])?,
            residual: if_given(layer.residual, &[rows, outputs])?,
            result: type_of(y, &[rows, outputs])?,
        });
    }
    exla_cuda::Linear { rows, inputs, layers }.call()
}

/// How its weights are stored, if they stand for a matrix of these sizes.
fn form_of(layer: &LayerOperands<&Typespec>, [outputs, inputs]: [usize; 2]) -> Option<Weights> {
    let weights = layer.weights;
    let is_matrix = weights.dims() == [outputs, inputs];
    match (weights.element(), layer.scales) {
        (ElementType::Bf16, None) if is_matrix => Some(Weights::Bf16),
        (ElementType::F16, None) if is_matrix => Some(Weights::F16),
        (ElementType::S8, Some(scales)) if is_matrix => {
            let wanted = Typespec::new(ElementType::Bf16, [outputs, inputs.div_ceil(BLOCK)]);
            (*scales == wanted).then_some(Weights::Int8)
        }
        (ElementType::U8, None) => {
            let format = block_format(weights).ok()?;
            let wanted = [outputs, inputs / format.weights(), format.bytes()];
            (weights.dims() == wanted).then_some(Weights::Blocks(format))
        }
        _ => None,
    }
}
