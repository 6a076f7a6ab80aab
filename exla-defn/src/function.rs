//! A function that has been traced for one signature, and the programs that it gives.
//!
//! It gives more than one, because a hook that has no callback is left out, with all the work that
//! only that hook needs.

use std::borrow::Cow;
use std::sync::Arc;

use exla_core::container::{Flat, Structure};
use exla_core::internal::Origin;
use exla_core::{Arguments, Container, Delivery, Parameter, Program, Result};
use exla_hooks::Hooks;

use crate::graph::Graph;
use crate::plan::Plan;
use crate::status::{Check, with_status};
use crate::topology::Topology;
use crate::trace::{record, user};
use crate::{Expr, Returned, emit};

#[derive(Clone)]
pub(crate) struct Function {
    pub graph: Arc<Graph>,
    /// As the caller asked for them: donated, lazy or plain.
    pub parameters: Vec<Parameter>,
    /// Every hook and host call in the graph, sorted.
    pub hook_names: Vec<String>,
    /// The callbacks that `hook_with` gave.
    pub default_hooks: Hooks<'static>,
    pub topology: Topology,
    /// If there are any, they have left the graph, whose last result is their status.
    pub checks: Vec<Check>,
}

/// A function's program for one set of hooks.
#[derive(Clone)]
pub(crate) struct Emitted {
    pub program: Program,
    pub inputs: Vec<UsedInput>,
    /// The hooks and host calls that were kept, sorted.
    pub hooks: Vec<String>,
}

/// An argument that a traced function needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UsedInput {
    /// The position among the leaves of the arguments.
    pub index: usize,
    /// The most operations between it and a result or a hook. Lazy ones are fetched deepest first.
    pub depth: usize,
}

/// What becomes of an argument that the function does not use.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum UnusedArguments {
    Dropped,
    /// The loop around a step counts on every argument's position.
    Kept,
}

impl Function {
    /// Traces `body`, which gets one expression for each parameter and returns the results.
    pub fn trace_leaves(
        origin: Origin,
        topology: &Topology,
        parameters: Vec<Parameter>,
        body: impl FnOnce(Vec<Expr>) -> Result<Vec<Expr>>,
    ) -> Result<Self> {
        let specs: Vec<_> = parameters.iter().map(|parameter| parameter.spec.clone()).collect();
        let (graph, default_hooks) = record(origin, topology, &specs, body)?;
        let hook_names = graph.hooks.union(&graph.host_calls).cloned().collect();
        Ok(Self {
            graph,
            parameters,
            hook_names,
            default_hooks,
            topology: topology.clone(),
            checks: Vec::new(),
        })
    }

    /// Traces a user's closure, whose argument is nested as `input` says. Also gives the nesting of
    /// its result.
    pub fn trace<In: Container<Expr>, Out: Returned>(
        origin: Origin,
        topology: &Topology,
        parameters: Vec<Parameter>,
        input: &Structure,
        closure: impl FnOnce(In) -> Out,
    ) -> Result<(Self, Structure)> {
        let mut output = Structure::default();
        let function = Self::trace_leaves(origin, topology, parameters, |leaves| {
            let argument = input.rebuild(leaves)?;
            let results = Flat::of(&user(|| closure(argument)).into_result()?);
            output = results.structure;
            Ok(results.leaves.into_vec())
        })?;
        Ok((function, output))
    }

    /// The same function, with its checks turned into a status.
    pub fn with_status(&self) -> Result<Cow<'_, Self>> {
        let first = self.graph.nodes.iter().find(|node| node.has_checks());
        let Some(first) = first.filter(|_| self.checks.is_empty()) else {
            return Ok(Cow::Borrowed(self));
        };
        let mut checks = Vec::new();
        let traced =
            Self::trace_leaves(first.origin, &self.topology, self.parameters.clone(), |inputs| {
                let results;
                (results, checks) = with_status(&self.graph, &inputs)?;
                Ok(results)
            })?;
        let mut graph = Arc::into_inner(traced.graph).expect("nothing else has seen it");
        graph.asked_of_processes.clone_from(&self.graph.asked_of_processes);
        Ok(Cow::Owned(Self { graph: Arc::new(graph), checks, ..self.clone() }))
    }

    /// Writes the program. `active_hooks` are the hooks to keep, sorted. Host calls always stay.
    pub fn emit(&self, active_hooks: &[String], unused: UnusedArguments) -> Result<Emitted> {
        self.with_status()?.emit_as_it_is(active_hooks, unused)
    }

    fn emit_as_it_is(&self, active_hooks: &[String], unused: UnusedArguments) -> Result<Emitted> {
        let mut hooks = self.hook_names.clone();
        hooks.retain(|name| {
            active_hooks.binary_search(name).is_ok() || self.graph.host_calls.contains(name)
        });

        // Other processes may have other hooks, and other arguments on their devices.
        let has_messages = !self.graph.asked_of_processes.is_empty();
        let plan = match has_messages {
            true => {
                Plan::like(&self.graph, active_hooks, &Plan::new(&self.graph, &self.hook_names))
            }
            false => Plan::new(&self.graph, active_hooks),
        };
        let mut parameters = self.parameters.clone();
        let mut inputs = Vec::new();
        for (index, parameter) in parameters.iter_mut().enumerate() {
            if has_messages {
                parameter.delivery = Delivery::Operand;
            }
            if let Some(depth) = plan.depth(index) {
                inputs.push(UsedInput { index, depth });
            } else if unused == UnusedArguments::Dropped {
                parameter.delivery = Delivery::Unused;
                parameter.donatable = false;
            }
        }
        let program = emit::module(&self.graph, &self.checks, plan, parameters, &self.topology)?;
        Ok(Emitted { program, inputs, hooks })
    }
}

/// One plain parameter for each leaf, named by its path in the container.
pub fn parameters_for(arguments: &impl Arguments) -> Vec<Parameter> {
    let leaves = Flat::of(arguments).leaves;
    let mut parameters = Vec::new();
    for (leaf, path) in leaves.iter().zip(Flat::paths_of(arguments)) {
        let path = path.to_string();
        let name = if path.is_empty() { None } else { Some(path) };
        parameters.push(Parameter::new(name, leaf.spec().clone()));
    }
    parameters
}
