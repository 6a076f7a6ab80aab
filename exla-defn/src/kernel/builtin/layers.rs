//! Linear layers that take the same rows, with all that is added to their results, in one call.

use exla_core::{BoxError, KernelCall, Result, TensorView};
use exla_kernels::{Instructions, Layer, apply_layers};

use super::products::{stored, with_stored_weights};
use super::{MISFIT, along_last_axis};
use crate::Expr;
use crate::batch::{merge_rows_into, split_rows_from};
use crate::kernel::{Kernel, Vmap, VmapCall};

/// `(x, (weights, scales?, bias?, residual?)..) -> (y..)`, with `x` as `[rows, in]`, and all but the
/// weights and scales in `f32`. Each layer has an attribute, which says what it brings.
pub(crate) static LINEARS: Kernel =
    Kernel::new("exla.linears", define).cpu(apply).vmap(Vmap::Custom(map));

/// The operands of one layer.
pub(crate) struct LayerOperands<T> {
    pub weights: T,
    pub scales: Option<T>,
    pub bias: Option<T>,
    pub residual: Option<T>,
}

impl<T: Copy> LayerOperands<T> {
    /// Appends them to a call's operands, and gives the attribute.
    pub fn append_to(&self, operands: &mut Vec<T>) -> i64 {
        operands.push(self.weights);
        let optional = [self.scales, self.bias, self.residual];
        operands.extend(optional.into_iter().flatten());
        (0..).zip(optional).map(|(bit, part)| i64::from(part.is_some()) << bit).sum()
    }

    /// Takes them from the front of a call's operands.
    fn take(operands: &mut impl Iterator<Item = T>, attribute: i64) -> Option<Self> {
        let weights = operands.next()?;
        let mut optional = |bit: i64| match attribute >> bit & 1 {
            0 => Some(None),
            _ => operands.next().map(Some),
        };
        Some(Self { weights, scales: optional(0)?, bias: optional(1)?, residual: optional(2)? })
    }
}

fn layers_in<T: Copy>(operands: &[T], attributes: &[i64]) -> Option<Vec<LayerOperands<T>>> {
    let mut rest = operands.iter().copied().skip(1);
    attributes.iter().map(|&attribute| LayerOperands::take(&mut rest, attribute)).collect()
}

fn define(operands: &[Expr], attributes: &[i64]) -> Result<Vec<Expr>> {
    let mut results = Vec::new();
    for layer in layers_in(operands, attributes).expect("`Linear` gives every operand") {
        let product = with_stored_weights(operands[0], layer.weights, layer.scales)?;
        results
            .push(layer.bias.into_iter().chain(layer.residual).fold(product, |y, more| y + more));
    }
    Ok(results)
}

/// Shared weights are read once for all rows.
fn map(call: &VmapCall<'_>) -> Result<Option<Vec<Expr>>> {
    let places = Vec::from_iter(0..call.operands.len());
    let layers = layers_in(&places, call.attributes).expect("`Linear` gives every operand");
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
    let given = layers_in(call.operands, call.attributes).ok_or(MISFIT)?;
    if given.len() != call.results.len() {
        return Err(MISFIT.into());
    }
    let mut layers = Vec::with_capacity(given.len());
    for (layer, y) in given.into_iter().zip(call.results) {
        let bias = layer.bias.map(|bias| along_last_axis(bias, y.spec().dims())).transpose()?;
        let residual = layer.residual.map(|residual| residual.as_slice()).transpose()?;
        layers.push(Layer {
            weights: stored(layer.weights, layer.scales.as_slice())?,
            bias: bias.unwrap_or_default(),
            residual: residual.unwrap_or_default(),
            y: y.as_mut_slice()?,
        });
    }
    apply_layers(x.as_slice()?, rows, layers, Instructions::best(), call.threads);
    Ok(())
}
