//! Batching rules of calls: to the host, to subroutines, and to functions with a custom gradient.

use std::sync::Arc;

use exla_core::container::Structure;
use exla_core::internal::IS_ALIVE;
use exla_core::{ElementType, Result, Typespec};

use super::branches::only_if;
use super::{Batch, Mapped, Operation, Purpose, held_by, holders, select_rows, specs_of};
use crate::Expr;
use crate::axes::stacked;
use crate::graph::{Callee, Op};
use crate::ops::{arange, ones, scan_leaves};
use crate::replay::copy_node;
use crate::trace::{Exprs, push_node, region};

impl Batch<'_> {
    pub(super) fn call_host(self, callee: &Callee, at: &Operation<'_>) -> Result<Vec<Mapped>> {
        let is_shared = self.running.is_none() && at.inputs.iter().all(Mapped::is_shared);
        if is_shared && matches!(self.purpose, Purpose::Directions) {
            return self.once(at);
        }
        if self.muted {
            // It will never run. A gradient that needs its answer must still find it, and say so.
            let specs: Vec<_> =
                at.output_specs().iter().map(|spec| stacked(spec, self.rows)).collect();
            let answers = copy_node(at.node, &self.all_as_rows(at.inputs)?, &specs, true)?;
            return Ok(answers.into_iter().map(Mapped::Rows).collect());
        }
        let has_row = matches!(self.purpose, Purpose::Pool(_));
        let callee = Callee { name: callee.name.clone(), payload: callee.payload.clone(), has_row };
        let op = match at.node.op {
            Op::Hook(_) => Op::Hook(Arc::new(callee)),
            _ => Op::HostCall(Arc::new(callee)),
        };
        let call = |payload: &[Expr]| push_node(op, payload, [], at.output_specs().to_vec());
        let answers = self.for_each_running_row(at.inputs, call)?;
        Ok(self.with_stand_ins(answers))
    }

    /// For each row that runs, whether its stream goes on. A row whose host call has failed gets
    /// zeros for every answer, and so for this one.
    pub(super) fn ask_who_is_alive(self) -> Result<Expr> {
        let callee = Callee { name: IS_ALIVE.into(), payload: Structure::default(), has_row: true };
        let op = Op::HostCall(Arc::new(callee));
        let ask = |row: &[Expr]| push_node(op, row, [], [Typespec::scalar::<bool>()]);
        Ok(self.for_each_running_row(&[], ask)?[0].holder())
    }

    /// In a pool, `call` gets the row's number after its payload. The rows that do not run get zeros.
    pub(super) fn for_each_running_row(
        self,
        payload: &[Mapped],
        call: impl FnOnce(&[Expr]) -> Result<Exprs>,
    ) -> Result<Vec<Mapped>> {
        let running = self.running.unwrap_or_else(|| ones::<bool>([self.rows]));
        let mut inputs = vec![Mapped::Rows(running)];
        inputs.extend(payload);
        if matches!(self.purpose, Purpose::Pool(_)) {
            inputs.push(Mapped::Rows(arange(self.rows)));
        }
        self.for_each_row(&inputs, |of_row| {
            let call = || Ok(call(&of_row[1..])?.into_vec());
            match self.running {
                None => call(),
                Some(_) => only_if(of_row[0], region(&[], |_| call())?),
            }
        })
    }

    /// The rule for whatever XLA cannot do for a batch: a loop over the rows.
    pub(super) fn row_by_row(self, at: &Operation<'_>) -> Result<Vec<Mapped>> {
        let for_one = |inputs: &[Expr]| copy_node(at.node, inputs, at.output_specs(), false);
        self.for_each_row(at.inputs, |inputs| Ok(for_one(inputs)?.into_vec()))
    }

    /// At least one input is not shared.
    fn for_each_row(
        self,
        inputs: &[Mapped],
        body: impl FnOnce(&[Expr]) -> Result<Vec<Expr>>,
    ) -> Result<Vec<Mapped>> {
        let varying: Vec<_> = inputs.iter().copied().filter(|input| !input.is_shared()).collect();
        let (_, stacks) = scan_leaves(&[], &self.all_as_rows(&varying)?, false, |_, entries| {
            let mut entries = entries.iter().copied();
            let of_row = |input: &Mapped| match *input {
                Mapped::Shared(value) => Some(value),
                _ => entries.next(),
            };
            body(&Vec::from_iter(inputs.iter().filter_map(of_row)))
        })?;
        Ok(stacks.into_iter().map(Mapped::Rows).collect())
    }

    /// A subroutine or a checkpoint stays one.
    pub(super) fn call(self, at: &Operation<'_>) -> Result<Vec<Mapped>> {
        let (function, results) = self.in_region(&at.node.regions[0], at.inputs)?;
        let specs: Vec<_> = function.graph.result_specs().cloned().collect();
        Ok(held_by(&results, &push_node(at.node.op.clone(), &[], [function], specs)?))
    }

    /// The function's own operations have been batched already, and this batches its rule. See
    /// `grad::control::custom` for the inputs of the node.
    pub(super) fn custom_gradient(
        self,
        argument_count: usize,
        at: &Operation<'_>,
    ) -> Result<Vec<Mapped>> {
        let rule = &at.node.regions[0];
        let (results, rest) =
            at.inputs[..at.node.operands().len()].split_at(at.output_specs().len());
        let is_shared = at.inputs.iter().all(Mapped::is_shared);
        match self.purpose {
            Purpose::Pool(_) => return Ok(results.into()),
            Purpose::Directions if is_shared => return self.once(at),
            Purpose::Rows if is_shared && !rule.calls_host() => return self.once(at),
            _ => {}
        }

        let results = self.all_as_rows(results)?;
        let arguments = &rest[..argument_count];
        let result_specs = specs_of(&results);
        let parameters =
            [specs_of(&holders(arguments)), result_specs.clone(), result_specs.clone()];
        let batched_rule = region(&parameters.concat(), |parameters| {
            let (of_arguments, with_rows) = parameters.split_at(argument_count);
            let mut inputs = held_by(arguments, of_arguments);
            inputs.extend(with_rows.iter().copied().map(Mapped::Rows));
            inputs.extend(at.captures(0));
            // The rule runs in the backward pass, which is not a repetition.
            let gradients = Self { muted: false, ..self }.run(rule, &inputs)?;
            let pairs = self.all_as_rows(&gradients)?.into_iter().zip(arguments);
            Ok(pairs.map(|(gradient, argument)| self.gradient_for(*argument, gradient)).collect())
        })?;
        let operands = [results, holders(rest)].concat();
        let outputs = push_node(at.node.op.clone(), &operands, [batched_rule], result_specs)?;
        Ok(outputs.into_iter().map(Mapped::Rows).collect())
    }

    /// A rule need not give zeros for zeros, so the rows that do not run are cleared. A shared
    /// argument gets the sum over the rows.
    fn gradient_for(self, argument: Mapped, of_rows: Expr) -> Expr {
        let of_running = match self.running {
            Some(running) => select_rows(running, of_rows, of_rows.zeros_like()),
            None => of_rows,
        };
        match argument {
            Mapped::Shared(value) if value.element() == ElementType::Pred => value.zeros_like(),
            Mapped::Shared(_) => of_running.sum(0),
            _ => of_running,
        }
    }
}
