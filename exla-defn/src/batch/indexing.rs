//! Batching rules of slices, gathers and scatters. Each start gets one more coordinate: its row, or
//! in a pool its row's slot.

use std::ops::Range;

use exla_core::{ElementType, Result, Typespec};

use super::slots::{Extent, write_blocks};
use super::{Batch, Mapped, Operation, Store, holders, shifted, with_first};
use crate::Expr;
use crate::ops::{Combine, GatherDims, arange, concatenate, constant, iota, stack, zeros};

impl Batch<'_> {
    pub(super) fn slice(
        self,
        ranges: &[(Range<usize>, usize)],
        at: &Operation<'_>,
    ) -> Result<Mapped> {
        let mut ranges = ranges.to_vec();
        let rows = match at.inputs[0] {
            Mapped::InSlots(store) if !self.rows_are_slots() => {
                let start: Vec<_> = ranges.iter().map(|(range, _)| range.start as i64).collect();
                let sizes: Vec<_> = ranges.iter().map(|(range, _)| range.len()).collect();
                ranges.iter_mut().for_each(|(range, _)| *range = 0..range.len());
                let start = Mapped::Shared(constant(start));
                self.gather(Mapped::InSlots(store), start, &one_block(&sizes))?.holder()
            }
            whole => self.as_rows(whole)?,
        };
        rows.slice_all(with_first((0..self.rows, 1), &ranges)).map(Mapped::Rows)
    }

    pub(super) fn dynamic_slice(self, at: &Operation<'_>) -> Result<Mapped> {
        let sizes = at.output_specs()[0].dims();
        let starts = &at.inputs[1..];
        match at.inputs[0] {
            Mapped::Rows(rows) if starts.iter().all(Mapped::is_shared) => {
                let starts: Vec<_> = with_first(constant(0), &holders(starts));
                Ok(Mapped::Rows(
                    rows.dynamic_slice(starts, with_first::<_, Vec<_>>(self.rows, sizes)),
                ))
            }
            whole if starts.is_empty() => Ok(whole),
            whole => self.gather(whole, self.joined(starts)?, &one_block(sizes)),
        }
    }

    pub(super) fn dynamic_update(self, at: &Operation<'_>) -> Result<Mapped> {
        let [whole, update] = [at.inputs[0], at.inputs[1]];
        let starts = &at.inputs[2..];
        if !whole.is_in_slots() && starts.iter().all(Mapped::is_shared) {
            let starts: Vec<_> = with_first(constant(0), &holders(starts));
            return Ok(Mapped::Rows(
                self.as_rows(whole)?.dynamic_update(starts, self.as_rows(update)?),
            ));
        }
        if starts.is_empty() {
            return Ok(update);
        }
        // A scatter would drop a block that sticks out.
        let sizes = at.input_spec(1).dims().to_vec();
        let room = at.input_spec(0).dims().to_vec();
        let mut inside = Vec::new();
        for ((&start, room), size) in starts.iter().zip(room).zip(&sizes) {
            let start = self.as_rows(start)?.convert::<i64>();
            inside.push(Mapped::Rows(start.clamp(0, room - size)));
        }
        self.scatter(&[whole, self.joined(&inside)?, update], &one_block(&sizes), Combine::Replace)
    }

    pub(super) fn gather(self, whole: Mapped, starts: Mapped, dims: &GatherDims) -> Result<Mapped> {
        let starts = self.as_rows(starts)?;
        let offset_dims = shifted(&dims.offset_dims);
        let blocks = match whole {
            Mapped::Shared(whole) => {
                whole.gather(starts, &GatherDims { offset_dims, ..dims.clone() })
            }
            Mapped::Rows(rows) => {
                let row_numbers = iota(&with_last_axis_of_one(&starts.checked()?), 0);
                let with_rows = GatherDims {
                    start_index_map: with_first(0, &shifted::<Vec<_>>(&dims.start_index_map)),
                    slice_sizes: with_first(1, &dims.slice_sizes),
                    collapsed_dims: with_first(0, &shifted::<Vec<_>>(&dims.collapsed_dims)),
                    offset_dims,
                };
                rows.gather(concatenate([row_numbers, starts], -1), &with_rows)
            }
            Mapped::InSlots(store) => self.gather_from_slots(store, starts, dims)?,
        };
        Ok(Mapped::Rows(blocks))
    }

    fn gather_from_slots(self, store: Store, starts: Expr, dims: &GatherDims) -> Result<Expr> {
        let listed = every_coordinate(self.slot_of_each_row(), starts, dims);
        let blocks = self.read_blocks(store, listed, &dims.slice_sizes, Extent::Part)?;

        let mut shape = starts.shape();
        shape.pop();
        let kept = (0..dims.slice_sizes.len()).filter(|axis| !dims.collapsed_dims.contains(axis));
        shape.extend(kept.map(|axis| dims.slice_sizes[axis]));
        let order = blocks_last(shape.len(), dims);
        let place_of = |axis| order.iter().position(|&listed| listed == axis);
        Ok(blocks.reshape(&shape).transpose(Vec::from_iter((0..shape.len()).filter_map(place_of))))
    }

    /// `inputs` are the whole, the starts and the updates.
    pub(super) fn scatter(
        self,
        inputs: &[Mapped],
        dims: &GatherDims,
        combine: Combine,
    ) -> Result<Mapped> {
        let starts = self.as_rows(inputs[1])?;
        let updates = self.as_rows(inputs[2])?;
        if updates.checked()?.element_count() == 0 {
            return Ok(inputs[0]);
        }
        let (whole, seen, targets, after) = match inputs[0] {
            Mapped::InSlots(store) => {
                let after = self.reads_of(store, Extent::Part);
                (inputs[0], self.notes.spec_of(store), self.slots_to_write(), after)
            }
            other => {
                let rows = self.as_rows(other)?;
                (Mapped::Rows(rows), rows.checked()?, arange(self.rows), Vec::new())
            }
        };
        let listed = every_coordinate(targets, starts, dims);
        let shape = [&[listed.dim(0), 1], &dims.slice_sizes[..]].concat();
        let blocks = updates.transpose(blocks_last(updates.rank(), dims)).reshape(shape);
        Ok(whole.held_by(write_blocks(whole.holder(), &seen, listed, blocks, combine, &after)?))
    }

    /// The scalar starts of a block as one vector.
    fn joined(self, starts: &[Mapped]) -> Result<Mapped> {
        Ok(Mapped::Rows(stack(self.all_as_rows(starts)?, -1)))
    }
}

/// The geometry of a single block of these sizes, whose start has a coordinate for every axis.
fn one_block(sizes: &[usize]) -> GatherDims {
    GatherDims {
        start_index_map: (0..sizes.len()).collect(),
        slice_sizes: sizes.into(),
        collapsed_dims: Vec::new(),
        offset_dims: (0..sizes.len()).collect(),
    }
}

/// Lists the starts of all rows as `s64[count, 1 + rank]`, each after its row's entry in `first`.
fn every_coordinate(first: Expr, starts: Expr, dims: &GatherDims) -> Expr {
    let column = with_last_axis_of_one(&starts.spec().with_element(ElementType::S64));
    let mut columns = vec![zeros::<i64>(column.dims()); 1 + dims.slice_sizes.len()];
    columns[0] = first.convert::<i64>().broadcast_in_dim(column.dims(), 0);
    for (number, axis) in dims.start_index_map.iter().enumerate() {
        columns[1 + axis] = starts.slice(-1, number..=number).convert::<i64>();
    }
    concatenate(&columns, -1).reshape([column.element_count(), columns.len()])
}

/// The order of the axes of all rows' blocks that puts those inside a block last.
fn blocks_last(rank: usize, dims: &GatherDims) -> Vec<usize> {
    let inside: Vec<_> = shifted(&dims.offset_dims);
    let outside = (0..rank).filter(|axis| !inside.contains(axis));
    outside.chain(inside.iter().copied()).collect()
}

fn with_last_axis_of_one(spec: &Typespec) -> Typespec {
    crate::axes::resized_along(spec, spec.rank() - 1, 1)
}
