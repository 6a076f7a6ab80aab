//! Batching rules of kernels. Ours take all the rows at once, and a user's is called for each.

use exla_core::internal::builtin::{ARGMAX, ATTEND, ATTEND_ROWS, COS_SIN, LINEAR, MATMUL};
use exla_core::{Kernel, Platform, Result};

use super::products::merge_rows_into;
use super::{Batch, Mapped, Notes, Operation, Purpose, Slots, select_rows, specs_of};
use crate::Expr;
use crate::graph::{Graph, Op};
use crate::kernel::push_kernel;
use crate::nn::by_scaled_kernel;
use crate::ops::{arange, by_kernel};
use crate::replay::{Replay, copy_node, replay};
use crate::trace::{platform, push_node, region};

impl Batch<'_> {
    pub(super) fn kernel(self, kernel: &'static Kernel, at: &Operation<'_>) -> Result<Vec<Mapped>> {
        let definition = &at.node.regions[0];
        let is = |builtin: &Kernel| std::ptr::eq(kernel, builtin);
        if is(&LINEAR) || is(&MATMUL) {
            return Ok(vec![Mapped::Rows(self.product(is(&LINEAR), at)?)]);
        }
        if is(&ATTEND) {
            return self.attend(at);
        }
        if is(&ARGMAX) {
            return Ok(vec![Mapped::Rows(self.as_rows(at.inputs[0])?.argmax(-1))]);
        }
        if is(&COS_SIN) {
            let define = |angles: &[Expr]| Ok(vec![angles[0].cos(), angles[0].sin()]);
            let both = push_kernel(kernel, &self.all_as_rows(at.inputs)?, define)?;
            return Ok(both.into_iter().map(Mapped::Rows).collect());
        }
        if kernel.is_built_in() || platform()? != Platform::Cpu {
            return self.run(definition, at.inputs);
        }
        self.call_for_each_row(kernel, at)
    }

    /// Only the rows that run are shown to it, since it may refuse what the others hold.
    fn call_for_each_row(self, kernel: &'static Kernel, at: &Operation<'_>) -> Result<Vec<Mapped>> {
        let call = |operands: &[Expr]| {
            let Purpose::Pool(_) = self.purpose else {
                return copy_node(at.node, operands, at.output_specs(), self.muted);
            };
            let definition = region(&specs_of(operands), |parameters| {
                replay(&at.node.regions[0], &parameters[..at.inputs.len()], Replay::Muted)
            })?;
            push_node(Op::KernelForRow(kernel), operands, [definition], at.output_specs().to_vec())
        };
        Ok(self.with_stand_ins(self.for_each_running_row(at.inputs, call)?))
    }

    /// Shared weights are read once for all rows, which is what makes a batch fast.
    fn product(self, is_out_in: bool, at: &Operation<'_>) -> Result<Expr> {
        let multiply = |x: Expr, weights: &[Expr]| match *weights {
            [weights, scales] => by_scaled_kernel(x, weights, scales),
            _ => by_kernel(x, weights[0], is_out_in),
        };
        let x = self.as_rows(at.inputs[0])?;
        let weights = &at.inputs[1..];
        if !weights.iter().all(Mapped::is_shared) {
            return multiply(x, &self.all_as_rows(weights)?);
        }
        let own_rows = at.input_spec(0).rank() - 2;
        let y = multiply(merge_rows_into(x, own_rows), &super::holders(weights))?;
        Ok(self.split_rows_from(y, own_rows))
    }

    fn attend(self, at: &Operation<'_>) -> Result<Vec<Mapped>> {
        let (caches, new) = at.inputs.split_at(2);
        let (caches, slots, are_rows) = match caches.iter().all(Mapped::is_in_slots) {
            true => (caches.to_vec(), self.slots_to_write(), self.rows_are_slots()),
            false => {
                let with_rows = self.all_as_rows(caches)?.into_iter().map(Mapped::Rows);
                (with_rows.collect(), arange(self.rows), true)
            }
        };
        let operands = [super::holders(&caches), self.all_as_rows(new)?, vec![slots]].concat();
        let define =
            |operands: &[Expr]| define_attend_rows(&at.node.regions[0], operands, are_rows);
        let results = push_kernel(&ATTEND_ROWS, &operands, define)?;
        Ok(vec![
            caches[0].held_by(results[0]),
            caches[1].held_by(results[1]),
            Mapped::Rows(results[2]),
        ])
    }
}

/// The definition for one conversation, as a pool would run it.
fn define_attend_rows(for_one: &Graph, operands: &[Expr], are_rows: bool) -> Result<Vec<Expr>> {
    let &[cached_keys, cached_values, ref new @ .., of_rows] = operands else {
        unreachable!("there are two caches, and the slots come last")
    };
    let count = cached_keys.dim(0);
    let slots = Slots { of_rows, count, are_rows, rows_may_fail: false };
    let running = of_rows.less(count);
    let notes = Notes::default();
    let batch = Batch::new(of_rows.dim(0), Purpose::Pool(slots), &notes).where_running(running);

    let stores = [cached_keys, cached_values].map(|cache| notes.new_store(cache));
    let seen = stores.map(|store| notes.viewed_as(store, &for_one.specs[for_one.parameters[0]]));
    let inputs = seen.map(Mapped::InSlots).into_iter().chain(new.iter().copied().map(Mapped::Rows));
    let results = batch.run(for_one, &Vec::from_iter(inputs))?;
    let y = batch.as_rows(results[2])?;
    Ok(vec![
        batch.save(stores[0], results[0])?,
        batch.save(stores[1], results[1])?,
        select_rows(running, y, y.zeros_like()),
    ])
}
