//! What a `Jit` offers for several devices, beside its calls: its shardings, and streams.

use exla_core::container::Flat;
use exla_core::internal::invalid;
use exla_core::{Arguments, Buffer, Container, Result, Sharding, Tensor};
use exla_stream::Step;

use super::{Jit, step};
use crate::Expr;
use crate::emit::argument_axes;
use crate::ops::{sharding, undivided};

impl<In: Container<Expr>, Out: Container<Expr>> Jit<'_, In, Out> {
    /// How the function takes each of these arguments or typespecs on its mesh. It compiles nothing.
    /// [`Client::upload_sharded`](exla_core::Client::upload_sharded) puts values there like that.
    pub fn shardings(
        &self,
        arguments: impl Arguments<With<Expr> = In>,
    ) -> Result<In::With<Sharding>> {
        let flat = Flat::of(&arguments);
        let traced = self.specialization(&arguments, &flat)?;
        let marked = argument_axes(&traced.executables.function.graph);
        let mut shardings = Vec::new();
        for (leaf, axes) in flat.leaves.iter().zip(marked) {
            let axes = axes.unwrap_or_else(|| undivided(leaf.spec()));
            shardings.push(sharding(leaf.spec(), &axes, &self.topology)?);
        }
        flat.structure.rebuild(shardings)
    }
}

impl<I, A, K, O> Jit<'_, (I, A, K), (O, A)>
where
    I: Container<Expr>,
    A: Container<Expr>,
    K: Container<Expr>,
    O: Container<Expr>,
{
    /// Like [`Tracing::step`](super::Tracing::step), on this function's mesh. Inputs and outputs are
    /// whole tensors. The accumulator and the constants stay divided as their `shard` says.
    pub fn step(
        &self,
        input: impl Arguments<With<Expr> = I>,
        accumulator: impl Arguments<With<Expr> = A>,
        constants: impl Arguments<With<Expr> = K>,
    ) -> Result<Step<O::With<Tensor>, A::With<Buffer>>> {
        if self.topology.replicas > 1 {
            invalid!(
                "each of the {} replicas needs an input of its own; use `step_each`",
                self.topology.replicas
            );
        }
        Ok(self.trace_step(&input, &accumulator, &constants)?.into_step())
    }

    /// The same for replicas. Each step takes a `Vec` with one input for each, and gives one with
    /// their outputs. All start from the same accumulator and constants.
    #[allow(clippy::type_complexity, reason = "an alias would hide it from readers")]
    pub fn step_each(
        &self,
        input: impl Arguments<With<Expr> = I>,
        accumulator: impl Arguments<With<Expr> = A>,
        constants: impl Arguments<With<Expr> = K>,
    ) -> Result<Step<Vec<O::With<Tensor>>, A::With<Buffer>>> {
        let traced = self.trace_step(&input, &accumulator, &constants)?;
        Ok(traced.for_each_of(self.topology.replicas).into_step())
    }

    fn trace_step(
        &self,
        input: &impl Arguments,
        accumulator: &impl Arguments,
        constants: &impl Arguments,
    ) -> Result<step::Traced> {
        self.topology.check(self.client.devices().len(), "the client's")?;
        let function =
            |input, accumulator, constants| (self.function)((input, accumulator, constants));
        let setting = step::Setting {
            client: self.client.clone(),
            origin: self.origin,
            topology: self.topology.clone(),
            defaults: self.defaults.clone(),
        };
        step::trace(setting, function, input, accumulator, constants)
    }
}
