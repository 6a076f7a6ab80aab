//! Batching rules of loops.
//!
//! A carry must have the same form after a round as before it. One that does not is *widened*: it
//! gets rows of its own from the start, and the body is traced again.

use std::sync::Arc;

use exla_core::Result;

use super::{Batch, Mapped, Operation, Purpose, held_by, holders, select_rows, specs_of};
use crate::Expr;
use crate::axes::unstacked;
use crate::graph::{Graph, Op};
use crate::ops::scan_with_history;
use crate::trace::{Region, push_node, region};

/// A loop's body, traced for carries that keep their forms.
struct Settled {
    body: Region,
    /// The carries before the first round.
    first: Vec<Mapped>,
    /// The forms of the body's results after the carries.
    outputs: Vec<Mapped>,
}

impl Batch<'_> {
    pub(super) fn scan(
        self,
        carries: usize,
        reverse: bool,
        at: &Operation<'_>,
    ) -> Result<Vec<Mapped>> {
        let graph = &at.node.regions[0];
        let (first, stacks) = at.inputs[..at.node.operands().len()].split_at(carries);
        // The rounds must stay the first axis, so here the rows come second.
        let rounds_first = |stack: &Mapped| match stack {
            Mapped::Shared(_) => Ok(*stack),
            _ => Ok(Mapped::Rows(self.as_rows(*stack)?.swap_axes(0, 1))),
        };
        let stacks = stacks.iter().map(rounds_first).collect::<Result<Vec<_>>>()?;
        let settled = self.settle(graph, first, &stacks, |parameters| {
            self.run(graph, &[parameters, at.captures(0)].concat())
        })?;

        let Settled { body, first, outputs } = settled;
        let results = scan_with_history(&holders(&first), &holders(&stacks), reverse, body)?;
        let history = first.iter();
        let mut mapped = held_by(&first, &results);
        for (form, &stack) in outputs.iter().chain(history).zip(&results[carries..]) {
            let is_too_large_to_keep = stack.dim(0) == 0;
            mapped.push(match form.is_shared() || is_too_large_to_keep {
                true => Mapped::Shared(stack),
                false => self.unrelated(form.held_by(stack.swap_axes(0, 1))),
            });
        }
        Ok(mapped)
    }

    /// The condition is asked before the loop and at the end of each round, and its answer is the
    /// last carry. So it is asked for each row as often as in that row's own loop.
    pub(super) fn while_loop(self, at: &Operation<'_>) -> Result<Vec<Mapped>> {
        let graph = &at.node.regions[1];
        let count = at.output_specs().len();
        let mut first = at.inputs[..count].to_vec();
        first.push(self.goes_on(&first, at)?);

        let Settled { body, first, .. } = self.settle(graph, &first, &[], |carried| {
            let (state, answer) = carried.split_at(count);
            // A first answer that was shared and has been widened is true for idle rows too.
            let running = match answer[0] {
                Mapped::Rows(goes_on) => {
                    Some(self.running.map_or(goes_on, |outer| outer & goes_on))
                }
                _ => None,
            };
            let round = running.map_or(self, |running| self.where_running(running));
            let mut next = round.run(graph, &[state, at.captures(1)].concat())?;
            if let Some(running) = running {
                for (next, old) in next.iter_mut().zip(state) {
                    *next = self.unless_finished(running, *next, *old)?;
                }
            }
            next.push(round.goes_on(&next, at)?);
            Ok(next)
        })?;

        let specs = specs_of(&holders(&first));
        let condition = region(&specs, |carried| Ok(vec![carried[count].any(..)]))?;
        let last = push_node(Op::While, &holders(&first), [condition, body], specs)?;
        Ok(self.with_stand_ins(held_by(&first[..count], &last)))
    }

    /// Asks a loop's condition. It is false for the rows that do not run.
    fn goes_on(self, state: &[Mapped], at: &Operation<'_>) -> Result<Mapped> {
        let mut answer = self.run(&at.node.regions[0], &[state, at.captures(0)].concat())?[0];
        if matches!(self.purpose, Purpose::Pool(slots) if slots.rows_may_fail) {
            answer = Mapped::Rows(self.as_rows(answer)? & self.ask_who_is_alive()?);
        }
        Ok(match (answer, self.running) {
            (_, None) => answer,
            (Mapped::Shared(answer), Some(running)) => Mapped::Shared(answer & running.any(0)),
            (_, Some(running)) => Mapped::Rows(self.as_rows(answer)? & running),
        })
    }

    /// A carry after a round, in which the rows that have finished keep their values.
    fn unless_finished(self, running: Expr, next: Mapped, old: Mapped) -> Result<Mapped> {
        if keeps_form(old, next) && (next.is_in_slots() || next.holder() == old.holder()) {
            return Ok(next);
        }
        Ok(Mapped::Rows(select_rows(running, self.as_rows(next)?, self.as_rows(old)?)))
    }

    /// Traces `round` until its carries keep their forms. It takes them and then one entry of each
    /// of the `stacks`, and gives the next carries and then any outputs.
    fn settle(
        self,
        graph: &Arc<Graph>,
        first: &[Mapped],
        stacks: &[Mapped],
        round: impl Fn(&[Mapped]) -> Result<Vec<Mapped>>,
    ) -> Result<Settled> {
        let key = Arc::as_ptr(graph);
        let known = self.notes.widened_carries.borrow().get(&key).cloned();
        let mut widened = known.unwrap_or_else(|| vec![false; first.len()]);
        loop {
            let mut first = first.to_vec();
            for (carry, _) in first.iter_mut().zip(&widened).filter(|(_, widened)| **widened) {
                *carry = Mapped::Rows(self.as_rows(*carry)?);
            }
            let mut specs = specs_of(&holders(&first));
            for stack in specs_of(&holders(stacks)) {
                specs.push(unstacked(&stack));
            }

            let mut is_settled = true;
            let mut outputs = Vec::new();
            let body = region(&specs, |parameters| {
                let parameters = held_by(&[&first, stacks].concat(), &parameters);
                let parameters: Vec<_> =
                    parameters.into_iter().map(|it| self.unrelated(it)).collect();
                let mut next = round(&parameters)?;
                outputs = next.split_off(first.len());
                for ((next, &old), widened) in next.iter_mut().zip(&parameters).zip(&mut widened) {
                    if let Mapped::Rows(_) = old {
                        *next = Mapped::Rows(self.as_rows(*next)?);
                    } else if !keeps_form(old, *next) {
                        *widened = true;
                        is_settled = false;
                    }
                }
                for output in outputs.iter_mut().filter(|output| output.is_in_slots()) {
                    *output = Mapped::Rows(self.as_rows(*output)?);
                }
                Ok([holders(&next), holders(&outputs)].concat())
            })?;
            if is_settled {
                self.notes.widened_carries.borrow_mut().insert(key, widened);
                return Ok(Settled { body, first, outputs });
            }
        }
    }

    /// A store starts a lineage of its own. Other values stay as they are.
    fn unrelated(self, value: Mapped) -> Mapped {
        match value {
            Mapped::InSlots(store) => Mapped::InSlots(self.notes.with_new_lineage(store)),
            other => other,
        }
    }
}

fn keeps_form(old: Mapped, next: Mapped) -> bool {
    match (old, next) {
        (Mapped::Shared(_), Mapped::Shared(_)) | (Mapped::Rows(_), Mapped::Rows(_)) => true,
        (Mapped::InSlots(old), Mapped::InSlots(next)) => old.lineage == next.lineage,
        _ => false,
    }
}
