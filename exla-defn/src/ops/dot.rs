//! Products of matrices and of tensors.

use std::sync::Arc;

use exla_core::internal::invalid;
use exla_core::{Result, Typespec};

use super::dot_forms::{faster_form, in_any_form};
use super::elementwise::{Takes, broadcast};
use crate::axes::{Axes, extent, other_axes, spec_of};
use crate::graph::Op;
use crate::trace::push;
use crate::{Expr, Product};

/// Which axes [`Expr::dot_general`] pairs up, as `(left, right)`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DotDims {
    /// The pairs that are summed over.
    pub contracting: Vec<(usize, usize)>,
    /// The pairs that are kept, as the first axes of the result.
    pub batch: Vec<(usize, usize)>,
}

impl DotDims {
    /// One side's batch axes and contracting axes.
    pub(crate) fn side(&self, right: bool) -> [Vec<usize>; 2] {
        [&self.batch, &self.contracting]
            .map(|pairs| pairs.iter().map(|pair| if right { pair.1 } else { pair.0 }).collect())
    }
}

impl Expr {
    /// The matrix product, as NumPy's `matmul`: a vector counts as a row on the left and as a
    /// column on the right, and leading axes broadcast.
    #[doc = example!(
        "let x = constant([1, 2, 3, 4]).reshape([2, 2]);",
        "x.matmul(constant([10, 1]))"
        => "[12, 34]"
    )]
    #[track_caller]
    pub fn matmul(self, other: Self) -> Self {
        Product::new().matmul(self, other)
    }

    /// StableHLO's `dot_general`. The result has the batch axes, then this tensor's other axes,
    /// then those of `other`.
    #[doc = example!(
        "let x = constant([1, 2, 3, 4]).reshape([2, 2]);",
        "let row_by_row = DotDims { contracting: vec![(1, 1)], batch: vec![(0, 0)] };",
        "x.dot_general(x, &row_by_row)"
        => "[5, 25]"
    )]
    #[track_caller]
    pub fn dot_general(self, other: Self, dims: &DotDims) -> Self {
        Product::new().dot_general(self, other, dims)
    }
}

pub(crate) fn matmul(product: Product, a: Expr, b: Expr) -> Result<Expr> {
    let left = a.checked()?;
    let right = b.checked()?;
    if left.rank() == 0 || right.rank() == 0 {
        invalid!("cannot contract {left} with {right}; use `*` for a scalar");
    }
    let inner = (left.rank() - 1, right.rank().saturating_sub(2));
    if left.dims()[inner.0] != right.dims()[inner.1] {
        invalid!("cannot contract {left} with {right}; the inner sizes must be equal");
    }
    // `dot_general` refuses unequal types, which must show in the shapes that were given.
    if left.rank() == 1 || right.rank() <= 2 || left.element() != right.element() {
        return dot_general(product, a, b, &DotDims { contracting: vec![inner], batch: vec![] });
    }
    let leading = |spec: &Typespec| Typespec::new(spec.element(), &spec.dims()[..spec.rank() - 2]);
    let Ok(batch) = broadcast(&leading(&left), &leading(&right)) else {
        invalid!("cannot contract {left} with {right}; their leading axes do not broadcast");
    };
    let widen = |x: Expr, spec: &Typespec| {
        x.broadcast_to([batch.dims(), &spec.dims()[spec.rank() - 2..]].concat())
    };
    let rank = batch.rank();
    let dims = DotDims {
        contracting: vec![(rank + 1, rank)],
        batch: (0..rank).map(|axis| (axis, axis)).collect(),
    };
    dot_general(product, widen(a, &left), widen(b, &right), &dims)
}

pub(crate) fn dot_general(product: Product, a: Expr, b: Expr, dims: &DotDims) -> Result<Expr> {
    let left = a.checked()?;
    let right = b.checked()?;
    Takes::Numbers.check(&left)?;
    if left.element() != right.element() {
        invalid!("cannot contract {left} with {right}; the types must be equal, so `convert` one");
    }
    let ours = Axes::from(dims.side(false).concat()).positions(&left)?;
    let theirs = Axes::from(dims.side(true).concat()).positions(&right)?;
    if let Some((a, b)) =
        ours.iter().zip(&theirs).find(|(a, b)| left.dims()[**a] != right.dims()[**b])
    {
        invalid!(
            "cannot contract {left} with {right}; their axes {a} and {b} must have equal sizes"
        );
    }
    let from_left = dims.batch.iter().map(|pair| pair.0).chain(other_axes(&left, &ours));
    let from_right = other_axes(&right, &theirs).into_iter();
    let shape = from_left
        .map(|axis| extent(&left, axis))
        .chain(from_right.map(|axis| extent(&right, axis)));
    let result = spec_of(product.element_for(&left)?, shape);
    result.validate()?;
    if let Some(faster) = faster_form([a, b], dims, &result)? {
        return Ok(faster);
    }
    let operands = in_any_form([a, b], result.element())?;
    push(Op::Dot(Arc::new(dims.clone()), product.precision), &operands, result)
}
