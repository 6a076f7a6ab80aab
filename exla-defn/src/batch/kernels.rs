//! Batches the call of a kernel, as its [`Vmap`] rule says.

use std::sync::Arc;

use exla_core::internal::invalid;
use exla_core::{Result, Typespec};

use super::{Batch, Mapped, Notes, Operation, Purpose, Slots, holders, select_rows, specs_of};
use crate::Expr;
use crate::axes::{stacked, unstacked};
use crate::graph::{KernelUse, Op};
use crate::kernel::{Kernel, Vmap, VmapCall};
use crate::ops::arange;
use crate::replay::{Replay, copy_node, replay};
use crate::trace::{platform, push_node, region};

impl Batch<'_> {
    pub(super) fn kernel(self, used: &Arc<KernelUse>, at: &Operation<'_>) -> Result<Vec<Mapped>> {
        let KernelUse { kernel, ref attributes } = **used;
        let results = match kernel.vmap {
            Vmap::EachRow if kernel.has_body_for(platform()?) => {
                return self.call_for_each_row(used, at);
            }
            Vmap::InSlots(for_slots) => return self.call_in_slots(for_slots, attributes, at),
            Vmap::EachRow | Vmap::Definition => None,
            Vmap::LeadingAxis => {
                Some(kernel.push(&self.all_as_rows(at.inputs)?, attributes)?.into_vec())
            }
            Vmap::Custom(rule) => {
                let is_mapped: Vec<_> = at.inputs.iter().map(|input| !input.is_shared()).collect();
                let as_operand = |&input: &Mapped| match input {
                    Mapped::Shared(value) => Ok(value),
                    _ => self.as_rows(input),
                };
                let operands = &at.inputs.iter().map(as_operand).collect::<Result<Vec<_>>>()?;
                rule(&VmapCall {
                    kernel,
                    attributes,
                    rows: self.rows,
                    operands,
                    is_mapped: &is_mapped,
                })?
            }
        };
        let Some(results) = results else { return self.run(&at.node.regions[0], at.inputs) };
        self.check_results(kernel, &results, at)?;
        Ok(results.into_iter().map(Mapped::Rows).collect())
    }

    fn check_results(self, kernel: &Kernel, results: &[Expr], at: &Operation<'_>) -> Result<()> {
        let name = kernel.name();
        let expected = at.output_specs();
        if results.len() != expected.len() {
            invalid!(
                "under vmap, the kernel {name:?} gives {} results, not {}",
                results.len(),
                expected.len()
            );
        }
        for (index, (result, of_row)) in results.iter().zip(expected).enumerate() {
            let what = || format!("result {index} of the kernel {name:?} under vmap");
            stacked(of_row, self.rows).unnamed().expect(&result.checked()?, what)?;
        }
        Ok(())
    }

    /// Only the rows that run are shown to it, since it may refuse what the others hold.
    fn call_for_each_row(self, used: &Arc<KernelUse>, at: &Operation<'_>) -> Result<Vec<Mapped>> {
        let call = |operands: &[Expr]| {
            let Purpose::Pool(_) = self.purpose else {
                return copy_node(at.node, operands, at.output_specs(), self.muted);
            };
            let definition = region(&specs_of(operands), |parameters| {
                replay(&at.node.regions[0], &parameters[..at.inputs.len()], Replay::Muted)
            })?;
            push_node(
                Op::KernelForRow(used.clone()),
                operands,
                [definition],
                at.output_specs().to_vec(),
            )
        };
        Ok(self.with_stand_ins(self.for_each_running_row(at.inputs, call)?))
    }

    /// Outside a pool, each row is its own slot.
    fn call_in_slots(
        self,
        kernel: &'static Kernel,
        attributes: &[i64],
        at: &Operation<'_>,
    ) -> Result<Vec<Mapped>> {
        let (updated, others) = at.inputs.split_at(kernel.bodies.in_place.min(at.inputs.len()));
        let (updated, slots, are_rows) =
            if updated.iter().all(Mapped::is_in_slots) && !updated.is_empty() {
                (updated.to_vec(), self.slots_to_write(), self.rows_are_slots())
            } else {
                let with_rows = self.all_as_rows(updated)?.into_iter().map(Mapped::Rows);
                (with_rows.collect(), arange(self.rows), true)
            };
        let operands = [holders(&updated), self.all_as_rows(others)?, vec![slots]].concat();
        let results = kernel.push(&operands, &[attributes, &[are_rows.into()]].concat())?;
        let in_its_form = |(index, result)| match updated.get(index) {
            Some(form) => Mapped::held_by(*form, result),
            None => Mapped::Rows(result),
        };
        Ok(results.into_iter().enumerate().map(in_its_form).collect())
    }
}

/// The definition of a kernel's [`Vmap::InSlots`] form: its own, as a pool would run that.
/// `of_slot` has the typespec of each updated operand for one row.
pub(crate) fn define_in_slots(
    kernel: &Kernel,
    of_slot: &[Typespec],
    operands: &[Expr],
    attributes: &[i64],
) -> Result<Vec<Expr>> {
    let (&of_rows, operands) = operands.split_last().expect("the slots come last");
    let (&are_rows, attributes) = attributes.split_last().expect("so does what is known of them");
    let (updated, others) = operands.split_at(of_slot.len());
    let of_others = others.iter().map(|other| unstacked(&other.spec()));
    let specs: Vec<_> = of_slot.iter().cloned().chain(of_others).collect();
    let for_one = region(&specs, |operands| (kernel.definition)(&operands, attributes))?;

    let count = updated[0].dim(0);
    let slots = Slots { of_rows, count, are_rows: are_rows == 1, rows_may_fail: false };
    let running = of_rows.less(count);
    let notes = Notes::default();
    let batch = Batch::new(of_rows.dim(0), Purpose::Pool(slots), &notes).where_running(running);
    let stores: Vec<_> = updated.iter().map(|&all_slots| notes.new_store(all_slots)).collect();
    let seen = stores.iter().zip(of_slot).map(|(&store, spec)| notes.viewed_as(store, spec));
    let inputs = seen.map(Mapped::InSlots).chain(others.iter().copied().map(Mapped::Rows));

    let mut results = Vec::new();
    for (index, result) in
        batch.run(&for_one.graph, &Vec::from_iter(inputs))?.into_iter().enumerate()
    {
        results.push(match stores.get(index) {
            Some(&store) => batch.save(store, result)?,
            None => {
                let rows = batch.as_rows(result)?;
                select_rows(running, rows, rows.zeros_like())
            }
        });
    }
    Ok(results)
}
