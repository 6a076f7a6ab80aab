//! Writes the head of `@main`: its arguments and results, with their names, shardings and donations.

use std::collections::{HashMap, VecDeque};

use exla_core::internal::{STATUS_ATTRIBUTE, Writer, dictionary, list, quoted};
use exla_core::{Delivery, Parameter, Typespec};

use super::attributes;
use super::frame::Frame;
use crate::graph::{Graph, Id, MeshAxes, Op};

/// Opens `@main`, and names its arguments in `frame`. A donated parameter whose memory no result can
/// take stops being donatable.
pub(super) fn begin_main(
    writer: &mut Writer,
    frame: &mut Frame<'_>,
    parameters: &mut [Parameter],
    partitions: usize,
    has_status: bool,
) {
    let graph = frame.graph;
    let shardings = Shardings::of(graph);
    // The positions of the results that are not yet written over an argument.
    let mut free_results: HashMap<Typespec, VecDeque<usize>> = HashMap::new();
    let before_status = graph.results.len() - usize::from(has_status);
    for (position, spec) in graph.result_specs().take(before_status).enumerate() {
        free_results.entry(spec.unnamed()).or_default().push_back(position);
    }

    let mut arguments = Vec::new();
    for (id, parameter) in parameters.iter_mut().enumerate() {
        if parameter.delivery != Delivery::Operand {
            continue;
        }
        let mut attributes = shardings.attributes(id, &parameter.spec);
        if parameter.donatable && partitions > 1 {
            // Which result has the same shards is for the compiler to find out.
            attributes.push("jax.buffer_donor = true".into());
        } else if parameter.donatable {
            match free_results.get_mut(&parameter.spec.unnamed()).and_then(VecDeque::pop_front) {
                Some(position) => attributes.push(format!("tf.aliasing_output = {position} : i32")),
                None => parameter.donatable = false,
            }
        }
        let value = writer.new_value(&parameter.spec);
        let mut argument = format!("{}{}", value.declaration(), dictionary(&list(attributes)));
        if let Some(name) = &parameter.name {
            argument += &format!(" loc({})", quoted(name));
        }
        arguments.push(argument);
        frame.bind([id], [value]);
    }

    let results = graph.results.iter().enumerate().map(|(position, &id)| {
        let spec = &graph.specs[id];
        let mut attributes = shardings.attributes(id, spec);
        attributes.extend((position == before_status).then(|| STATUS_ATTRIBUTE.into()));
        format!("{}{}", spec.mlir(), dictionary(&list(attributes)))
    });
    writer.begin_function("public @main", arguments, results, "");
}

/// How `shard` has divided each of a function's parameters.
pub(crate) fn argument_axes(graph: &Graph) -> Vec<Option<MeshAxes>> {
    let shardings = Shardings::of(graph);
    graph.parameters.iter().map(|id| shardings.0.get(id).map(|&axes| axes.into())).collect()
}

/// The sharding that `shard` gave each value, as its operand or its result.
struct Shardings<'a>(HashMap<Id, &'a [String]>);

impl<'a> Shardings<'a> {
    fn of(graph: &'a Graph) -> Self {
        let mut shardings = HashMap::new();
        for node in &graph.nodes {
            if let Op::Shard(axes) = &node.op {
                shardings.entry(node.inputs[0]).or_insert(&axes[..]);
                shardings.insert(node.outputs.start, axes);
            }
            if let Op::ShardMap(division) = &node.op {
                shardings.extend(
                    node.outputs.clone().zip(division.results.iter().map(|axes| &axes[..])),
                );
            }
        }
        Self(shardings)
    }

    /// The attributes of an argument or a result of `@main`.
    fn attributes(&self, id: Id, spec: &Typespec) -> Vec<String> {
        let mut attributes = Vec::new();
        if spec.has_names() {
            let names = (0..spec.rank()).map(|axis| quoted(spec.name(axis).unwrap_or_default()));
            attributes.push(format!("exla.axes = [{}]", list(names)));
        }
        if let Some(mesh_axes) = self.0.get(&id) {
            attributes.push(format!("sdy.sharding = {}", attributes::sharding(mesh_axes)));
        }
        attributes
    }
}
