//! Runs another function on a stream's accumulator, on the owner's thread, between two turns.

use std::ops::Range;

use exla_core::container::{Flat, Structure};
use exla_core::internal::{
    ArgumentList, ArgumentParts, Execute, Prepare, ProgramInterface, ResultList, RunFailure,
    invalid,
};
use exla_core::{Argument, Buffer, Container, Device, Executable, Parameter, Result, Tensor};
use exla_hooks::internal::{HooksInternals, Router, RunHandler, Runnable};
use exla_hooks::{ExecutableWithHooks, Hooks};

use crate::channel::Channel;
use crate::checks::{check, split_parameters};
use crate::lone::{LoneStream, on_failure};

/// A function `(input, accumulator, constants) -> (output, next accumulator)` that can
/// [`update`](crate::Stream::update) a stream whose accumulator is an `A`, with the input `I`.
///
/// That is a `&Jit` of such a tuple, or an `&Executable` that takes and gives the leaves in that
/// order. Each may come `with_hooks`.
pub trait Update<I, A>: CompileUpdate {
    /// The output, on the host.
    type Output: Container<Tensor>;
}

/// What a stream needs of an [`Update`].
pub trait CompileUpdate {
    /// `arguments` is the whole tuple, with the accumulator donated. `slot` is for a pool's stream.
    fn compile_update<'a>(
        self,
        arguments: Flat<Argument>,
        slot: Option<UpdateInSlot>,
    ) -> Result<CompiledUpdate<'a>>
    where
        Self: 'a;
}

/// Asks for an update that works on a pool's stores, so that the accumulator need not leave them.
///
/// It takes the input, the stores, the constants, and the slot as an `s32[1]`. It gives the output,
/// and the stores.
#[derive(Clone, Debug, PartialEq)]
pub struct UpdateInSlot {
    /// How many slots the pool has.
    pub slots: usize,
    /// Where the accumulator is among the leaves of the arguments.
    pub accumulator: Range<usize>,
}

/// An [`Update`] that is ready to run.
pub struct CompiledUpdate<'a> {
    /// The function.
    pub executable: Executable,
    /// Its callbacks.
    pub hooks: Hooks<'a>,
    /// How its output is nested.
    pub output: Structure,
    /// The next accumulator's typespecs. Without them, it is the last results.
    pub next: Option<Flat<Argument>>,
    /// It is as [`UpdateInSlot`] says. An exported function cannot be.
    pub is_in_slot: bool,
}

impl<I, A> Update<I, A> for &Executable {
    type Output = Vec<Tensor>;
}

impl CompileUpdate for &Executable {
    fn compile_update<'a>(
        self,
        _: Flat<Argument>,
        _: Option<UpdateInSlot>,
    ) -> Result<CompiledUpdate<'a>> {
        Ok(self.with_parts(exported))
    }
}

impl<I, A> Update<I, A> for ExecutableWithHooks<'_> {
    type Output = Vec<Tensor>;
}

impl CompileUpdate for ExecutableWithHooks<'_> {
    fn compile_update<'a>(
        self,
        _: Flat<Argument>,
        _: Option<UpdateInSlot>,
    ) -> Result<CompiledUpdate<'a>>
    where
        Self: 'a,
    {
        Ok(self.with_parts(exported))
    }
}

fn exported<'a>(executable: &Executable, hooks: Hooks<'a>) -> CompiledUpdate<'a> {
    CompiledUpdate {
        executable: executable.clone(),
        hooks,
        output: Structure::default(),
        next: None,
        is_in_slot: false,
    }
}

impl LoneStream {
    /// The stream must have settled.
    pub fn update<O: Container<Tensor>>(
        &self,
        function: impl CompileUpdate,
        input: Flat<Argument>,
    ) -> Result<O> {
        let (state, _) = split_parameters(self.executable());
        let tuple = self.channel.whole_tuple(input.clone(), &self.arguments.lock(), state.len());
        let update = function.compile_update(tuple, None)?;
        self.channel.check_update(&update, self.executable().devices(), state)?;
        let router = Router::new(&update.executable, update.hooks, on_failure(&update.executable))?;

        let mut arguments = self.arguments.lock();
        let outcome =
            run_update(&update.executable, &router, input.leaves, &mut arguments, state.len());
        let is_lost = arguments.len() < self.executable().signature().parameters.len()
            || router.has_made_up();
        // The function may take or give them divided in another way than the loop.
        let divided = if self.executable().devices().len() > 1 && !is_lost {
            self.divide_again(&mut arguments)
        } else {
            Ok(())
        };
        drop(arguments);
        router.drain();
        if let Err(error) = divided {
            return Err(self.fail(error, true));
        }
        let output = match (outcome, router.failure()) {
            (Ok(output), None) => output,
            (Err(RunFailure { error, started: false }), _) => return Err(error),
            (Ok(_), Some(cause)) => return Err(self.fail(cause.clone(), !is_lost)),
            (Err(failure), cause) => {
                return Err(self.fail(cause.cloned().unwrap_or(failure.error), false));
            }
        };
        on_host(&update.output, &output)
    }

    fn divide_again(&self, arguments: &mut ArgumentList) -> Result<()> {
        arguments.iter_mut().for_each(|argument| *argument = argument.clone().with_donation(false));
        self.executable().prepare(std::slice::from_mut(arguments))
    }
}

impl Channel {
    /// The arguments as a traced function would see them. `kept` is the accumulator, and then the constants.
    pub fn whole_tuple(
        &self,
        mut tuple: Flat<Argument>,
        kept: &[Argument],
        state_length: usize,
    ) -> Flat<Argument> {
        let (state, constants) = kept.split_at(state_length);
        let state = state.iter().map(|leaf| leaf.clone().with_donation(true));
        let member = |leaves: Vec<Argument>, structure: &Option<Structure>| match structure {
            Some(structure) => Flat::new(leaves, structure.clone()),
            None => Flat::of(&leaves),
        };
        tuple.append(member(state.collect(), &self.structures.accumulator));
        tuple.append(member(constants.into(), &self.structures.constants));
        tuple
    }

    /// Checks all that would otherwise fail the update half way.
    pub fn check_update(
        &self,
        update: &CompiledUpdate<'_>,
        devices: &[Device],
        state: &[Parameter],
    ) -> Result<()> {
        if update.executable.devices() != devices {
            invalid!(
                "the stream is on {devices:?}, but the update runs on {:?}",
                update.executable.devices()
            );
        }
        let noun = "next accumulator";
        match &update.next {
            Some(next) => check(noun, state, self.structures.accumulator.as_ref(), next)?,
            None => {
                let results = &update.executable.signature().results;
                let last = &results[results.len().saturating_sub(state.len())..];
                check(noun, state, None, &Flat::of(&last.to_vec()))?;
            }
        }
        update.hooks.check_answers(&update.executable.program().host_calls())
    }
}

/// Takes the device and runs. Gives the output, and leaves the next accumulator in `kept`, which is
/// the accumulator and then the constants. That is empty if they are lost.
pub(crate) fn run_update(
    executable: &Executable,
    router: &Router<'_>,
    input: ArgumentList,
    kept: &mut ArgumentList,
    state_length: usize,
) -> Result<ResultList, RunFailure> {
    run_over(executable, input, kept, state_length, |lists| {
        let handler = RunHandler { router, lists };
        // As for a turn, the stream's own reservation is no obstacle.
        let _guards: Vec<_> = executable.locks().map(|lock| lock.acquire()).collect();
        // SAFETY: `run_over` has prepared the list, and replaces or drops its donated buffers.
        unsafe { executable.execute_with_lock_held(lists, Some(&handler)) }
    })
}

/// Prepares the arguments of a function whose last results replace the first `state_length` of
/// `kept`, and lets `execute` run it. Gives the other results.
pub(crate) fn run_over(
    executable: &Executable,
    input: ArgumentList,
    kept: &mut ArgumentList,
    state_length: usize,
    execute: impl FnOnce(&[ArgumentList]) -> Result<ResultList, RunFailure>,
) -> Result<ResultList, RunFailure> {
    let state = input.len()..input.len() + state_length;
    let mut list = input;
    // Moved and not cloned, because only a buffer with no other holder is donated.
    list.extend(kept.drain(..));
    executable.donate_what_is_unshared(&mut list[state.clone()], state.start);
    let lists = std::slice::from_mut(&mut list);
    let outcome = executable.prepare(lists).map_err(RunFailure::from).and_then(|()| execute(lists));
    if outcome.as_ref().is_err_and(|failure| failure.started) {
        return outcome;
    }
    kept.extend(list.drain(state.start..));
    let mut results = outcome?;
    let next = results.drain(results.len() - state_length..);
    kept.iter_mut().zip(next).for_each(|(argument, buffer)| *argument = buffer.into());
    Ok(results)
}

pub(crate) fn on_host<O: Container<Tensor>>(structure: &Structure, output: &[Buffer]) -> Result<O> {
    structure.rebuild(output.iter().map(Buffer::to_host).collect::<Result<Vec<_>>>()?)
}
