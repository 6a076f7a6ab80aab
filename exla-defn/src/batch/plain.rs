//! Batching rules of the operations that hold no program of their own. Most are the same operation,
//! with every axis one further on.

use std::sync::Arc;

use exla_core::Result;

use super::{Batch, Mapped, Operation, devices, held_by, holders, shifted, with_first};
use crate::axes::stacked;
use crate::graph::Op;
use crate::ops::{Padding, Window, optimization_barrier};
use crate::{Expr, trace};

impl Batch<'_> {
    /// At least one input differs between the rows.
    pub(super) fn plain(self, at: &Operation<'_>) -> Result<Vec<Mapped>> {
        let first = at.inputs[0];
        let one = |output: Result<Mapped>| Ok(vec![output?]);
        let same_with = |op: Op, shared: usize| self.same_with(op, shared, at);
        let rest_is_shared = |from: usize| at.inputs[from..].iter().all(Mapped::is_shared);
        match &at.node.op {
            // The new shape and names are given to every result afterwards.
            Op::Identity | Op::Reshape => Ok(vec![first]),
            Op::StopGradient if first.is_in_slots() => Ok(vec![first]),
            Op::Barrier => Ok(held_by(at.inputs, &optimization_barrier(holders(at.inputs)))),

            Op::Slice(ranges) => one(self.slice(ranges, at)),
            Op::DynamicSlice => one(self.dynamic_slice(at)),
            Op::DynamicUpdate => one(self.dynamic_update(at)),
            Op::Gather(dims) => one(self.gather(first, at.inputs[1], dims)),
            Op::Scatter(dims, combine) => one(self.scatter(at.inputs, dims, *combine)),
            Op::Dot(dims, precision) => one(self.dot(dims, *precision, at)),
            Op::Conv(geometry, precision) => one(self.conv(geometry, *precision, at)),

            Op::Transpose(order) => {
                same_with(Op::Transpose(with_first(0, &shifted::<Vec<_>>(order))), 0)
            }
            Op::Broadcast(axes) => {
                same_with(Op::Broadcast(with_first(0, &shifted::<Vec<_>>(axes))), 0)
            }
            Op::Reverse(axes) => same_with(Op::Reverse(shifted(axes)), 0),
            Op::Concatenate(axis) => same_with(Op::Concatenate(axis + 1), 0),
            Op::Sort(axis) => same_with(Op::Sort(axis + 1), 0),
            Op::Collective(kind, group) => {
                same_with(Op::Collective(devices::shifted(kind), group.clone()), 0)
            }
            Op::Shard(axes) => same_with(Op::Shard(with_first(String::new(), axes)), 0),
            Op::Pad(padding) => one(self.pad(padding, at)),
            Op::Reduce(axes, reducer) if rest_is_shared(at.inputs.len() / 2) => {
                same_with(Op::Reduce(shifted(axes), *reducer), at.inputs.len() / 2)
            }
            Op::ReduceWindow(window, reducer) if rest_is_shared(1) => {
                same_with(Op::ReduceWindow(Arc::new(over_rows(window)), *reducer), 1)
            }
            // XLA takes one initial value, and one key.
            Op::Reduce(..) | Op::ReduceWindow(..) | Op::RandomBits => self.row_by_row(at),

            // These work on each element, or on the last axes.
            Op::StopGradient
            | Op::Unary(_)
            | Op::Binary(_)
            | Op::Compare(_)
            | Op::Select
            | Op::Clamp
            | Op::Convert
            | Op::Bitcast
            | Op::ReducePrecision { .. }
            | Op::TopK
            | Op::Fft(..)
            | Op::Cholesky
            | Op::TriangularSolve(_) => same_with(at.node.op.clone(), 0),

            Op::Constant(_) | Op::Iota(_) => unreachable!("these have no inputs"),
            Op::Kernel(_)
            | Op::Call(_)
            | Op::Checkpoint
            | Op::While
            | Op::Case
            | Op::Scan { .. }
            | Op::ShardMap(_)
            | Op::KernelForRow(_)
            | Op::Check(_)
            | Op::Hook(_)
            | Op::HostCall(_)
            | Op::Custom { .. } => unreachable!("these have rules of their own"),
        }
    }

    /// Adds `op` with the node's regions. All inputs get rows, but for the last `shared` ones.
    fn same_with(self, op: Op, shared: usize, at: &Operation<'_>) -> Result<Vec<Mapped>> {
        let (with_rows, without) = at.inputs.split_at(at.inputs.len() - shared);
        let inputs = [self.all_as_rows(with_rows)?, holders(without)].concat();
        let specs: Vec<_> = at.output_specs().iter().map(|spec| stacked(spec, self.rows)).collect();
        let regions = at.node.regions.clone();
        let outputs = trace::with(|trace| trace.add(op, &inputs, regions, false, &specs))?;
        Ok(outputs.into_iter().map(Mapped::Rows).collect())
    }

    fn pad(self, padding: &[(i64, i64, usize)], at: &Operation<'_>) -> Result<Mapped> {
        let padding: Vec<_> = with_first((0, 0, 0), padding);
        let inside = self.as_rows(at.inputs[0])?;
        if let Mapped::Shared(value) = at.inputs[1] {
            return Ok(Mapped::Rows(inside.pad_between(&padding, value)));
        }
        let values = self.as_rows(at.inputs[1])?;
        let any_value = Expr::zeros_of(at.input_spec(1));
        let padded = inside.pad_between(&padding, any_value);
        let is_inside = crate::ops::ones::<bool>(inside.shape()).pad_between(&padding, false);
        Ok(Mapped::Rows(is_inside.select(padded, values.broadcast_in_dim(padded.shape(), 0))))
    }
}

/// The same window, for each row on its own.
fn over_rows(window: &Window) -> Window {
    let with_one = |list: &[usize]| with_first::<_, Vec<_>>(1, list);
    Window::new(with_one(&window.sizes))
        .strides(with_one(&window.strides))
        .dilation(with_one(&window.dilation))
        .padding(Padding::Explicit(with_first((0, 0), window.edges())))
}
