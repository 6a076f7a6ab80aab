//! Lets a traced function update a stream.

use std::sync::Arc;

use exla_core::container::Flat;
use exla_core::{Argument, Buffer, Container, Result, Tensor};
use exla_hooks::{Hooks, WithHooks};
use exla_stream::Update;
use exla_stream::internal::{CompileUpdate, CompiledUpdate, UpdateInSlot};

use super::executables::Executables;
use super::pooled::update_in_slot;
use crate::{Expr, Jit, JitCall};

impl<Input, State, I, A, K, O> Update<Input, State> for &Jit<'_, (I, A, K), (O, A)>
where
    Input: exla_core::Arguments<With<Expr> = I>,
    State: Container<Buffer, With<Expr> = A>,
    I: Container<Expr>,
    A: Container<Expr>,
    K: Container<Expr>,
    O: Container<Expr>,
{
    type Output = O::With<Tensor>;
}

impl<Input, State, I, A, K, O> Update<Input, State> for JitCall<'_, '_, (I, A, K), (O, A)>
where
    Input: exla_core::Arguments<With<Expr> = I>,
    State: Container<Buffer, With<Expr> = A>,
    I: Container<Expr>,
    A: Container<Expr>,
    K: Container<Expr>,
    O: Container<Expr>,
{
    type Output = O::With<Tensor>;
}

impl<In: Container<Expr>, O: Container<Expr>, A: Container<Expr>> CompileUpdate
    for &Jit<'_, In, (O, A)>
{
    fn compile_update<'a>(
        self,
        arguments: Flat<Argument>,
        slot: Option<UpdateInSlot>,
    ) -> Result<CompiledUpdate<'a>>
    where
        Self: 'a,
    {
        self.with_hooks(Hooks::<'a>::new()).compile_update(arguments, slot)
    }
}

impl<In: Container<Expr>, O: Container<Expr>, A: Container<Expr>> CompileUpdate
    for JitCall<'_, '_, In, (O, A)>
{
    fn compile_update<'a>(
        self,
        arguments: Flat<Argument>,
        slot: Option<UpdateInSlot>,
    ) -> Result<CompiledUpdate<'a>>
    where
        Self: 'a,
    {
        // The container gives the parameters their names.
        let container: In::With<Argument> = arguments.clone().rebuild()?;
        let traced = self.jit.specialization(&container, &arguments)?;
        let specs = traced.executables.function.graph.result_specs();
        let results: Vec<_> = specs.cloned().map(Argument::from).collect();
        let (output, next): (O::With<Argument>, A::With<Argument>) =
            traced.output.rebuild(results)?;

        let output = Flat::of(&output).structure;
        let next = Flat::of(&next);

        let jit = self.jit;
        let function = &traced.executables.function;
        // A function that does not fit the stream is compiled as it is, and refused by the stream.
        let fits = |slot: &UpdateInSlot| {
            let state =
                function.parameters[slot.accumulator.clone()].iter().map(|it| it.spec.unnamed());
            let has_one_device = jit.topology.replicas * jit.topology.partitions() == 1;
            has_one_device && state.eq(next.leaves.iter().map(|leaf| leaf.spec().unnamed()))
        };
        let Some(slot) = slot.filter(fits) else {
            let (executable, hooks) = self.compiled(&traced)?;
            return Ok(CompiledUpdate {
                executable,
                hooks,
                output,
                next: Some(next),
                is_in_slot: false,
            });
        };
        let map = || {
            let mapped = update_in_slot(jit.origin, function, &slot)?;
            Ok((slot.clone(), Arc::new(Executables::new(mapped, Hooks::new()))))
        };
        let (_, mapped) = traced.in_slots.find_or_make(|(known, _)| *known == slot, map)?;
        let hooks = traced.executables.callbacks(self.hooks)?;
        let executable = mapped.for_call(&jit.client, &hooks)?;
        Ok(CompiledUpdate { executable, hooks, output, next: Some(next), is_in_slot: true })
    }
}
