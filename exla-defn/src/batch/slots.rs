//! Reads and writes the accumulators of a pool, which lie side by side in *stores*.
//!
//! A write touches only the blocks that change, and a row that does not run writes out of range,
//! which is dropped. Choosing between a whole old store and a whole new one would copy it.

use exla_core::{Result, Typespec};

use super::{Batch, Mapped, Notes, Purpose, select_rows, with_first};
use crate::Expr;
use crate::axes::{resized_along, stacked, unstacked};
use crate::kernel::builtin::{READ_BLOCKS, WRITE_BLOCKS, block_attributes, merge_blocks};
use crate::ops::{Combine, constant};

/// An accumulator's tensor of at most this many bytes is copied out of its slot for each step. That
/// is as cheap as addressing it there, and leaves XLA free to fuse and to skip branches.
const SMALL: usize = 1 << 10;

/// Which slot each row of a pool's batch has.
#[derive(Clone, Copy)]
pub(crate) struct Slots {
    /// An `s32` for each row. It is out of range for a row without a stream.
    pub of_rows: Expr,
    /// How many slots there are.
    pub count: usize,
    /// Every slot has a row, which has the same number.
    pub are_rows: bool,
    /// A host call or a kernel of the step may fail and give zeros, on which a loop might never
    /// end. So each loop asks whether a row is still alive.
    pub rows_may_fail: bool,
}

/// One tensor of the accumulator, for all slots.
#[derive(Clone, Copy)]
pub(crate) struct Store {
    /// The slots are the first axis.
    pub all_slots: Expr,
    /// Stores of one lineage were made from the same one, by writes of the rows that run. So they
    /// agree in all other slots, and one can take the other's place.
    pub(super) lineage: usize,
    /// Which of the notes' views gives the shape of one slot. The store itself is never reshaped,
    /// because the pinned plugin copies a reshaped operand of a kernel.
    pub(super) view: usize,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Extent {
    Part,
    Whole,
}

pub(super) struct Read {
    blocks: Expr,
    extent: Extent,
}

impl Store {
    pub(super) fn viewed_like(self, other: Self) -> Self {
        Self { view: other.view, ..self }
    }
}

impl Notes {
    /// A store that starts a lineage.
    pub fn new_store(&self, all_slots: Expr) -> Store {
        let store = Store { all_slots, lineage: 0, view: 0 };
        self.with_new_lineage(self.viewed_as(store, &unstacked(&all_slots.spec())))
    }

    pub(super) fn with_new_lineage(&self, store: Store) -> Store {
        Store { lineage: self.lineages.replace(self.lineages.get() + 1), ..store }
    }

    pub(super) fn viewed_as(&self, store: Store, of_slot: &Typespec) -> Store {
        let mut views = self.views.borrow_mut();
        views.push(of_slot.clone());
        Store { view: views.len() - 1, ..store }
    }

    /// The typespec of the whole store, as it is seen.
    pub(super) fn spec_of(&self, store: Store) -> Typespec {
        stacked(&self.views.borrow()[store.view], store.all_slots.dim(0))
    }
}

impl Batch<'_> {
    /// A tensor of the accumulator, as the step gets it.
    pub fn load(self, store: Store) -> Result<Mapped> {
        match store.all_slots.checked()?.byte_size() / self.slots().count {
            0..=SMALL => self.read_whole(store).map(Mapped::Rows),
            _ => Ok(Mapped::InSlots(store)),
        }
    }

    /// The next value of a store's tensor, copied out of any other store that it lies in.
    pub fn ready_to_save(self, store: Store, next: Mapped) -> Result<Mapped> {
        match next {
            Mapped::InSlots(other) if other.lineage != store.lineage => {
                self.read_whole(other).map(Mapped::Rows)
            }
            _ => Ok(next),
        }
    }

    /// The store, with the next value of each row that runs in its slot.
    pub fn save(self, store: Store, next: Mapped) -> Result<Expr> {
        let spec = store.all_slots.checked()?;
        let saved = match next {
            Mapped::InSlots(written) if written.lineage == store.lineage => written.all_slots,
            _ if spec.element_count() == 0 => store.all_slots,
            _ if self.rows_are_slots() => match self.running {
                Some(running) => select_rows(running, self.as_rows(next)?, store.all_slots),
                None => self.as_rows(next)?,
            },
            _ => {
                let blocks = self.as_rows(next)?.expand_dims(1);
                let starts = starts_of_slots(self.slots_to_write(), spec.rank());
                let after = self.reads_of(store, Extent::Whole);
                write_blocks(store.all_slots, &spec, starts, blocks, Combine::Replace, &after)?
            }
        };
        saved.reshape_like(spec)
    }

    /// All that the rows have in a store.
    pub(super) fn read_whole(self, store: Store) -> Result<Expr> {
        let spec = self.notes.spec_of(store);
        let of_rows = resized_along(&spec, 0, self.rows);
        if self.rows_are_slots() {
            return store.all_slots.reshape_like(spec);
        }
        if spec.element_count() == 0 {
            return Ok(Expr::zeros_of(&of_rows));
        }
        let starts = starts_of_slots(self.slot_of_each_row(), spec.rank());
        self.read_blocks(store, starts, &spec.dims()[1..], Extent::Whole)?.reshape_like(of_rows)
    }

    /// For starts of `s64[count, 1 + rank]`, gives `[count, 1, sizes..]`.
    pub(super) fn read_blocks(
        self,
        store: Store,
        starts: Expr,
        sizes: &[usize],
        extent: Extent,
    ) -> Result<Expr> {
        let seen = self.notes.spec_of(store);
        let attributes = block_attributes(seen.dims(), &with_first::<_, Vec<_>>(1, sizes));
        let blocks = READ_BLOCKS.push(&[store.all_slots, shape_of(&seen), starts], &attributes)?[0];
        self.notes
            .reads
            .borrow_mut()
            .entry(store.all_slots)
            .or_default()
            .push(Read { blocks, extent });
        Ok(blocks)
    }

    /// The reads of a store, up to this extent, that a write can wait for. XLA copies a store that
    /// is written while something else may still have to read it.
    pub(super) fn reads_of(self, store: Store, extent: Extent) -> Vec<Expr> {
        let reads = self.notes.reads.borrow();
        let reads = reads.get(&store.all_slots).into_iter().flatten();
        // Those inside a region that has ended are out of reach.
        let in_reach = reads.filter(|read| read.extent <= extent && read.blocks.checked().is_ok());
        in_reach.map(|read| read.blocks).collect()
    }

    pub(super) fn slot_of_each_row(self) -> Expr {
        self.slots().of_rows
    }

    /// Each row's slot, or one out of range if the row does not run.
    pub(super) fn slots_to_write(self) -> Expr {
        let Slots { of_rows, count, .. } = self.slots();
        self.running.map_or(of_rows, |running| running.select(of_rows, count))
    }

    pub(super) fn rows_are_slots(self) -> bool {
        self.slots().are_rows
    }

    fn slots(self) -> Slots {
        match self.purpose {
            Purpose::Pool(slots) => slots,
            _ => unreachable!("only a pool has values in slots"),
        }
    }
}

/// Merges blocks of `[count, sizes..]` into the whole as it is `seen`, at starts of `s64[count, rank]`.
/// On the CPU, it replaces them in place, once the values `after` have been computed.
pub(super) fn write_blocks(
    whole: Expr,
    seen: &Typespec,
    starts: Expr,
    blocks: Expr,
    combine: Combine,
    after: &[Expr],
) -> Result<Expr> {
    if !matches!(combine, Combine::Replace) {
        return merge_blocks(whole, seen.dims(), starts, blocks, combine);
    }
    let operands = [&[whole, shape_of(seen), starts, blocks], after].concat();
    Ok(WRITE_BLOCKS.push(&operands, &block_attributes(seen.dims(), &blocks.shape()[1..]))?[0])
}

fn shape_of(spec: &Typespec) -> Expr {
    constant(Vec::from_iter(spec.dims().iter().map(|&size| size as i64)))
}

/// The starts of whole slots, in a store of this rank.
fn starts_of_slots(slots: Expr, rank: usize) -> Expr {
    let column = Typespec::of::<i64>([slots.dim(0), 1]);
    slots.convert::<i64>().reshape(column.dims()).pad([(0, 0), (0, rank as i64 - 1)], 0)
}
