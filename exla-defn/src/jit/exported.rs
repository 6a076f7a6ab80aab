//! Traces an exported step, so that a pool can map it over rows.

use std::sync::Arc;

use exla_core::internal::Origin;
use exla_core::{Delivery, Parameter, Result};
use exla_hooks::Hooks;
use exla_stream::internal::{ExportedStep, PoolSource, StepImporter};

use super::executables::Executables;
use super::step::TracedStep;
use super::topology_of;
use crate::function::Function;
use crate::import::import;

inventory::submit!(StepImporter(traced));

fn traced(step: &ExportedStep) -> Result<Arc<dyn PoolSource>> {
    let ExportedStep { client, program, parameters, inputs, outputs } = step;
    let origin = Origin::caller("an exported step");
    let as_operand = |parameter: &Parameter| {
        let mut parameter = parameter.clone();
        parameter.donatable = false;
        parameter.delivery = Delivery::Operand;
        parameter
    };
    let parameters = parameters.iter().map(as_operand).collect();
    let body = |arguments: Vec<_>| import(program, &arguments);
    let function = Function::trace_leaves(origin, &topology_of(client), parameters, body)?;
    let executables = Executables::new(function, Hooks::new());
    Ok(Arc::new(TracedStep {
        client: client.clone(),
        origin,
        executables,
        inputs: *inputs,
        outputs: *outputs,
    }))
}
