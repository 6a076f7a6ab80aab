//! A linear layer, on weights as they are stored.

use exla_core::internal::invalid;
use exla_core::{ElementType, Result, Typespec};
use exla_derive::Container;
use exla_kernels::BLOCK;

use crate::axes::resized_along;
use crate::kernel::builtin::{
    DENSE, DEQUANTIZE, LINEAR, LINEARS, LayerOperands, block_format, in_f32, stays_in_bf16,
};
use crate::ops::{Takes, as_factor, as_indices, check};
use crate::trace::{op, try_op};
use crate::{Expr, Operand};

/// The weights of a linear layer or an embedding, with the names and the layout that PyTorch saves.
///
/// A `Linear<Tensor>` loads from such a file, and [`stored_as`](Self::stored_as) quantizes it.
#[derive(Clone, Debug, PartialEq, Container)]
#[non_exhaustive]
pub struct Linear<T> {
    /// `[outputs, inputs]`, in `f32`, `bf16`, `f16`, or in `s8` with scales. Or, in one of GGUF's
    /// [formats](super::BlockFormat), `u8[outputs, blocks, bytes of a block]`.
    pub weight: T,
    /// A `bf16` factor for each 32 neighbours in a row of `s8` weights, and for the rest of the row.
    pub scales: Option<T>,
    /// `[outputs]`, in any float type.
    pub bias: Option<T>,
    /// What LoRA adds to the layer. The weight stays as it is stored.
    #[container(added)]
    pub adapter: Option<LowRank<T>>,
}

/// The matrix `up · down`, which is applied as its two factors.
#[derive(Clone, Debug, PartialEq, Container)]
pub struct LowRank<T> {
    /// `[rank, inputs]`
    pub down: T,
    /// `[outputs, rank]`
    pub up: T,
}

impl<T> Linear<T> {
    /// A layer without scales or a bias.
    pub fn new(weight: T) -> Self {
        Self { weight, scales: None, bias: None, adapter: None }
    }

    /// Gives it a bias.
    #[must_use]
    pub fn with_bias(self, bias: T) -> Self {
        Self { bias: Some(bias), ..self }
    }

    /// Checks that the parts fit each other, and gives the number of outputs and of inputs.
    pub(super) fn sizes(&self, spec: impl Fn(&T) -> Typespec) -> Result<[usize; 2]> {
        let weight = spec(&self.weight);
        let [outputs, inputs] = match (weight.element(), weight.dims()) {
            (ElementType::U8, &[outputs, blocks, _]) => {
                [outputs, blocks * block_format(&weight)?.weights()]
            }
            (element, &[outputs, inputs]) if element != ElementType::U8 => [outputs, inputs],
            _ => invalid!(
                "a linear layer's weight must be [outputs, inputs], or u8 in blocks, not {weight}"
            ),
        };
        match (weight.element(), &self.scales) {
            (ElementType::F32 | ElementType::Bf16 | ElementType::F16 | ElementType::U8, None) => {}
            (ElementType::S8, Some(scales)) => {
                let wanted = Typespec::new(ElementType::Bf16, [outputs, inputs.div_ceil(BLOCK)]);
                wanted.expect(&spec(scales), || format!("the scales of the weight {weight}"))?;
            }
            (_, scales) => invalid!(
                "a linear layer's weight must be f32, bf16 or f16 without scales, or s8 with them, not {weight} {} them",
                if scales.is_some() { "with" } else { "without" }
            ),
        }
        if let Some(bias) = self.bias.as_ref().map(spec)
            && (bias.dims() != [outputs] || !bias.element().is_float())
        {
            invalid!("the bias of the weight {weight} must be {outputs} floats, not {bias}");
        }
        Ok([outputs, inputs])
    }
}

impl Linear<Expr> {
    /// The rows of the weight at these indices, in `f32`: the layer as an embedding. An index
    /// that is negative or past the last row fails a [`check`].
    #[doc = example!(
        "let weight = constant([1.0f32, 2.0, 3.0, 4.0]).reshape([2, 2]);",
        "Linear::new(weight).rows(constant([1]))"
        => "[[3.0, 4.0]]"
    )]
    #[track_caller]
    pub fn rows(&self, indices: impl Into<Operand>) -> Expr {
        op("rows", || {
            let [count, _] = self.sizes(|part| part.spec())?;
            if self.adapter.is_some() {
                invalid!("a layer with an adapter cannot serve as an embedding");
            }
            let indices = as_indices(indices.into())?;
            let is_inside = indices.greater_equal(0) & indices.convert::<i64>().less(count);
            check(is_inside, &format!("a token is outside the embedding, which has {count} rows"));
            let rows = self.weight.take(0, indices);
            if rows.element() == ElementType::U8 {
                return Ok(DEQUANTIZE.push(&[rows], &[])?[0]);
            }
            Ok(in_f32(rows, self.scales.map(|scales| scales.take(0, indices))))
        })
    }
}

impl Expr {
    /// Applies a linear layer along the last axis. It adds in `f32`, and gives this tensor's type.
    ///
    /// For weights in blocks, the CPU rounds each 32 numbers of a row to 8 bits, as llama.cpp does.
    /// For rows in `bf16`, a GPU rounds any weights but those in `f32` to `bf16`.
    #[doc = example!(
        "let weight = constant([1.0f32, 2.0, 3.0, 4.0]).reshape([2, 2]);",
        "let layer = Linear::new(weight).with_bias(constant([0.5f32, 0.5]));",
        "constant([10.0f32, 1.0]).linear(&layer)"
        => "[12.5, 34.5]"
    )]
    #[track_caller]
    pub fn linear(self, layer: &Linear<Self>) -> Self {
        op("linear", || apply(self, layer, self.element()))
    }

    /// Like [`linear`](Self::linear), and gives the sums as they are, in `f32`. Many rows in `bf16`
    /// take weights in `bf16` up to twice as fast as rows in `f32` do.
    #[doc = example!(
        "let weight = constant([1.0f32, 2.0, 3.0, 4.0]).reshape([2, 2]);",
        "let x = constant([256.0, 0.5]).convert::<bf16>();",
        "x.linear_to_f32(&Linear::new(weight))"
        => "[257.0, 770.0]"
    )]
    #[track_caller]
    pub fn linear_to_f32(self, layer: &Linear<Self>) -> Self {
        op("linear_to_f32", || apply(self, layer, ElementType::F32))
    }

    /// Applies several layers to the same rows, which is faster than one by one.
    #[doc = example!(
        "let [double, triple] = [2.0f32, 3.0].map(|by| Linear::new(constant(by).reshape([1, 1])));",
        "let [a, b] = constant([10.0f32]).linear_each([&double, &triple]);",
        "(a, b)" => "[20.0] and [30.0]"
    )]
    #[track_caller]
    pub fn linear_each<const N: usize>(self, layers: [&Linear<Self>; N]) -> [Self; N] {
        let layers = layers.map(|layer| (layer, None));
        let results = try_op("linear_each", || apply_each(self, layers, self.element()));
        results.unwrap_or([Self::PLACEHOLDER; N])
    }

    /// Applies a layer, and adds a residual of the result's shape on the way. It gives the residual's type.
    #[doc = example!(
        "let double = Linear::new(constant(2.0f32).reshape([1, 1]));",
        "constant([10.0f32]).linear_plus(&double, constant([1.0f32]))" => "[21.0]"
    )]
    #[track_caller]
    pub fn linear_plus(self, layer: &Linear<Self>, residual: Self) -> Self {
        op(
            "linear_plus",
            || Ok(apply_each(self, [(layer, Some(residual))], residual.element())?[0]),
        )
    }
}

/// The rows as a matrix, and what the layer makes of them.
fn as_matrix(x: Expr, layer: &Linear<Expr>) -> Result<(Expr, Typespec)> {
    let spec = x.checked()?;
    let [outputs, inputs] = layer.sizes(|part| part.spec())?;
    Takes::Floats.check(&spec)?;
    if spec.element() == ElementType::F64 {
        invalid!("a linear layer adds in f32, so `convert` {spec} first");
    }
    let Some((_, leading)) = spec.dims().split_last().filter(|(last, _)| **last == inputs) else {
        invalid!("the last axis of {spec} must have the layer's {inputs} inputs");
    };
    let result = resized_along(&spec, leading.len(), outputs).with_element(ElementType::F32);
    Ok((x.reshape([leading.iter().product(), inputs]), result))
}

fn apply(x: Expr, layer: &Linear<Expr>, element: ElementType) -> Result<Expr> {
    if layer.weight.element() == ElementType::U8 || layer.adapter.is_some() || stays_in_bf16(x)? {
        return Ok(apply_each(x, [(layer, None)], element)?[0]);
    }
    let (x, result) = as_matrix(x, layer)?;
    let bias = layer.bias.map(|bias| bias.convert::<f32>());
    let y = match (layer.scales, bias) {
        (None, None) => LINEAR.push(&[as_factor(x), layer.weight], &[])?[0],
        (None, Some(bias)) => DENSE.push(&[as_factor(x), layer.weight, bias], &[])?[0],
        (Some(scales), _) => {
            let y = LINEAR.push(&[x.convert::<f32>(), layer.weight, scales], &[])?[0];
            bias.map_or(y, |bias| y + bias)
        }
    };
    Ok(y.reshape_like(result)?.convert_to(element))
}

/// Each layer comes with its residual.
fn apply_each<const N: usize>(
    x: Expr,
    layers: [(&Linear<Expr>, Option<Expr>); N],
    element: ElementType,
) -> Result<[Expr; N]> {
    let is_narrow = stays_in_bf16(x)?;
    let as_operand = |rows: Expr| if is_narrow { as_factor(rows) } else { rows.convert::<f32>() };
    let mut operands = vec![x];
    let mut attributes = Vec::new();
    let mut specs = Vec::new();
    for (layer, residual) in layers {
        let (rows, result) = as_matrix(x, layer)?;
        operands[0] = as_operand(rows);
        let residual = match &layer.adapter {
            Some(LowRank { down, up }) => {
                let narrow = apply(x, &Linear::new(*down), ElementType::F32)?;
                Some(apply_each(narrow, [(&Linear::new(*up), residual)], ElementType::F32)?[0])
            }
            None => residual,
        };
        let residual = residual.map(as_operand);
        if let Some(residual) = residual {
            let given = residual.checked()?.unnamed().with_element(ElementType::F32);
            result.unnamed().expect(&given, || "the residual".into())?;
        }
        let parts = LayerOperands {
            weights: layer.weight,
            scales: layer.scales,
            bias: layer.bias.map(|bias| bias.convert::<f32>()),
            residual: residual.map(|residual| residual.reshape([rows.dim(0), layer.weight.dim(0)])),
            gives_bf16: is_narrow && element == ElementType::Bf16,
        };
        attributes.push(parts.append_to(&mut operands));
        specs.push(result);
    }
    let mut results = [Expr::PLACEHOLDER; N];
    for ((result, y), spec) in
        results.iter_mut().zip(LINEARS.push(&operands, &attributes)?).zip(specs)
    {
        *result = y.convert_to(element).reshape_like(spec.with_element(element))?;
    }
    Ok(results)
}
