//! Sorting, and the largest few.

use exla_core::container::Flat;
use exla_core::internal::invalid;
use exla_core::{Container, ElementType, Result, Typespec};

use super::control::{placeholders, rebuilt};
use super::create::{check_countable, positions_along};
use super::elementwise::Takes;
use super::reduce::same_shape;
use crate::axes::resized_along;
use crate::graph::Op;
use crate::trace::{Exprs, op, push_node, scalar_region, try_op, user};
use crate::{Axis, Expr};

impl Expr {
    /// Sorts along an axis, ascending, with NaNs last.
    #[doc = example!("constant([30, 10, 20]).sort(0)" => "[10, 20, 30]")]
    #[track_caller]
    pub fn sort(self, axis: impl Into<Axis>) -> Self {
        op("sort", || Ok(self.ascending(axis.into())?[0]))
    }

    /// The `s32` positions that would sort an axis. Equal elements keep their order.
    #[doc = example!("constant([30, 10, 20]).argsort(0)" => "[1, 2, 0]")]
    #[track_caller]
    pub fn argsort(self, axis: impl Into<Axis>) -> Self {
        op("argsort", || Ok(self.ascending(axis.into())?[1]))
    }

    /// The `k` largest elements along the last axis, descending, and their `s32` positions.
    #[doc = example!("constant([30, 10, 20]).top_k(2)" => "[30, 20] and [0, 2]")]
    #[track_caller]
    pub fn top_k(self, k: usize) -> (Self, Self) {
        let results = try_op("top_k", || {
            let (spec, last) = self.along(-1)?;
            Takes::Reals.check(&spec)?;
            if k > spec.dims()[last] {
                invalid!("cannot take the top {k} of {spec}");
            }
            check_countable(spec.dims()[last])?;
            let values = resized_along(&spec, last, k);
            let specs = [values.clone(), values.with_element(ElementType::S32)];
            if values.element_count() == 0 {
                return Ok(specs.iter().map(Self::zeros_of).collect());
            }
            push_node(Op::TopK, &[self], [], specs)
        });
        results.map_or((Self::PLACEHOLDER, Self::PLACEHOLDER), |results| (results[0], results[1]))
    }

    fn ascending(self, axis: Axis) -> Result<Exprs> {
        Takes::Ordered.check(&self.checked()?)?;
        sorted(&[self], axis, |a, b| Ok(a[0].less(b[0]) | (b[0].is_nan() & !a[0].is_nan())))
    }
}

/// Sorts several tensors of one shape together along an axis. `before` gets one scalar of each,
/// twice, and says whether the first set goes strictly before the second. The sort is stable.
#[doc = example!(
    "let pairs = (constant([1, 3, 2]), constant([10, 30, 20]));",
    "sort_by(pairs, 0, |a, b| a.0.greater(b.0))"
    => "[3, 2, 1] and [30, 20, 10]"
)]
#[track_caller]
pub fn sort_by<C: Container<Expr>>(
    values: C,
    axis: impl Into<Axis>,
    before: impl FnOnce(C, C) -> Expr,
) -> C {
    let result = try_op("sort_by", || {
        let flat = Flat::of(&values);
        let results = sorted(&flat.leaves, axis.into(), |a, b| {
            let a = rebuilt(&flat, a)?;
            let b = rebuilt(&flat, b)?;
            Ok(user(|| before(a, b)))
        })?;
        rebuilt(&flat, &results[..flat.leaves.len()])
    });
    result.unwrap_or_else(|| placeholders(&values))
}

/// The sorted values, and then the permutation. XLA drops that if nothing uses it.
pub(crate) fn sorted(
    values: &[Expr],
    axis: Axis,
    before: impl FnOnce(&[Expr], &[Expr]) -> Result<Expr>,
) -> Result<Exprs> {
    let spec = same_shape(values)?;
    let axis = axis.position(&spec)?;
    let operands = [values, &[positions_along(&spec, axis)?]].concat();
    // The comparator gets two scalars of the first operand, then two of the second, and so on.
    let scalar = |operand: &Expr| Typespec::new(operand.element(), []);
    let scalars: Vec<_> = operands.iter().flat_map(|it| [scalar(it), scalar(it)]).collect();
    let comparator = scalar_region(&scalars, "a comparator", |pairs| {
        let (a, b): (Vec<_>, Vec<_>) =
            pairs.chunks(2).take(values.len()).map(|pair| (pair[0], pair[1])).unzip();
        let answer = before(&a, &b)?;
        Typespec::scalar::<bool>()
            .expect(&answer.checked()?, || "the comparator's result".into())
            .map(|()| vec![answer])
    })?;
    push_node(
        Op::Sort(axis),
        &operands,
        [comparator],
        operands.iter().map(|operand| operand.spec()),
    )
}
