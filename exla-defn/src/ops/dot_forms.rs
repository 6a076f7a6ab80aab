//! Writes products in the forms that are fast on the CPU.
//!
//! The CPU plugins copy a whole matrix, slowly, to transpose it or to widen it, which for a few rows
//! takes ten to forty times as long as the product. So the larger side is taken as it is stored,
//! from before any such step, and goes to a kernel, or to XLA in a form that needs no copy.

use std::sync::Arc;

use exla_core::{Dims, ElementType, Platform, Result, Typespec};

use super::{DotDims, concatenate, optimization_barrier};
use crate::axes::other_axes;
use crate::graph::Op;
use crate::kernel::builtin::{LINEAR, MATMUL};
use crate::trace::{self, platform, push};
use crate::{Expr, Precision};

/// The copy of a smaller matrix costs less than a kernel's call.
const LARGE: usize = 1 << 12;
/// With more rows than this, a copy costs little beside the product.
const FEW_ROWS: usize = 512;
/// The plugins are slow at a batch of small products, as in the gradient of attention.
const ROWS_WORTH_A_COPY: usize = 32;
/// In the types that the plugins have no tuned product for, two rows cost as much as four single ones.
const ROWS_ONE_BY_ONE: usize = 3;

/// The product in a faster form than the plain one, if there is one.
pub(super) fn faster_form(
    operands: [Expr; 2],
    dims: &DotDims,
    result: &Typespec,
) -> Result<Option<Expr>> {
    let topology = trace::with(|trace| Ok(trace.topology.clone()))?;
    let is_for_one_device = topology.mesh.is_empty() || super::is_in_shard()?;
    if topology.platform != Platform::Cpu || !is_for_one_device || result.element_count() == 0 {
        return Ok(None);
    }
    let left = Side::new(operands[0], dims.side(false))?;
    let right = Side::new(operands[1], dims.side(true))?;
    let weights_are_left = left.size(&left.free) > right.size(&right.free);
    let (x, weights) = if weights_are_left { (right, left) } else { (left, right) };
    let rows = x.size(&x.free);
    if rows > FEW_ROWS || weights.size(&weights.free) * weights.size(&weights.summed) < LARGE {
        return Ok(None);
    }
    let weights = weights.stored()?;
    let is_worth_a_copy = topology.uses_kernels
        && result.element() == ElementType::F32
        && x.size(&x.batch) > 1
        && rows >= ROWS_WORTH_A_COPY;
    let from_copy = || is_worth_a_copy.then(|| Matrices::new(&x, &weights.in_order()))?;
    let Some(matrices) = Matrices::new(&x, &weights).or_else(from_copy) else { return Ok(None) };

    let y = if topology.uses_kernels && matrices.suit_a_kernel(result.element()) {
        let kernel = if matrices.is_out_in { &LINEAR } else { &MATMUL };
        kernel.push(&[as_factor(matrices.x), matrices.weights], &[])?[0]
            .convert_to(result.element())
    } else {
        matrices.without_a_copy(result.element())?
    };
    let y = if weights_are_left { y.t() } else { y };
    y.reshape_like(result.clone()).map(Some)
}

/// The rows of a product, in a type that its kernel takes.
pub(crate) fn as_factor(x: Expr) -> Expr {
    if x.element() == ElementType::Bf16 { x } else { x.convert::<f32>() }
}

/// `[batch?, rows, in]` times `[batch?, out, in]`, or `[batch?, in, out]`, left to XLA as it stands.
pub(crate) fn plain_product(
    x: Expr,
    weights: Expr,
    is_out_in: bool,
    element: ElementType,
) -> Result<Expr> {
    let mut shape = x.shape();
    let last = shape.len() - 1;
    let (summed, free) = if is_out_in { (last, last - 1) } else { (last - 1, last) };
    shape[last] = weights.dim(free);
    let batch = (0..last - 1).map(|axis| (axis, axis)).collect();
    let dims = DotDims { contracting: vec![(last, summed)], batch };
    let op = Op::Dot(Arc::new(dims), Precision::Default);
    let result = Typespec::new(element, shape);
    if element == x.element() || platform()? != Platform::Cpu {
        return push(op, &[x, weights], result);
    }
    // With a transposition folded in, a product that widens is slow, or fails to run.
    push(op, &optimization_barrier([x, weights]), result).map(optimization_barrier)
}

/// The operands of a product that is left to XLA in whatever form it has.
pub(super) fn in_any_form(operands: [Expr; 2], result: ElementType) -> Result<[Expr; 2]> {
    // The CPU plugins keep `bf16` operands for one library, which then turns some forms down.
    let is_at_risk = operands[0].element() == ElementType::Bf16 && platform()? == Platform::Cpu;
    Ok(if is_at_risk { operands.map(|operand| operand.convert_to(result)) } else { operands })
}

/// An operand, with its axes by their part in the product.
struct Side {
    value: Expr,
    spec: Typespec,
    batch: Dims,
    summed: Dims,
    free: Dims,
}

impl Side {
    fn new(value: Expr, [batch, summed]: [Vec<usize>; 2]) -> Result<Self> {
        let spec = value.checked()?;
        let free = other_axes(&spec, &[&batch[..], &summed].concat());
        Ok(Self { value, spec, batch: batch.into(), summed: summed.into(), free })
    }

    fn size(&self, axes: &[usize]) -> usize {
        axes.iter().map(|&axis| self.spec.dims()[axis]).product()
    }

    /// The same numbers, transposed to `[batch.., summed.., free..]`.
    fn in_order(&self) -> Self {
        let value = self.value.transpose([&self.batch[..], &self.summed, &self.free].concat());
        let mut places = 0..;
        let [batch, summed, free] = [&self.batch, &self.summed, &self.free]
            .map(|axes| places.by_ref().take(axes.len()).collect());
        Self { value, spec: value.spec(), batch, summed, free }
    }

    /// The same numbers, from before they were transposed or widened.
    fn stored(mut self) -> Result<Self> {
        while let Some((op, source)) = trace::with(|trace| trace.made_from(self.value))? {
            let spec = source.checked()?;
            match op {
                Op::Transpose(order) => {
                    let axes = self.batch.iter_mut().chain(&mut self.summed).chain(&mut self.free);
                    axes.for_each(|axis| *axis = order[*axis]);
                }
                Op::Convert if is_exact(spec.element(), self.spec.element()) => {}
                _ => break,
            }
            self = Self { value: source, spec, ..self };
        }
        Ok(self)
    }
}

/// The two sides as matrices, or as batches of them.
struct Matrices {
    /// `[batch?, rows, in]`
    x: Expr,
    weights: Expr,
    is_out_in: bool,
}

impl Matrices {
    /// Nothing, if the weights would have to be transposed.
    fn new(x: &Side, weights: &Side) -> Option<Self> {
        let mut pairs: Vec<_> = weights.summed.iter().copied().zip(x.summed.clone()).collect();
        pairs.sort_unstable();
        let (summed, summed_of_x): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let is_out_in = [&weights.batch[..], &weights.free, &summed].concat().is_sorted();
        let is_in_out = [&weights.batch[..], &summed, &weights.free].concat().is_sorted();
        if !is_out_in && !is_in_out {
            return None;
        }

        let shape = |matrix: [usize; 2]| match x.size(&x.batch) {
            1 => matrix.to_vec(),
            batch => vec![batch, matrix[0], matrix[1]],
        };
        let inputs = weights.size(&summed);
        let outputs = weights.size(&weights.free);
        let stored = if is_out_in { [outputs, inputs] } else { [inputs, outputs] };
        let in_order = x.value.transpose([&x.batch[..], &x.free, &summed_of_x].concat());
        Some(Self {
            x: in_order.reshape(shape([x.size(&x.free), inputs])),
            weights: weights.value.reshape(shape(stored)),
            is_out_in,
        })
    }

    fn suit_a_kernel(&self, result: ElementType) -> bool {
        let adds_in_f32 = matches!(result, ElementType::F32 | ElementType::Bf16 | ElementType::F16);
        let stored = self.weights.element();
        adds_in_f32 && (stored == ElementType::F32 || is_exact(stored, ElementType::F32))
    }

    fn without_a_copy(&self, result: ElementType) -> Result<Expr> {
        let rows = self.x.dim(-2);
        let weights = self.weights.convert_to(self.x.element());
        let widens = result != self.x.element();
        if result != ElementType::F32 && !widens && (2..=ROWS_ONE_BY_ONE).contains(&rows) {
            let one =
                |row| plain_product(self.x.slice(-2, row..=row), weights, self.is_out_in, result);
            return Ok(concatenate((0..rows).map(one).collect::<Result<Vec<_>>>()?, -2));
        }
        // The plugins widen the whole matrix for one row, and not for two.
        let mut edges = vec![(0, 0); self.x.rank()];
        edges[self.x.rank() - 2].1 = i64::from(rows == 1 && widens);
        let x = self.x.pad(edges, 0);
        let y = if self.is_out_in && rows > 1 && !widens {
            // The pinned plugin transposes the right side unless that is `[in, out]`, or it widens.
            plain_product(weights, optimization_barrier(x.t()), false, result)?.t()
        } else {
            plain_product(x, weights, self.is_out_in, result)?
        };
        Ok(y.slice(-2, ..rows))
    }
}

/// Whether a kernel can read the first type, and the second holds each of its values.
fn is_exact(from: ElementType, to: ElementType) -> bool {
    use ElementType::{Bf16, F16, F32, S8};
    matches!((from, to), (Bf16 | F16, F32) | (S8, Bf16 | F16 | F32))
}
