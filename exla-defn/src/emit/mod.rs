//! Writes a planned graph as a StableHLO module, in one pass.

mod attributes;
mod control;
mod devices;
mod emitter;
mod frame;
mod functions;
mod lazy;
mod signature;
mod stretches;

use exla_core::internal::{
    CHECK_ATTRIBUTE, ProgramInterface, TRACED_MODULE, Writer, check_limit, list, probe_memory,
    quoted,
};
use exla_core::{Delivery, Error, Parameter, Program, Result, Signature, Typespec, limits};

use self::emitter::Emitter;
use self::frame::Frame;
pub(crate) use self::signature::argument_axes;
use crate::graph::{Graph, Op};
use crate::plan::Plan;
use crate::status::Check;
use crate::topology::Topology;

/// `parameters` says how each argument should arrive, and whether it is donated. If there are
/// `checks`, the graph's last result is their status.
pub(crate) fn module(
    graph: &Graph,
    checks: &[Check],
    mut plan: Plan,
    mut parameters: Vec<Parameter>,
    topology: &Topology,
) -> Result<Program> {
    let _span = tracing::debug_span!("emit", nodes = plan.nodes.len()).entered();
    check_room(constant_bytes(graph, &plan))?;
    let mut emitter = Emitter::new(topology, graph);
    let replicas = topology.replicas;
    let partitions = topology.partitions();
    emitter.writer.open(format_args!(
        "{TRACED_MODULE}attributes {{mhlo.num_partitions = {partitions} : i32, mhlo.num_replicas = {replicas} : i32}}"
    ));
    if partitions > 1 {
        let axes =
            list(topology.mesh.iter().map(|(name, size)| format!("{}={size}", quoted(name))));
        emitter.writer.line(format_args!("sdy.mesh {} = <[{axes}]>", devices::MESH));
    }

    let mut frame = Frame::new(graph);
    signature::begin_main(
        &mut emitter.writer,
        &mut frame,
        &mut parameters,
        partitions,
        !checks.is_empty(),
    );
    write_checks(&mut emitter.writer, checks);
    if plan.has_effects {
        frame.token = Some(emitter.writer.new_token());
    }
    if parameters.iter().any(|parameter| parameter.delivery == Delivery::Lazy) {
        plan.postpone();
    }
    emitter.block(&mut frame, &plan, &lazy::actions(graph, &plan, &parameters))?;

    let Emitter { mut writer, flags, functions, .. } = emitter;
    writer.end_function(&frame.values(&graph.results));
    functions.write_all(&mut writer);
    writer.close();
    let mut results: Vec<_> = graph.result_specs().cloned().collect();
    results.pop_if(|_| !checks.is_empty());
    let signature = Signature::new(parameters, results);
    Program::from_text(&writer.into_text())?.with_interface(Some(signature), flags)
}

/// Each is a constant that nothing uses, so that its line is written as all others are.
fn write_checks(writer: &mut Writer, checks: &[Check]) {
    for (number, Check { message, origin }) in (1..).zip(checks) {
        let message = quoted(message);
        let attributes =
            format!("value = dense<{number}> : tensor<i32>, {CHECK_ATTRIBUTE} = {message}");
        writer.origin = Some(*origin);
        writer.simple("stablehlo.constant", &[], &attributes, &Typespec::scalar::<i32>());
    }
    writer.origin = None;
}

/// About how much text the constants will take.
fn constant_bytes(graph: &Graph, plan: &Plan) -> usize {
    let mut bytes = 0;
    for planned in &plan.nodes {
        let node = &graph.nodes[planned.index];
        if let Op::Constant(tensor) = &node.op {
            bytes += attributes::text_bytes(tensor);
        }
        for (region, plan) in node.regions.iter().zip(&planned.regions) {
            bytes += constant_bytes(region, plan);
        }
    }
    bytes
}

/// Refuses constants before they are written out, which takes long, and aborts without memory.
fn check_room(constant_bytes: usize) -> Result<()> {
    /// The text is copied on its way to the compiler.
    const COPIES: usize = 4;
    let what = "bytes of constants in a program's text (pass large tensors as arguments)";
    check_limit(what, constant_bytes as u64, limits::PROGRAM_BYTES)?;
    probe_memory(COPIES * constant_bytes).map_err(|_| {
        Error::OutOfMemory(format!(
            "the program's constants need {} bytes on the host; pass large tensors as arguments",
            COPIES * constant_bytes
        ))
    })
}
