//! Rewrites functions of one stream's accumulator as functions of a pool's stores.
//! `exla_stream::internal` says what each must take and give.

use std::ops::Range;

use exla_core::internal::Origin;
use exla_core::{Parameter, Result, Typespec};
use exla_stream::internal::{SlotMove, UpdateInSlot};

use crate::Expr;
use crate::axes::stacked;
use crate::batch::{Batch, Mapped, Notes, Purpose, Slots};
use crate::function::Function;
use crate::kernel::builtin::BLANK;
use crate::ops::constant;
use crate::trace::ignoring_names;

/// The step for this many rows. `accumulator` says where that is among its parameters.
pub(super) fn step(
    origin: Origin,
    step: &Function,
    accumulator: Range<usize>,
    slots: usize,
    rows: usize,
) -> Result<Function> {
    let step = &*step.with_status()?;
    let mut parameters = vec![slots_of(rows)];
    parameters
        .extend(step.parameters[..accumulator.start].iter().map(|input| with_rows(input, rows)));
    parameters.extend(stores_of(step, &accumulator, slots));
    parameters.extend_from_slice(&step.parameters[accumulator.end..]);

    let mapped = Function::trace_leaves(origin, &step.topology, parameters, |leaves| {
        let (&of_rows, arguments) = leaves.split_first().expect("the slots come first");
        let notes = Notes::default();
        let batch = batch_of(step, of_rows, slots, &notes).where_running(of_rows.less(slots));
        run(batch, &notes, step, arguments, &accumulator)
    })?;
    Ok(Function { checks: step.checks.clone(), ..mapped })
}

/// The update as a batch of one row.
pub(super) fn update_in_slot(
    origin: Origin,
    update: &Function,
    slot: &UpdateInSlot,
) -> Result<Function> {
    let update = &*update.with_status()?;
    let UpdateInSlot { slots, accumulator } = slot;
    let mut parameters = update.parameters[..accumulator.start].to_vec();
    parameters.extend(stores_of(update, accumulator, *slots));
    parameters.extend_from_slice(&update.parameters[accumulator.end..]);
    parameters.push(slots_of(1));

    let mapped = Function::trace_leaves(origin, &update.topology, parameters, |mut arguments| {
        let of_rows = arguments.pop().expect("the slot comes last");
        arguments[..accumulator.start].iter_mut().for_each(|input| *input = input.expand_dims(0));
        let notes = Notes::default();
        let mut results = run(
            batch_of(update, of_rows, *slots, &notes),
            &notes,
            update,
            &arguments,
            accumulator,
        )?;
        let outputs = results.len() - accumulator.len() - usize::from(!update.checks.is_empty());
        results[..outputs].iter_mut().for_each(|output| *output = output.squeeze(0));
        Ok(results)
    })?;
    Ok(Function { checks: update.checks.clone(), ..mapped })
}

pub(super) fn slot_move(
    origin: Origin,
    step: &Function,
    accumulator: Range<usize>,
    slots: usize,
    which: SlotMove,
) -> Result<Function> {
    let mut stores = stores_of(step, &accumulator, slots);
    let parameters = match which {
        SlotMove::Empty => Vec::new(),
        SlotMove::Put => [&step.parameters[accumulator.clone()], &stores, &[slots_of(1)]].concat(),
        SlotMove::Take => {
            stores.iter_mut().for_each(|store| store.donatable = false);
            [&stores[..], &[slots_of(1)]].concat()
        }
    };
    Function::trace_leaves(origin, &step.topology, parameters, |leaves| {
        let Some((&of_rows, leaves)) = leaves.split_last() else {
            return (0..)
                .zip(&stores)
                .map(|(number, store)| unwritten(number, &store.spec))
                .collect();
        };
        let notes = Notes::default();
        let batch = batch_of(step, of_rows, slots, &notes);
        let (values, stores) = leaves.split_at(leaves.len() - stores.len());
        let stores = stores.iter().map(|&store| notes.new_store(store));
        match which {
            SlotMove::Put => stores
                .zip(values)
                .map(|(store, &value)| batch.save(store, Mapped::Shared(value)))
                .collect(),
            _ => {
                stores.map(|store| Ok(batch.as_rows(Mapped::InSlots(store))?.squeeze(0))).collect()
            }
        }
    })
}

/// A store that takes no memory until its slots are used. The number keeps XLA from merging two.
fn unwritten(number: i32, spec: &Typespec) -> Result<Expr> {
    let dims = Vec::from_iter(spec.dims().iter().map(|&size| size as i64));
    BLANK.push(&[constant(number).convert_to(spec.element())], &dims)?[0].reshape_like(spec.clone())
}

/// `arguments` are the inputs with their rows, the stores and the constants. Gives the outputs
/// with their rows, the stores, and any status with its rows.
fn run(
    batch: Batch<'_>,
    notes: &Notes,
    function: &Function,
    arguments: &[Expr],
    accumulator: &Range<usize>,
) -> Result<Vec<Expr>> {
    let stores: Vec<_> =
        arguments[accumulator.clone()].iter().map(|&store| notes.new_store(store)).collect();
    let mut inputs: Vec<_> =
        arguments[..accumulator.start].iter().copied().map(Mapped::Rows).collect();
    for &store in &stores {
        inputs.push(batch.load(store)?);
    }
    inputs.extend(arguments[accumulator.end..].iter().copied().map(Mapped::Shared));

    ignoring_names(|| {
        let mut results = batch.run(&function.graph, &inputs)?;
        let status = results.pop_if(|_| !function.checks.is_empty());
        let status = batch.all_as_rows(status.as_slice())?;
        let (outputs, next) = results.split_at(results.len() - stores.len());
        let mut results = batch.all_as_rows(outputs)?;
        // All reads come before the first write, which can then wait for them.
        let next: Vec<_> = stores
            .iter()
            .zip(next)
            .map(|(&store, &next)| batch.ready_to_save(store, next))
            .collect::<Result<_>>()?;
        for (&store, next) in stores.iter().zip(next) {
            results.push(batch.save(store, next)?);
        }
        Ok([results, status].concat())
    })
}

fn batch_of<'a>(function: &Function, of_rows: Expr, count: usize, notes: &'a Notes) -> Batch<'a> {
    let rows = of_rows.dim(0);
    let has_lazy_arguments =
        function.parameters.iter().any(|it| it.delivery == exla_core::Delivery::Lazy);
    let rows_may_fail = !function.graph.host_calls.is_empty()
        || has_lazy_arguments
        || function.graph.has_fallible_kernels();
    let slots = Slots { of_rows, count, are_rows: rows == count, rows_may_fail };
    Batch::new(rows, Purpose::Pool(slots), notes)
}

fn stores_of(function: &Function, accumulator: &Range<usize>, slots: usize) -> Vec<Parameter> {
    let mut stores: Vec<_> =
        function.parameters[accumulator.clone()].iter().map(|it| with_rows(it, slots)).collect();
    stores.iter_mut().for_each(|store| store.donatable = true);
    stores
}

fn with_rows(parameter: &Parameter, rows: usize) -> Parameter {
    Parameter::new(parameter.name.clone(), stacked(&parameter.spec, rows))
}

fn slots_of(rows: usize) -> Parameter {
    Parameter::new(Some("slots".into()), Typespec::of::<i32>([rows]))
}
