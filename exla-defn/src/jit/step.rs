//! Traces a stream's step. Its StableHLO goes through the same loop as an exported one's.

use std::sync::Arc;

use exla_core::container::{Flat, Structure};
use exla_core::internal::Origin;
use exla_core::{Arguments, Client, Container, Executable, Result, Typespec};
use exla_hooks::Hooks;
use exla_stream::Step;
use exla_stream::internal::{LoopSource, PoolSource, Structures, compile_loop, step_from_source};

use super::executables::Executables;
use crate::function::{Function, UnusedArguments, parameters_for};
use crate::ops::{check_like, placeholders, rebuilt};
use crate::topology::Topology;
use crate::trace::user;
use crate::{Expr, Returned};

pub(super) struct TracedStep {
    pub client: Client,
    pub origin: Origin,
    pub executables: Executables,
    /// How many leaves the input has, and the output.
    pub inputs: usize,
    pub outputs: usize,
}

/// All but the closure that a step is traced with.
pub(super) struct Setting {
    pub client: Client,
    pub origin: Origin,
    pub topology: Topology,
    pub defaults: Hooks<'static>,
}

pub(super) struct Traced {
    source: TracedStep,
    structures: Structures,
}

pub(super) fn trace<
    I: Container<Expr>,
    O: Container<Expr>,
    A: Container<Expr>,
    K: Container<Expr>,
    R: Returned<Value = (O, A)>,
>(
    Setting { client, origin, topology, defaults }: Setting,
    step: impl FnOnce(I, A, K) -> R,
    input: &impl Arguments,
    accumulator: &impl Arguments,
    constants: &impl Arguments,
) -> Result<Traced> {
    let parameters =
        [parameters_for(input), parameters_for(accumulator), parameters_for(constants)].concat();
    let input = specs_of(input);
    let accumulator = specs_of(accumulator);
    let constants = specs_of(constants);

    let mut output = Flat::of(&());
    let function = Function::trace_leaves(origin, &topology, parameters, |leaves| {
        let (fed, rest) = leaves.split_at(input.leaves.len());
        let (state, kept) = rest.split_at(accumulator.leaves.len());
        let fed = rebuilt(&input, fed)?;
        let state: A = rebuilt(&accumulator, state)?;
        let kept = rebuilt(&constants, kept)?;
        let for_paths = placeholders(&state);

        let (made, next) = user(|| step(fed, state, kept)).into_result()?;
        let next = Flat::of(&next);
        check_like("the next accumulator", &accumulator, &next, &for_paths)?;
        output = Flat::of(&made);
        Ok([&output.leaves[..], &next.leaves[..]].concat())
    })?;

    let source = TracedStep {
        client,
        origin,
        executables: Executables::new(function, defaults),
        inputs: input.leaves.len(),
        outputs: output.leaves.len(),
    };
    let structures = Structures {
        input: Some(input.structure),
        output: output.structure,
        accumulator: Some(accumulator.structure),
        constants: Some(constants.structure),
    };
    Ok(Traced { source, structures })
}

impl Traced {
    /// Its inputs and outputs become lists, with one entry for each replica.
    pub fn for_each_of(mut self, replicas: usize) -> Self {
        let repeated = |one: &Structure| {
            let mut all = Flat::<()>::default();
            all.length(replicas);
            (0..replicas).for_each(|_| all.append(Flat::new([], one.clone())));
            all.structure
        };
        self.structures.input = self.structures.input.as_ref().map(repeated);
        self.structures.output = repeated(&self.structures.output);
        self
    }

    pub fn into_step<O, A>(self) -> Step<O, A> {
        step_from_source(Arc::new(self.source), self.structures)
    }
}

fn specs_of(arguments: &impl Arguments) -> Flat<Typespec> {
    Flat::of(arguments).map(|leaf| leaf.spec().clone())
}

impl LoopSource for TracedStep {
    fn executable(&self, hooks: &mut Hooks<'static>) -> Result<Executable> {
        *hooks = self.executables.callbacks(std::mem::take(hooks))?;
        self.executables.get(hooks, || {
            let step = self.executables.emit(hooks, UnusedArguments::Kept)?;
            compile_loop(&self.client, &step.program, self.inputs, self.outputs)
        })
    }

    fn for_pool(self: Arc<Self>) -> Option<Arc<dyn PoolSource>> {
        let function = &self.executables.function;
        let devices = function.topology.replicas * function.topology.partitions();
        // Each process would have other streams in its batch.
        if devices > 1 || function.graph.has_messages { None } else { Some(self) }
    }
}
