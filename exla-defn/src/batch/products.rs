//! Batching rules of products and convolutions.

use std::sync::Arc;

use exla_core::{ElementType, Platform, Result};

use super::{Batch, Mapped, Operation, move_axis, with_first};
use crate::axes::{other_axes, resized_along};
use crate::graph::Op;
use crate::ops::{ConvGeometry, DotDims, dot_general};
use crate::trace::{self, push};
use crate::{Expr, Precision, Product};

/// The CPU calls a library for each product of a batch, which costs as much as this many multiplications.
const TINY: usize = 512;
/// The longest sum that is written out term by term.
const FEW_TERMS: usize = 8;

impl Batch<'_> {
    pub(super) fn dot(
        self,
        dims: &DotDims,
        precision: Precision,
        at: &Operation<'_>,
    ) -> Result<Mapped> {
        let [left, right] = [at.inputs[0], at.inputs[1]];
        let element = at.output_specs()[0].element();
        if let Some(product) = self.tiny_dot(dims, at)? {
            return Ok(Mapped::Rows(product));
        }

        let shifts = [left, right].map(|side| usize::from(!side.is_shared()));
        let shift = |pairs: &[(usize, usize)]| -> Vec<_> {
            pairs.iter().map(|pair| (pair.0 + shifts[0], pair.1 + shifts[1])).collect()
        };
        let mut batched =
            DotDims { contracting: shift(&dims.contracting), batch: shift(&dims.batch) };
        // The result has the batch axes, then the left side's other axes, then the right side's.
        let axis_of_rows = match (left, right) {
            (_, Mapped::Shared(_)) => dims.batch.len(),
            (Mapped::Shared(_), _) => at.input_spec(0).rank() - dims.contracting.len(),
            _ => {
                batched.batch.insert(0, (0, 0));
                0
            }
        };
        let product = Product::new().precision(precision).result_type(element);
        let y =
            dot_general(product, self.unless_shared(left)?, self.unless_shared(right)?, &batched)?;
        Ok(Mapped::Rows(move_axis(y, axis_of_rows, 0)))
    }

    /// A product of a few floats for each row, as a sum of element-wise products, which XLA fuses.
    fn tiny_dot(self, dims: &DotDims, at: &Operation<'_>) -> Result<Option<Expr>> {
        let result = &at.output_specs()[0];
        let summed = dims.contracting.iter().map(|pair| at.input_spec(0).dims()[pair.0]);
        let terms: usize = summed.product();
        let is_tiny = (1..=FEW_TERMS).contains(&terms) && terms * result.element_count() <= TINY;
        let is_plain_float = matches!(result.element(), ElementType::F32 | ElementType::F64)
            && result.element() == at.input_spec(0).element();
        if !is_tiny || !is_plain_float || trace::platform()? != Platform::Cpu {
            return Ok(None);
        }

        // Each side as `[rows, batch, other axes, terms]`.
        let mut sides = Vec::new();
        for (position, is_right) in [(0, false), (1, true)] {
            let spec = at.input_spec(position);
            let [batch, summed] = dims.side(is_right);
            let free = other_axes(spec, &[&batch[..], &summed].concat());
            let size = |axes: &[usize]| axes.iter().map(|&axis| spec.dims()[axis]).product();
            let order: Vec<_> = super::shifted(&[&batch[..], &free, &summed].concat());
            let in_order =
                self.as_rows(at.inputs[position])?.transpose(with_first::<_, Vec<_>>(0, &order));
            sides.push(in_order.reshape([self.rows, size(&batch), size(&free), terms]));
        }
        let term = |number: usize| {
            let [left, right] = [sides[0], sides[1]].map(|side| side.slice(3, number..=number));
            left * right.swap_axes(2, 3)
        };
        let sum = (1..terms).fold(term(0), |sum, number| sum + term(number));
        // Or XLA would compute each element again for every term of the next product.
        let sum = crate::ops::optimization_barrier(sum);
        Ok(Some(sum.reshape(with_first::<_, Vec<_>>(self.rows, result.dims()))))
    }

    /// With one kernel, the rows join the convolution's own batch. With a kernel for each, they
    /// become groups of channels, which do not mix.
    pub(super) fn conv(
        self,
        geometry: &Arc<ConvGeometry>,
        precision: Precision,
        at: &Operation<'_>,
    ) -> Result<Mapped> {
        let input = self.as_rows(at.inputs[0])?;
        let result = &at.output_specs()[0];
        let channels = result.rank() - 1;
        let (axis, kernel, geometry) = match at.inputs[1] {
            Mapped::Shared(kernel) => (0, kernel, geometry.clone()),
            kernels => {
                let grouped =
                    ConvGeometry { groups: geometry.groups * self.rows, ..(**geometry).clone() };
                (channels, merge_rows_into(self.as_rows(kernels)?, channels), Arc::new(grouped))
            }
        };
        let spec = resized_along(result, axis, self.rows * result.dims()[axis]);
        let y = push(Op::Conv(geometry, precision), &[merge_rows_into(input, axis), kernel], spec)?;
        Ok(Mapped::Rows(split_rows_from(y, axis, self.rows)))
    }

    /// A shared value as it is, and any other with its rows first.
    pub(super) fn unless_shared(self, value: Mapped) -> Result<Expr> {
        match value {
            Mapped::Shared(value) => Ok(value),
            _ => self.as_rows(value),
        }
    }
}

/// Joins the rows along one of their own axes.
pub(crate) fn merge_rows_into(rows: Expr, axis: usize) -> Expr {
    let mut shape = rows.shape();
    let count = shape.remove(0);
    shape[axis] *= count;
    move_axis(rows, 0, axis).reshape(shape)
}

/// The reverse of [`merge_rows_into`].
pub(crate) fn split_rows_from(merged: Expr, axis: usize, rows: usize) -> Expr {
    let mut shape = merged.shape();
    shape[axis] /= rows;
    shape.insert(axis, rows);
    move_axis(merged.reshape(shape), axis, 0)
}
