//! Instructions that apply a function of scalars: reductions, windows and sorts.

use std::sync::Arc;

use exla_core::internal::hlo::{Computation, Id, WindowAxis};
use exla_core::{Result, Typespec};

use super::computation::{Importer, Site};
use super::{sizes, spec_of};
use crate::graph::Op;
use crate::ops::{Padding, Reducer, Window, sorted};
use crate::trace::{Region, push_node, scalar_region};
use crate::{Expr, grad};

/// The one operation that a computation applies to its two parameters, if that is all that it does.
pub(super) fn merge_of(computation: &Computation) -> Option<&str> {
    let values = computation.by_id();
    let root = values[&computation.root_id];
    let [first, second] = root.operands[..] else { return None };
    let are_parameters = [first, second].iter().all(|id| values[id].opcode == "parameter");
    (are_parameters && first != second).then_some(&root.opcode)
}

/// Whether it compares its parameters as a max pool's gradient does.
pub(super) fn selects_the_largest(computation: &Computation) -> bool {
    let values = computation.by_id();
    let root = values[&computation.root_id];
    merge_of(computation) == Some("compare")
        && root.direction == "GE"
        && values[&root.operands[0]].parameter_number == 0
}

impl Importer<'_> {
    pub(super) fn reduce(&self, site: &Site<'_>) -> Result<Vec<Expr>> {
        let operands = site.tensors();
        let region = self.reducer(site.instruction.called[0], &operands[operands.len() / 2..])?;
        let mut axes = sizes(&site.instruction.axes);
        axes.sort_unstable();
        let op = Op::Reduce(axes, self.kind_of(site));
        Ok(push_node(op, &operands, [region], site.specs()?)?.into_vec())
    }

    pub(super) fn reduce_window(&self, site: &Site<'_>) -> Result<Expr> {
        let [x, initial] = site.tensors()[..] else { unreachable!("others have been refused") };
        let axes = &site.instruction.window.clone().unwrap_or_default().axes;
        let gaps = Vec::from_iter(axes.iter().map(|axis| (0, 0, axis.input_dilation as usize - 1)));
        let region = self.reducer(site.instruction.called[0], &[initial])?;
        let result = spec_of(&site.instruction.shape.members()[0])?;
        let window = window_of(axes);
        let spread = x.pad_between(gaps, initial);
        if result.element_count() == 0 || window.cuts_away(&spread.shape()) {
            return initial.broadcast_like(&result);
        }
        let op = Op::ReduceWindow(Arc::new(window), self.kind_of(site));
        Ok(push_node(op, &[spread, initial], [region], [result])?[0])
    }

    /// Only as the gradient of a max pool.
    pub(super) fn select_and_scatter(&self, site: &Site<'_>) -> Result<Expr> {
        let [x, source, initial] = site.tensors()[..] else {
            unreachable!("it has three operands")
        };
        let window = window_of(&site.instruction.window.clone().unwrap_or_default().axes);
        Ok(grad(&x, |x: Expr| (x.max_pool(&window) * source).sum(..)) + initial)
    }

    pub(super) fn sort(&self, site: &Site<'_>) -> Result<Vec<Expr>> {
        let operands = site.tensors();
        let axis = site.instruction.axes[0] as usize;
        let mut results = sorted(&operands, axis.into(), |first, second| {
            let pairs = Vec::from_iter(first.iter().zip(second).flat_map(|(&a, &b)| [a, b]));
            Ok(self.run_flat(site.instruction.called[0], &pairs)?[0])
        })?;
        results.truncate(operands.len());
        Ok(results.into_vec())
    }

    fn reducer(&self, computation: Id, initial: &[Expr]) -> Result<Region> {
        let scalars = Vec::from_iter(initial.iter().map(|it| Typespec::new(it.element(), [])));
        let parameters = [&scalars[..], &scalars].concat();
        scalar_region(&parameters, "a reducer", |pairs| self.run_flat(computation, &pairs))
    }

    /// The plain kinds have quick gradients, which pass nothing to the initial value.
    fn kind_of(&self, site: &Site<'_>) -> Reducer {
        let [_, initial] = site.instruction.operands[..] else { return Reducer::Custom };
        let mut initial = site.neighbours[&initial];
        while matches!(&*initial.opcode, "convert" | "broadcast" | "reshape") {
            initial = site.neighbours[&initial.operands[0]];
        }
        match merge_of(self.computations[&site.instruction.called[0]]) {
            _ if initial.opcode != "constant" => Reducer::Custom,
            Some("add") => Reducer::Sum,
            Some("maximum") => Reducer::Max,
            Some("minimum") => Reducer::Min,
            _ => Reducer::Custom,
        }
    }
}

fn window_of(axes: &[WindowAxis]) -> Window {
    let each =
        |size: fn(&WindowAxis) -> i64| Vec::from_iter(axes.iter().map(|it| size(it) as usize));
    Window::new(each(|axis| axis.size))
        .strides(each(|axis| axis.stride))
        .dilation(each(|axis| axis.dilation))
        .padding(Padding::Explicit(axes.iter().map(|axis| (axis.before, axis.after)).collect()))
}
